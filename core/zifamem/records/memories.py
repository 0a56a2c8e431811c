"""What is remembered. Reprs leave the words out."""

from dataclasses import dataclass, field
from datetime import date, datetime
from enum import StrEnum
from typing import Any

from zifamem.records.emotion import NEUTRAL, EmotionSignal
from zifamem.records.kinds import ClaimKind, Kind, MemoryCategory, MemoryType
from zifamem.records.quotes import attributed, split_lead_in
from zifamem.records.turns import ConversationTurn, Speaker, utc_now

# From this confidence up, a value gets fixed wording and replaces another without a second opinion.
SURE = 0.9
_TOLD_OF = ("User ", "User's ", 'The agent promised: "', 'The agent said of itself: "')


class MemoryStatus(StrEnum):
    CURRENT = "current"
    SUPERSEDED = "superseded"  # no longer true, and kept as history
    ARCHIVED = "archived"  # a minor old episode, now told by a summary of its month; recall still finds it
    WITHDRAWN = "withdrawn"  # out of all recall until it is restored or erased


class Origin(StrEnum):
    LOCAL = "local"
    LLM = "llm"
    APP = "app"
    CONSOLIDATION = "consolidation"


@dataclass(frozen=True, slots=True)
class Evidence:
    """The words that a memory rests on: `quote` is the turn's `text[start:end]`."""

    turn_id: str
    session_id: str
    start: int
    end: int
    quote: str = field(repr=False)
    said_at: datetime
    turn: int = field(default=0, repr=False)
    conversation: int = field(default=0, repr=False)
    metadata: dict[str, Any] = field(default_factory=dict, repr=False)  # the turn's


@dataclass(frozen=True, slots=True)
class Entity:
    """A person, pet or place. A claim may give a relation ("sister"), a name ("Ana"), or both."""

    relation: str = field(default="", repr=False)
    name: str = field(default="", repr=False)


@dataclass(frozen=True, slots=True)
class Claim:
    """One thing that an extractor found in a turn. An app's extractor may give `kind` as its string value."""

    kind: ClaimKind
    text: str = field(repr=False)
    start: int
    end: int
    value: str = field(default="", repr=False)  # the city, the thing liked, the topic to avoid
    confidence: float = 1.0
    entities: tuple[Entity, ...] = ()
    event_date: date | None = None
    requested: bool = False  # the user asked for it to be remembered
    last_day: date | None = None  # of something that holds only until then
    may_be: Kind | None = None  # the profile's field that it may change, if the judge agrees


@dataclass(frozen=True, slots=True)
class MemoryRecord:
    """One claim, with its evidence (L3)."""

    memory_id: str
    user_id: str
    agent_id: str
    text: str = field(repr=False)
    category: MemoryCategory
    importance: float = 0.5
    strength: float = 0.5
    emotion: EmotionSignal = field(default=NEUTRAL, repr=False)
    evidence: list[Evidence] = field(default_factory=list, repr=False)
    source_session_id: str | None = None
    pinned: bool = False
    access_count: int = 0
    created_at: datetime = field(default_factory=utc_now)
    last_accessed: datetime | None = None
    metadata: dict[str, Any] = field(default_factory=dict, repr=False)
    kind: Kind = Kind.FACT
    type: MemoryType = MemoryType.SEMANTIC
    status: MemoryStatus = MemoryStatus.CURRENT
    confidence: float = 1.0
    owner: Speaker = Speaker.USER  # whose life it is from
    story: bool = False
    origin: Origin = Origin.APP
    value: str = field(default="", repr=False)
    entities: tuple[Entity, ...] = field(default=(), repr=False)
    event_date: date | None = None
    said_at: datetime = field(default_factory=utc_now)  # when it was last said
    valid_until: datetime | None = None  # when it stopped being true, or is due to
    replaced_by: str | None = None
    withdrawal_id: str | None = None
    mentions: int = 1
    first_emotion: EmotionSignal | None = field(default=None, repr=False)  # set once the feeling about it has shifted
    resolved_by: str | None = None  # the turn that told the outcome of this plan, promise or conflict
    strengthened_at: datetime = field(default_factory=utc_now, repr=False)
    stability: float | None = field(default=None, repr=False)  # days over which it fades; None if it never does
    links: tuple[tuple[int, int], ...] = field(default=(), repr=False)  # a memory's number, and uses together
    slot: str = field(default="", repr=False)  # the question of the profile's that it answers
    turn: int | None = field(default=None, repr=False)  # the turn that last said it
    number: int = field(default=0, repr=False)

    @property
    def is_quote(self) -> bool:
        """Whether the text is its owner's own words, in which "I" is they."""
        return self.origin is Origin.LOCAL and (not self.text.startswith(_TOLD_OF) or split_lead_in(self.text)[0] != "")

    @property
    def lead_in(self) -> str:
        """The earlier words that a quote leans on, if any."""
        return split_lead_in(self.text)[0] if self.is_quote else ""

    @property
    def words(self) -> str:
        """The text without its lead-in."""
        return split_lead_in(self.text)[1] if self.is_quote else self.text

    @property
    def attributed(self) -> str:
        """The text as a reader needs it, who must be told whose "I" a quote's is."""
        return attributed(self.text, self.owner.capitalize()) if self.is_quote else self.text

    @property
    def is_sure(self) -> bool:
        return self.origin is not Origin.LOCAL or self.confidence >= SURE

    @property
    def retracted(self) -> bool:
        """Whether it was taken back as never true, as against replaced."""
        return self.valid_until is not None and self.valid_until < self.said_at

    def has_ended(self, at: datetime) -> bool:
        return self.valid_until is not None and (
            self.replaced_by is not None or self.valid_until <= max(at, self.said_at)
        )


@dataclass(frozen=True, slots=True)
class UserProfile:
    """Who the user is now (L4): a view of the current memories."""

    user_id: str
    agent_id: str
    identity: dict[str, str] = field(default_factory=dict, repr=False)
    preferences: dict[str, list[str]] = field(default_factory=dict, repr=False)
    relationship: dict[str, list[str]] = field(default_factory=dict, repr=False)
    health: list[str] = field(default_factory=list, repr=False)
    people: list[str] = field(default_factory=list, repr=False)


@dataclass(frozen=True, slots=True)
class Recollection:
    """One result of recall: a memory, or else a turn or an excerpt of one."""

    text: str = field(repr=False)
    score: float
    signals: dict[str, float] = field(repr=False)
    turn_ids: list[str]
    said_at: datetime
    memory: MemoryRecord | None = None
    turn: ConversationTurn | None = None
    past: bool = False  # it holds something that is no longer true
    story: bool = False
    span: tuple[int, int] = field(default=(0, 0), repr=False)  # the passage of `turn.text` that was found
