"""The one check that every way in passes: what a pause or a blocked category keeps out."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from zifamem.embedding.encoder import Encoder
from zifamem.extraction.protocol import Utterance
from zifamem.extraction.signs import Signs, read_signs
from zifamem.privacy.redaction import Cut, with_joint
from zifamem.records.errors import InvalidInputError
from zifamem.records.kinds import BOUNDARIES, KINDS, ClaimKind, Kind, MemoryCategory, Request
from zifamem.records.memories import MemoryRecord
from zifamem.records.turns import Speaker, utc_now
from zifamem.storage.rows import Pair
from zifamem.text.grammar import first_person
from zifamem.text.segments import Span, sentence_spans, without

# These say what the user allows, so no pause or block keeps them out.
HONOURED: frozenset[ClaimKind] = frozenset({*BOUNDARIES, Request.FORGET, Request.LIFT})
# Any sentence can be about these, whatever claim it makes or none. Each has its sign, and how strong that must be.
_SIGNS = {MemoryCategory.HEALTH: ("health", 0.12), MemoryCategory.PEOPLE: ("other", 0.2)}

_LEANS = re.compile(r"\b(?:it|its|that|this|they|them|those|one|too|same|s?he|him|her|his)\b", re.IGNORECASE)
_PAUSED = "Memory is paused for this user. Call resume first."

Claimed = tuple[ClaimKind, Span]


@dataclass(frozen=True, slots=True)
class Limits:
    """What holds for one pair just now."""

    paused: bool = False
    blocked: frozenset[str] = frozenset()


NO_LIMITS = Limits()


class Gate:
    """`by_app` are the categories that the app allows no user."""

    def __init__(self, encoder: Encoder, by_app: Collection[str]) -> None:
        self._encoder, self._by_app = encoder, by_app

    def blocked(self, pair: Pair) -> frozenset[str]:
        return frozenset({*pair.blocked, *self._by_app})

    def limits(self, pair: Pair) -> Limits:
        return Limits(pair.paused, self.blocked(pair))

    def refusal(self, pair: Pair, memory: MemoryRecord) -> str | None:
        """Why a memory may not be stored, if it may not."""
        if memory.kind in HONOURED:
            return None
        if pair.paused:
            return _PAUSED
        found = [category for category in sorted(self.blocked(pair)) if self.is_in(memory, category)]
        return f"The category {found[0]} is not allowed for this user." if found else None

    def is_in(self, memory: MemoryRecord, category: str) -> bool:
        if memory.kind in HONOURED:
            return False
        return memory.category == category or self.cleared(memory.words, [category]) != memory.words

    def cleared(self, text: str, blocked: Collection[str]) -> str:
        """Free text about the user, such as a note, less the sentences that are blocked."""
        if not text or _SIGNS.keys().isdisjoint(blocked):
            return text
        sentences = sentence_spans(text)
        spoken = (
            Utterance(first_person(text[start:end]), Speaker.USER, utc_now(), self._encoder) for start, end in sentences
        )
        return Cut(
            text, [span for span, said in zip(sentences, spoken, strict=True) if refused_spans(said, (), blocked)]
        ).text


def refuse_if_paused(pair: Pair) -> None:
    if pair.paused:
        raise InvalidInputError(_PAUSED)


def paused_spans(text: str, claims: Iterable[Claimed]) -> list[Span]:
    return without((0, len(text)), [with_joint(text, span) for kind, span in claims if kind in HONOURED])


def refused_spans(utterance: Utterance, claims: Sequence[Claimed], blocked: Collection[str]) -> list[Span]:
    """The words of a turn that the blocked categories keep out, whoever said them."""
    text = utterance.text
    refused = [
        span
        for kind, span in claims
        if kind not in HONOURED and isinstance(kind, Kind) and KINDS[kind].category in blocked
    ]
    spared = [with_joint(text, span) for kind, span in claims if kind in HONOURED]
    flagged = _flagged(utterance, blocked)
    for kind, (start, end) in claims:
        # "I take sertraline and I keep bees": a clause that makes a claim of its own, and is harmless alone, stays.
        # So does a whole sentence that only follows talk of health, unless it answers or points back at that.
        around = [high - low for low, high in flagged if low <= start and end <= high]
        apart = around and (around[0] > end - start + 8 or not (utterance.question or _LEANS.search(text, start, end)))
        if apart and isinstance(kind, Kind) and (start, end) not in refused:
            alone = replace(utterance, text=text[start:end], earlier=())
            spared += [] if _flagged(alone, blocked) else [(start, end + (text[end : end + 1] == "."))]
    return [
        piece for span in (*flagged, *(with_joint(text, span) for span in refused)) for piece in without(span, spared)
    ]


def _flagged(utterance: Utterance, blocked: Collection[str]) -> list[Span]:
    signs = [_SIGNS[category] for category in _SIGNS if category in blocked]
    if not signs or not utterance.text.strip():
        return []

    def is_blocked(sentence: Signs) -> bool:
        return any(getattr(sentence, name) >= floor for name, floor in signs)

    return [sentence.span for sentence in read_signs(utterance, thorough=True) if is_blocked(sentence)]
