"""The trained span tagger: which words of a message make a claim, of what kind, and about what."""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from zifamem.embedding.encoder import Encoded, Encoder, Floats, open_session
from zifamem.records.kinds import CLAIM_KINDS, ClaimKind
from zifamem.text.segments import Span

ROLES = ("none", "value", "relation", "name")
USER, AGENT, QUESTION = range(3)
_QUESTION_TOKENS = 24
_SHORT_ANSWER_WORDS = 28


@dataclass(frozen=True, slots=True)
class Tagged:
    kind: ClaimKind
    confidence: float  # that these words are a claim of some kind
    certainty: float  # that it is of this kind
    span: Span
    values: list[Span]
    relations: list[Span]
    names: list[Span]


def tagger_inputs(message: Encoded, question: Encoded | None, by_agent: bool) -> dict[str, Any]:
    """The message's tokens, then the end of the agent's question if the message is short enough to lean on it."""
    states, shapes = message.claim_states, message.shapes
    sources = np.full(len(shapes), AGENT if by_agent else USER, np.int64)
    if question is not None and len(message.words) <= _SHORT_ANSWER_WORDS:
        tail = slice(max(1, len(question.shapes) - 1 - _QUESTION_TOKENS), -1)
        states = np.concatenate([states, question.claim_states[tail]])
        shapes = np.concatenate([shapes, question.shapes[tail]])
        sources = np.concatenate([sources, np.full(len(shapes) - len(sources), QUESTION, np.int64)])
    return {"states": states, "marks": sources * 3 + shapes}


def tag(text: str, encoder: Encoder, question: Encoded | None, *, by_agent: bool, offset: int) -> list[Tagged]:
    """The claims in a passage that starts `offset` characters into its turn."""
    session, kinds = _model()
    message = encoder.encode(text)
    outputs = session.run(None, tagger_inputs(message, question, by_agent))
    kind_odds, begins, role_odds = (output[message.first_tokens] for output in outputs)
    if "\n" in text:  # the encoder doesn't see line breaks, and a claim never runs across one
        begins[1:][["\n" in text[before[1] : word[0]] for before, word in pairwise(message.words)]] = 1
    return decode([(start + offset, end + offset) for start, end in message.words], kinds, kind_odds, begins, role_odds)


def decode(words: list[Span], kinds: list[str], kind_odds: Floats, begins: Floats, role_odds: Floats) -> list[Tagged]:
    """Turn each word's probabilities into claims. Kind 0 is "no claim"."""
    inside = 1 - kind_odds[:, 0]
    claims = []
    for first, last in _runs(inside.tolist(), begins.tolist()):
        odds = kind_odds[first:last, 1:].mean(axis=0)
        roles = role_odds[first:last].argmax(axis=1)
        value_odds = role_odds[first:last, 1]
        if not (roles == 1).any() and value_odds.max() > 0.15:
            roles[value_odds >= value_odds.max() * 0.6] = 1
        parts: list[list[Span]] = [[] for _ in ROLES]
        for role, group in groupby(zip(roles.tolist(), words[first:last], strict=True), key=lambda pair: pair[0]):
            spans = [span for _, span in group]
            parts[role].append((spans[0][0], spans[-1][1]))
        confidence = float(odds.sum())
        span = (words[first][0], words[last - 1][1])
        claims.append(
            Tagged(CLAIM_KINDS[kinds[odds.argmax() + 1]], confidence, float(odds.max()) / confidence, span, *parts[1:])
        )
    return claims


def _runs(inside: list[float], begins: list[float]) -> list[Span]:
    runs: list[Span] = []
    for at, odds in enumerate(inside):
        if odds < 0.4:
            continue
        # A short dip inside a claim is bridged, unless the next word looks like the start of another.
        if runs and at - runs[-1][1] <= 2 and begins[at] < (0.5 if at == runs[-1][1] else 0.2):
            runs[-1] = (runs[-1][0], at + 1)
        else:
            runs.append((at, at + 1))
    return runs


@cache
def _model() -> tuple[Any, list[str]]:
    session = open_session(files("zifamem").joinpath("weights/claims.onnx").read_bytes())
    return session, json.loads(session.get_modelmeta().custom_metadata_map["kinds"])
