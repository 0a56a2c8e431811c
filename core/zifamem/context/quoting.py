"""Choose which words to show for a turn or memory: the passage that matters, and what it leans on."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime, tzinfo
from itertools import takewhile
from typing import Any

import numpy as np

from zifamem.context.timeline import Excerpt, Source, day_in_words
from zifamem.recall.candidates import Mask
from zifamem.recall.search import PARTLY_PAST_MARK, STORY_MARK, Search, marks_of
from zifamem.records.memories import Evidence, MemoryRecord, Origin, Recollection
from zifamem.records.quotes import is_reply
from zifamem.records.turns import LEAD_IN_TURNS, ConversationTurn, Speaker
from zifamem.storage.working_set import NOWHERE, TURN
from zifamem.text.prompt_safety import inert
from zifamem.text.secrets import mask
from zifamem.text.segments import Span, sentence_spans, shorten
from zifamem.text.terms import keywords_of, terms
from zifamem.text.traits import FIRST_PERSON

# In characters: a passage that answers, one that is background, and what either leans on.
ANSWER, BACKGROUND, _LEAD_IN = 460, 280, 140
_LONGEST_STATEMENT = 480
_HEADLINE = 40
_THIN = 3  # keywords
_POINTS_BACK = re.compile(
    r"^\W*(?:yes|yeah|yep|no|nope|nah|and|but|so|because|cause)\b"
    r"|^\W*(?:\S+ ){0,5}(?:s?hes?|him|her|his|they|them|their|it|its|that|thats|there|those|one)\b",
    re.IGNORECASE,
)
_CACHED_SOURCES, _FEW_CHANGES = 2000, 100
_REACH = 2 * LEAD_IN_TURNS + 2  # how many rows away an excerpt's lead-in or sequel can be


class _Kept:
    """What was worked out for earlier contexts. A row's excerpts go when it or any near it changes its state."""

    def __init__(self, zone: tzinfo) -> None:
        self.zone, self.states = zone, np.zeros(0, int)
        self.sources: dict[int, Source] = {}
        self.excerpts: dict[int, dict[object, list[Excerpt]]] = defaultdict(dict)

    def follow(self, table: Any, showable: Mask) -> None:
        states = showable + 2 * table["present"] + 4 * table["past"] + 8 * table["story"]
        known = len(self.states)
        changed = np.concatenate([np.flatnonzero(states[:known] != self.states), np.arange(known, len(table))])
        self.states = states
        if len(changed) > _FEW_CHANGES:
            self.excerpts.clear()
            return
        before = after = near = np.concatenate([changed, table["source"][changed]])
        for _ in range(_REACH):
            before, after = table["previous"][before], table["following"][after]
            near = np.concatenate([near, before, after])
        for row in near.tolist():
            self.excerpts.pop(row, None)


class Quoter:
    """`showable` are the rows that may be quoted unasked: not withdrawn, off limits, outdated or in plain view."""

    def __init__(self, search: Search, showable: Mask) -> None:
        self._search, self._showable, self._table = search, showable, search.working_set.rows
        kept: _Kept | None = search.working_set.notes.get("quoted")
        if not kept or kept.zone != search.zone or len(kept.sources) > _CACHED_SOURCES:
            kept = search.working_set.notes["quoted"] = _Kept(search.zone)
        kept.follow(self._table, showable)
        self._sources, self._excerpts = kept.sources, kept.excerpts
        self._asked = frozenset(search.query.keywords)

    def load(self, rows: Iterable[int]) -> None:
        """Fetch these rows' turns and their neighbours in one query."""
        table, working_set = self._table, self._search.working_set
        near = np.fromiter(rows, np.intp)
        near = np.where(table["kind"][near] == TURN, near, table["source"][near])
        if not len(near := near[[row != NOWHERE and row not in self._sources for row in near.tolist()]]):
            return
        before = table["previous"][near]
        near = np.unique(np.concatenate([near, before, table["previous"][before], table["following"][near]]))
        missing = [row for row in near.tolist() if row and row not in self._sources]
        working_set.turns(self._search.ledger, table["number"][missing].tolist())

    def recalled(self, found: Recollection, length: int) -> list[Excerpt]:
        """The passage that answers. One that asks comes with its answer."""
        if found.memory:
            return self.memory(found.memory, length)
        row = self._row_at(found.turn.number if found.turn else 0, found.span[0])
        return self.turn(row, length, goes_on=True)

    def turn(self, row: int, length: int, *, goes_on: bool = False) -> list[Excerpt]:
        source = self._source(row)
        kept, key = self._excerpts[row], (length, goes_on, self._asked & source.keywords)
        if key not in kept:
            kept[key] = self._turn(row, length, goes_on=goes_on)
        return kept[key]

    def _turn(self, row: int, length: int, *, goes_on: bool) -> list[Excerpt]:
        source, (start, end) = self._source(row), self._table[["start", "end"]][row].tolist()
        mark = self._story_mark(row) + PARTLY_PAST_MARK * bool(self._table["past"][row])
        excerpt = Excerpt(source, *self._passage(source.text, (start, end), None, length), mark)
        goes_on = goes_on or _is_headline(excerpt)
        return [*self._lead_ins(row, excerpt), excerpt, *(self._sequel(row, excerpt) if goes_on else ())]

    def whole(self, row: int) -> Excerpt:
        return Excerpt(self._source(row), *self._table[["start", "end"]][row].tolist())

    def ending(self, row: int) -> list[Excerpt]:
        source, start = self._source(row), int(self._table["start"][row])
        end = len(source.text)
        span = (start, end) if end - start <= BACKGROUND else _tail(source.text, end, BACKGROUND)
        return [Excerpt(source, *span, self._story_mark(row))]

    def _story_mark(self, row: int) -> str:
        return STORY_MARK * bool(self._table["story"][row])

    def memory(self, memory: MemoryRecord, length: int) -> list[Excerpt]:
        """Its words where they were said, with as much of the rest of that turn as is fit to show."""
        mark, note = marks_of(memory, self._search.at), self._until(memory)
        item = _first_telling(memory) if memory.origin is Origin.LOCAL else None
        row = self._row_at(item.turn, item.start) if item else NOWHERE
        if not (item and row and self._table["present"][row]):
            text = shorten(memory.text if memory.is_quote else memory.attributed, _LONGEST_STATEMENT)
            speaker = memory.owner.capitalize() * memory.is_quote
            return [Excerpt(Source(memory.number, self.local(memory), speaker, text), 0, len(text), mark, note)]
        source = self._source(row)
        kept = self._excerpts[row]
        key = memory.text, item.start, item.end, length, mark, note, self._asked & source.keywords
        if key not in kept:
            kept[key] = self._told(memory, item, row, length, mark, note)
        return kept[key]

    def _told(self, memory: MemoryRecord, item: Evidence, row: int, length: int, mark: str, note: str) -> list[Excerpt]:
        source, span = self._source(row), (item.start, item.end)
        if self._showable[row] and not memory.has_ended(self._search.at):
            passage = self._table[["start", "end"]][row].tolist()
            span = self._passage(source.text, (passage[0], max(passage[1], item.end)), span, length)
        excerpt = Excerpt(source, *span, mark, note)
        lead_ins = self._lead_ins(row, excerpt)
        if quoted := self._quoted_lead_in(memory, row):
            lead_ins = [*quoted, *(asked for asked in lead_ins if asked.source.speaker != source.speaker)]
        goes_on = length >= ANSWER or _is_headline(excerpt)
        return [*lead_ins, excerpt, *(self._sequel(row, excerpt) if goes_on else ())]

    def local(self, memory: MemoryRecord) -> datetime:
        """When it was last said, by the user's own clock."""
        row = self._search.working_set.row_of(memory.turn or 0)
        return memory.said_at.astimezone(self._source(row).at.tzinfo if row else self._search.zone)

    def _until(self, memory: MemoryRecord) -> str:
        if memory.has_ended(self._search.at) and memory.valid_until and memory.valid_until > memory.said_at:
            return f" (until {day_in_words(memory.valid_until.astimezone(self._search.zone))})"
        return ""

    def _passage(self, text: str, passage: Span, core: Span | None, length: int) -> Span:
        """Whole sentences around the core, or else around the best match, less the small talk at either end."""
        sentences = [(start + passage[0], end + passage[0]) for start, end in sentence_spans(text[slice(*passage)])]
        if len(sentences) < 2 and (core is None or passage[1] - passage[0] <= length):
            return passage
        stems = [keywords_of(text[start:end]) for start, end in sentences]
        matches = [len(self._asked.intersection(found)) for found in stems]
        asks = [text[end - 1] == "?" for _, end in sentences]
        if core is None:
            best = max(range(len(sentences)), key=lambda at: (matches[at], not asks[at], len(stems[at])))
            core = sentences[best]
        weights = [
            3 * matched + (len(found) if len(found) >= _THIN - (length >= ANSWER) and not question else 0)
            for matched, found, question in zip(matches, stems, asks, strict=True)
        ]
        return _widened(core, sentences, weights, length)

    def _lead_ins(self, row: int, excerpt: Excerpt) -> list[Excerpt]:
        """The question that it answers, or the speaker's own words that it goes on from."""
        found: list[Excerpt] = []
        while len(found) < 2 and _leans(excerpt.words):
            source = excerpt.source
            if excerpt.start:
                if not self._showable[row] or not source.text[: excerpt.start].strip():
                    break
                excerpt = Excerpt(source, *_tail(source.text, excerpt.start, _LEAD_IN), excerpt.mark)
            else:
                if not self._is_beside(row, row := int(self._table["previous"][row])):
                    break
                before = self._source(row)
                excerpt = Excerpt(before, *_tail(before.text, len(before.text), _LEAD_IN), self._story_mark(row))
                if before.speaker != source.speaker:
                    return [excerpt] * ("?" in excerpt.words and not found) + found
            found.insert(0, excerpt)
        return found

    def _quoted_lead_in(self, memory: MemoryRecord, row: int) -> list[Excerpt]:
        for _ in range(2 * LEAD_IN_TURNS if memory.lead_in else 0):
            if row and (start := (source := self._source(row)).text.find(memory.lead_in)) >= 0:
                outdated = self._table["past"][row] and row != self._search.working_set.row_of(memory.turn or 0)
                excerpt = Excerpt(source, start, start + len(memory.lead_in), PARTLY_PAST_MARK * bool(outdated))
                return [*(self._lead_ins(row, excerpt)[-1:] if not is_reply(memory.text) else ()), excerpt]
            row = int(self._table["previous"][row])
        return []

    def _sequel(self, row: int, excerpt: Excerpt) -> Iterator[Excerpt]:
        """The answer to its question, or the rest of a burst of short messages."""
        source, room = excerpt.source, BACKGROUND
        asks = excerpt.words.rstrip().endswith("?")
        while (
            excerpt.end >= len(excerpt.source.text.rstrip()) - 1
            and room > 0
            and self._is_beside(row, row := int(self._table["following"][row]))
        ):
            after = self._source(row)
            if after.speaker != source.speaker and not asks:
                return
            spans = sentence_spans(after.text)
            fitting = list(takewhile(lambda span, room=room: span[1] <= room, spans))  # type: ignore[misc]
            if not (end := fitting[-1][1] if fitting else len(shorten(after.text, room)) * asks):
                return
            yield (excerpt := Excerpt(after, 0, min(end, len(after.text)), self._story_mark(row)))
            source, asks, room = after, False, room - end - 30

    def _is_beside(self, row: int, other: int) -> bool:
        conversations = self._table["conversation"]
        return bool(self._showable[other] and conversations[row] == conversations[other])

    def _row_at(self, turn: int, offset: int) -> int:
        rows = self._search.working_set.rows_of(turn)
        return next((row for row in rows[:-1] if offset < self._table["end"][row]), rows[-1] if rows else NOWHERE)

    def _source(self, row: int) -> Source:
        if row not in self._sources:
            search, table = self._search, self._table
            (turn,) = search.working_set.turns(search.ledger, [int(table["number"][row])])
            first = search.working_set.row_of(turn.number)
            at = turn.local_time if turn.utc_offset else turn.created_at.astimezone(search.zone)
            follows = int(table["number"][table["previous"][first]])
            self._sources[row] = Source(turn.number, at, speaker_of(turn), mask(turn.text), turn.conversation, follows)
        return self._sources[row]


def speaker_of(turn: ConversationTurn) -> str:
    name = inert(turn.name or "")[:40]
    if turn.speaker is Speaker.OTHER:
        return f"Someone else ({name})" if name else "Someone else"
    return turn.speaker.capitalize() + (f" ({name})" if name else "")


def _first_telling(memory: MemoryRecord) -> Evidence | None:
    """A repeat adds nothing, and may say less."""
    own = (item for item in reversed(memory.evidence) if item.quote in memory.text)
    return next(own, memory.evidence[0] if memory.evidence else None)


def _leans(words: str) -> bool:
    is_bare = len(words) < 40 and (len(terms(words)) < _THIN or not FIRST_PERSON.search(words.lower()))
    return is_bare or _POINTS_BACK.search(words) is not None


def _tail(text: str, end: int, length: int) -> Span:
    """The last sentence before `end`, or the last words of a long one."""
    first = max(0, end - 4 * length)
    start, end = next(reversed(sentence_spans(text[first:end].rstrip())), (0, 0))
    start, end = start + first, end + first
    return (start, end) if end - start <= length else (text.find(" ", end - length, end) + 1 or end - length, end)


def _widened(core: Span, sentences: list[Span], weights: Collection[int], length: int) -> Span:
    """The core, with the weightiest sentences around it that fit."""
    start, end = core
    touched = [span for span in sentences if span[0] < end and start < span[1]] or [core]
    if touched[-1][1] - touched[0][0] > max(length, end - start + 20):
        return core
    start, end = min(start, touched[0][0]), max(end, touched[-1][1])
    for weight, (low, high) in sorted(zip(weights, sentences, strict=True), key=lambda found: -found[0]):
        if weight and max(end, high) - min(start, low) <= length:
            start, end = min(start, low), max(end, high)
    return start, end


def _is_headline(excerpt: Excerpt) -> bool:
    """A few words with no full stop are often explained by the next message."""
    return len(excerpt.words) < _HEADLINE and not excerpt.words.endswith(".")
