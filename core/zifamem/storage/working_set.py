"""One pair's turns and memories as arrays, a row for each passage, kept up to date from the change sequence."""

import json
import threading
from collections import OrderedDict
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import BigInteger, Text, bindparam, case, select, type_coerce

from zifamem.records.kinds import KIND_CODES
from zifamem.records.memories import MemoryRecord
from zifamem.records.turns import ConversationTurn
from zifamem.storage import schema
from zifamem.storage.keywords import Postings
from zifamem.storage.ledger import Ledger
from zifamem.storage.prepared import Prepared
from zifamem.storage.rows import batches, owned
from zifamem.storage.search_data import PASSAGE, TERM, vector_type
from zifamem.storage.sharing import home_of, shared_with
from zifamem.text.terms import term_ids, terms
from zifamem.text.topics import MANY

Rows = NDArray[np.intp]
TURN = -1  # the kind code of a turn
NOWHERE = 0  # row 0 is blank, and stands for "no such row"
SPEAKERS = {"user": 0, "agent": 1, "other": 2}
DAY = 86_400e6  # times are in days since 1970

ROW = np.dtype(
    [
        *PASSAGE.descr,
        *((name, "i8") for name in ("number", "search_changed", "turn", "conversation")),
        *((name, "f8") for name in ("at", "strengthened_at", "lapses_at")),
        *((name, "f4") for name in ("importance", "strength", "stability", "event_day", "telling", "confidence")),
        *((name, "i4") for name in ("session", "name", "previous", "following", "source")),
        *((name, "i1") for name in ("kind", "speaker")),
        *((name, "?") for name in ("present", "story", "past", "pinned", "resolved", "embedded", "quoted")),
    ],
    align=True,
)
_CACHED_RECORDS = 4000
_MANY_ROWS = 2000


def _changes(table: Any, **columns: Any) -> Prepared:
    shared = [table.c[name] for name in ("number", "search_changed", "passages", "terms", "vectors", "story")]
    named = [column.label(name) for name, column in columns.items()]
    statement = select(*shared, table.c.withdrawal_id.is_(None).label("present"), *named)
    return Prepared(statement.where(owned(table), table.c.changed > bindparam("since")).order_by(table.c.changed))


_turns, _memories = schema.turns.c, schema.memories.c
# One that is only due to end has nothing that replaced it, and a `valid_until` after it was said.
_ENDED = _memories.replaced_by.is_not(None) | (_memories.valid_until <= _memories.said_at)
_TURN_CHANGES = _changes(
    schema.turns,
    at=type_coerce(_turns.created_at, BigInteger),
    speaker=type_coerce(_turns.speaker, Text),
    conversation=_turns.conversation,
    session=_turns.session_id,
    name=_turns.name,
    telling=_turns.telling,
)
_MEMORY_CHANGES = _changes(
    schema.memories,
    at=type_coerce(_memories.said_at, BigInteger),
    speaker=type_coerce(_memories.owner, Text),
    strengthened_at=type_coerce(_memories.strengthened_at, BigInteger),
    entities=type_coerce(_memories.entities, Text),
    kind=type_coerce(_memories.kind, Text),
    past=_memories.valid_until.is_not(None) & _ENDED,
    lapses_at=case((_ENDED, None), else_=type_coerce(_memories.valid_until, BigInteger)),
    quoted=type_coerce(_memories.origin, Text) == "local",
    resolved=_memories.resolved_by.is_not(None),
    **{
        name: _memories[name]
        for name in ("turn", "importance", "confidence", "strength", "stability", "pinned", "event_date")
    },
)
_REMOVALS = Prepared(
    select(schema.removals.c.number).where(owned(schema.removals), schema.removals.c.changed > bindparam("since"))
)
_OUTDATED_TURNS = (
    select(schema.provenance.c.source)
    .join(
        schema.memories, (_memories.pair == schema.provenance.c.pair) & (_memories.number == schema.provenance.c.memory)
    )
    .where(owned(schema.memories), _memories.replaced_by.is_not(None))
)


class WorkingSet:
    """Hold `lock` from `refresh` until done reading. Removed rows stay in place, with `present` false."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._reset(0, 0)

    def _reset(self, pair: int, epoch: int) -> None:
        self._pair, self.epoch, self.sequence = pair, epoch, 0
        self._table = np.zeros(1, ROW)
        self._vectors = np.zeros((1, 0), np.float32)
        self.rows, self.vectors = self._table, self._vectors
        self._expected = 0
        self.postings = Postings()
        self.turn_rows: Rows = np.empty(0, np.intp)
        self.memory_rows: Rows = np.empty(0, np.intp)
        self.sessions: dict[str, int] = {}
        self.names: dict[str | None, int] = {None: 0}
        self.aliases: dict[int, set[int]] = {}  # "sister" and "Ana" lead to each other
        self.people: set[int] = set()  # every keyword that has named a person or pet, or their relation to the user
        self.notes: dict[Any, Any] = {}  # what stages work out from these rows, and keep while they last
        self._first_rows: dict[int, int] = {}
        self._passages: dict[int, int] = {}  # of the records that have several
        self._session_ends: dict[int, int] = {}
        self._records: OrderedDict[int, Any] = OrderedDict()
        self._shared: dict[int, MemoryRecord] = {}

    @property
    def speakers(self) -> list[str]:
        return [name for name in list(self.names) if name and name.strip()]

    @property
    def shared(self) -> Collection[MemoryRecord]:
        return self._shared.values()

    @property
    def nbytes(self) -> int:
        return (
            self.rows.nbytes
            + self.vectors.nbytes
            + 8 * len(self.postings)
            + 100 * len(self.rows)
            + 2000 * len(self._records)
        )

    def refresh(self, ledger: Ledger) -> None:
        pair = ledger.pair
        if (pair.id, pair.epoch) != (self._pair, self.epoch) or pair.sequence < self.sequence:
            self._reset(pair.id, pair.epoch)
        try:
            if pair.sequence != self.sequence:
                self._load(ledger)
            if ledger.siblings or self._shared:
                self._load_shared(ledger)
        except BaseException:
            self._reset(0, 0)
            raise
        self.sequence = pair.sequence

    def lapse(self, at: datetime) -> None:
        """Mark what held only until some day as past or not, for a reader at this time."""
        rows = self.memory_rows[self.rows["lapses_at"][self.memory_rows] > 0]
        self.rows["past"][rows] = self.rows["lapses_at"][rows] <= days(at)

    def expired(self) -> Rows:
        """The memories that were given an expiry, which has passed. Call after `lapse`."""
        rows = self.memory_rows[self.rows["lapses_at"][self.memory_rows] > 0]
        expired: Rows = rows[self.rows["past"][rows] & ~self.rows["quoted"][rows]]
        return expired

    def row_of(self, number: int, passage: int = 0) -> int:
        row = self._first_rows.get(number, NOWHERE)
        return row if not passage else row + passage if row and passage < len(self.rows_of(number)) else NOWHERE

    def rows_of(self, number: int) -> range:
        first = self._first_rows.get(number, NOWHERE)
        return range(first, first + self._passages.get(number, 1) if first else first)

    def turns(self, ledger: Ledger, numbers: Sequence[int]) -> list[ConversationTurn]:
        return self._cached(numbers, ledger.turns.get)

    def memories(self, ledger: Ledger, numbers: Sequence[int]) -> list[MemoryRecord]:
        return self._cached(numbers, lambda missing: ledger.memories.with_evidence(ledger.memories.get(missing)))

    def _cached(self, numbers: Sequence[int], fetch: Any) -> list[Any]:
        self._records.update(self._shared)
        if missing := {number for number in numbers if number not in self._records}:
            self._records.update((record.number, record) for record in fetch(missing))
        found = [self._records[number] for number in numbers if number in self._records]
        while len(self._records) > _CACHED_RECORDS:
            self._records.popitem(last=False)
        return found

    def _load(self, ledger: Ledger) -> None:
        ask, since, size = ledger.pair.ask, self.sequence, len(self.rows)
        removed = [row.number for row in ask(_REMOVALS, since=since)] if since else []
        for number in removed:
            self._remove(number)
        if not since and ledger.pair.sequence > _MANY_ROWS:  # growing step by step would hold two copies at a time
            self._expected = ledger.turns.count() + ledger.memories.count()
        reordered, outdated = bool(removed), bool(removed)
        for batch in batches(ask(_TURN_CHANGES, since=since)):
            reordered |= self._apply(batch, self._turn_columns, since)
        memories_from = len(self.rows)
        self.turn_rows = np.concatenate([self.turn_rows, np.arange(size, memories_from)])
        for batch in batches(ask(_MEMORY_CHANGES, since=since)):
            outdated |= any(row.past or (row.number <= since and self._was_past(row.number)) for row in batch)
            self._apply(batch, self._memory_columns, since)
            self._attach(row.number for row in batch)
        self.memory_rows = np.concatenate([self.memory_rows, np.arange(memories_from, len(self.rows))])
        if reordered:
            self._session_ends.clear()
            self._attach(self.rows["number"][self.memory_rows].tolist())
        self._link(np.arange(1 if reordered else size, memories_from))
        if outdated or reordered:
            self._mark_outdated(ledger.pair.run(_OUTDATED_TURNS).scalars().all())

    def _load_shared(self, ledger: Ledger) -> None:
        """Other agents' memories get rows too, as ones with no turn that no outside index has been sent."""
        before, self._shared = self._shared, {memory.number: memory for memory in shared_with(ledger)}
        words = {number: (memory.text, memory.valid_until, memory.pinned) for number, memory in self._shared.items()}
        kept = {
            number
            for number, memory in before.items()
            if words.get(number) == (memory.text, memory.valid_until, memory.pinned)
        }
        for number in before.keys() - kept:
            self._remove(number)
        for sibling in ledger.siblings:
            new = {
                home_of(number)[1]: number for number in words.keys() - kept if home_of(number)[0] == sibling.pair.id
            }
            if new:
                batch = sibling.pair.run(_MEMORY_CHANGES.statement.where(_memories.number.in_(new)), since=0).all()
                numbers, size = [new[row.number] for row in batch], len(self.rows)
                moved = {"number": numbers, "search_changed": numbers, "turn": [0] * len(batch)}
                self._append(batch, self._columns(batch, self._memory_columns) | moved)
                self.memory_rows = np.concatenate([self.memory_rows, np.arange(size, len(self.rows))])

    def _mark_outdated(self, numbers: Sequence[int]) -> None:
        """The turns that said what is no longer true, and the replies, which tend to repeat it."""
        table = self.rows
        turns = table["kind"] == TURN
        table["past"][turns] = np.isin(table["number"][turns], numbers)
        replies = table["following"][turns & table["past"] & (table["speaker"] == SPEAKERS["user"])]
        table["past"][replies[table["speaker"][replies] == SPEAKERS["agent"]]] = True

    def _apply(self, batch: Sequence[Any], describe: Any, since: int) -> bool:
        """Update the rows of changed records, and add those of new ones. Returns whether any was not new."""
        known = [row for row in batch if row.number <= since]
        in_place = set()
        for row in known:
            self._records.pop(row.number, None)
            span = self.rows_of(row.number)
            if span and row.search_changed <= since:
                in_place.add(row.number)
                for name, values in self._columns([row], describe).items():
                    self.rows[name][span.start : span.stop] = values[0]
            else:
                self._remove(row.number)
        if added := [row for row in batch if row.passages and row.number not in in_place]:
            self._append(added, self._columns(added, describe))
        return bool(known)

    def _columns(self, batch: Sequence[Any], describe: Any) -> dict[str, Any]:
        raw = dict(zip(batch[0]._fields, zip(*batch, strict=True), strict=True))
        return {
            **{name: raw[name] for name in ("number", "search_changed", "story", "present")},
            "at": np.array(raw["at"]) / DAY,
            "speaker": [SPEAKERS[speaker] for speaker in raw["speaker"]],
            "embedded": [blob is not None for blob in raw["vectors"]],
            **describe(raw),
        }

    def _turn_columns(self, raw: dict[str, Any]) -> dict[str, Any]:
        return {
            "kind": [TURN] * len(raw["number"]),
            "conversation": raw["conversation"],
            "telling": raw["telling"],
            "session": [self.sessions.setdefault(session, len(self.sessions) + 1) for session in raw["session"]],
            "name": [self.names.setdefault(name, len(self.names)) for name in raw["name"]],
        }

    def _memory_columns(self, raw: dict[str, Any]) -> dict[str, Any]:
        for entities in set(raw["entities"]) - {"[]"}:
            for entity in json.loads(entities):
                if entity["relation"] != "place":
                    relation, name = terms(entity["relation"])[-1:], terms(entity["name"])[:1]
                    self.people.update(term_ids([*relation, *name]))
                    self._learn_alias(relation, name)
        return {
            **{
                name: raw[name]
                for name in ("importance", "confidence", "strength", "pinned", "past", "resolved", "quoted")
            },
            "kind": [KIND_CODES[kind] for kind in raw["kind"]],
            "turn": [turn or 0 for turn in raw["turn"]],
            "stability": [days or np.inf for days in raw["stability"]],
            "strengthened_at": np.array(raw["strengthened_at"]) / DAY,
            "lapses_at": [(instant or 0) / DAY for instant in raw["lapses_at"]],
            "event_day": [day.toordinal() - 719_163 if day else 0 for day in raw["event_date"]],
        }

    def _learn_alias(self, relation: Sequence[str], name: Sequence[str]) -> None:
        """A relation leads to all who have it. A name leads back only while it is the one who does."""
        for related, named in zip(term_ids(relation), term_ids(name), strict=False):
            names = self.aliases.setdefault(related, set())
            names.add(named)
            for other in names:
                self.aliases.setdefault(other, set()).discard(related)
            if len(names) == 1 and relation[0] not in MANY:
                self.aliases[named].add(related)

    def _append(self, batch: Sequence[Any], columns: dict[str, Any]) -> None:
        passages = np.frombuffer(b"".join([row.passages for row in batch]), PASSAGE)
        counts = np.array([len(row.passages) for row in batch]) // PASSAGE.itemsize
        start, end = len(self.rows), len(self.rows) + len(passages)
        embedded = np.repeat(columns["embedded"], counts)
        blob = b"".join([row.vectors for row in batch if row.vectors])
        self._reserve(end, len(blob) // int(embedded.sum()) - 4 if blob else self._vectors.shape[1])
        added = self.rows[start:end]
        for name in PASSAGE.names or ():
            added[name] = passages[name]
        for name, values in columns.items():
            added[name] = values if len(passages) == len(batch) else np.repeat(values, counts)
        if blob:
            packed = np.frombuffer(blob, vector_type(self._vectors.shape[1]))
            self.vectors[start:end][embedded] = packed["values"] * packed["scale"][:, None]
        self._first_rows.update(zip(columns["number"], (start + np.cumsum(counts) - counts).tolist(), strict=True))
        self._passages.update((columns["number"][at], int(counts[at])) for at in np.flatnonzero(counts > 1).tolist())
        keywords = np.frombuffer(b"".join([row.terms for row in batch]), TERM)
        self.postings.extend(keywords, np.repeat(np.arange(start, end, dtype=np.int32), passages["length"]))

    def _reserve(self, size: int, width: int) -> None:
        if size > len(self._table) or width != self._vectors.shape[1]:
            used, capacity = len(self.rows), max(size, self._expected) * 5 // 4 + 16
            self._table = np.zeros(capacity, ROW)
            self._table[:used] = self.rows
            self._vectors = np.zeros((capacity, width), np.float32)
            self._vectors[:used, : self.vectors.shape[1]] = self.vectors
        self.rows, self.vectors = self._table[:size], self._vectors[:size]

    def _remove(self, number: int) -> None:
        span = self.rows_of(number)
        self.rows["present"][span.start : span.stop] = False
        self.rows["number"][span.start : span.stop] = 0
        self._first_rows.pop(number, None)
        self._passages.pop(number, None)
        self._records.pop(number, None)

    def _was_past(self, number: int) -> bool:
        return bool(self.rows["past"][self._first_rows.get(number, NOWHERE)])

    def _attach(self, memories: Any) -> None:
        """Point each memory at the row of the turn that last said it."""
        rows = [self._first_rows[number] for number in memories if number in self._first_rows]
        self.rows["source"][rows] = [self._first_rows.get(turn, NOWHERE) for turn in self.rows["turn"][rows].tolist()]

    def _link(self, rows: Rows) -> None:
        """Chain turn rows to their neighbours in the session, after those already chained."""
        table = self.rows
        rows = rows[(table["kind"][rows] == TURN) & table["present"][rows]]
        if not len(rows):
            return
        ends = [self._session_ends[code] for code in set(table["session"][rows].tolist()) if code in self._session_ends]
        rows = np.concatenate([np.array(ends, np.intp), rows])
        rows = rows[np.lexsort((table["number"][rows], table["session"][rows]))]
        sessions = table["session"][rows]
        joined = sessions[1:] == sessions[:-1]
        fresh = np.setdiff1d(rows, ends, assume_unique=True) if ends else rows
        table["previous"][fresh] = table["following"][fresh] = NOWHERE
        table["previous"][rows[1:][joined]] = rows[:-1][joined]
        table["following"][rows[:-1][joined]] = rows[1:][joined]
        last = np.append(~joined, True)
        self._session_ends.update(zip(sessions[last].tolist(), rows[last].tolist(), strict=True))

    def last_turns(self, session_id: str, limit: int) -> list[int]:
        """The rows of the session's latest turns, one a turn, oldest first."""
        found: dict[int, int] = {}
        row = self._session_ends.get(self.sessions.get(session_id, 0), NOWHERE)
        numbers, previous = self.rows["number"], self.rows["previous"]
        while row and len(found) < limit:
            found[int(numbers[row])] = row
            row = int(previous[row])
        return list(found.values())[::-1]


class WorkingSets:
    """The most recently used working sets, within a budget of bytes."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._lock = threading.Lock()
        self._sets: OrderedDict[tuple[str, str], WorkingSet] = OrderedDict()
        self._sizes: dict[tuple[str, str], int] = {}
        self._total = 0

    def get(self, pair: tuple[str, str]) -> WorkingSet:
        with self._lock:
            if pair not in self._sets:
                self._sets[pair] = WorkingSet()
            self._sets.move_to_end(pair)
            return self._sets[pair]

    def trim(self, used: tuple[str, str]) -> None:
        """Account for a set that was just used, and drop the stalest others to make room."""
        with self._lock:
            if used in self._sets:
                size = self._sets[used].nbytes + 4000
                self._total += size - self._sizes.get(used, 0)
                self._sizes[used] = size
            while self._total > self._max_bytes and len(self._sets) > 1:
                self._total -= self._sizes.pop(self._sets.popitem(last=False)[0], 0)

    def drop(self, pair: tuple[str, str]) -> None:
        with self._lock:
            self._sets.pop(pair, None)
            self._total -= self._sizes.pop(pair, 0)


def days(at: datetime) -> float:
    return at.timestamp() / 86_400
