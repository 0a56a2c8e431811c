"""Roll old, minor episodes up into a summary of their month."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

import numpy as np

from zifamem.embedding.encoder import Floats
from zifamem.records.kinds import Kind
from zifamem.records.memories import MemoryRecord, MemoryStatus, Origin
from zifamem.storage.ledger import Ledger

ROLLED_AFTER = timedelta(days=90)
_IMPORTANT = 0.62
_SAME_THEME = 0.4
_SMALLEST_GROUP, _LARGEST_GROUP = 3, 8


def episodes_to_roll(
    ledger: Ledger, at: datetime, vector_of: Callable[[MemoryRecord], Floats], scale: Callable[[Floats], Floats]
) -> list[list[MemoryRecord]]:
    """Groups of old, minor episodes: each month's by theme, and then the rest of that month's together."""
    months: dict[tuple[int, int], list[MemoryRecord]] = defaultdict(list)
    for memory in ledger.memories.of_kinds(
        (Kind.EVENT, Kind.PLAN), status=MemoryStatus.CURRENT, story=False, pinned=False
    ):
        ended = max(memory.said_at.date(), memory.event_date or memory.said_at.date())
        # By whole months, so that a month is summarised once.
        if (
            ended < (at - ROLLED_AFTER).date().replace(day=1)
            and memory.importance < _IMPORTANT
            and memory.origin is not Origin.APP
        ):
            months[ended.year, ended.month].append(memory)
    groups = []
    for episodes in months.values():
        rest = []
        while episodes:
            near = scale(np.array([vector_of(memory) for memory in episodes]) @ vector_of(episodes[0])) >= _SAME_THEME
            near[0] = True
            theme = [memory for memory, is_near in zip(episodes, near, strict=True) if is_near]
            episodes = [memory for memory, is_near in zip(episodes, near, strict=True) if not is_near]
            if len(theme) >= _SMALLEST_GROUP:
                groups.append(theme)
            else:
                rest += theme
        groups.append(rest)
    pieces = (
        group[start : start + _LARGEST_GROUP] for group in groups for start in range(0, len(group), _LARGEST_GROUP)
    )
    return [piece for piece in pieces if len(piece) >= _SMALLEST_GROUP]


def period_text(episodes: Sequence[MemoryRecord]) -> str:
    first = episodes[0]
    month = max(first.said_at.date(), first.event_date or first.said_at.date())
    told = dict.fromkeys(memory.attributed for memory in episodes)
    return f"In {month:%B %Y}: " + "; ".join(told)
