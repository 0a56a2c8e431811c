"""The pages for conversations, where any message or note can be hidden or forgotten."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, HTTPException, Path
from fastapi.responses import RedirectResponse, Response

from zifamem.apps.ui.visit import CurrentVisit, Page, PageNumber, version_of

router = APIRouter()
Number = Annotated[int, Path(ge=0, lt=2**62)]
_TURNS_A_PAGE = 60


@router.get("/conversations")
def conversations(visit: CurrentVisit, page: PageNumber = 0) -> Response:
    found = Page(visit.review.conversations(), page)
    return visit.page("conversations", found=found, openings=visit.review.openings(found.items))


@router.get("/conversations/{number}")
def conversation(visit: CurrentVisit, number: Number, page: PageNumber = 0) -> Response:
    if not (found := visit.review.conversation(number)):
        raise HTTPException(404)
    whole, turns, notes_hidden = found
    return visit.page("conversation", whole=whole, found=Page(turns, page, _TURNS_A_PAGE), notes_hidden=notes_hidden)


@router.get("/said/{number}")
def where_it_was_said(visit: CurrentVisit, number: Number) -> Response:
    for turn in visit.review.turns(numbers=[number]):
        if found := visit.review.conversation(turn.conversation):
            page = sum(other.number < number for other in found[1]) // _TURNS_A_PAGE
            return RedirectResponse(f"{visit.url(f'/conversations/{turn.conversation}', page=page)}#m{number}", 303)
    raise HTTPException(404)


@router.post("/said/{number}/{action}")
def take_out_message(
    visit: CurrentVisit, number: Number, action: Literal["hide", "forget"], version: Annotated[str, Form()] = ""
) -> Response:
    back = visit.back or "/conversations"
    for turn in visit.review.turns(numbers=[number]):
        if version == version_of(turn.turn_id, turn.text) and visit.review.take_out_turn(
            turn.turn_id, for_good=action == "forget"
        ):
            return visit.done(back, "forgotten" if action == "forget" else "hidden")
        return visit.done(back, "already hidden" if action == "hide" and turn.withdrawal_id else "moved on")
    return visit.done(back, "gone")


@router.post("/conversations/{number}/notes/{action}")
def take_out_notes(
    visit: CurrentVisit, number: Number, action: Literal["hide", "forget"], version: Annotated[str, Form()] = ""
) -> Response:
    if not (found := visit.review.conversation(number)):
        return visit.done("/conversations", "gone")
    as_shown = version == version_of(found[0].note, found[0].recap)
    if as_shown and visit.review.take_out_notes(number, for_good=action == "forget"):
        return visit.done(f"/conversations/{number}", "forgotten" if action == "forget" else "hidden")
    return visit.done(f"/conversations/{number}", "moved on")
