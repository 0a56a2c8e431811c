"""Fit a new memory in with the rest: add to the one it repeats, replace those it contradicts, or join history."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from zifamem.affect.strength import repeated
from zifamem.facts.comparison import FORMER, contradicts, key_terms, repeats, slot_of
from zifamem.records.kinds import BOUNDARIES, ENDINGS, Kind
from zifamem.records.memories import Entity, MemoryRecord, MemoryStatus, Origin
from zifamem.records.turns import ConversationTurn
from zifamem.storage.ledger import Ledger
from zifamem.storage.search_data import SearchData
from zifamem.text.terms import term_set
from zifamem.text.topics import MANY

_CANDIDATES = 12
_SLOTS_ENDED_BY = {
    Kind.EXJOB: ("job", "workplace"),
    Kind.EXCITY: ("city",),
    Kind.ENDED: ("status", "diet"),
    Kind.JOB: ("job", "workplace"),
}


def admit(
    ledger: Ledger, draft: MemoryRecord, search: SearchData, spans: Sequence[tuple[int, int, int]]
) -> MemoryRecord:
    """Store the draft, citing (turn, start, end) spans. Returns the memory that now holds it."""
    draft = replace(draft, slot=slot_of(draft))
    others = related(ledger, draft)
    if (entities := _linked(draft.entities, others)) != draft.entities:
        draft = replace(draft, entities=entities)
        draft = replace(draft, slot=slot_of(draft))
        others = related(ledger, draft)
    if draft.kind in ENDINGS and FORMER.search(draft.text):
        draft = replace(draft, status=MemoryStatus.SUPERSEDED, valid_until=draft.said_at)
    twin = next((old for old in reversed(others) if _held_at(old, draft) and _is_twin(old, draft)), None)
    if twin:
        memory = _merged(twin, draft)
        ledger.memories.save(memory)
    else:
        memory = ledger.memories.add(draft, search)
    ledger.memories.cite(memory.number, spans)
    return settle(ledger, memory, others)


def related(ledger: Ledger, memory: MemoryRecord) -> list[MemoryRecord]:
    slots = [memory.slot, *_SLOTS_ENDED_BY.get(memory.kind, ())]
    subjects = term_set(" ".join(f"{entity.relation} {entity.name}" for entity in memory.entities))
    subjects |= term_set("living" if memory.kind == Kind.CITY else "")
    others = ledger.memories.related(
        slots, sorted(key_terms(memory) | subjects), _CANDIDATES * (1 + 3 * (memory.kind in ENDINGS))
    )
    # An old fact that arrives late may already have been ended by words that don't name it.
    if memory.kind in (Kind.JOB, Kind.CITY):
        others += ledger.memories.find(kind=f"ex{memory.kind}", limit=2)
    return [
        old for old in others if old.status is not MemoryStatus.WITHDRAWN and old.origin is not Origin.CONSOLIDATION
    ]


def settle(ledger: Ledger, memory: MemoryRecord, others: Sequence[MemoryRecord]) -> MemoryRecord:
    """Of two memories that cannot both be true, the one said later stays current. Ties go by arrival."""
    for other in sorted({other.number: other for other in others}.values(), key=_order):
        if other.number == memory.number:
            continue
        if _order(other) < _order(memory):
            if other.status is MemoryStatus.CURRENT and contradicts(other, memory):
                supersede(ledger, other, memory)
        elif memory.status is MemoryStatus.CURRENT and contradicts(memory, other):
            memory = supersede(ledger, memory, other)
    return memory


def supersede(ledger: Ledger, old: MemoryRecord, new: MemoryRecord) -> MemoryRecord:
    old = replace(old, status=MemoryStatus.SUPERSEDED, valid_until=new.said_at, replaced_by=new.memory_id)
    ledger.memories.save(old)
    return old


def lift_boundary(ledger: Ledger, topic: str, turn: ConversationTurn) -> None:
    stems = term_set(topic)
    for boundary in ledger.memories.of_kinds(BOUNDARIES, status=MemoryStatus.CURRENT):
        if stems & term_set(boundary.value or boundary.text.partition(": ")[2]) and boundary.said_at <= turn.created_at:
            ledger.memories.save(
                replace(boundary, status=MemoryStatus.SUPERSEDED, valid_until=turn.created_at, replaced_by=turn.turn_id)
            )


def retract(ledger: Ledger, turns: Sequence[ConversationTurn]) -> None:
    """Undo what was learned from these turns, as if they had never been said."""
    numbers = {turn.number for turn in turns}
    delete_derived(ledger, numbers)
    cited = ledger.memories.with_evidence(ledger.memories.citing(numbers))
    gone, kept = [], []
    for memory in cited:
        rest = [item for item in memory.evidence if item.turn not in numbers]
        if not rest and memory.origin is not Origin.APP:
            gone.append(memory.number)
            continue
        for source in {item.turn for item in memory.evidence} & numbers:
            ledger.memories.uncite(memory.number, source)
        if rest and memory.origin is not Origin.APP:
            memory = replace(memory, said_at=rest[-1].said_at, mentions=len({item.turn for item in rest}))
        ledger.memories.save(replace(memory, turn=rest[-1].turn if rest else None))
        kept.append(memory.number)
    delete_with_derived(ledger, gone)
    undone = [*(memory.memory_id for memory in cited), *(turn.turn_id for turn in turns)]
    for memory in ledger.memories.referring_to(undone):
        if memory.resolved_by in undone:
            memory = replace(memory, resolved_by=None)
        if memory.replaced_by in undone:
            status = MemoryStatus.WITHDRAWN if memory.withdrawal_id else MemoryStatus.CURRENT
            memory = replace(memory, status=status, valid_until=None, replaced_by=None)
        ledger.memories.save(memory)
        kept.append(memory.number)
    for number in kept:
        for memory in ledger.memories.get([number]):
            if memory.status is not MemoryStatus.WITHDRAWN:
                settle(ledger, memory, related(ledger, memory))


def delete_with_derived(ledger: Ledger, numbers: Sequence[int]) -> None:
    """Delete memories and all that was built on them. Consolidation rebuilds what still has enough support."""
    built = [memory.number for memory in ledger.memories.citing(numbers, derived=True)]
    for episode in ledger.memories.get(
        {source for _, source in ledger.memories.sources([*numbers, *built])} - set(numbers)
    ):
        if episode.status is MemoryStatus.ARCHIVED:
            ledger.memories.save(replace(episode, status=MemoryStatus.CURRENT))
    ledger.memories.delete([*numbers, *built])


def delete_derived(ledger: Ledger, sources: Collection[int]) -> None:
    """Delete what consolidation built on these turns or memories."""
    if built := ledger.memories.citing(sources, derived=True):
        delete_with_derived(ledger, [memory.number for memory in built])


def _is_twin(old: MemoryRecord, draft: MemoryRecord) -> bool:
    """The app's wording is never folded into another's."""
    return (draft.origin is not Origin.APP or old.text == draft.text) and repeats(old, draft)


def _held_at(old: MemoryRecord, draft: MemoryRecord) -> bool:
    return old.valid_until is None or draft.said_at < old.valid_until or draft.status is MemoryStatus.SUPERSEDED


def _merged(old: MemoryRecord, draft: MemoryRecord) -> MemoryRecord:
    if draft.origin is Origin.APP:
        changes = {"importance": max(old.importance, draft.importance), "metadata": old.metadata | draft.metadata}
        old = replace(old, pinned=old.pinned or draft.pinned, origin=Origin.APP, **changes)  # type: ignore[arg-type]
    elif old.turn != draft.turn:
        old = repeated(old, draft.importance, draft.said_at)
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


def _order(memory: MemoryRecord) -> tuple[object, ...]:
    return memory.said_at, memory.turn or memory.number, memory.number
