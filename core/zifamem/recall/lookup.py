"""Find memories with no query: by id, by history, or by filters."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

from zifamem.affect.strength import faded
from zifamem.recall.entities import about_entity
from zifamem.recall.filters import Where, memory_matches
from zifamem.records.kinds import MemoryCategory
from zifamem.records.memories import MemoryRecord, MemoryStatus
from zifamem.records.turns import Speaker
from zifamem.storage.ledger import Ledger
from zifamem.storage.sharing import shared_with


def find_memory(ledger: Ledger, memory_id: str, at: datetime) -> MemoryRecord | None:
    found = ledger.memories.with_evidence(ledger.memories.with_ids([memory_id]))
    return faded(found[0], at) if found else None


def find_history(ledger: Ledger, memory_id: str) -> list[MemoryRecord]:
    found: dict[str, MemoryRecord] = {}
    step = ledger.memories.with_ids([memory_id])
    while step := [memory for memory in step if memory.memory_id not in found]:
        found |= {memory.memory_id: memory for memory in step}
        later = ledger.memories.with_ids([memory.replaced_by for memory in step if memory.replaced_by])
        step = [*later, *ledger.memories.referring_to([memory.memory_id for memory in step])]
    return sorted(found.values(), key=lambda memory: (memory.said_at, memory.number))


def filter_memories(
    ledger: Ledger,
    *,
    categories: Collection[MemoryCategory],
    since: datetime | None,
    until: datetime | None,
    entity: str | None,
    where: Where | None,
    history: bool,
    owner: Speaker,
    story: bool,
    limit: int | None,
    skip: int,
    at: datetime,
) -> list[MemoryRecord]:
    statuses = {MemoryStatus.CURRENT, *([MemoryStatus.SUPERSEDED, MemoryStatus.ARCHIVED] if history else [])}
    page: dict[str, Any] = {"limit": limit, "skip": skip} if entity is None and not (where or ledger.siblings) else {}
    memories = ledger.memories.listed(
        categories, statuses, since, until, holding_at=None if history else at, owner=owner, story=story, **page
    )
    if ledger.siblings and owner is Speaker.USER and not story:
        memories += [
            memory
            for memory in shared_with(ledger)
            if memory.category in categories
            and not memory.has_ended(at)
            and (not since or memory.said_at >= since)
            and (not until or memory.created_at <= until)
        ]
        memories.sort(key=lambda memory: memory.created_at)
    memories = ledger.memories.with_evidence(memories)
    if where:
        memories = [memory for memory in memories if memory_matches(memory, where)]
    if entity is not None:
        everyone = [*ledger.memories.find(withdrawal_id=None, story=story), *shared_with(ledger)]
        about = {memory.number for memory in about_entity(everyone, entity)}
        memories = [memory for memory in memories if memory.number in about]
    return [faded(memory, at) for memory in (memories if page else memories[::-1][skip:][:limit][::-1])]
