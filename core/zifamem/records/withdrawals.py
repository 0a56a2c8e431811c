"""What a user allows, and what they have asked to have forgotten."""

from dataclasses import dataclass

from zifamem.records.kinds import MemoryCategory
from zifamem.records.memories import MemoryRecord
from zifamem.records.turns import ConversationTurn


@dataclass(frozen=True, slots=True)
class Consent:
    """What one user allows."""

    paused: bool
    blocked_categories: frozenset[MemoryCategory]


@dataclass(frozen=True, slots=True, order=True)
class Hold:
    """A withdrawal's hold on a memory, a message, or `text[start:end]` of a turn."""

    record: int
    withdrawal_id: str
    start: int = 0
    end: int = 0
    asks: bool = False  # these words are the request itself, or the reply to it


@dataclass(frozen=True, slots=True)
class Withdrawal:
    """What one wish to forget took out of recall."""

    withdrawal_id: str
    memories: list[MemoryRecord]
    turns: list[ConversationTurn]
    found: bool = True  # False if a request matched nothing, so that only its own words are held
