"""Find what "forget what I said about X" refers to."""

import re

import numpy as np

from zifamem.embedding.encoder import Floats
from zifamem.embedding.space import Calibration
from zifamem.recall.boundaries import mentions, topic_terms
from zifamem.records.kinds import KIND_CODES
from zifamem.storage.working_set import TURN, WorkingSet
from zifamem.text.terms import term_set
from zifamem.text.topics import EVERYTHING, FIELDS

_SAME_TOPIC, _LIKELY = 0.5, 0.3
_ASKING = term_set(
    "name told tell said say mentioned mention shared know stored info information details part bit earlier"
)


def records_about(
    working_set: WorkingSet, topic: str, vector: Floats | None, calibration: Calibration
) -> tuple[set[int], set[int]]:
    """The numbers of the memories, and of the turns, on the topic."""
    table = working_set.rows
    stems = topic_terms(topic) - _ASKING
    similarity = np.zeros(len(table), np.float32)
    if vector is not None and working_set.vectors.shape[1] == len(vector):
        similarity = calibration.similarity(working_set.vectors @ vector) * table["embedded"]
    kinds = [
        KIND_CODES[kind] for pattern, kinds in FIELDS.items() if re.search(pattern, topic.lower()) for kind in kinds
    ]
    found = np.isin(table["kind"], kinds) & table["present"]
    if re.search(EVERYTHING, topic.lower()):
        found = table["present"].copy()
    elif not found.any():
        named = mentions(working_set, stems) & table["present"]
        # A name or an exact word settles it. Meaning is the fallback, for "my medication" and the like.
        found = (
            named
            if named.any()
            else table["present"]
            & (similarity >= min(_SAME_TOPIC, max(_LIKELY, similarity[table["present"]].max(initial=0) - 0.05)))
        )
    is_turn = table["kind"] == TURN
    return set(table["number"][found & ~is_turn].tolist()), set(table["number"][found & is_turn].tolist())
