"""What an extractor is given, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol, runtime_checkable

from zifamem.embedding.encoder import Encoder
from zifamem.records.memories import Claim
from zifamem.records.turns import ConversationTurn, Speaker
from zifamem.text.secrets import mask

_CONTEXT_CHARS = 2000


@dataclass(frozen=True, slots=True)
class Utterance:
    """A turn as an extractor sees it: with secrets masked, and its time in the user's zone."""

    text: str = field(repr=False)
    speaker: Speaker
    said_at: datetime
    encoder: Encoder = field(repr=False)
    earlier: Sequence[tuple[Speaker, str]] = field(default=(), repr=False)  # the few turns before, nearest first

    @property
    def question(self) -> str:
        """What the agent said just before, if this answers it."""
        answers = self.speaker is Speaker.USER and self.earlier and self.earlier[0][0] is Speaker.AGENT
        return self.earlier[0][1] if answers else ""


def utterance_of(turn: ConversationTurn, earlier: Sequence[ConversationTurn], encoder: Encoder) -> Utterance:
    readable = (said for said in earlier if said.eligible and not (said.withdrawal_id or said.redacted))
    before = [(said.speaker, mask(said.text[-_CONTEXT_CHARS:])) for said in readable if said.text.strip()]
    return Utterance(mask(turn.text), turn.speaker, turn.local_time, encoder, before)


@runtime_checkable
class MemoryExtractor(Protocol):
    def extract(self, utterance: Utterance) -> list[Claim]:
        """The claims in one turn, in order. This runs on the reply's path, and from several threads."""
