"""When turns are read again, a new memory takes over from the old one that was made of the same words."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from zifamem.ingest.reading import Finding
from zifamem.records.memories import Evidence, MemoryRecord


def by_turn(memories: Sequence[MemoryRecord]) -> dict[int, list[tuple[Evidence, MemoryRecord]]]:
    cited = defaultdict(list)
    for memory in memories:
        for item in memory.evidence:
            cited[item.turn].append((item, memory))
    return cited


def sharing_words(found: Finding, cited: Sequence[tuple[Evidence, MemoryRecord]]) -> list[MemoryRecord]:
    return [memory for item, memory in cited if item.start < found.claim.end and found.claim.start < item.end]


def as_heir(found: Finding, cited: Sequence[tuple[Evidence, MemoryRecord]], unclaimed: set[str]) -> Finding:
    """A memory of the same words takes over the old one's id, and what use and feedback had made of it."""
    old = next((memory for memory in sharing_words(found, cited) if memory.memory_id in unclaimed), None)
    if not (old and found.memory):
        return found
    unclaimed.remove(old.memory_id)
    names = ("memory_id", "strength", "strengthened_at", "access_count", "last_accessed", "metadata", "resolved_by")
    return replace(found, memory=replace(found.memory, **{name: getattr(old, name) for name in names}))
