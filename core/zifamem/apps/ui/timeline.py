"""The timeline page: trust and mood for a few conversations at a time, with what moved them."""

from dataclasses import dataclass
from itertools import pairwise

from fastapi import APIRouter
from fastapi.responses import Response

from zifamem.affect.relationship import STARTING_LEVEL, TimelinePoint
from zifamem.apps.ui.visit import CurrentVisit, Page, PageNumber
from zifamem.records.memories import MemoryRecord
from zifamem.records.turns import ConversationTurn

router = APIRouter()
_A_PAGE = 10  # as many as a thumb can tell apart on a phone


@dataclass(frozen=True, slots=True)
class Stop:
    point: TimelinePoint
    trust_before: float
    causes: list[tuple[str, ConversationTurn]]
    events: list[MemoryRecord]


@router.get("/timeline")
def timeline(visit: CurrentVisit, page: PageNumber = 0) -> Response:
    whole = visit.memory.timeline(**visit.ids)
    before = [STARTING_LEVEL, *(point.trust for point in whole.points)]
    found = Page(list(zip(whole.points, before, strict=False))[::-1], page, _A_PAGE)
    events = [*whole.milestones, *whole.conflicts, *whole.repairs]
    stops = [
        Stop(
            point,
            trust_before,
            [(_cause(turn), turn) for turn in visit.review.turns(turn_ids=point.moved_by["trust"])],
            [event for event in events if event.evidence and event.evidence[0].conversation == point.conversation],
        )
        for point, trust_before in found.items
    ]
    # Across the chart in hundredths of its width, so that its text keeps its size on any screen.
    placed = [(round(20 + 76 * (at + 0.5) / len(stops), 1), stop) for at, stop in enumerate(reversed(stops))]
    return visit.page("timeline", found=found, stops=stops, placed=placed, segments=list(pairwise(placed)))


def _cause(turn: ConversationTurn) -> str:
    emotion = turn.emotion
    if emotion.trust_delta < 0:
        return "You were hurt or angry with your companion"
    if emotion.attachment:
        return "You showed affection"
    if emotion.trust_delta >= 0.3:
        return "You made up"
    return "You confided in your companion" if emotion.vulnerability else "You said thank you"
