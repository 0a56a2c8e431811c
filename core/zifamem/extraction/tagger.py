"""The trained tagger: which words of a message make a claim, of what kind, and which earlier words they lean on."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from zifamem.embedding.encoder import Encoded, Floats, open_session
from zifamem.records.kinds import BOUNDARIES, REQUESTS, Request
from zifamem.records.turns import LEAD_IN_TURNS
from zifamem.text.segments import Span

ROLES = ("none", "value", "relation", "name")
# `story` is judged twice, since the answer depends on whether the message before was part of one.
SIGNS = ("begins", "must", "story", "story goes on", "correction", "health", "other", "risk", "key")
SUPPORT_KINDS = ("listening", "advice", "distraction")
_NOT_OF_LIFE = {"none", *SUPPORT_KINDS, *REQUESTS, *BOUNDARIES}
MARKS = 12
CONTEXT_MARKS = 6 * LEAD_IN_TURNS
_CONTEXT_TOKENS = 96
_TOKENS_A_MESSAGE = 48


@dataclass(frozen=True, slots=True)
class Earlier:
    """A message that came before the one being read."""

    encoded: Encoded
    same_speaker: bool


@dataclass(frozen=True, slots=True)
class Tagged:
    """Words that make a claim."""

    words: slice
    span: Span
    odds: dict[str, float]  # for each kind; what is missing from 1 is the chance that there is no claim
    values: list[Span]
    relations: list[Span]
    names: list[Span]

    @property
    def kind(self) -> str:
        return max(self.odds, key=self.odds.__getitem__)

    @property
    def confidence(self) -> float:
        return sum(self.odds.values())


@dataclass(frozen=True, slots=True)
class Tagging:
    """The model's reading of one passage. Each array has a row for each of `words`."""

    words: list[Span]
    claims: list[Tagged]
    signs: Floats
    telling: Floats  # the chance that a friend would need the word, to follow the story of the user's life
    forgetting: Floats  # the chance that it is part of a request to forget
    leans: Floats  # on each of `places`; what is missing from 1 is the chance that the word stands alone
    places: list[tuple[int, int]]  # how many messages back a word is, and where it starts

    def signs_of(self, name: str) -> Floats:
        return self.signs[:, SIGNS.index(name)]

    def sign(self, name: str, words: slice) -> float:
        return float(self.signs_of(name)[words].mean())


def visible_tokens(earlier: Sequence[Earlier]) -> list[slice]:
    """The end of each earlier message, nearest first, for as long as there is room."""
    room, tails = _CONTEXT_TOKENS, []
    for message in earlier[:LEAD_IN_TURNS]:
        length = len(message.encoded.shapes) - 1
        tails.append(slice(length - min(length, _TOKENS_A_MESSAGE, room), length))
        room -= tails[-1].stop - tails[-1].start
    return tails


def tagger_inputs(text: str, message: Encoded, earlier: Sequence[Earlier], *, by_agent: bool) -> dict[str, Any]:
    """`earlier` is nearest first. The head only looks at those messages' tokens, and so pays little for them."""
    marks = message.shapes + 3 * by_agent
    if "\n" in text:  # the tokenizer drops line breaks
        for (before, word), token in zip(pairwise(message.words), message.first_tokens[1:], strict=True):
            marks[token] += 6 * ("\n" in text[before[1] : word[0]])
    seen = list(zip(earlier, visible_tokens(earlier), strict=False))
    # The message's own last token leads the context, which is then never empty.
    return {
        "states": message.claim_states,
        "marks": marks,
        "lower": np.concatenate([message.claim_states[-1:], *(said.encoded.claim_states[at] for said, at in seen)]),
        "upper": np.concatenate([message.emotion_states[-1:], *(said.encoded.emotion_states[at] for said, at in seen)]),
        "context_marks": np.concatenate(
            [[0], *(said.encoded.shapes[at] + 3 * said.same_speaker + 6 * back for back, (said, at) in enumerate(seen))]
        ),
    }


def word_places(message: Encoded, earlier: Sequence[Earlier]) -> tuple[list[int], list[tuple[int, int]]]:
    """Each word that the head can point at: its column, then how many messages back it is and where it starts."""
    columns, places = list(message.first_tokens), [(0, start) for start, _ in message.words]
    first = len(message.shapes) + 1
    for back, (said, tail) in enumerate(zip(earlier, visible_tokens(earlier), strict=False), 1):
        for (start, _), token in zip(said.encoded.words, said.encoded.first_tokens, strict=True):
            if token >= tail.start:
                columns.append(first + token - tail.start)
                places.append((back, start))
        first += tail.stop - tail.start
    return columns, places


def tag(text: str, message: Encoded, earlier: Sequence[Earlier], *, by_agent: bool) -> Tagging:
    session, kinds, of_life = _model()
    outputs = session.run(None, tagger_inputs(text, message, earlier, by_agent=by_agent))
    kind_odds, role_odds, signs, leans = (output[message.first_tokens] for output in outputs)
    runs = _runs(kind_odds, signs[:, SIGNS.index("begins")].tolist())
    claims = [_claim(message.words, run, kinds, kind_odds, role_odds) for run in runs]
    columns, places = word_places(message, earlier) if claims else ([], [])
    claiming = kind_odds @ of_life * (0.5 + 0.5 * signs[:, SIGNS.index("must")])
    telling = 0.8 * signs[:, SIGNS.index("key")] + 0.2 * claiming
    return Tagging(
        message.words, claims, signs, telling, kind_odds[:, kinds.index(Request.FORGET)], leans[:, columns], places
    )


def _runs(kind_odds: Floats, begins: list[float]) -> list[slice]:
    runs: list[slice] = []
    clear_kinds = np.where(kind_odds[:, 1:].max(axis=1) > 0.6, kind_odds.argmax(axis=1), 0).tolist()
    kind = 0
    for at in np.flatnonzero(kind_odds[:, 0] <= 0.7).tolist():
        turns = kind and clear_kinds[at] not in (0, kind)
        # A short dip inside a claim is bridged, unless the next word looks like the start of another.
        if runs and not turns and at - runs[-1].stop <= 2 and begins[at] < (0.5 if at == runs[-1].stop else 0.2):
            runs[-1], kind = slice(runs[-1].start, at + 1), kind or clear_kinds[at]
        else:
            runs.append(slice(at, at + 1))
            kind = clear_kinds[at]
    return runs


def _claim(words: list[Span], run: slice, kinds: list[str], kind_odds: Floats, role_odds: Floats) -> Tagged:
    # Doubt about where a claim's edges are is not doubt about the claim, so its surer words count for more.
    weights = (1 - kind_odds[run, 0]) ** 4
    odds = weights @ kind_odds[run, 1:] / weights.sum()
    roles, value_odds = role_odds[run].argmax(axis=1), role_odds[run, 1]
    if not (roles == 1).any() and value_odds.max() > 0.15:
        roles[value_odds >= value_odds.max() * 0.6] = 1
    parts: list[list[Span]] = [[] for _ in ROLES]
    for role, group in groupby(zip(roles.tolist(), words[run], strict=True), key=lambda pair: pair[0]):
        spans = [span for _, span in group]
        parts[role].append((spans[0][0], spans[-1][1]))
    span = (words[run.start][0], words[run.stop - 1][1])
    return Tagged(run, span, dict(zip(kinds[1:], odds.tolist(), strict=True)), *parts[1:])


@cache
def _model() -> tuple[Any, list[str], Floats]:
    session = open_session(files("zifamem").joinpath("weights/claims.onnx").read_bytes())
    kinds = json.loads(session.get_modelmeta().custom_metadata_map["kinds"])
    return session, kinds, np.array([kind not in _NOT_OF_LIFE for kind in kinds], np.float32)
