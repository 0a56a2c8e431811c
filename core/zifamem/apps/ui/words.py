"""The page's plain words for our terms."""

import re
from datetime import date

from zifamem.records.kinds import MemoryCategory as Category
from zifamem.text.grammar import capitalised, plain_verb

CATEGORIES = {
    Category.USER_IDENTITY: "Who you are",
    Category.PREFERENCE: "Likes and dislikes",
    Category.HEALTH: "Health and diet",
    Category.PEOPLE: "People and pets",
    Category.GOAL: "Goals",
    Category.HABIT: "Habits",
    Category.FACT: "Other facts",
    Category.LIFE_EVENT: "Things that happened",
    Category.MILESTONE: "Milestones",
    Category.PLAN: "Plans",
    Category.VULNERABILITY: "Things you confided",
    Category.BOUNDARY: "Your boundaries",
    Category.PROMISE: "Promises",
    Category.CONFLICT: "Fallings-out",
    Category.REPAIR: "Making up",
    Category.SHARED_EXPERIENCE: "Shared jokes and rituals",
    Category.EMOTIONAL_PATTERN: "Patterns in how you feel",
    Category.REFLECTION: "Themes and summaries",
    Category.PERSONA: "About your companion",
}
SIGNALS = {
    "dense": "meaning", "keyword": "shared words", "neighbours": "nearby messages", "session": "that conversation",
    "speaker": "who said it", "content": "substance", "memory": "a standing need", "past": "no longer true",
}  # fmt: skip
NOTICES = {
    "corrected": "Corrected.",
    "pinned": "Pinned. It will always be kept in mind.",
    "unpinned": "No longer pinned.",
    "hidden": "Hidden. You can bring it back from the Hidden page.",
    "restored": "It is remembered again.",
    "forgotten": "Forgotten for good.",
    "saved": "Your choices are saved.",
    "erased": "Everything is erased.",
}
_OPENINGS = {
    "User's ": "Your ",
    "User is ": "You are ",
    "User was ": "You were ",
    "User has ": "You have ",
    "User doesn't ": "You don't ",
}


def day(value: date) -> str:
    return f"{value.day} {value:%b %Y}"


def second_person(text: str) -> str:
    """A memory as it reads to the person that it is about."""
    if not text.startswith(
        ("User ", "User's ", "When low, the user", "Talk of ")
    ):  # anything else may be their own words
        return text
    head, quote, tail = text.partition('"')
    for opening, replacement in _OPENINGS.items():
        head = head.replace(opening, replacement)
    head = re.sub(
        r"\bUser ((?:\w+ly |also |often |just )?)(\w+)", lambda match: f"You {match[1]}{plain_verb(match[2])}", head
    )
    for theirs, yours in {
        "user's": "your",
        "the user": "you",
        "their": "your",
        "they": "you",
        "themselves": "yourself",
    }.items():
        head = re.sub(rf"\b{theirs}\b", yours, head)
    head = re.sub(r"\b(left|made|makes|gave|gives|helps|hurt|told) them\b", r"\1 you", head)
    return capitalised(head) + quote + tail
