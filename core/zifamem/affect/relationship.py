"""Trust, comfort and attachment over time, each traceable to the turns that moved it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby
from statistics import fmean

from zifamem.affect.arc import arc_in_words
from zifamem.records.emotion import EmotionSignal
from zifamem.records.kinds import Kind
from zifamem.records.memories import MemoryRecord

STARTING_LEVEL = 0.3
_PACE = 0.3
_FAMILIARITY = 0.03  # what simply talking again adds to comfort

# A user's turn: its id, time, conversation and emotion.
Felt = tuple[str, datetime, int, EmotionSignal]


@dataclass(frozen=True, slots=True)
class TimelinePoint:
    """The relationship after one conversation. `moved_by` gives the ids of the turns that changed each level."""

    at: datetime
    valence: float
    feeling: str = field(repr=False)
    trust: float
    comfort: float
    attachment: float
    moved_by: dict[str, list[str]]
    conversation: int = 0


@dataclass(frozen=True, slots=True)
class Timeline:
    """The levels run from 0 to 1. A conflict's `resolved_by` is the turn that repaired it."""

    trust: float
    comfort: float
    attachment: float
    points: list[TimelinePoint]
    milestones: list[MemoryRecord]
    conflicts: list[MemoryRecord]
    repairs: list[MemoryRecord]

    @property
    def open_conflicts(self) -> list[MemoryRecord]:
        return [conflict for conflict in self.conflicts if not conflict.resolved_by]


def build_timeline(turns: Sequence[Felt], memories: Sequence[MemoryRecord]) -> Timeline:
    levels, points = {"trust": STARTING_LEVEL, "comfort": STARTING_LEVEL, "attachment": 0.0}, []
    for number, group in groupby(sorted(turns, key=lambda turn: (turn[1], turn[2])), key=lambda turn: turn[2]):
        conversation = list(group)
        moved_by: dict[str, list[str]] = {name: [] for name in levels}
        levels["comfort"] = _moved(levels["comfort"], _FAMILIARITY)
        for turn_id, _, _, emotion in conversation:
            for name, change in (
                ("trust", emotion.trust_delta),
                ("comfort", emotion.comfort_delta),
                ("attachment", 0.3 * emotion.attachment),
            ):
                if change:
                    levels[name] = _moved(levels[name], change)
                    moved_by[name].append(turn_id)
        emotions = [turn[3] for turn in conversation]
        valence = round(fmean(emotion.valence for emotion in emotions), 3)
        points.append(
            TimelinePoint(
                conversation[-1][1], valence, arc_in_words(emotions), **levels, moved_by=moved_by, conversation=number
            )
        )
    conflicts, repairs = (
        [memory for memory in memories if memory.kind == kind] for kind in (Kind.CONFLICT, Kind.REPAIR)
    )
    milestones = [memory for memory in memories if memory.kind not in (Kind.CONFLICT, Kind.REPAIR)]
    return Timeline(**levels, points=points, milestones=milestones, conflicts=conflicts, repairs=repairs)


def _moved(level: float, change: float) -> float:
    """Gains slow as a level nears 1, and it is lost faster than it is won."""
    return round(level + _PACE * change * (1 - level if change > 0 else 2 * level), 4)
