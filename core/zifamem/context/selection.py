"""Choose the memories that go into every context, ahead of anything that the message brings up."""

import numpy as np
from numpy.typing import NDArray

from zifamem.context.profile import IDENTITY_FIELDS
from zifamem.records.kinds import BOUNDARIES, KIND_CODES, KINDS, Kind
from zifamem.records.memories import SURE
from zifamem.storage.working_set import NOWHERE, WorkingSet

# Groups of kinds in prompt order, with how many are shown, and how many if they are doubtful. The rest come up when
# they are relevant.
_ALL = 1 << 30
_GROUPS: list[tuple[tuple[Kind, ...], int, int]] = [
    (tuple(BOUNDARIES), _ALL, _ALL),
    *(((kind,), 2, 1) for kind in IDENTITY_FIELDS),
    ((Kind.IDENTITY,), 4, 4),
    ((Kind.HEALTH, Kind.DIET), 12, 4),
    ((Kind.LOSS,), _ALL, 2),
    ((Kind.SUPPORT,), 1, 1),
    ((Kind.PATTERN,), 2, 2),
    ((Kind.SELF,), 4, 4),
]
_GROUP_OF = np.array(
    [next((at for at, (kinds, *_) in enumerate(_GROUPS) if kind in kinds), len(_GROUPS)) for kind in KINDS]
)
_LIMITS, _DOUBTFUL = np.array([*(limits for _, *limits in _GROUPS), (0, 0)]).T


def standing_numbers(
    working_set: WorkingSet, muted: NDArray[np.bool_], conversation: int, *, only_boundaries: bool = False
) -> list[int]:
    """Boundaries, who the user is, their health, whom they have lost, the agent's persona, and what is pinned.

    `conversation` is the number of the current one, if any.
    """
    rows = working_set.memory_rows
    table = working_set.rows
    groups, pinned = _GROUP_OF[table["kind"][rows]], table["pinned"][rows]
    # What the agent says of itself in passing is recalled if it comes up, and is no part of its persona.
    idle = (table["kind"][rows] == KIND_CODES[Kind.SELF]) & (table["source"][rows] != NOWHERE)
    wanted = groups == 0 if only_boundaries else ((groups < len(_GROUPS)) & ~idle) | pinned
    rows = rows[wanted]
    rows = rows[table["present"][rows] & ~table["past"][rows] & ~table["story"][rows] & ~muted[rows]]
    ours = table["conversation"][table["source"][rows]] == conversation
    rows = rows[(table["kind"][rows] != KIND_CODES[Kind.FORNOW]) | ours]
    groups, pinned, numbers = _GROUP_OF[table["kind"][rows]], table["pinned"][rows], table["number"][rows]
    sure = (table["confidence"][rows] >= SURE) | (groups == 0)
    order = np.lexsort((-numbers, -table["importance"][rows], ~sure, groups))
    groups, pinned, numbers, sure = groups[order], pinned[order], numbers[order], sure[order]
    places = np.arange(len(rows)) - np.searchsorted(groups, groups)
    # Under this heading a doubtful reading looks like a fact, so it stands only for want of sure ones.
    shown = pinned | (places < np.where(sure, _LIMITS[groups], _DOUBTFUL[groups]))
    # Within a group, by arrival: a new memory then leaves the start of the prompt as it was.
    chosen: list[int] = numbers[shown][np.lexsort((numbers[shown], groups[shown]))].tolist()
    return chosen
