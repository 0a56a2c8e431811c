"""The "Why this?" page: each line of a context, with a sentence on why it is there."""

import re

from fastapi import APIRouter
from fastapi.responses import Response

from zifamem.apps.ui.visit import CurrentVisit
from zifamem.context.prompt import Line, Reason, Section
from zifamem.records.kinds import DERIVED, THREAD_KINDS, Kind, MemoryCategory
from zifamem.records.turns import Speaker
from zifamem.text.terms import term_set

router = APIRouter()
_BY_REASON = {
    Reason.PERSON: "It is the latest on someone who comes up above.",
    Reason.RELATED: "It goes with something that your message brings up.",
    Reason.LAST_TIME: "It is from your last conversation.",
    Reason.LIFE: "It is part of the story of your life so far.",
    Reason.DEATH: "Someone who has died is never mentioned without that.",
    Reason.RISK: "You sounded very low lately, so your companion is asked to be gentle.",
    Reason.NOTE: "Your companion left itself this note last time.",
}
_BY_SECTION = {
    Section.BOUNDARIES: "You asked for this, so it always applies.",
    Section.PERSONA: "It is part of who your companion is.",
    Section.PROFILE: "It is part of who you are, so it is always kept in mind.",
    Section.SUMMARIES: "It sums up a recent conversation.",
    Section.ARRIVAL: "It tells your companion how things stand since you last talked.",
    Section.FEELING: "It is how you have seemed lately.",
}


@router.get("/why")
def why(visit: CurrentVisit, q: str = "") -> Response:
    context = visit.memory.get_context(**visit.ids, query=q) if q.strip() else None
    lines = sorted(
        context.lines if context else (), key=lambda line: (not (line.recalled or line.about), -line.priority)
    )
    reasons: dict[str, list[Line]] = {}
    shown: set[object] = set()
    for line in lines:
        key = (
            line.memory.number
            if line.memory
            else tuple((one.source.number, one.start) for one in line.excerpts) or line.text
        )
        if (line.text or line.excerpts) and key not in shown:
            shown.add(key)
            reasons.setdefault(reason_for(line, q), []).append(line)
    return visit.page("why", q=q, context=context, reasons=reasons)


def reason_for(line: Line, message: str) -> str:
    memory = line.memory
    if line.recalled:
        theirs = term_set(line.recalled.text)
        shared = next((word for word in re.findall(r"\w+", message) if term_set(word) & theirs), None)
        return f"You mentioned “{shared}”." if shared else "It is close in meaning to your message."
    if line.reason:
        return f"You mentioned “{line.about}”." if line.about else _BY_REASON[line.reason]
    if memory and line.section is not Section.BOUNDARIES:
        if memory.pinned:
            return "You pinned this."
        if memory.category is MemoryCategory.HEALTH:
            return "Your health, allergies and diet are always kept in mind."
        if memory.kind == Kind.LOSS:
            return "Someone you lost is always kept in mind."
        if memory.kind in THREAD_KINDS:
            return (
                "Your companion promised this."
                if memory.owner is Speaker.AGENT
                else "It is coming up, or is still open."
            )
        if memory.kind in DERIVED:
            return "It was noticed over several conversations."
    return _BY_SECTION.get(line.section, "It bears on your message.")
