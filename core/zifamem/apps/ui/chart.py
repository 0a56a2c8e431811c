"""The timeline as coordinates for an SVG."""

from dataclasses import dataclass
from datetime import datetime
from statistics import fmean

from zifamem.affect.relationship import Timeline

WIDTH, LEFT = 640, 8
_MAX_BARS = 80


@dataclass(frozen=True, slots=True)
class Chart:
    trust: str
    comfort: str
    bars: list[tuple[float, float, float, bool]]  # x, y, height, and whether the mood was good
    bar_width: float
    marks: list[tuple[float, str, str]]  # x, kind, and text
    first: datetime
    last: datetime


def chart_of(timeline: Timeline) -> Chart | None:
    points = timeline.points
    if len(points) < 2:
        return None
    first, last = points[0].at, points[-1].at

    def x(at: datetime) -> float:
        share = (at - first).total_seconds() / max((last - first).total_seconds(), 1)
        return round(LEFT + min(1, max(0, share)) * (WIDTH - 2 * LEFT), 1)

    step = -(-len(points) // _MAX_BARS)
    groups = [points[start : start + step] for start in range(0, len(points), step)]
    moods = [(x(group[0].at), max(-1, min(1, 2 * fmean(point.valence for point in group)))) for group in groups]
    trust, comfort = (
        " ".join(f"{x(group[-1].at)},{150 - 120 * getattr(group[-1], name):.1f}" for group in groups)
        for name in ("trust", "comfort")
    )
    events = [*timeline.milestones[-40:], *timeline.conflicts[-20:], *timeline.repairs[-20:]]
    return Chart(
        trust,
        comfort,
        [(at, round(235 - 45 * max(mood, 0), 1), round(max(1, 45 * abs(mood)), 1), mood >= 0) for at, mood in moods],
        round(min(12, 0.7 * WIDTH / len(groups)), 1),
        [(x(event.created_at), event.kind, event.text) for event in events],
        first,
        last,
    )
