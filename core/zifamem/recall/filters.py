"""Match records by their metadata. A memory also matches by that of any turn that it was said in."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from zifamem.recall.candidates import Mask
from zifamem.records.memories import MemoryRecord
from zifamem.storage.ledger import Ledger
from zifamem.storage.working_set import WorkingSet

Where = Mapping[str, list[Any]]  # each key, with the values that it may have
_KEPT_FILTERS = 16


def matches(metadata: Mapping[str, Any], where: Where) -> bool:
    def has(key: str, wanted: list[Any]) -> bool:
        held = metadata[key] if isinstance(metadata[key], list) else [metadata[key]]
        return any(
            value == one and isinstance(value, bool) == isinstance(one, bool) for value in held for one in wanted
        )

    return all(key in metadata and has(key, wanted) for key, wanted in where.items())


def memory_matches(memory: MemoryRecord, where: Where) -> bool:
    return any(matches(said | memory.metadata, where) for said in ({}, *(item.metadata for item in memory.evidence)))


def matching_rows(ledger: Ledger, working_set: WorkingSet, where: Where) -> Mask:
    """Each filter's answer is kept, so only what has changed since is read again."""
    kept, key = working_set.notes.setdefault("filters", {}), repr(where)
    since, turns, memories = kept.pop(key, (0, set(), set()))
    said = ledger.turns.metadata_since(since)
    turns = turns - said.keys() | {number for number, metadata in said.items() if matches(metadata, where)}
    changed = {*ledger.memories.metadata_since(since), *ledger.memories.numbers_citing(said)}
    memories = memories - changed | {
        memory.number
        for memory in ledger.memories.with_evidence(ledger.memories.get(changed))
        if memory_matches(memory, where)
    }
    if len(kept) < _KEPT_FILTERS:
        kept[key] = ledger.pair.sequence, turns, memories
    shared = [memory.number for memory in working_set.shared if matches(memory.metadata, where)]
    return np.isin(working_set.rows["number"], [*turns, *memories, *shared])
