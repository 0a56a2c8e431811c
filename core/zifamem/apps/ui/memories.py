"""The pages for memories: the list and its search, one memory, and the profile."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, HTTPException
from fastapi.responses import Response

from zifamem.apps.ui.visit import CurrentVisit, Page, PageNumber, Visit
from zifamem.apps.ui.words import field_of
from zifamem.records.errors import InvalidInputError
from zifamem.records.inputs import check_category
from zifamem.records.kinds import Kind, MemoryCategory
from zifamem.records.memories import MemoryRecord, MemoryStatus
from zifamem.records.turns import ConversationTurn, Speaker

router = APIRouter()
Show = Literal["now", "all", "agent", "story"]
_BY_MEANING, _ALL_OF_IT = 30, 1_000_000
_PROFILE = {
    "Your boundaries": (Kind.AVOID, Kind.RULE),
    "Health and diet": (Kind.HEALTH, Kind.DIET),
    "People and pets": (Kind.PERSON, Kind.PET),
    "You like": (Kind.LIKE,),
    "You dislike": (Kind.DISLIKE,),
    "Things you confided": (Kind.VULNERABLE,),
}


@router.get("/memories")
def memories(
    visit: CurrentVisit, q: str = "", category: str = "", show: Show = "now", page: PageNumber = 0
) -> Response:
    found: list[Any]
    if q.strip():
        found = _search(visit, q, check_category(category) if category else None, show)
    else:
        whose: dict[str, Any] = {"owner": "agent" if show == "agent" else "user", "story": show == "story"}
        found = visit.memory.list_memories(**visit.ids, **whose, history=show == "all", category=category or None)[::-1]
    return visit.page("memories", found=Page(found, page), q=q, category=category, show=show)


def _search(visit: Visit, query: str, category: MemoryCategory | None, show: Show) -> list[Any]:
    """What holds the very words, and then what recall would find. Messages and notes are of no one kind."""
    named, said, noted = visit.review.containing(query)
    recalled = visit.memory.recall(**visit.ids, query=query, top_k=_BY_MEANING, boundaries=False)
    named += [found.memory for found in recalled if found.memory]
    said += [found.turn for found in recalled if found.turn]
    now = {memory.memory_id for memory in visit.memory.list_memories(**visit.ids)} if show == "now" else set()

    def is_shown(record: MemoryRecord | ConversationTurn) -> bool:
        if show in ("agent", "story"):
            speaker = record.owner if isinstance(record, MemoryRecord) else record.speaker
            return record.story if show == "story" else speaker is Speaker.AGENT
        if isinstance(record, MemoryRecord):
            return show == "all" or record.memory_id in now
        return show == "all" or not (record.story or record.withdrawal_id)

    shown = [memory for memory in named if is_shown(memory) and category in (None, memory.category)]
    quoted = {item.turn for memory in shown for item in memory.evidence[-1:]}
    others: list[Any] = [
        *(turn for turn in said if is_shown(turn) and turn.number not in quoted),
        *noted * (show != "story"),
    ]
    return list({record.number: record for record in (*shown, *([] if category else others))}.values())


@router.get("/memories/{memory_id}")
def one_memory(visit: CurrentVisit, memory_id: str) -> Response:
    return _memory_page(visit, visit.own(memory_id))


def _memory_page(
    visit: Visit, record: MemoryRecord, status: int = 200, problem: str = "", typed: str | None = None
) -> Response:
    lines = (
        visit.memory.arrive(user_id=visit.user_id, agent_id=record.agent_id, max_tokens=_ALL_OF_IT).lines
        if record.pinned
        else ()
    )
    return visit.page(
        "memory",
        status,
        item=record,
        history=visit.memory.get_history(record.memory_id, user_id=visit.user_id),
        can_pin=_can_pin(record),
        in_mind=any(line.memory and line.memory.number == record.number for line in lines),
        problem=problem,
        typed=typed,
    )


@router.post("/memories/{memory_id}/{action}")
def change_memory(
    visit: CurrentVisit,
    memory_id: str,
    action: Literal["correct", "pin", "unpin", "hide", "forget"],
    text: Annotated[str, Form()] = "",
    version: Annotated[str, Form()] = "",
) -> Response:
    memory, the_list, here = visit.memory, visit.back or "/memories", f"/memories/{memory_id}"
    if not (record := memory.get_memory(memory_id, user_id=visit.user_id)):
        if version:  # one of our forms, sent again
            return visit.done(the_list, "gone")
        raise HTTPException(404)
    if action == "correct":
        return _correct(visit, record, " ".join(text.split()))
    if action == "pin" and not _can_pin(record):
        return visit.done(here, "unpinnable", back=visit.back)
    if action in ("pin", "unpin"):
        memory.pin(memory_id, pinned=action == "pin")
        return visit.done(here, f"{action}ned", back=visit.back)
    if action == "forget":
        return visit.done(the_list, "forgotten" if memory.forget(memory_id) else "gone")
    hidden_by = memory.withdraw(memory_id)
    return visit.done(the_list, "already hidden" if hidden_by == record.withdrawal_id else "hidden")


def _correct(visit: Visit, record: MemoryRecord, text: str) -> Response:
    if record.status is not MemoryStatus.CURRENT:
        latest = visit.memory.get_history(record.memory_id, user_id=visit.user_id)[-1]
        return visit.done(f"/memories/{latest.memory_id}", "moved on", back=visit.back)
    if text == (record.value if field_of(record) else record.words):
        return visit.done(f"/memories/{record.memory_id}", "unchanged", back=visit.back)
    if not text:
        return _memory_page(visit, record, 400, "Nothing was changed. Write what it should say.", text)
    if visit.memory.get_consent(visit.user_id).paused:
        return _memory_page(visit, record, 400, "Nothing was changed, since memory is paused. Resume it first.", text)
    try:
        corrected = visit.memory.correct(record.memory_id, text=text)
    except InvalidInputError as error:
        own_words = str(error).startswith("Nothing was changed")
        refused = "Nothing was changed. That is too long, or holds a password or something that may not be remembered."
        return _memory_page(visit, record, 400, str(error) if own_words else refused, text)
    if not corrected:
        return visit.done(visit.back or "/memories", "gone")
    return visit.done(f"/memories/{corrected.memory_id}", "corrected", back=visit.back)


def _can_pin(record: MemoryRecord) -> bool:
    return record.status is MemoryStatus.CURRENT and not record.story


@router.get("/profile")
def profile(visit: CurrentVisit) -> Response:
    current = visit.memory.list_memories(**visit.ids)
    values = ", ".join(visit.memory.get_profile(**visit.ids).identity.values())
    fields = [
        memory for memory in current if memory.kind != Kind.HEALTH and field_of(memory) and memory.value in values
    ]
    groups = {
        label: [memory for memory in reversed(current) if memory.kind in kinds] for label, kinds in _PROFILE.items()
    }
    return visit.page("profile", fields=sorted(fields, key=lambda memory: list(Kind).index(memory.kind)), groups=groups)
