"""Whether a finished quote is worth keeping. Its judge sees only the text and kind, as the memory's reader will."""

import json
import math
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from zifamem.embedding.encoder import Encoded, Encoder, open_session
from zifamem.extraction.passage import Passage
from zifamem.extraction.phrasing import log_odds
from zifamem.extraction.quoting import Quote
from zifamem.extraction.values import ONE_VALUE
from zifamem.extraction.wording import has_fixed_wording, word_quote
from zifamem.records.kinds import ENDINGS, ClaimKind, Kind
from zifamem.records.memories import SURE

# The judge's log-odds are added to a share of the tagger's, and to more if a friend would have to remember the claim.
_TAGGER, _MUST = 0.7, 2.0
# What that must come to. Missing a condition, a death or a change costs most. Other kinds are asked for, or have
# fixed wording, and are kept as they are.
_NEEDED: dict[ClaimKind, float] = {
    **dict.fromkeys((Kind.FACT, Kind.HABIT, Kind.GOAL, Kind.EVENT, Kind.PLAN), 4.5),
    **dict.fromkeys((Kind.LIKE, Kind.DISLIKE, Kind.PREFERENCE, Kind.VULNERABLE), 4.3),
    **dict.fromkeys((Kind.PERSON, Kind.PET, Kind.MILESTONE), 4.1),
    **dict.fromkeys((Kind.HEALTH, Kind.DIET, Kind.STATUS, Kind.JOB, Kind.CITY, *ENDINGS), 3.5),
    Kind.LOSS: 1.5,
}
_MAY_END = 0.3  # how likely it must be to be an ending, to need no more than one
_OWN_HEALTH = 2.8  # the log-odds of the two, added, for a quote to stand in the profile as the user's condition
_PASSING = 0.75  # how surely trivial a wish for support must be, to hold only for now


class Verdict(NamedTuple):
    """Odds that add up to 1."""

    good: float
    trivial: float
    garbled: float  # it is not clear alone
    wrong: float  # it was not meant as it reads, or is not of this kind


def worth_keeping(quote: Quote, passage: Passage, encoder: Encoder) -> Quote | None:
    """The quote, with more of what came before if it needs that to be clear. None if it would be a poor memory."""
    choice, tagged = quote.choice, quote.choice.tagged
    if choice.kind == Kind.SUPPORT:
        verdict = verdict_on(word_quote(quote, passage.text, passage.speaker), Kind.SUPPORT, encoder)
        return _as(Kind.FORNOW, quote) if verdict.trivial >= _PASSING else quote
    if choice.kind not in _NEEDED or has_fixed_wording(quote, passage.text):
        return quote
    # The right word after a wrong one is clear, whatever it is.
    if choice.kind in ONE_VALUE and choice.confidence >= SURE and passage.corrects:
        return quote
    kind = tagged.kind if choice.kind == Kind.PREFERENCE else choice.kind
    odds = _TAGGER * log_odds(tagged.confidence) + _MUST * passage.tagging.sign("must", tagged.words)
    # "I'm kinda over boba" is little to remember as a taste, but may be the end of one.
    needed = min(_NEEDED[choice.kind], _NEEDED[Kind.ENDED] if tagged.odds[Kind.ENDED] >= _MAY_END else math.inf)
    for tried in (quote, *(replace(quote, lead_in=lead_in) for lead_in in quote.fuller_lead_ins)):
        verdict = verdict_on(word_quote(tried, passage.text, passage.speaker), kind, encoder)
        if odds + (judged := log_odds(verdict.good)) >= needed:
            is_doubtful = choice.kind == Kind.HEALTH and judged + log_odds(choice.confidence) < _OWN_HEALTH
            return _as(Kind.FACT, tried) if is_doubtful else tried
        if verdict.garbled < max(verdict.trivial, verdict.wrong):  # more words would only dress it up
            return None
    return None


def _as(kind: Kind, quote: Quote) -> Quote:
    return replace(quote, choice=replace(quote.choice, kind=kind))


def verdict_on(text: str, kind: str, encoder: Encoder) -> Verdict:
    session, kinds = _model()
    return Verdict(*session.run(None, worth_inputs(encoder.encode(text), kinds.index(kind)))[0].tolist())


def worth_inputs(text: Encoded, kind: int) -> dict[str, Any]:
    """The first token's mark is the kind, and the others' are their letter case."""
    return {"states": text.claim_states, "marks": np.concatenate([[3 + kind], text.shapes[1:]])}


@cache
def _model() -> tuple[Any, list[str]]:
    session = open_session(files("zifamem").joinpath("weights/worth.onnx").read_bytes())
    return session, json.loads(session.get_modelmeta().custom_metadata_map["kinds"])
