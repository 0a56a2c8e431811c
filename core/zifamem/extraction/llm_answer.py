"""Read the LLM's answer. It is checked for grounding alone: its understanding is better than ours."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from typing import Any, TypeVar

from zifamem.extraction.grounding import find_quote, is_grounded
from zifamem.extraction.llm_request import CLAIMED, Action, Chunk, shown_text
from zifamem.extraction.tagger import SUPPORT_KINDS
from zifamem.extraction.values import clean_value
from zifamem.records.errors import UnusableAnswerError
from zifamem.records.inputs import storable
from zifamem.records.kinds import Kind
from zifamem.records.memories import Claim, Entity
from zifamem.records.turns import ConversationTurn, Speaker
from zifamem.text.secrets import is_masked, secret_spans
from zifamem.text.segments import Span

_NEED_VALUE = frozenset({Kind.NAME, Kind.PRONOUNS, Kind.AGE, Kind.CITY, Kind.LIKE, Kind.DISLIKE})
_LONGEST_CLAIM, _LONGEST_SUMMARY, _CONFIDENCE = 300, 700, 0.95
_Item = TypeVar("_Item")


@dataclass(frozen=True, slots=True)
class Proposal:
    key: str  # by which a change can name it
    claim: Claim
    turn: ConversationTurn
    health: bool


@dataclass(frozen=True, slots=True)
class Change:
    action: Action
    turn: ConversationTurn
    span: Span
    keys: list[str]
    turns: list[ConversationTurn]  # that tell what is to be forgotten
    topic: str


@dataclass(frozen=True, slots=True)
class Answer:
    proposals: list[Proposal] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    fiction: frozenset[int] = frozenset()  # turns' numbers
    summary: str = field(default="", repr=False)


def read_answer(answer: object, chunk: Chunk) -> Answer:
    if not isinstance(answer, dict) or not (
        isinstance(answer.get("claims"), list) or answer.keys() & {"changes", "fiction", "summary"}
    ):
        raise UnusableAnswerError("The LLM's reply had no list of claims.")
    reader = _Reader(chunk)
    claims, summary = answer.get("claims") or [], answer.get("summary")
    proposals = _each(claims, reader.proposal)
    # Such an answer would wipe out the local reading, and put nothing in its place.
    if claims and not proposals:
        raise UnusableAnswerError("None of the LLM's claims was grounded in the user's words.")
    sound = isinstance(summary, str) and len(summary) <= _LONGEST_SUMMARY and is_grounded(summary, reader.source)
    return Answer(
        proposals,
        _each(answer.get("changes"), reader.change),
        frozenset(turn.number for turn in reader.turns(answer.get("fiction"))),
        _cleaned(summary) if sound else "",
    )


def _each(items: object, read: Callable[[Any], _Item | None]) -> list[_Item]:
    found = []
    for item in items if isinstance(items, list) else ():
        with suppress(TypeError, KeyError, AttributeError, ValueError):  # a malformed one spoils only itself
            found.append(read(item))
    return [item for item in found if item]


class _Reader:
    def __init__(self, chunk: Chunk) -> None:
        self._chunk = chunk
        texts = (*chunk.texts, *map(shown_text, chunk.before), *(memory.text for memory in chunk.known), chunk.so_far)
        self.source = "\n".join([*texts, *(str(chunk.turns[0].local_time.year + by) for by in range(-2, 3))])

    def turns(self, places: object) -> list[ConversationTurn]:
        return [turn for at, turn in enumerate(self._chunk.turns) if isinstance(places, list) and at in places]

    def proposal(self, item: dict[str, Any]) -> Proposal | None:
        (turn, span), text, kind = self._quoted(item), _cleaned(item["text"]).rstrip("."), Kind(item["kind"])
        day, last_day = _day(item.get("date"), turn), _day(item.get("until"), turn)
        source = f"{self.source} {day or ''} {last_day or ''}"
        if kind not in CLAIMED or not 0 < len(text) <= _LONGEST_CLAIM or not is_grounded(text, source):
            return None
        if is_masked(text) or secret_spans(text):
            return None
        value, relation, name = (_cleaned(item.get(key) or "")[:80] for key in ("value", "relation", "name"))
        if kind == Kind.SUPPORT:
            kind = kind if value in SUPPORT_KINDS else Kind.RULE
        elif kind in (Kind.NAME, Kind.AGE, Kind.CITY) and not is_grounded(f"a {value.title()}", self.source):
            return None
        value = clean_value(kind, value) if value else ""
        kind = Kind.RULE if kind == Kind.AVOID and not value else kind
        who = Entity(relation.lower(), name if find_quote(self.source, name) else "")
        claim = Claim(
            Kind.FACT if kind in _NEED_VALUE and not value else kind,
            text,
            *span,
            value,
            confidence=_CONFIDENCE,
            entities=(who,) if who != Entity() else (),
            event_date=day,
            requested=kind == Kind.NOTE,
            last_day=last_day if last_day and last_day >= turn.local_time.date() else None,
        )
        return Proposal(str(item.get("id", "")), claim, turn, item.get("health") is True)

    def change(self, item: dict[str, Any]) -> Change:
        turn, span = self._quoted(item)
        told = [said for said in self.turns(item.get("turns")) if said.number < turn.number]
        return Change(
            Action(item["action"]),
            turn,
            span,
            [str(key) for key in item.get("ids") or ()],
            told,
            _cleaned(item.get("topic") or ""),
        )

    def _quoted(self, item: dict[str, Any]) -> tuple[ConversationTurn, Span]:
        turns = self._chunk.turns
        # Models miscount, so the quote may be in any of the user's turns.
        for at in sorted(range(len(turns)), key=lambda at: at != item.get("turn")):
            span = find_quote(self._chunk.texts[at], item["quote"]) if turns[at].speaker is Speaker.USER else None
            if span and not is_masked(self._chunk.texts[at][slice(*span)]):
                return turns[at], span
        raise ValueError("The user did not say that.")


def _cleaned(text: Any) -> str:
    return storable(re.sub(r"\s+", " ", str(text) if isinstance(text, int) else text)).strip()


def _day(given: object, turn: ConversationTurn) -> date | None:
    with suppress(ValueError):
        day = date.fromisoformat(str(given))
        return day if -100 < day.year - turn.local_time.year < 30 else None
    return None
