"""The kinds of memory. A kind is finer than a category, and decides how a memory is weighed and replaced."""

from dataclasses import dataclass

from zifamem.records.memories import MemoryCategory as Category
from zifamem.records.memories import MemoryType as Type


@dataclass(frozen=True, slots=True)
class Kind:
    category: Category
    type: Type
    relevance: float  # how personal it is, before emotion, repetition and requests
    fades: bool = True


# The first kind of each category is the one that `remember` gives it.
KINDS = {
    "identity": Kind(Category.USER_IDENTITY, Type.SEMANTIC, 0.7, fades=False),
    "name": Kind(Category.USER_IDENTITY, Type.SEMANTIC, 0.85, fades=False),
    "age": Kind(Category.USER_IDENTITY, Type.SEMANTIC, 0.65, fades=False),
    "job": Kind(Category.USER_IDENTITY, Type.SEMANTIC, 0.7, fades=False),
    "city": Kind(Category.USER_IDENTITY, Type.SEMANTIC, 0.7, fades=False),
    "status": Kind(Category.USER_IDENTITY, Type.SEMANTIC, 0.7, fades=False),
    "preference": Kind(Category.PREFERENCE, Type.SEMANTIC, 0.45),
    "like": Kind(Category.PREFERENCE, Type.SEMANTIC, 0.45),
    "dislike": Kind(Category.PREFERENCE, Type.SEMANTIC, 0.5),
    "support": Kind(Category.PREFERENCE, Type.SEMANTIC, 0.7, fades=False),
    "health": Kind(Category.HEALTH, Type.SEMANTIC, 0.85, fades=False),
    "diet": Kind(Category.HEALTH, Type.SEMANTIC, 0.75, fades=False),
    "person": Kind(Category.PEOPLE, Type.SEMANTIC, 0.55),
    "pet": Kind(Category.PEOPLE, Type.SEMANTIC, 0.6),
    "goal": Kind(Category.GOAL, Type.SEMANTIC, 0.55),
    "habit": Kind(Category.HABIT, Type.SEMANTIC, 0.45),
    "fact": Kind(Category.FACT, Type.SEMANTIC, 0.45),
    "note": Kind(Category.FACT, Type.SEMANTIC, 0.55),
    "event": Kind(Category.LIFE_EVENT, Type.EPISODIC, 0.4),
    "exjob": Kind(Category.LIFE_EVENT, Type.EPISODIC, 0.55),
    "excity": Kind(Category.LIFE_EVENT, Type.EPISODIC, 0.4),
    "ended": Kind(Category.LIFE_EVENT, Type.EPISODIC, 0.4),
    "milestone": Kind(Category.MILESTONE, Type.EPISODIC, 0.7),
    "plan": Kind(Category.PLAN, Type.EPISODIC, 0.5),
    "vulnerable": Kind(Category.VULNERABILITY, Type.EMOTIONAL, 0.6),
    "rule": Kind(Category.BOUNDARY, Type.SEMANTIC, 0.9, fades=False),
    "avoid": Kind(Category.BOUNDARY, Type.SEMANTIC, 0.9, fades=False),
    "promise": Kind(Category.PROMISE, Type.EPISODIC, 0.55),
    "conflict": Kind(Category.CONFLICT, Type.EMOTIONAL, 0.55),
    "repair": Kind(Category.REPAIR, Type.EMOTIONAL, 0.5),
    "ritual": Kind(Category.SHARED_EXPERIENCE, Type.EPISODIC, 0.55),
    "pattern": Kind(Category.EMOTIONAL_PATTERN, Type.EMOTIONAL, 0.6),
    "theme": Kind(Category.REFLECTION, Type.SEMANTIC, 0.4),
    "period": Kind(Category.REFLECTION, Type.EPISODIC, 0.35),
    "self": Kind(Category.PERSONA, Type.SEMANTIC, 0.5),
}
DEFAULT_KIND = {kind.category: name for name, kind in reversed(KINDS.items())}
KIND_CODES = {name: code for code, name in enumerate(KINDS)}

ENDINGS = frozenset({"exjob", "excity", "ended"})
BOUNDARIES = frozenset({"rule", "avoid"})
THREAD_KINDS = ("plan", "promise", "conflict")
DERIVED = frozenset({"pattern", "theme", "period"})
AGENT_KINDS = frozenset({"promise", "self"})
# Claims that ask for something to be done, and are not memories themselves.
REQUESTS = frozenset({"dispute", "praise", "forget", "keep", "lift", "play", "unplay"})
