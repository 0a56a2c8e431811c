"""Linear models of how people phrase things, over hashed runs of words."""

import re
import zlib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zifamem.text.segments import sentence_spans

Phrases = NDArray[np.uint32]

_TOKEN = re.compile(r"[^\W\d]+|0+|\?")
_CAPITALISED = re.compile(r"(?<= )[A-Z][^\W\dA-Z]+(?: [A-Z][^\W\dA-Z]+)*")
_PLAINER = str.maketrans("123456789？", "000000000?", "'’")


class PhraseModel:
    def __init__(self, arrays: Mapping[str, Any]) -> None:
        """The sorted hashes as `phrases`, and each group's weight for them followed by its base."""
        self._known: Phrases = arrays["phrases"]
        self._groups = [name for name in arrays if name != "phrases"]
        self._weights = np.stack([arrays[group] for group in self._groups], axis=1)

    def log_odds(self, phrases: Phrases) -> dict[str, float]:
        """For each group."""
        places = np.searchsorted(self._known, phrases).clip(max=len(self._known) - 1)
        places = places[self._known[places] == phrases]
        odds = self._weights[places].sum(axis=0, dtype=float) * damping(len(places)) + self._weights[-1]
        return dict(zip(self._groups, odds.tolist(), strict=True))


@cache
def shipped_model(name: str) -> PhraseModel:
    with files("zifamem").joinpath(f"weights/{name}.npz").open("rb") as file:
        return PhraseModel(np.load(file))


def phrases_of(sentence: str, before: str = "") -> Phrases:
    """A hash of each run of up to three words, and of up to two in the question that it may answer."""
    questions = [before[start:end] for start, end in sentence_spans(before) if "?" in before[start:end]]
    unnamed = _CAPITALISED.sub("_", sentence)  # so that "I'm Dan" learns from "I'm Ines"
    phrases = {run for wording in {sentence, unnamed} for run in _runs(["^", *_tokens(wording), "$"], 3)}
    phrases |= {f"asked: {run}" for question in questions[-1:] for run in _runs(_tokens(question), 2)}
    return np.array(sorted({zlib.crc32(phrase.encode()) for phrase in phrases}), np.uint32)


def damping(phrases: int) -> float:
    """So that a long sentence doesn't outweigh a short one."""
    return float(max(phrases, 8) ** -0.25)


def _tokens(text: str) -> list[str]:
    return _TOKEN.findall(text.lower().translate(_PLAINER))


def _runs(tokens: list[str], longest: int) -> set[str]:
    return {" ".join(tokens[at : at + size]) for size in range(1, longest + 1) for at in range(len(tokens) - size + 1)}
