"""What an extractor is given, and what it returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol, runtime_checkable

from zifamem.embedding.encoder import Encoder
from zifamem.records.memories import Claim
from zifamem.records.turns import Speaker


@dataclass(frozen=True, slots=True)
class Utterance:
    """A turn as an extractor sees it: with secrets masked, and its time in the user's zone."""

    text: str = field(repr=False)
    speaker: Speaker
    said_at: datetime
    encoder: Encoder = field(repr=False)
    question: str = field(default="", repr=False)  # what the agent said just before
    relations: Mapping[str, str] = field(default_factory=dict, repr=False)  # of `names_to_look_up`: "Ana" to "sister"


@runtime_checkable
class MemoryExtractor(Protocol):
    def extract(self, utterance: Utterance) -> list[Claim]:
        """The claims in one turn, in order. This runs on the reply's path, and from several threads."""
