"""Spreading activation: the best memories bring along a few that are closely linked to them."""

from collections.abc import Sequence

import numpy as np

from zifamem.embedding.space import Calibration
from zifamem.recall.boundaries import mentions
from zifamem.recall.candidates import Mask
from zifamem.records.memories import MemoryRecord
from zifamem.storage.working_set import WorkingSet
from zifamem.text.terms import terms

SEEDS, MAX_ADDED = 2, 2
_LINKED = 0.55  # time and emotion help a link, and never make one on their own


def linked_memories(
    working_set: WorkingSet, seeds: Sequence[MemoryRecord], eligible: Mask, calibration: Calibration
) -> list[tuple[int, int, float]]:
    """(memory number, which seed, link weight), strongest first. One hop, so that it can't wander."""
    table = working_set.rows
    rows = working_set.memory_rows[eligible[working_set.memory_rows]]
    found: dict[int, tuple[int, float]] = {}
    for place, seed in enumerate(seeds[:SEEDS] if len(rows) else ()):
        people = [entity.name or entity.relation for entity in seed.entities if entity.relation != "place"]
        weights = np.zeros(len(rows))
        for person in people[:2]:
            weights = np.maximum(weights, 0.45 * mentions(working_set, terms(person)[:1])[rows])
        for number, uses in seed.links:
            weights[rows == working_set.row_of(number)] += 0.2 * min(uses, 3)
        # Meaning alone would have been found by the query itself, so only rows with some other tie are compared.
        tied = np.flatnonzero(weights)
        row, others = working_set.row_of(seed.number), table[rows[tied]]
        meaning = calibration.similarity(working_set.vectors[rows[tied]] @ working_set.vectors[row])
        felt_alike = others["valence"].astype(int) * int(table["valence"][row]) > 900
        weights[tied] += (
            0.5 * np.maximum(meaning - 0.2, 0) + 0.1 * (np.abs(others["at"] - table["at"][row]) < 1) + 0.1 * felt_alike
        )
        for at in tied[weights[tied] >= _LINKED].tolist():
            found.setdefault(int(table["number"][rows[at]]), (place, min(1.0, float(weights[at]))))
    return sorted(((number, place, weight) for number, (place, weight) in found.items()), key=lambda link: -link[2])[
        :MAX_ADDED
    ]
