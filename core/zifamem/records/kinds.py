"""The kinds of memory, and the one table that says how each is filed, weighed and treated."""

from dataclasses import dataclass
from enum import Flag, StrEnum, auto


class MemoryCategory(StrEnum):
    USER_IDENTITY = "user_identity"
    PREFERENCE = "preference"
    HEALTH = "health"
    PEOPLE = "people"
    GOAL = "goal"
    HABIT = "habit"
    FACT = "fact"
    LIFE_EVENT = "life_event"
    MILESTONE = "milestone"
    PLAN = "plan"
    VULNERABILITY = "vulnerability"
    BOUNDARY = "boundary"
    PROMISE = "promise"
    CONFLICT = "conflict"
    REPAIR = "repair"
    SHARED_EXPERIENCE = "shared_experience"
    EMOTIONAL_PATTERN = "emotional_pattern"
    REFLECTION = "reflection"
    PERSONA = "persona"


class MemoryType(StrEnum):
    EPISODIC = "episodic"
    SEMANTIC = "semantic"
    EMOTIONAL = "emotional"


class Kind(StrEnum):
    """What a memory is, more finely than its category. The values are stored, so they never change."""

    IDENTITY = "identity"
    NAME = "name"
    PRONOUNS = "pronouns"
    AGE = "age"
    JOB = "job"
    CITY = "city"
    STATUS = "status"
    PREFERENCE = "preference"
    LIKE = "like"
    DISLIKE = "dislike"
    SUPPORT = "support"
    HEALTH = "health"
    DIET = "diet"
    PERSON = "person"
    PET = "pet"
    GOAL = "goal"
    HABIT = "habit"
    FACT = "fact"
    NOTE = "note"
    EVENT = "event"
    EXJOB = "exjob"
    EXCITY = "excity"
    ENDED = "ended"
    MILESTONE = "milestone"
    PLAN = "plan"
    VULNERABLE = "vulnerable"
    LOSS = "loss"
    RULE = "rule"
    AVOID = "avoid"
    FORNOW = "fornow"  # a boundary for one conversation
    PROMISE = "promise"
    CONFLICT = "conflict"
    REPAIR = "repair"
    RITUAL = "ritual"
    PATTERN = "pattern"
    THEME = "theme"
    PERIOD = "period"
    SELF = "self"


class Request(StrEnum):
    """A claim that asks for something to be done, and is not a memory itself."""

    DISPUTE = "dispute"
    PRAISE = "praise"
    FORGET = "forget"
    KEEP = "keep"
    LIFT = "lift"
    PLAY = "play"
    UNPLAY = "unplay"


ClaimKind = Kind | Request


class Role(Flag):
    NONE = 0
    LASTING = auto()  # never fades
    ENDING = auto()  # says that something is no longer true
    BOUNDARY = auto()  # is in every context, and is meant for real even in role-play
    THREAD = auto()  # stays open until its outcome is told
    DERIVED = auto()  # is drawn from other records by consolidation
    BY_AGENT = auto()  # may be learned from the agent's own words
    ESSENTIAL = auto()  # outlasts the rest of the profile under a tight budget
    STANDS_ALONE = auto()  # is not muted merely for being said in the same breath as a banned topic
    GUIDES_ADVICE = auto()  # is recalled more readily when the user asks for advice


@dataclass(frozen=True, slots=True)
class Behaviour:
    category: MemoryCategory
    type: MemoryType
    relevance: float  # how personal it is, before emotion, repetition and requests
    roles: Role = Role.NONE


_Category = MemoryCategory
_SEMANTIC, _EPISODIC, _EMOTIONAL = MemoryType.SEMANTIC, MemoryType.EPISODIC, MemoryType.EMOTIONAL
_CORE_FACT = Role.LASTING | Role.ESSENTIAL | Role.STANDS_ALONE

# The first kind of each category is the one that `remember` gives it.
KINDS = {
    Kind.IDENTITY: Behaviour(_Category.USER_IDENTITY, _SEMANTIC, 0.7, Role.LASTING | Role.ESSENTIAL),
    Kind.NAME: Behaviour(_Category.USER_IDENTITY, _SEMANTIC, 0.85, _CORE_FACT),
    Kind.PRONOUNS: Behaviour(_Category.USER_IDENTITY, _SEMANTIC, 0.85, _CORE_FACT),
    Kind.AGE: Behaviour(_Category.USER_IDENTITY, _SEMANTIC, 0.65, _CORE_FACT),
    Kind.JOB: Behaviour(_Category.USER_IDENTITY, _SEMANTIC, 0.7, _CORE_FACT),
    Kind.CITY: Behaviour(_Category.USER_IDENTITY, _SEMANTIC, 0.7, _CORE_FACT),
    Kind.STATUS: Behaviour(_Category.USER_IDENTITY, _SEMANTIC, 0.7, Role.LASTING | Role.ESSENTIAL),
    Kind.PREFERENCE: Behaviour(_Category.PREFERENCE, _SEMANTIC, 0.45, Role.GUIDES_ADVICE),
    Kind.LIKE: Behaviour(_Category.PREFERENCE, _SEMANTIC, 0.45, Role.STANDS_ALONE | Role.GUIDES_ADVICE),
    Kind.DISLIKE: Behaviour(_Category.PREFERENCE, _SEMANTIC, 0.5, Role.STANDS_ALONE | Role.GUIDES_ADVICE),
    Kind.SUPPORT: Behaviour(_Category.PREFERENCE, _SEMANTIC, 0.7, Role.LASTING | Role.ESSENTIAL),
    Kind.HEALTH: Behaviour(_Category.HEALTH, _SEMANTIC, 0.85, _CORE_FACT | Role.GUIDES_ADVICE),
    Kind.DIET: Behaviour(_Category.HEALTH, _SEMANTIC, 0.75, _CORE_FACT | Role.GUIDES_ADVICE),
    Kind.PERSON: Behaviour(_Category.PEOPLE, _SEMANTIC, 0.55),
    Kind.PET: Behaviour(_Category.PEOPLE, _SEMANTIC, 0.6),
    Kind.GOAL: Behaviour(_Category.GOAL, _SEMANTIC, 0.55),
    Kind.HABIT: Behaviour(_Category.HABIT, _SEMANTIC, 0.45),
    Kind.FACT: Behaviour(_Category.FACT, _SEMANTIC, 0.45),
    Kind.NOTE: Behaviour(_Category.FACT, _SEMANTIC, 0.55),
    Kind.EVENT: Behaviour(_Category.LIFE_EVENT, _EPISODIC, 0.4),
    Kind.EXJOB: Behaviour(_Category.LIFE_EVENT, _EPISODIC, 0.55, Role.ENDING),
    Kind.EXCITY: Behaviour(_Category.LIFE_EVENT, _EPISODIC, 0.4, Role.ENDING),
    Kind.ENDED: Behaviour(_Category.LIFE_EVENT, _EPISODIC, 0.4, Role.ENDING),
    Kind.MILESTONE: Behaviour(_Category.MILESTONE, _EPISODIC, 0.7),
    Kind.PLAN: Behaviour(_Category.PLAN, _EPISODIC, 0.5, Role.THREAD),
    Kind.VULNERABLE: Behaviour(_Category.VULNERABILITY, _EMOTIONAL, 0.6),
    Kind.LOSS: Behaviour(_Category.LIFE_EVENT, _EMOTIONAL, 0.85, Role.LASTING | Role.ESSENTIAL),
    Kind.RULE: Behaviour(_Category.BOUNDARY, _SEMANTIC, 0.9, Role.LASTING | Role.BOUNDARY),
    Kind.AVOID: Behaviour(_Category.BOUNDARY, _SEMANTIC, 0.9, Role.LASTING | Role.BOUNDARY),
    Kind.FORNOW: Behaviour(_Category.BOUNDARY, _SEMANTIC, 0.3, Role.BOUNDARY),
    Kind.PROMISE: Behaviour(_Category.PROMISE, _EPISODIC, 0.55, Role.THREAD | Role.BY_AGENT),
    Kind.CONFLICT: Behaviour(_Category.CONFLICT, _EMOTIONAL, 0.55, Role.THREAD),
    Kind.REPAIR: Behaviour(_Category.REPAIR, _EMOTIONAL, 0.5),
    Kind.RITUAL: Behaviour(_Category.SHARED_EXPERIENCE, _EPISODIC, 0.55),
    Kind.PATTERN: Behaviour(_Category.EMOTIONAL_PATTERN, _EMOTIONAL, 0.6, Role.DERIVED),
    Kind.THEME: Behaviour(_Category.REFLECTION, _SEMANTIC, 0.4, Role.DERIVED),
    Kind.PERIOD: Behaviour(_Category.REFLECTION, _EPISODIC, 0.35, Role.DERIVED),
    Kind.SELF: Behaviour(_Category.PERSONA, _SEMANTIC, 0.5, Role.BY_AGENT),
}
DEFAULT_KIND = {behaviour.category: kind for kind, behaviour in reversed(KINDS.items())}
KIND_CODES = {kind: code for code, kind in enumerate(KINDS)}
CLAIM_KINDS: dict[str, ClaimKind] = {**{kind.value: kind for kind in Kind}, **{kind.value: kind for kind in Request}}


def kinds_with(role: Role) -> frozenset[Kind]:
    return frozenset(kind for kind, behaviour in KINDS.items() if role in behaviour.roles)


ENDINGS = kinds_with(Role.ENDING)
BOUNDARIES = kinds_with(Role.BOUNDARY)
THREAD_KINDS = kinds_with(Role.THREAD)
DERIVED = kinds_with(Role.DERIVED)
AGENT_KINDS = kinds_with(Role.BY_AGENT)
REQUESTS = frozenset(Request)
