"""The lines of the timeline: what bears on the message, how the last conversation went, and the life so far."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count

import numpy as np

from zifamem.context import lines
from zifamem.context.dated import rows_due_now
from zifamem.context.life import food_limit_rows, last_turn_rows, most_valuable, worth_of_rows
from zifamem.context.needs import describe_needs, quotes_in_short_turns
from zifamem.context.people import People, word_for
from zifamem.context.prompt import Line, Reason, Section
from zifamem.context.quoting import ANSWER, BACKGROUND, Quoter
from zifamem.context.timeline import Excerpt
from zifamem.embedding.encoder import Floats
from zifamem.recall.candidates import Mask
from zifamem.recall.query import Intent
from zifamem.recall.search import Matches, Search
from zifamem.records.memories import MemoryRecord, Recollection
from zifamem.storage.working_set import TURN, Rows
from zifamem.text.terms import terms

_TOKENS_A_LINE = 30
_SHARE = 0.85  # of the budget. Dates, lead-ins and all the other lines take more than the rest.
_LIKELY = 0.2  # to be drawn on
_ENDING, _NAMED = 8, 3
# How many results outrank the last conversation, for a question of fact and for any other message.
_ANSWERS, _REMINDERS = 8, 4
_FAINT, _SUBSTANCE = 0.3, 3  # a score, and keywords


class Quotes:
    def __init__(self, search: Search, quoter: Quoter, showable: Mask) -> None:
        self._search, self._quoter, self._showable = search, quoter, showable
        self._people = People(search.working_set, showable)
        self._shown = np.zeros(len(showable), bool)  # the rows of the best results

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
            self._shown[[row, working_set.rows["source"][row]]] |= priority > lines.BEARS
            yield Line(Section.MEMORIES, priority, excerpts=excerpts, memory=found.memory, recalled=found)

    def people(self, message: str, earlier: Sequence[str], results: Sequence[Recollection]) -> Iterator[Line]:
        """Who they are and the latest word on them: for those in the message, then those in the best results."""
        named = self._people.meant_by(message, earlier)[:_NAMED]
        for person in named:
            about = word_for(person, " ".join([message, *earlier[:4]]))
            yield from self._of_person(self._people.introduction(person), [lines.BEARS + 7], about)
            priorities = count(lines.BEARS + 7.5, -3)
            yield from self._of_person(self._people.latest(person, 5), priorities, about)
        recalled = self._people.named_in(" ".join(found.text for found in results[:3]))
        for person in [person for person in recalled if person not in named][:_NAMED]:
            yield from self._of_person(self._people.latest(person, 1), [lines.BEARS + 1])

    def ending(self, conversation: int) -> Iterator[Line]:
        rows = last_turn_rows(self._search.working_set, conversation, _ENDING)
        if excerpts := [excerpt for row in rows if self._showable[row] for excerpt in self._quoter.ending(row)]:
            yield Line(Section.SUMMARIES, lines.LAST_TIME + 6, excerpts=excerpts, reason=Reason.LAST_TIME)

    def needed(self, matches: Matches | None, last_conversation: int, max_tokens: int) -> Iterator[Line]:
        """Whatever else a reply is most likely to draw on, for the room that it takes."""
        (rows, values, bearing), table = self._chosen(matches, max_tokens), self._search.working_set.rows
        quoting, value_of = self._memories_quoting(rows), dict(zip(rows.tolist(), values.tolist(), strict=True))
        shown = {one: row for row in value_of for one in quoting.get(row, [row])}
        last_time = set(rows[table["conversation"][rows] == (last_conversation or -1)].tolist())
        for row, (memory, excerpts) in zip(shown.values(), self._quotes(list(shown)), strict=True):
            priority = lines.LIFE + 39 * min(value_of[row] / _LIKELY, 1) ** 0.5
            reason = Reason.RELATED if row in bearing else Reason.LAST_TIME if row in last_time else Reason.LIFE
            yield Line(Section.MEMORIES, priority, excerpts=excerpts, memory=memory, reason=reason)

    def _chosen(self, matches: Matches | None, max_tokens: int) -> tuple[Rows, Floats, set[int]]:
        """The rows and their values, best first, and which rows bear on the message."""
        search, working_set, table = self._search, self._search.working_set, self._search.working_set.rows
        needs = describe_needs(search, matches, worth_of_rows(working_set, self._showable), self._showable)
        tokens = np.minimum(table["end"] - table["start"], BACKGROUND) / 4 + 5
        values, bearing = np.zeros(len(table), np.float32), set(needs.rows[needs.bearing].tolist())
        values[needs.rows] = needs.chances() * np.sqrt(_TOKENS_A_LINE / tokens[needs.rows])
        if search.query.intent is Intent.ADVICE:
            limits = food_limit_rows(working_set, self._showable)
            values[limits] = np.maximum(values[limits], _LIKELY)
        due = rows_due_now(search, self._showable)
        values[due] = np.maximum(values[due], _LIKELY)
        answers = np.zeros_like(values)
        if matches and search.query.intent is Intent.FACT:
            ranked = matches.candidates.rows
            answers[ranked] = 0.3 * np.sqrt(matches.ranking.scores) * matches.ranking.relevant * self._showable[ranked]
            bearing.update(np.flatnonzero(answers).tolist())
        return *most_valuable(working_set, values, answers, tokens, int(_SHARE * max_tokens), self._shown), bearing

    def _memories_quoting(self, turns: Rows) -> dict[int, list[int]]:
        """The rows of the memories that each turn stands for. They know which words it leans on."""
        table, rows = self._search.working_set.rows, self._search.working_set.memory_rows
        rows = quotes_in_short_turns(table, rows[np.isin(table["source"][rows], turns, kind="table")], self._showable)
        quoting: dict[int, list[int]] = {}
        for turn, row in zip(table["source"][rows].tolist(), rows.tolist(), strict=True):
            quoting.setdefault(turn, []).append(row)
        return quoting

    def _of_person(self, rows: Sequence[int], priorities: Iterable[float], about: str = "") -> Iterator[Line]:
        for (memory, excerpts), priority in zip(self._quotes(rows, goes_on=True), priorities, strict=False):
            yield Line(Section.MEMORIES, priority, excerpts=excerpts, memory=memory, reason=Reason.PERSON, about=about)

    def _quotes(
        self, rows: Sequence[int], *, goes_on: bool = False
    ) -> Iterator[tuple[MemoryRecord | None, list[Excerpt]]]:
        working_set, quoter = self._search.working_set, self._quoter
        table = working_set.rows[["kind", "number"]][rows].tolist()
        found = working_set.memories(self._search.ledger, [number for kind, number in table if kind != TURN])
        memories = {memory.number: memory for memory in found}
        quoter.load(rows)
        for row, (_, number) in zip(rows, table, strict=True):
            memory = memories.get(number)
            yield memory, quoter.memory(memory, BACKGROUND) if memory else quoter.turn(row, BACKGROUND, goes_on=goes_on)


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
    return float(lines.LIFE + (45 if fact else 20) * score**0.15 - place / 10)
