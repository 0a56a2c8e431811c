"""The lines of the timeline: what bears on the message, how the last conversation went, and the life so far."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count

import numpy as np

from zifamem.context import lines
from zifamem.context.life import food_limit_rows, last_turn_rows, most_telling, worth_of_rows
from zifamem.context.people import People, word_for
from zifamem.context.prompt import Line, Reason, Section
from zifamem.context.quoting import ANSWER, BACKGROUND, Quoter
from zifamem.recall.candidates import Mask
from zifamem.recall.query import Intent
from zifamem.recall.search import Search
from zifamem.records.memories import Recollection
from zifamem.storage.working_set import TURN
from zifamem.text.terms import terms

_TOKENS_A_LINE = 22  # on the low side, so that enough lines are offered to fill a budget
_FROM_LAST_TIME, _ENDING = 14, 8
_CLOSEST, _NAMED = 5, 3
# How many results outrank the last conversation, for a question of fact and for any other message.
_ANSWERS, _REMINDERS = 8, 4
_FAINT, _SUBSTANCE = 0.3, 3  # a score, and keywords


class Quotes:
    def __init__(self, search: Search, quoter: Quoter, showable: Mask) -> None:
        self._search, self._quoter, self._showable = search, quoter, showable
        self._people = People(search.working_set, showable)
        self._worth = worth_of_rows(search.working_set, showable)

    def recalled(self, results: Sequence[Recollection], seen: Mask) -> Iterator[Line]:
        """`seen` are the rows that the model is shown some other way."""
        working_set, fact = self._search.working_set, self._search.query.intent is Intent.FACT
        rows = [working_set.row_of(record.number) for found in results if (record := found.memory or found.turn)]
        self._quoter.load(rows)
        for place, (found, row) in enumerate(zip(results, rows, strict=True)):
            if not fact and _is_weak(found, place):
                continue
            hidden = seen[row] and not found.past
            excerpts = () if hidden else self._quoter.recalled(found, ANSWER if fact or place < 3 else BACKGROUND)
            priority = _priority(place, found.score, fact=fact)
            yield Line(Section.MEMORIES, priority, excerpts=excerpts, memory=found.memory, recalled=found)

    def people(self, message: str, earlier: Sequence[str], results: Sequence[Recollection]) -> Iterator[Line]:
        """Who they are and the latest word on them: for those in the message, then those in the best results."""
        named = self._people.meant_by(message, earlier)[:_NAMED]
        for person in named:
            about = word_for(person, " ".join([message, *earlier[:4]]))
            yield from self._lines(self._people.introduction(person), [lines.BEARS + 7], Reason.PERSON, about)
            priorities = count(lines.BEARS + 7.5, -3)
            yield from self._lines(self._people.latest(person, 5), priorities, Reason.PERSON, about)
        recalled = self._people.named_in(" ".join(found.text for found in results[:3]))
        for person in [person for person in recalled if person not in named][:_NAMED]:
            yield from self._lines(self._people.latest(person, 1), [lines.BEARS + 1], Reason.PERSON)

    def last_time(self, conversation: int) -> Iterator[Line]:
        """Its most telling words, and how it ended."""
        working_set, table = self._search.working_set, self._search.working_set.rows
        ours = table["conversation"] == conversation
        ours |= ours[table["source"]]
        telling = most_telling(working_set, self._worth, ours, _FROM_LAST_TIME)
        priorities = (lines.LAST_TIME + 8 - place * (0.5 if place < 6 else 1.5) for place in count())
        yield from self._lines(list(telling), priorities, Reason.LAST_TIME)
        if ending := [row for row in last_turn_rows(working_set, conversation, _ENDING) if self._showable[row]]:
            excerpts = [excerpt for row in ending for excerpt in self._quoter.ending(row)]
            yield Line(Section.SUMMARIES, lines.LAST_TIME + 6, excerpts=excerpts, reason=Reason.LAST_TIME)

    def life(self, max_tokens: int) -> Iterator[Line]:
        worth = self._worth.copy()
        for person in self._people.closest(_CLOSEST):
            rows = [*self._people.introduction(person), *self._people.latest(person, 1)]
            worth[rows] = np.maximum(worth[rows], 0.55)
        if self._search.query.intent is Intent.ADVICE:
            worth[food_limit_rows(self._search.working_set, self._showable)] = 0.9
        telling = most_telling(self._search.working_set, worth, self._showable, max_tokens // _TOKENS_A_LINE)
        yield from self._lines(list(telling), (lines.LIFE + 25 * value for value in telling.values()), Reason.LIFE)

    def _lines(
        self, rows: Sequence[int], priorities: Iterable[float], reason: Reason, about: str = ""
    ) -> Iterator[Line]:
        working_set, quoter, goes_on = self._search.working_set, self._quoter, reason is Reason.PERSON
        table = working_set.rows[["kind", "number"]][rows].tolist()
        found = working_set.memories(self._search.ledger, [number for kind, number in table if kind != TURN])
        memories = {memory.number: memory for memory in found}
        quoter.load(rows)
        for row, (_, number), priority in zip(rows, table, priorities, strict=False):
            memory = memories.get(number)
            excerpts = quoter.memory(memory, BACKGROUND) if memory else quoter.turn(row, BACKGROUND, goes_on=goes_on)
            yield Line(Section.MEMORIES, priority, excerpts=excerpts, memory=memory, reason=reason, about=about)


def _is_weak(found: Recollection, place: int) -> bool:
    """For a message that asks for no fact, where anything that sounds a little like it would only pad the prompt."""
    thin = found.memory is None and len(terms(found.text)) < _SUBSTANCE
    return place > 0 and (thin or (found.score < _FAINT and place >= _REMINDERS))


def _priority(place: int, score: float, *, fact: bool) -> float:
    """The best results come before the last conversation. The rest take their chance with the life so far."""
    if place == 0:
        return lines.ESSENTIAL - 1.5
    if place < (_ANSWERS if fact else _REMINDERS):
        return lines.BEARS + 8 - place
    return float(lines.LIFE + (45 * score**0.08 if fact else 20 * score**0.15) - place / 10)
