"""What was said: turns, the conversations they form, and framework messages. Reprs leave the words out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone
from enum import StrEnum
from typing import Any

from zifamem.records.emotion import NEUTRAL, EmotionSignal


def utc_now() -> datetime:
    return datetime.now(UTC)


UNDATED = "undated"  # a key in the metadata of what was imported with no date
LEAD_IN_TURNS = 4  # how many turns back a turn is read with, and so how far back a lead-in can be


class Speaker(StrEnum):
    USER = "user"
    AGENT = "agent"
    OTHER = "other"


@dataclass(frozen=True, slots=True)
class ConversationTurn:
    """One message, verbatim (L1)."""

    user_id: str
    agent_id: str
    session_id: str
    speaker: Speaker
    text: str = field(repr=False)
    created_at: datetime = field(default_factory=utc_now)
    metadata: dict[str, Any] = field(default_factory=dict, repr=False)
    turn_id: str = ""
    name: str | None = field(default=None, repr=False)
    emotion: EmotionSignal = field(default=NEUTRAL, repr=False)
    story: bool = False  # said in role-play
    redacted: bool = False  # part of it was erased
    withdrawal_id: str | None = None  # set while it is withdrawn from recall
    used: tuple[str, ...] = ()  # the memories that this reply drew on
    telling: float = 0.0  # from 0 to 1: how surely it tells something of the user's life that is worth knowing
    utc_offset: int = 0  # seconds, where it was said
    conversation: int = 0
    number: int = 0  # arrival order, shared by all of a pair's records

    @property
    def local_time(self) -> datetime:
        return self.created_at.astimezone(timezone(timedelta(seconds=self.utc_offset)))

    @property
    def eligible(self) -> bool:
        """Whether memory may learn from it and recall it."""
        return self.metadata.get("memory_eligible", True) is not False and self.metadata.get("kind") not in (
            "event_hint",
            "system_prompt",
            "tool_trace",
        )


def with_earlier(turns: Iterable[ConversationTurn]) -> Iterator[tuple[ConversationTurn, Sequence[ConversationTurn]]]:
    """Each turn with the few before it in its conversation, nearest first."""
    earlier: dict[int, Sequence[ConversationTurn]] = {}
    for turn in turns:
        before = earlier.get(turn.conversation, ())
        yield turn, before
        earlier[turn.conversation] = [turn, *before][:LEAD_IN_TURNS]


@dataclass(frozen=True, slots=True)
class Conversation:
    """A run of one session's turns, up to `end_session` or an idle gap."""

    session_id: str
    started_at: datetime
    last_at: datetime
    touched_at: datetime  # by the clock, which differs from `last_at` when old chat is imported
    closed: bool = False
    ended: bool = False  # closed by the app, so no later turn joins it
    in_story: bool = False
    last_turn: int = 0
    refined_to: int = 0  # the last turn that the LLM has read, or that arrived with no LLM set
    read_from: int = 0  # the first turn that the LLM has really read, if any
    failures: int = 0  # of the LLM in a row, on the turns after that
    set_aside: list[tuple[int, int, str]] = field(
        default_factory=list
    )  # first and last turns that it gave up on, and why
    digest: dict[str, Any] = field(default_factory=dict, repr=False)  # what its summary is rendered from
    recap: str = field(default="", repr=False)  # the LLM's or an import's wording of it
    note: str = field(default="", repr=False)
    number: int = 0


@dataclass(frozen=True, slots=True)
class SessionSummary:
    """What happened in one conversation, what mattered, and how it felt (L2)."""

    user_id: str
    agent_id: str
    session_id: str
    summary: str = field(default="", repr=False)
    key_topics: list[str] = field(default_factory=list, repr=False)
    user_facts: list[str] = field(default_factory=list, repr=False)
    emotion_trend: str = "neutral"
    importance_score: float = 0.0
    had_emotional_peak: bool = False
    turn_count: int = 0
    created_at: datetime = field(default_factory=utc_now)
    unresolved: list[str] = field(default_factory=list, repr=False)
    needs: str = field(default="", repr=False)  # what the user may need next time
    note: str = field(default="", repr=False)  # the agent's note to itself


@dataclass(frozen=True, slots=True)
class Message:
    """A framework's message, kept for exact replay. It is learned from only if it has a `speaker`."""

    role: str  # user, assistant, system or tool
    text: str = field(repr=False)
    format: str = ""
    payload: dict[str, Any] = field(default_factory=dict, repr=False)
    message_id: str | None = None
    speaker: Speaker | None = None
    name: str | None = field(default=None, repr=False)
    session_id: str = ""
    turn: int | None = None
    archived: bool = False
    redacted: bool = False
    fleeting_since: datetime | None = None  # set if it holds paused or blocked words, which go with its conversation
    number: int = 0
