"""The pages, and what their forms do."""

import json
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, HTTPException, Query
from fastapi.responses import Response

from zifamem.apps.ui.chart import chart_of
from zifamem.apps.ui.visit import CurrentVisit
from zifamem.records.errors import InvalidInputError
from zifamem.records.kinds import MemoryCategory

router = APIRouter()
_PAGE = 30


@router.get("/memories")
def memories(
    visit: CurrentVisit,
    q: str = "",
    category: str = "",
    show: Literal["now", "all", "agent", "story"] = "now",
    page: Annotated[int, Query(ge=0, le=10**6)] = 0,
) -> Response:
    if q.strip():
        results = visit.memory.recall(
            **visit.ids, query=q, category=category or MemoryCategory, top_k=_PAGE, boundaries=False
        )
        found = [result.memory for result in results if result.memory]
    else:
        whose: dict[str, Any] = {
            "history": show == "all",
            "owner": "agent" if show == "agent" else "user",
            "story": show == "story",
        }
        found = visit.memory.list_memories(
            **visit.ids, **whose, category=category or None, limit=_PAGE + 1, skip=page * _PAGE
        )[::-1]
    return visit.page(
        "memories", memories=found[:_PAGE], more=len(found) > _PAGE, q=q, category=category, show=show, page=page
    )


@router.get("/memories/{memory_id}")
def one_memory(visit: CurrentVisit, memory_id: str) -> Response:
    return visit.page(
        "memory", item=visit.own(memory_id), history=visit.memory.get_history(memory_id, user_id=visit.user_id)
    )


@router.post("/memories/{memory_id}/{action}")
def change_memory(
    visit: CurrentVisit,
    memory_id: str,
    action: Literal["correct", "pin", "unpin", "hide", "forget"],
    text: Annotated[str, Form()] = "",
) -> Response:
    memory, record = visit.memory, visit.own(memory_id)
    if action == "correct":
        corrected = memory.correct(memory_id, text=text) or record
        return visit.done(f"/memories/{corrected.memory_id}", "corrected")
    if action in ("pin", "unpin"):
        memory.pin(memory_id, pinned=action == "pin")
        return visit.done(f"/memories/{memory_id}", f"{action}ned")
    (memory.withdraw if action == "hide" else memory.forget)(memory_id)
    return visit.done("/memories", "hidden" if action == "hide" else "forgotten")


@router.get("/hidden")
def hidden(visit: CurrentVisit) -> Response:
    return visit.page("hidden", withdrawals=visit.memory.list_withdrawals(**visit.ids)[::-1])


@router.post("/hidden/{withdrawal_id}/{action}")
def settle_withdrawal(visit: CurrentVisit, withdrawal_id: str, action: Literal["restore", "forget"]) -> Response:
    settle = visit.memory.restore_withdrawal if action == "restore" else visit.memory.confirm_withdrawal
    if not settle(withdrawal_id, **visit.ids):
        raise HTTPException(404)
    return visit.done("/hidden", "restored" if action == "restore" else "forgotten")


@router.get("/profile")
def profile(visit: CurrentVisit) -> Response:
    return visit.page("profile", profile=visit.memory.get_profile(**visit.ids))


@router.get("/timeline")
def timeline(visit: CurrentVisit) -> Response:
    found = visit.memory.timeline(**visit.ids)
    events = sorted(
        [*found.milestones, *found.conflicts, *found.repairs], key=lambda event: event.created_at, reverse=True
    )
    return visit.page("timeline", timeline=found, chart=chart_of(found), events=events[:50])


@router.get("/why")
def why(visit: CurrentVisit, q: str = "") -> Response:
    return visit.page("why", q=q, context=visit.memory.get_context(**visit.ids, query=q) if q.strip() else None)


@router.get("/privacy")
def privacy(visit: CurrentVisit) -> Response:
    return visit.page("privacy", not_offered=visit.memory.settings.blocked_categories)


@router.post("/privacy/consent")
def set_consent(visit: CurrentVisit, allowed: Annotated[list[str] | None, Form()] = None) -> Response:
    offered = (
        set(MemoryCategory)
        - visit.memory.settings.blocked_categories
        - {MemoryCategory.BOUNDARY, MemoryCategory.PERSONA}
    )
    visit.memory.set_consent(visit.user_id, blocked_categories=offered - set(allowed or ()))
    return visit.done("/privacy", "saved")


@router.post("/privacy/erase")
def erase(visit: CurrentVisit, confirmation: Annotated[str, Form()] = "") -> Response:
    if confirmation.strip().lower() != "erase":
        raise InvalidInputError("Nothing was erased. Type the word “erase” to confirm.")
    visit.memory.erase_user(visit.user_id)
    return visit.done("/memories", "erased")


@router.post("/privacy/{action}")
def pause(visit: CurrentVisit, action: Literal["pause", "resume"]) -> Response:
    (visit.memory.pause if action == "pause" else visit.memory.resume)(visit.user_id)
    return visit.done("/privacy", "saved")


@router.get("/export")
def export(visit: CurrentVisit) -> Response:
    headers = {"Content-Disposition": 'attachment; filename="memories.json"'}
    return Response(json.dumps(visit.memory.export_user(visit.user_id)), media_type="application/json", headers=headers)
