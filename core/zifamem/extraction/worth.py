"""Whether a finished quote is worth keeping. Its judge sees only the text and kind, as the memory's reader will."""

import json
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from zifamem.embedding.encoder import Encoded, Encoder, open_session
from zifamem.extraction.passage import Passage
from zifamem.extraction.quoting import Quote
from zifamem.extraction.values import ONE_VALUE
from zifamem.extraction.wording import has_fixed_wording, word_quote
from zifamem.records.kinds import ENDINGS, ClaimKind, Kind
from zifamem.records.memories import SURE

# How likely a memory must be to be good: if it is minor, and if a friend would have to remember it. Missing a
# condition, a death or a change costs most. Other kinds are asked for, or have fixed wording, and are kept as they are.
_NEEDED: dict[ClaimKind, tuple[float, float]] = {
    **dict.fromkeys((Kind.FACT, Kind.HABIT, Kind.GOAL, Kind.EVENT, Kind.PLAN), (0.92, 0.45)),
    **dict.fromkeys((Kind.PERSON, Kind.PET, Kind.MILESTONE), (0.88, 0.3)),
    **dict.fromkeys((Kind.LIKE, Kind.DISLIKE, Kind.PREFERENCE, Kind.VULNERABLE), (0.9, 0.37)),
    **dict.fromkeys((Kind.HEALTH, Kind.DIET, Kind.STATUS, Kind.JOB, Kind.CITY, *ENDINGS), (0.8, 0.35)),
    Kind.LOSS: (0.5, 0.02),
}
# The judge knows rare words less well than the tagger does, so the surer a bare statement is, the less it needs.
_BARE = ((0.9, 0.7), (0.98, 0.45))


class Verdict(NamedTuple):
    """Odds that add up to 1."""

    good: float
    trivial: float
    garbled: float  # it is not clear alone
    wrong: float  # it was not meant as it reads, or is not of this kind


def worth_keeping(quote: Quote, passage: Passage, encoder: Encoder) -> Quote | None:
    """The quote, with more of what came before if it needs that to be clear. None if it would be a poor memory."""
    choice, tagged = quote.choice, quote.choice.tagged
    if choice.kind not in _NEEDED or has_fixed_wording(quote, passage.text):
        return quote
    # The right word after a wrong one is clear, whatever it is.
    if choice.kind in ONE_VALUE and choice.confidence >= SURE and passage.corrects:
        return quote
    kind, needed = tagged.kind if choice.kind == Kind.PREFERENCE else choice.kind, _needed(quote, passage)
    for tried in (quote, *(replace(quote, lead_in=lead_in) for lead_in in quote.fuller_lead_ins)):
        verdict = verdict_on(word_quote(tried, passage.text, passage.speaker), kind, encoder)
        if tagged.confidence * verdict.good >= needed:
            return tried
        if verdict.garbled < max(verdict.trivial, verdict.wrong):  # more words would only dress it up
            return None
    return None


def _needed(quote: Quote, passage: Passage) -> float:
    choice, tagged = quote.choice, quote.choice.tagged
    minor, must = _NEEDED[choice.kind]
    needed = minor + passage.tagging.sign("must", tagged.words) * (must - minor)
    is_bare = not quote.lead_in and quote.span[1] - quote.span[0] <= tagged.span[1] - tagged.span[0] + 1
    return min([needed, *(less for sure, less in _BARE if is_bare and tagged.confidence >= sure)])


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
