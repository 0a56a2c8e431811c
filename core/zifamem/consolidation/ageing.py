"""What happens to old memories: minor episodes roll up into summaries, and a retention policy may remove some."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np

from zifamem.affect.strength import strength_at
from zifamem.consolidation.reconcile import delete_derived, delete_with_derived
from zifamem.consolidation.summary import refresh_summaries
from zifamem.embedding.encoder import Floats
from zifamem.records.kinds import DERIVED, Kind
from zifamem.records.memories import MemoryRecord, MemoryStatus, Origin
from zifamem.storage.ledger import Ledger

ROLLED_AFTER = timedelta(days=90)
# Words that only meant something on the day, and the date that explained them.
_WHEN = re.compile(
    r" (?:today|yesterday|tonight|last night|this \w+ing|(?:is )?(?:tomorrow|in \w+ days))\b| \([^()]*\d{4}\)$"
)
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
    told = dict.fromkeys(_WHEN.sub("", memory.text) for memory in episodes)
    return f"In {month:%B %Y}: " + "; ".join(told)


def apply_retention(ledger: Ledger, at: datetime, *, keep_turns_days: float | None, max_memories: int | None) -> int:
    """Returns how many turns and memories were removed. A memory outlives the turns that it came from."""
    removed = 0
    if keep_turns_days is not None and (old := ledger.turns.said_before(at - timedelta(keep_turns_days))):
        numbers = {turn.number for turn in old}
        delete_derived(ledger, numbers)
        for memory in ledger.memories.with_evidence(ledger.memories.citing(numbers)):
            for source in numbers & {item.turn for item in memory.evidence}:
                ledger.memories.uncite(memory.number, source)
            ledger.memories.save(replace(memory, turn=None if memory.turn in numbers else memory.turn))
        for session_id in {turn.session_id for turn in old}:
            messages = ledger.messages.find(session_id=session_id)
            last = max((message.number for message in messages if message.turn in numbers), default=0)
            ledger.messages.delete([message.number for message in messages if message.number <= last])
        ledger.turns.delete(numbers)
        refresh_summaries(ledger, {turn.conversation for turn in old})
        removed += len(old)
    if max_memories is not None:
        held = [memory for memory in ledger.memories.find(valid_until=None) if memory.kind not in DERIVED]
        fading = sorted(
            (memory for memory in held if memory.stability and not memory.pinned),
            key=lambda memory: strength_at(memory, at),
        )
        weakest = fading[: max(0, len(held) - max_memories)]
        delete_with_derived(ledger, [memory.number for memory in weakest])
        removed += len(weakest)
    if removed:
        ledger.mark_erasure()
    return removed
