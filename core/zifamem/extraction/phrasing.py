"""A second opinion on costly readings, from a linear model of how people phrase them.

The tagger goes by meaning, and can be sure that any town in a sentence is home. This goes by the exact words, so the
two seldom make the same mistake.
"""

import math
import re
import zlib
from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from zifamem.text.segments import sentence_spans

AGENTS_CLAIM = "agent's claim"  # the one group that is of the agent's sentences
_TOKEN = re.compile(r"[^\W\d]+|0+|\?")
_CAPITALISED = re.compile(r"(?<= )[A-Z][^\W\dA-Z]+(?: [A-Z][^\W\dA-Z]+)*")
_PLAINER = str.maketrans("123456789", "0" * 9, "'’")


def phrasing_odds(group: str, sentence: str, before: str) -> float:
    """The log-odds that the sentence makes a claim of this group. `before` is what the other speaker just said."""
    known, weights = _model()
    phrases = phrases_of(sentence, before)
    places = np.searchsorted(known, phrases).clip(max=len(known) - 1)
    places = places[known[places] == phrases]
    return float(weights[group][places].sum(dtype=float) * damping(len(places)) + weights[group][-1])


def log_odds(chance: float) -> float:
    """Of the tagger's chance, to add to ours. It is never as sure as it sounds."""
    return math.log(max(chance, 1e-9) / max(1 - chance, 0.002))


def phrases_of(sentence: str, before: str) -> NDArray[np.uint32]:
    """A hash of each run of up to three words, and of up to two in the question that it may answer."""
    questions = [before[start:end] for start, end in sentence_spans(before) if "?" in before[start:end]]
    unnamed = _CAPITALISED.sub("_", sentence)  # so that "I'm Dan" learns from "I'm Ines"
    phrases = _runs(["^", *_tokens(sentence), "$"], 3) | _runs(["^", *_tokens(unnamed), "$"], 3)
    phrases |= {f"asked: {run}" for question in questions[-1:] for run in _runs(_tokens(question), 2)}
    return np.array(sorted({zlib.crc32(phrase.encode()) for phrase in phrases}), np.uint32)


def damping(phrases: int) -> float:
    """So that a long sentence doesn't outweigh a short one."""
    return float(max(phrases, 8) ** -0.25)


def _tokens(text: str) -> list[str]:
    return _TOKEN.findall(text.lower().translate(_PLAINER))


def _runs(tokens: list[str], longest: int) -> set[str]:
    return {" ".join(tokens[at : at + size]) for size in range(1, longest + 1) for at in range(len(tokens) - size + 1)}


@cache
def _model() -> tuple[NDArray[np.uint32], dict[str, NDArray[np.float16]]]:
    """The sorted hashes, and each group's weight for them followed by its base."""
    with files("zifamem").joinpath("weights/phrasing.npz").open("rb") as file:
        arrays = dict(np.load(file))
    return arrays.pop("phrases"), arrays
