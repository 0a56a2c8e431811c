"""A pair's turns and memories, with their search data, provenance and cues."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import UTC, date, datetime, time
from functools import cache
from typing import Any, ClassVar

import numpy as np
from sqlalchemy import Text, bindparam, delete, func, select, type_coerce

from zifamem.records.kinds import Kind
from zifamem.records.memories import Evidence, MemoryRecord, MemoryStatus, Origin
from zifamem.records.turns import ConversationTurn, Speaker
from zifamem.storage import schema
from zifamem.storage.database import put
from zifamem.storage.prepared import AMONG, Prepared
from zifamem.storage.rows import PairRows, Record, batches, note_removals, owned
from zifamem.storage.search_data import PASSAGE, SearchData, searchable_memory, searchable_turn
from zifamem.text.terms import term_ids, terms

_turns, _provenance, _cues = schema.turns.c, schema.provenance.c, schema.cues.c
_MAX_CUES = 16
_MAX_THREADS = 30
_PROFILED = (
    "number", "memory_id", "text", "category", "kind", "value", "slot", "confidence", "origin", "said_at",
    "valid_until", "resolved_by",
)  # fmt: skip


class SearchableRows(PairRows[Record]):
    _searchable: ClassVar[Any]
    _unembedded: ClassVar[Any]
    _update_version: ClassVar[Any]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        columns = cls.table.c
        waiting = select(columns.number, columns.passages, columns.search_changed).where(columns.vectors.is_(None))
        cls._unembedded = Prepared(waiting.where(owned(cls.table)).limit(bindparam("limit")))
        cls._update_version = Prepared(cls._update.statement.where(columns.search_changed == bindparam("version")))

    def add(self, record: Record, search: SearchData) -> Record:
        number = self._pair.sequence + 1
        return self._add(record, changed=number, search_changed=number, **search.columns(record.text, record.emotion))

    def save(self, record: Record, search: SearchData | None = None) -> None:
        """Write the record back. Pass `search` when its text has changed."""
        changed = self._pair.next()
        extra = {"search_changed": changed, **search.columns(record.text, record.emotion)} if search else {}
        self._save(record, changed=changed, **extra)

    def change(self, number: int, **values: Any) -> None:
        """Set a few fields that search doesn't depend on, which costs less than `save`."""
        self._set(number, changed=self._pair.next(), **values)

    def delete(self, numbers: Collection[int]) -> None:
        super().delete(numbers)
        note_removals(self._pair, numbers)

    def withdrawn(self, **equal: Any) -> list[Record]:
        return self._fetch(self._select.where(self.table.c.withdrawal_id.is_not(None)).filter_by(**equal))

    def changed_since(self, sequence: int, *, limit: int) -> list[Record]:
        changed = self.table.c.changed
        return self._fetch(self._select.where(changed > sequence).order_by(changed.desc()).limit(limit))

    def metadata_since(self, sequence: int) -> dict[int, dict[str, Any]]:
        """That of each record which has changed since then or, from the start, of each that has any."""
        columns = self.table.c
        wanted = columns.changed > sequence if sequence else type_coerce(columns.metadata, Text) != "{}"
        return dict(self._pair.run(select(columns.number, columns.metadata).where(owned(self.table), wanted)).all())

    def count_unchanged(self, numbers: Collection[int], since: int) -> int:
        return len(self.where(self.table.c.number.in_(numbers), self.table.c.changed <= since))

    def unembedded(self, limit: int) -> list[tuple[Record, SearchData, int]]:
        """Each record that awaits vectors, what to embed, and a version to pass to `set_search`."""
        rows = sorted(self._pair.ask(self._unembedded, limit=limit))
        return [
            (
                record,
                replace(self._searchable(record), spans=np.frombuffer(passages, PASSAGE)[["start", "end"]].tolist()),
                version,
            )
            for record, (_, passages, version) in zip(self.get([row.number for row in rows]), rows, strict=True)
        ]

    def set_search(self, record: Record, search: SearchData, version: int) -> None:
        """Store its vectors and its feeling, unless its text has changed since `version`."""
        changed, emotion = self._pair.next(), record.emotion
        values = {
            **search.columns(record.text, emotion),
            "emotion": emotion,
            "changed": changed,
            "search_changed": changed,
        }
        self._pair.ask(self._update_version, target=record.number, version=version, **values)


class TurnRows(SearchableRows[ConversationTurn]):
    table = schema.turns
    record = ConversationTurn
    _searchable = staticmethod(searchable_turn)

    def said_before(self, at: datetime) -> list[ConversationTurn]:
        return self.where(_turns.created_at < at)

    def feelings(self) -> list[Any]:
        """The id, time, conversation and emotion of each real turn of the user's that can be recalled."""
        statement = select(_turns.turn_id, _turns.created_at, _turns.conversation, _turns.emotion).where(
            owned(self.table), _turns.passages != b""
        )
        return list(
            self._pair.run(
                statement.filter_by(speaker=Speaker.USER, story=False, withdrawal_id=None).order_by(_turns.number)
            )
        )

    def before(self, turn: ConversationTurn, *, limit: int = 1) -> list[ConversationTurn]:
        """The turns just before this one in its session, nearest first."""
        statement = self._select.filter_by(session_id=turn.session_id).where(_turns.number < turn.number)
        return self._fetch(statement.order_by(_turns.number.desc()).limit(limit))

    def first_name(self, session_id: str) -> str | None:
        """The first name under which the user spoke in this session."""
        named = select(_turns.name).where(owned(self.table), _turns.name.is_not(None), _turns.name != "")
        statement = named.filter_by(session_id=session_id, speaker=Speaker.USER).order_by(_turns.number).limit(1)
        name: str | None = self._pair.run(statement).scalar()
        return name

    def count_after(self, number: int, conversation: int) -> int:
        statement = select(func.count()).where(owned(self.table), _turns.number > number)
        return int(self._pair.run(statement.where(_turns.conversation == conversation)).scalar_one())

    def after(self, number: int, *, limit: int, **equal: Any) -> list[ConversationTurn]:
        statement = self._select.filter_by(**equal).where(_turns.number > number)
        return self._fetch(statement.order_by(_turns.number).limit(limit))


class MemoryRows(SearchableRows[MemoryRecord]):
    table = schema.memories
    record = MemoryRecord
    _searchable = staticmethod(searchable_memory)

    _evidence = Prepared(
        select(
            _provenance.memory,
            _turns.turn_id,
            _turns.session_id,
            _provenance.start,
            _provenance.end,
            func.substr(_turns.text, _provenance.start + 1, _provenance.end - _provenance.start),
            _turns.created_at,
            _turns.number,
            _turns.conversation,
            _turns.metadata,
        )
        .join(schema.turns, (_turns.pair == _provenance.pair) & (_turns.number == _provenance.source))
        .where(owned(schema.provenance), _provenance.memory.in_(AMONG))
    )
    _by_cues = Prepared(
        select(_cues.memory)
        .where(owned(schema.cues), _cues.cue.in_(AMONG))
        .group_by(_cues.memory)
        .order_by(func.count().desc(), _cues.memory.desc())
        .limit(bindparam("limit"))
    )
    _citing = Prepared(select(_provenance.memory).where(owned(schema.provenance), _provenance.source.in_(AMONG)))
    _cited = select(_provenance.memory, _provenance.source).where(
        owned(schema.provenance), _provenance.memory.in_(AMONG), _provenance.end == 0
    )

    def add(self, record: MemoryRecord, search: SearchData) -> MemoryRecord:
        record = super().add(record, search)
        self._add_cues(record)
        return record

    def save(self, record: MemoryRecord, search: SearchData | None = None) -> None:
        super().save(record, search)
        if search:
            self._clear(schema.cues, [record.number])
            self._add_cues(record)

    def delete(self, numbers: Collection[int]) -> None:
        super().delete(numbers)
        self._clear(schema.cues, numbers)
        self._clear(schema.provenance, numbers)

    def with_evidence(self, records: list[MemoryRecord]) -> list[MemoryRecord]:
        """Fill in `evidence`, oldest first. Other reads leave it empty, since most don't need it."""
        by_number = {record.number: record.evidence for record in records}
        for evidence in by_number.values():
            evidence.clear()
        for batch in batches(by_number):
            for number, *values in self._pair.ask(self._evidence, among=batch):
                by_number[number].append(Evidence(*values))
        for evidence in by_number.values():
            evidence.sort(key=lambda item: (item.said_at, item.turn, item.start))
        return records

    @classmethod
    @cache
    def _by_ids(cls) -> Any:
        # "+ 0" keeps SQLite on the id's index, and off a walk through all of the pair's memories.
        columns = cls.table.c
        chosen = select(*(columns[name] for name in cls._names))
        return Prepared(chosen.where(columns.memory_id.in_(AMONG), columns.pair + 0 == bindparam("own")))

    def with_ids(self, ids: Collection[str]) -> list[MemoryRecord]:
        found = (memory for batch in batches(ids) for memory in self._fetch(self._by_ids(), among=batch))
        return sorted(found, key=lambda memory: memory.number)

    def of_kinds(self, kinds: Collection[Kind], **equal: Any) -> list[MemoryRecord]:
        columns = self.table.c
        return self.where(columns.kind.in_(kinds), *(columns[name] == value for name, value in equal.items()))

    def profiled(self, kinds: Collection[Kind]) -> list[MemoryRecord]:
        """The user's real, current memories of these kinds, with only the fields that a profile needs."""
        columns = self.table.c
        statement = select(*(columns[name] for name in _PROFILED)).where(owned(self.table), columns.kind.in_(kinds))
        statement = statement.filter_by(status=MemoryStatus.CURRENT, owner=Speaker.USER, story=False)
        user_id, agent_id = self._pair.ids
        rows = sorted(self._pair.run(statement))
        return [
            MemoryRecord(user_id=user_id, agent_id=agent_id, **dict(zip(_PROFILED, row, strict=True))) for row in rows
        ]

    def listed(
        self,
        categories: Collection[str],
        statuses: Collection[str],
        since: datetime | None,
        until: datetime | None,
        *,
        limit: int | None = None,
        skip: int = 0,
        holding_at: datetime | None = None,
        **equal: Any,
    ) -> list[MemoryRecord]:
        """Oldest first. `limit` and `skip` count from the latest."""
        columns = self.table.c
        tests: list[Any] = [columns.category.in_(categories), columns.status.in_(statuses)]
        tests += [columns.valid_until.is_(None) | (columns.valid_until > holding_at)] if holding_at else []
        tests += [columns.said_at >= since] if since else []
        tests += [columns.created_at <= until] if until else []
        statement = (
            self._select.where(*tests).filter_by(**equal).order_by(columns.created_at.desc(), columns.number.desc())
        )
        return self._fetch(statement.limit(limit).offset(skip))[::-1]

    def unresolved(self, kinds: Collection[Kind], *, since: date, always: Collection[Kind]) -> list[MemoryRecord]:
        """The latest of those said or due since that day, and of the `always` kinds, any."""
        columns = self.table.c
        recent = (
            (columns.said_at >= datetime.combine(since, time(), UTC))
            | (columns.event_date >= since)
            | columns.kind.in_(always)
        )
        tests = (columns.kind.in_(kinds), columns.status == MemoryStatus.CURRENT, columns.resolved_by.is_(None), recent)
        return self._fetch(self._select.where(*tests).order_by((columns.number + 0).desc()).limit(_MAX_THREADS))

    def referring_to(self, ids: Collection[str]) -> list[MemoryRecord]:
        """Memories that were replaced or resolved by one of these memories or turns."""
        columns = self.table.c
        found = (self.where(columns.replaced_by.in_(batch) | columns.resolved_by.in_(batch)) for batch in batches(ids))
        return list({memory.number: memory for batch in found for memory in batch}.values())

    def related(self, slots: Iterable[str], stems: Iterable[str], limit: int) -> list[MemoryRecord]:
        """The latest memories in these slots, and those that share the most keywords."""
        numbers: set[int] = set()
        for group in (term_ids(f"slot {slot}" for slot in slots if slot), term_ids(stems)[:_MAX_CUES]):
            if group:
                numbers.update(row.memory for row in self._pair.ask(self._by_cues, among=group, limit=limit))
        return self.get(numbers)

    def cite(self, memory: int, sources: Iterable[tuple[int, int, int]]) -> None:
        """Add (source number, start, end) to what the memory rests on. A source that is a memory has no span."""
        rows = {
            (source, start): {"pair": self._pair.id, "memory": memory, "source": source, "start": start, "end": end}
            for source, start, end in sources
        }
        put(self._pair.connection, schema.provenance, *rows.values())

    def uncite(self, memory: int, source: int) -> None:
        match = (owned(schema.provenance), _provenance.memory == memory, _provenance.source == source)
        self._pair.run(delete(schema.provenance).where(*match))

    def citing(self, sources: Collection[int], *, derived: bool = False) -> list[MemoryRecord]:
        """The memories learned from these turns or, with `derived`, those that consolidation built on these records."""
        memories = self.get(self.numbers_citing(sources))
        return [memory for memory in memories if (memory.origin is Origin.CONSOLIDATION) == derived]

    def numbers_citing(self, sources: Collection[int]) -> set[int]:
        return {row.memory for batch in batches(sources) for row in self._pair.ask(self._citing, among=batch)}

    def sources(self, memories: Collection[int]) -> list[tuple[int, int]]:
        """(memory, source) for each other memory that one of these was built from."""
        return [(row[0], row[1]) for batch in batches(memories) for row in self._pair.run(self._cited, among=batch)]

    def _add_cues(self, record: MemoryRecord) -> None:
        entities = " ".join(f"{entity.relation} {entity.name}" for entity in record.entities)
        stems = list(dict.fromkeys(terms(f"{record.value} {entities} {record.text}")))[:_MAX_CUES]
        cues = set(term_ids([*stems, f"slot {record.slot}"] if record.slot else stems))
        put(
            self._pair.connection,
            schema.cues,
            *({"pair": self._pair.id, "cue": cue, "memory": record.number} for cue in cues),
        )

    def _clear(self, table: Any, memories: Collection[int]) -> None:
        for batch in batches(memories):
            self._pair.run(delete(table).where(owned(table), table.c.memory.in_(batch)))
