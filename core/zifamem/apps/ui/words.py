"""The page's plain words for our terms."""

from zifamem.records.kinds import Kind
from zifamem.records.kinds import MemoryCategory as Category
from zifamem.records.memories import MemoryRecord
from zifamem.records.turns import Speaker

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
FIELDS = {
    Kind.NAME: "Name",
    Kind.PRONOUNS: "Pronouns",
    Kind.AGE: "Age",
    Kind.JOB: "Work",
    Kind.CITY: "City",
    Kind.STATUS: "Relationship",
}
SPEAKERS = {Speaker.USER: "You", Speaker.AGENT: "Your companion", Speaker.OTHER: "Someone else"}
NOTICES = {
    "corrected": "Corrected.",
    "unchanged": "That is what it already says, so nothing was changed.",
    "moved on": "This had already been changed, so nothing more was done. Here is how it stands now.",
    "pinned": "Pinned.",
    "unpinned": "No longer pinned.",
    "unpinnable": "It wasn't pinned, since only something that is true now, in your real life, can be.",
    "hidden": "Hidden. You can bring it back from the Hidden page.",
    "already hidden": "That was already hidden.",
    "restored": "It is remembered again.",
    "still hidden": "That was undone, but some of it is still hidden for another reason, shown below.",
    "forgotten": "Forgotten for good.",
    "copy remains": "Your companion has forgotten it. A copy is still in the storage files, and is being cleared.",
    "gone": "That was already gone, so nothing more was done.",
    "saved": "Your choices are saved.",
    "paused": "Your choices are saved, and memory is paused.",
    "resumed": "Your choices are saved, and memory is on again.",
    "stale choices": "Nothing was saved, since your choices were changed somewhere else. These are the current ones.",
    "erased": "Everything is erased.",
    "stale erasure": "Nothing was erased this time, since that page was from before everything was last erased.",
}
PROBLEMS = {
    401: "You aren't signed in. Sign in, and then come back to this page.",
    403: "Nothing was changed. That page was opened for someone else, or a long time ago.",
    404: "There is nothing here. It may have been forgotten.",
    503: "Your memories can't be reached just now. Please try again in a moment.",
}


def field_of(memory: MemoryRecord) -> str:
    """The name of the profile's field that the memory fills, if it fills one."""
    if not memory.value:
        return ""
    return "Allergy" if memory.text.startswith("User is allergic to ") else FIELDS.get(memory.kind, "")
