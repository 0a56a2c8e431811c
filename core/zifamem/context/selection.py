"""Choose the memories that go into a context whatever the query."""

import numpy as np
from numpy.typing import NDArray

from zifamem.context.profile import IDENTITY_FIELDS
from zifamem.records.kinds import BOUNDARIES, KIND_CODES, KINDS, Kind
from zifamem.storage.working_set import WorkingSet

# Groups of kinds in prompt order, and how many of each group are shown. The rest come up when they are relevant.
_GROUPS: list[tuple[tuple[Kind, ...], int | None]] = [
    (tuple(BOUNDARIES), None),
    *(((kind,), 2) for kind in IDENTITY_FIELDS),
    ((Kind.IDENTITY,), 4),
    ((Kind.HEALTH, Kind.DIET), 12),
    ((Kind.LOSS,), 4),
    ((Kind.SUPPORT,), 1),
    ((Kind.PATTERN,), 2),
    ((Kind.PERSON, Kind.PET), 3),
    ((Kind.LIKE, Kind.PREFERENCE), 3),
    ((Kind.DISLIKE,), 2),
    ((Kind.SELF,), 4),
]
_GROUP_OF = np.array(
    [next((at for at, (kinds, _) in enumerate(_GROUPS) if kind in kinds), len(_GROUPS)) for kind in KINDS]
)
_LIMITS = np.array([*(limit or 1 << 30 for _, limit in _GROUPS), 0])


def standing_numbers(
    working_set: WorkingSet, muted: NDArray[np.bool_], conversation: int, *, only_boundaries: bool = False
) -> list[int]:
    """Boundaries, who the user is, their health, whom they have lost, what is pinned, and a few people and tastes.

    `conversation` is the number of the current one, if any.
    """
    rows = working_set.memory_rows
    table = working_set.rows
    groups, pinned = _GROUP_OF[table["kind"][rows]], table["pinned"][rows]
    wanted = groups == 0 if only_boundaries else (groups < len(_GROUPS)) | pinned
    rows = rows[wanted]
    rows = rows[table["present"][rows] & ~table["past"][rows] & ~table["story"][rows] & ~muted[rows]]
    ours = table["conversation"][table["source"][rows]] == conversation
    rows = rows[(table["kind"][rows] != KIND_CODES[Kind.FORNOW]) | ours]
    groups, pinned, numbers = _GROUP_OF[table["kind"][rows]], table["pinned"][rows], table["number"][rows]
    order = np.lexsort((-numbers, -table["importance"][rows], groups))
    groups, pinned, numbers = groups[order], pinned[order], numbers[order]
    shown = pinned | (np.arange(len(rows)) - np.searchsorted(groups, groups) < _LIMITS[groups])
    # Within a group, by arrival: a new memory then leaves the start of the prompt as it was.
    chosen: list[int] = numbers[shown][np.lexsort((numbers[shown], groups[shown]))].tolist()
    return chosen
