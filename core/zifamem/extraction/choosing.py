"""Which of the tagger's claims are sure enough to act on. The more a mistake would cost, the surer it must be."""

import math
import re
from dataclasses import dataclass
from typing import NamedTuple

from zifamem.extraction.passage import Passage
from zifamem.extraction.phrasing import log_odds
from zifamem.extraction.tagger import SUPPORT_KINDS, Tagged
from zifamem.records.kinds import AGENT_KINDS, CLAIM_KINDS, ENDINGS, ClaimKind, Kind, Request
from zifamem.records.memories import SURE
from zifamem.records.turns import Speaker
from zifamem.text.secrets import is_masked
from zifamem.text.segments import sentences_around

_KIND_OF: dict[str, ClaimKind] = {**CLAIM_KINDS, "allergy": Kind.HEALTH, **dict.fromkeys(SUPPORT_KINDS, Kind.SUPPORT)}
# How likely a claim must be, if it is minor and if a friend would have to remember it.
_MINOR_FLOOR, _MUST_FLOOR = 0.8, 0.45
# These say something that a quote alone doesn't. Short of its floor, such a claim is kept as a plain quote.
_PLAIN_BELOW: dict[ClaimKind, float] = {
    Kind.NAME: 0.7, Kind.PRONOUNS: 0.92, Kind.AGE: 0.7, Kind.JOB: 0.8, Kind.CITY: 0.7, Kind.STATUS: 0.5,
    Kind.LIKE: 0.55, Kind.DISLIKE: 0.7, Kind.EXJOB: 0.7, Kind.EXCITY: 0.85, Kind.LOSS: 0.5,
    Kind.HEALTH: 0.4, Kind.DIET: 0.5, Kind.PLAN: 0.7, Kind.GOAL: 0.5, Kind.PET: 0.5, Kind.NOTE: 0.8,
    Kind.MILESTONE: 0.75,
}  # fmt: skip
# These bind the agent, or hide or reopen something. Short of its floor, such a claim is dropped.
_DROPPED_BELOW = {
    Kind.AVOID: 0.78, Kind.RULE: 0.85, Kind.FORNOW: 0.7, Kind.SUPPORT: 0.85, Kind.PROMISE: 0.8, Kind.CONFLICT: 0.88,
    Kind.REPAIR: 0.6, Kind.RITUAL: 0.7, Kind.SELF: 0.8,
    Request.FORGET: 0.25, Request.LIFT: 0.4, Request.KEEP: 0.6, Request.PRAISE: 0.6, Request.PLAY: 0.7,
    Request.UNPLAY: 0.6,
}  # fmt: skip
# What is left when the doubt is only between the kinds of one group.
_BROADER = (
    (ENDINGS, Kind.ENDED),
    (frozenset({Kind.LIKE, Kind.DISLIKE}), Kind.PREFERENCE),
    (frozenset({Kind.EVENT, Kind.MILESTONE}), Kind.EVENT),
)
_SETTLED_BY_JUDGE = frozenset({Kind.NAME, Kind.AGE, Kind.JOB, Kind.CITY, Kind.EXJOB, Kind.EXCITY})
_BANS = 0.8
# Doubt between these is not doubt about what was asked.
_ALIKE = ({"avoid", "rule", "fornow"}, {"allergy", "health"})
# In quotation marks, in a code block, or in a quoted line.
_PASTED = re.compile(r'"[^"]{12,2000}"|“[^“”]{12,2000}”|```.*?(?:```|\Z)|^>.*?$', re.DOTALL | re.MULTILINE)


class Phrased(NamedTuple):
    """The log-odds of the tagger and of the phrasing, added, that a claim needs: to be of its kind, and to be sure."""

    group: str
    needed: float
    sure: float


PHRASED = {
    "name": Phrased("name", 0, 3),
    **{kind: Phrased(kind, 1.5, 3) for kind in ("age", "city", "status")},
    **{kind: Phrased(kind, 0.5, 2.5) for kind in ("job", "exjob")},
    **{kind: Phrased(kind, 0, 0) for kind in ("like", "dislike")},
    "loss": Phrased("loss", -2, 1.5),
    **dict.fromkeys(("health", "allergy"), Phrased("health", -3.5, 0)),
    **dict.fromkeys(("avoid", "rule", "fornow"), Phrased("boundary", -2, -2)),
}


@dataclass(frozen=True, slots=True)
class Choice:
    tagged: Tagged
    kind: ClaimKind
    confidence: float

    @property
    def may_be(self) -> Kind | None:
        """The field that the tagger saw, even if that was too doubtful to act on alone."""
        seen = self.tagged.kind
        is_likely = self.kind in (Kind.FACT, seen) and seen in _SETTLED_BY_JUDGE and self.tagged.odds[seen] >= 0.5
        return Kind(seen) if is_likely else None


def choose(passage: Passage) -> list[Choice]:
    text, tagging = passage.text, passage.tagging
    if not tagging.claims:
        return []
    pasted = [match.span() for match in _PASTED.finditer(text) if match.end() - match.start() < len(text.strip())]
    chosen = []
    for tagged in tagging.claims:
        start, end = tagged.span
        choice = _choice(tagged, passage)
        if choice is None or is_masked(text[start:end]):
            continue
        theirs = choice.kind in AGENT_KINDS if passage.speaker is Speaker.AGENT else choice.kind != Kind.SELF
        if theirs and (choice.kind == Kind.NOTE or not any(low < start and end <= high for low, high in pasted)):
            chosen.append(choice)
    # One message gives one age or city, so the less sure of two is some other number or place.
    surest = {choice.kind: choice for choice in sorted(chosen, key=lambda choice: choice.confidence)}
    return [
        choice
        for choice in chosen
        if choice.kind not in (Kind.AGE, Kind.CITY) or choice is surest[choice.kind] or _changes_scene(chosen)
    ]


def _changes_scene(chosen: list[Choice]) -> bool:
    return any(choice.kind in (Request.PLAY, Request.UNPLAY) for choice in chosen)


def _choice(tagged: Tagged, passage: Passage) -> Choice | None:
    kind = _KIND_OF[tagged.kind]
    alike = next((group for group in _ALIKE if tagged.kind in group), {tagged.kind})
    certainty = sum(tagged.odds[name] for name in alike)
    # A doubtful ban is only passed on as it was said, and a doubtful wish for support holds only for now.
    if kind == Kind.AVOID and tagged.odds["avoid"] < _BANS:
        kind = Kind.RULE
    elif kind in (Kind.SUPPORT, Kind.FORNOW) and certainty < _DROPPED_BELOW[kind] and tagged.odds["fornow"] > 0.1:
        kind, certainty = Kind.FORNOW, sum(tagged.odds[name] for name in (*SUPPORT_KINDS, "fornow", "rule"))
    if kind in _DROPPED_BELOW:
        certainty = _seconded(certainty, tagged, passage) if certainty >= _DROPPED_BELOW[kind] else 0
        return Choice(tagged, kind, certainty) if certainty else None
    if tagged.confidence < _MINOR_FLOOR + passage.tagging.sign("must", tagged.words) * (_MUST_FLOOR - _MINOR_FLOOR):
        return None
    if kind not in _PLAIN_BELOW:
        return Choice(tagged, kind, tagged.confidence)
    if certainty >= _PLAIN_BELOW[kind] and (seconded := _seconded(certainty, tagged, passage)):
        return Choice(tagged, kind, seconded)
    for kinds, broader in _BROADER:
        if kind in kinds and sum(tagged.odds[one] for one in kinds) >= _PLAIN_BELOW[kind]:
            return Choice(tagged, broader, tagged.confidence)
    return Choice(tagged, Kind.FACT, tagged.confidence)


def _seconded(certainty: float, tagged: Tagged, passage: Passage) -> float:
    """The tagger's certainty, less if the phrasing is odd for the kind, and 0 if it is too odd."""
    phrased = PHRASED.get(tagged.kind)
    if not phrased:
        return certainty
    low, high = sentences_around(passage.text, *tagged.span)
    if sum(low <= other.span[0] < high for other in passage.tagging.claims) > 1:  # the rest says something else
        low, high = tagged.span
    odds = log_odds(certainty) + passage.phrasing(phrased.group, (low, high))
    odds += 3 * passage.corrects  # the right word after a wrong one has little phrasing
    pooled = 1 / (1 + (1 / SURE - 1) * math.exp(0.4 * (phrased.sure - odds)))
    return min(certainty, pooled) if odds >= phrased.needed else 0
