"""The trained judge of two things said: whether the later repeats, replaces, retracts or gives away the earlier."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from zifamem.embedding.encoder import Encoder, Ints, open_session
from zifamem.text.segments import shorten
from zifamem.text.terms import term_set

# A token's mark is its letter case, whether the other text has its word too, which text it is in, and what is asked.
LATER = 6
_LONGEST = 400


class Asked(IntEnum):
    BEARING = 0
    GIVES_AWAY = 1
    IS_ABOUT = 2


MARKS = 2 * LATER * len(Asked)


@dataclass(frozen=True, slots=True)
class Odds:
    """Calibrated, and they add up to 1."""

    unrelated: float
    same: float  # the later adds nothing
    replaces: float  # the earlier was true, and no longer is
    retracts: float  # the earlier was never true

    @property
    def untrue(self) -> float:
        return self.replaces + self.retracts


def judge(earlier: str, later: str, encoder: Encoder) -> Odds:
    return Odds(*_model().run(None, judge_inputs(earlier, later, encoder))[0].tolist())


def gives_away(fact: str, sentence: str, encoder: Encoder) -> float:
    """The chance that the sentence says the fact again, or takes it for granted."""
    return float(_model().run(None, judge_inputs(fact, sentence, encoder, Asked.GIVES_AWAY))[1])


def is_about(topic: str, sentence: str, encoder: Encoder) -> float:
    """The chance that the sentence is part of what a request to forget `topic` names."""
    return float(_model().run(None, judge_inputs(topic, sentence, encoder, Asked.IS_ABOUT))[1])


def judge_inputs(earlier: str, later: str, encoder: Encoder, asked: Asked = Asked.BEARING) -> dict[str, Any]:
    earlier, later = shorten(earlier, _LONGEST), shorten(later, _LONGEST)
    return {
        "states": np.concatenate([encoder.encode(text).claim_states for text in (earlier, later)]),
        "marks": np.concatenate([_marks(earlier, later, encoder), _marks(later, earlier, encoder) + LATER])
        + 2 * LATER * asked.value,
    }


def _marks(text: str, other: str, encoder: Encoder) -> Ints:
    encoded, stems = encoder.encode(text), term_set(other)
    marks = encoded.shapes.copy()
    ends = [*encoded.first_tokens[1:], len(marks) - 1]
    for (start, end), first, last in zip(encoded.words, encoded.first_tokens, ends, strict=False):
        if term_set(text[start:end]) & stems:
            marks[first:last] += 3
    return marks


@cache
def _model() -> Any:
    return open_session(files("zifamem").joinpath("weights/pairs.onnx").read_bytes())
