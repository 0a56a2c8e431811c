"""The pages for what is hidden, and for consent, export and erasure."""

import json
from typing import Annotated, Literal

from fastapi import APIRouter, Form, HTTPException
from fastapi.responses import Response

from zifamem.apps.ui.visit import CurrentVisit, Page, PageNumber, Visit, version_of
from zifamem.privacy.review import Hidden
from zifamem.records.kinds import MemoryCategory

router = APIRouter()
Field = Annotated[str, Form()]


@router.get("/hidden")
def hidden(visit: CurrentVisit, page: PageNumber = 0) -> Response:
    return visit.page("hidden", found=Page(visit.review.hidden(), page, 10), contents_of=_contents_of)


@router.post("/hidden/{withdrawal_id}/{action}")
def settle_withdrawal(
    visit: CurrentVisit, withdrawal_id: str, action: Literal["restore", "forget"], version: Field = ""
) -> Response:
    back = visit.back or "/hidden"
    if not (held := next((one for one in visit.review.hidden() if one.withdrawal_id == withdrawal_id), None)):
        if version:  # one of our forms, sent again
            return visit.done(back, "moved on")
        raise HTTPException(404)
    if version not in ("", _contents_of(held)) or (action == "restore" and held.blocked in _blocked(visit)):
        return visit.done(back, "moved on")
    if action == "forget":
        return visit.done(back, "forgotten" if visit.memory.confirm_withdrawal(withdrawal_id, **visit.ids) else "gone")
    visit.memory.restore_withdrawal(withdrawal_id, **visit.ids)
    still = {memory.number for other in visit.review.hidden() for memory in other.memories}
    return visit.done(back, "still hidden" if still & {memory.number for memory in held.memories} else "restored")


def _contents_of(held: Hidden) -> str:
    return version_of([memory.memory_id for memory in held.memories], [words for _, words in held.said])


def _blocked(visit: Visit) -> frozenset[MemoryCategory]:
    return visit.memory.get_consent(visit.user_id).blocked_categories | visit.memory.settings.blocked_categories


@router.get("/privacy")
def privacy(visit: CurrentVisit) -> Response:
    return _privacy_page(visit)


def _privacy_page(visit: Visit, status: int = 200, problem: str = "") -> Response:
    return visit.page(
        "privacy",
        status,
        problem=problem,
        offered=_offered(visit),
        settings=visit.memory.settings,
        choices=_choices(visit),
        generation=_generation(visit),
    )


def _offered(visit: Visit) -> frozenset[MemoryCategory]:
    never = {MemoryCategory.BOUNDARY, MemoryCategory.PERSONA, *visit.memory.settings.blocked_categories}
    return frozenset(MemoryCategory) - never


def _choices(visit: Visit) -> str:
    return version_of(sorted(visit.memory.get_consent(visit.user_id).blocked_categories))


def _generation(visit: Visit) -> str:
    return version_of(
        [visit.memory.review(user_id=visit.user_id, agent_id=agent).generation() for agent in visit.agents[:1]]
    )


@router.post("/privacy/consent")
def set_consent(
    visit: CurrentVisit, allowed: Annotated[list[str] | None, Form()] = None, then: Field = "", version: Field = ""
) -> Response:
    """The pause button is in the same form, so pressing it loses no tick."""
    now, offered = visit.memory.get_consent(visit.user_id).blocked_categories, _offered(visit)
    wanted = (now - offered) | (offered - set(allowed or ()))
    if wanted != now:
        if version not in ("", _choices(visit)):
            return visit.done("/privacy", "stale choices")
        visit.memory.set_consent(visit.user_id, blocked_categories=wanted)
    if then in ("pause", "resume"):
        (visit.memory.pause if then == "pause" else visit.memory.resume)(visit.user_id)
    return visit.done("/privacy", {"pause": "paused", "resume": "resumed"}.get(then, "saved"))


@router.post("/privacy/erase")
def erase(visit: CurrentVisit, confirmation: Field = "", version: Field = "") -> Response:
    if confirmation.strip().lower() != "erase":
        return _privacy_page(visit, 400, "Nothing was erased. To erase everything, type the word “erase” below.")
    if version not in ("", _generation(visit)) and visit.memory.list_users(user_id=visit.user_id):
        return visit.done("/privacy", "stale erasure")
    visit.memory.erase_user(visit.user_id)
    return visit.done("/memories", "erased")


@router.get("/export")
def export(visit: CurrentVisit) -> Response:
    text = json.dumps(visit.memory.export_user(visit.user_id), ensure_ascii=False, indent=2)
    headers = {"Content-Disposition": 'attachment; filename="memories.json"'}
    return Response(text.encode(errors="backslashreplace"), media_type="application/json", headers=headers)
