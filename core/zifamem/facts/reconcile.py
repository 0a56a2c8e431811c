"""Fit a new memory in with the rest: add to the one it repeats, replace those it contradicts, or join history."""

from collections.abc import Container, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from zifamem.affect.strength import repeated
from zifamem.embedding.encoder import Encoder
from zifamem.facts.comparison import RIVAL_SLOTS, Bearing, bearing_of, closeness, slot_of, subject_terms
from zifamem.records.kinds import ENDINGS, Kind
from zifamem.records.memories import Entity, MemoryRecord, MemoryStatus, Origin
from zifamem.records.turns import UNDATED
from zifamem.storage.ledger import Ledger
from zifamem.storage.search_data import SearchData
from zifamem.text.terms import term_set, terms
from zifamem.text.topics import MANY

_CANDIDATES = 12
# Each one costs a run of the judge on the reply's path. Consolidation looks at near neighbours again later.
_JUDGED, _JUDGED_FOR_AN_ENDING = 3, 6
ENDED_BY = {Kind.JOB: Kind.EXJOB, Kind.CITY: Kind.EXCITY}

Bearings = list[tuple[MemoryRecord, Bearing]]


def admit(
    ledger: Ledger, encoder: Encoder, draft: MemoryRecord, search: SearchData, spans: Sequence[tuple[int, int, int]]
) -> MemoryRecord:
    """Store the draft, citing (turn, start, end) spans. Returns the memory that now holds it."""
    draft = replace(draft, slot=slot_of(draft))
    others = related(ledger, draft)
    if (entities := _linked(draft.entities, others)) != draft.entities:
        draft = replace(draft, entities=entities)
        others = related(ledger, draft)
    bearings = _bearings(draft, others, encoder)
    twins = (old for old, bearing in reversed(bearings) if bearing is Bearing.SAME and _may_absorb(old, draft))
    if twin := next(twins, None):
        memory = _merged(twin, draft)
        ledger.memories.save(memory)
        # A repeat that was said before the twin changes nothing about what came after it.
        bearings = [(old, bearing) for old, bearing in bearings if old is not twin and memory.said_at == draft.said_at]
    else:
        memory = ledger.memories.add(draft, search)
    ledger.memories.cite(memory.number, spans)
    return settle_shared(ledger, encoder, _act_on(ledger, encoder, memory, bearings))


def settle_shared(ledger: Ledger, encoder: Encoder, memory: MemoryRecord) -> MemoryRecord:
    """What the user tells one agent changes what the others share with it."""
    for sibling in ledger.siblings:
        shared = [replace(other, turn=None) for other in related(sibling, memory) if ledger.is_shared(other)]
        for other, bearing in _bearings(replace(memory, number=0, turn=None), shared, encoder):
            if order_said(other)[:2] > order_said(memory)[:2]:
                memory = (
                    overrule(ledger, encoder, memory, other, bearing)
                    if memory.status is MemoryStatus.CURRENT
                    else memory
                )
            elif other.status is MemoryStatus.CURRENT:
                overrule(sibling, encoder, sibling.memories.get([other.number])[0], memory, bearing)
    return memory


def settle(ledger: Ledger, encoder: Encoder, memory: MemoryRecord, *, apart_from: Container[int] = ()) -> MemoryRecord:
    """Of two memories that cannot both be true, the one said later stays current. Ties go by arrival."""
    others = [other for other in related(ledger, memory) if other.number not in apart_from]
    return _act_on(ledger, encoder, memory, _bearings(memory, others, encoder))


def related(ledger: Ledger, memory: MemoryRecord) -> list[MemoryRecord]:
    stems = dict.fromkeys([*sorted(subject_terms(memory)), *terms(memory.text)])
    others = ledger.memories.related(
        RIVAL_SLOTS.get(memory.kind, ()), stems, _CANDIDATES * (1 + (memory.kind in ENDINGS))
    )
    # An old fact that arrives late may already have been ended by words that don't name it.
    if memory.kind in ENDED_BY:
        others += ledger.memories.find(kind=ENDED_BY[memory.kind], limit=2)
    return [
        old
        for old in {old.number: old for old in others}.values()
        if old.status is not MemoryStatus.WITHDRAWN and old.origin is not Origin.CONSOLIDATION
    ]


def supersede(ledger: Ledger, old: MemoryRecord, by: str, at: datetime) -> MemoryRecord:
    """`by` is the id of the memory or turn that ended it."""
    old = replace(old, status=MemoryStatus.SUPERSEDED, valid_until=at, replaced_by=by)
    ledger.memories.save(old)
    return old


def retract(ledger: Ledger, encoder: Encoder, mistake: MemoryRecord, by: str) -> MemoryRecord:
    """Mark a memory as never true, and bring back what it displaced."""
    mistake = supersede(ledger, mistake, by, never_true(mistake))
    for displaced in ledger.memories.referring_to([mistake.memory_id]):
        if displaced.replaced_by == mistake.memory_id and not displaced.retracted:
            reinstate(ledger, encoder, displaced)
    return mistake


def never_true(memory: MemoryRecord) -> datetime:
    """The `valid_until` that marks it as retracted: it ended before it was said."""
    return memory.said_at - timedelta(microseconds=1)


def reinstate(ledger: Ledger, encoder: Encoder, memory: MemoryRecord) -> None:
    """Undo its replacement. It is current again, unless something else has replaced it too."""
    status = MemoryStatus.WITHDRAWN if memory.withdrawal_id else MemoryStatus.CURRENT
    memory = replace(memory, status=status, valid_until=None, replaced_by=None)
    ledger.memories.save(memory)
    if status is MemoryStatus.CURRENT:
        settle(ledger, encoder, memory)


def overrule(ledger: Ledger, encoder: Encoder, old: MemoryRecord, new: MemoryRecord, bearing: Bearing) -> MemoryRecord:
    """Returns `old` as it now stands."""
    if old.has_ended(new.said_at) and bearing is not Bearing.RETRACTS:  # it had already lapsed
        return old
    if bearing is Bearing.RETRACTS:
        return retract(ledger, encoder, old, new.memory_id)
    return supersede(ledger, old, new.memory_id, max(new.said_at, old.said_at)) if bearing is Bearing.REPLACES else old


def _bearings(memory: MemoryRecord, others: Sequence[MemoryRecord], encoder: Encoder) -> Bearings:
    """For the likeliest of the others, oldest first: how the later of the two bears on the earlier."""
    live = [
        (near, other)
        for other in others
        if other.number != memory.number
        and not other.retracted
        and (other.status is MemoryStatus.CURRENT or (other.valid_until or other.said_at) > memory.said_at)
        and (near := closeness(other, memory))
    ]
    live.sort(key=lambda found: (found[0], order_said(found[1])), reverse=True)
    limit = _JUDGED_FOR_AN_ENDING if memory.kind in ENDINGS | {Kind.LOSS} else _JUDGED
    # All that share its slot are compared, which equal values mostly settle without the judge.
    chosen = [other for at, (_, other) in enumerate(live) if at < limit or (memory.slot and other.slot == memory.slot)]
    return [
        (
            other,
            bearing_of(other, memory, encoder)
            if order_said(other) < order_said(memory)
            else bearing_of(memory, other, encoder),
        )
        for other in sorted(chosen, key=order_said)
    ]


def _act_on(ledger: Ledger, encoder: Encoder, memory: MemoryRecord, bearings: Bearings) -> MemoryRecord:
    for other, bearing in bearings:
        if order_said(other) < order_said(memory):
            if other.status is MemoryStatus.CURRENT:
                overrule(ledger, encoder, other, memory, bearing)
        elif memory.status is MemoryStatus.CURRENT:
            memory = overrule(ledger, encoder, memory, other, bearing)
    return memory


def _may_absorb(old: MemoryRecord, draft: MemoryRecord) -> bool:
    """The app's wording is never folded into another's, nor a fact into one that had ended by then."""
    held = old.status is MemoryStatus.CURRENT or (old.valid_until is not None and draft.said_at < old.valid_until)
    # The judge says only that the later adds nothing, so an earlier one that arrives late may hold more.
    covered = order_said(old) < order_said(draft) or term_set(draft.text) <= term_set(old.text) or bool(draft.slot)
    if Origin.APP in (old.origin, draft.origin) and not old.replaced_by and old.valid_until != draft.valid_until:
        return False  # one of them expires
    return held and covered and (draft.origin is not Origin.APP or old.text == draft.text)


def _merged(old: MemoryRecord, draft: MemoryRecord) -> MemoryRecord:
    was_dated = UNDATED not in old.metadata
    if draft.origin is Origin.APP:
        changes = {"importance": max(old.importance, draft.importance), "metadata": old.metadata | draft.metadata}
        old = replace(old, pinned=old.pinned or draft.pinned, origin=Origin.APP, **changes)  # type: ignore[arg-type]
    elif old.turn != draft.turn:
        old = repeated(old, draft.importance, draft.said_at)
    if UNDATED not in draft.metadata or was_dated:
        old = replace(old, metadata={key: value for key, value in old.metadata.items() if key != UNDATED})
    if draft.said_at >= old.said_at:
        old = replace(old, said_at=draft.said_at, turn=draft.turn or old.turn)
    return replace(
        old, created_at=min(old.created_at, draft.created_at), confidence=max(old.confidence, draft.confidence)
    )


def _linked(entities: tuple[Entity, ...], others: Sequence[MemoryRecord]) -> tuple[Entity, ...]:
    """Complete "my sister" or "Ana" when exactly one known entity fits."""
    known = {
        (term_set(entity.relation), entity.name): entity
        for memory in others
        for entity in memory.entities
        if entity.name and entity.relation and memory.status is MemoryStatus.CURRENT and not memory.story
    }

    def complete(entity: Entity) -> Entity:
        fitting = [
            full
            for (relation, name), full in known.items()
            if (name == entity.name if entity.name else relation == term_set(entity.relation))
        ]
        unique = len(fitting) == 1 and (entity.name or not term_set(entity.relation) <= MANY)
        return fitting[0] if unique and not (entity.name and entity.relation) else entity

    return tuple(map(complete, entities))


def order_said(memory: MemoryRecord) -> tuple[bool, datetime, float, float]:
    """What has no date comes before all that has."""
    arrival = memory.number or float("inf")  # a draft has no number yet
    return UNDATED not in memory.metadata, memory.said_at, memory.turn or arrival, arrival
