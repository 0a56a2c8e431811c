"""Weigh the candidates' features into scores, and decide which candidates are relevant at all."""

import json
import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np

from zifamem.embedding.encoder import Floats
from zifamem.recall.candidates import Mask
from zifamem.recall.features import PER_DOUBLING, Candidates

# The evidence that the best candidate needs, before allowing for chance matches, and that any other needs.
_ENOUGH = 0.18
_FAINTEST, _SHARE_OF_BEST = 0.2, 0.4


@dataclass(frozen=True, slots=True)
class Ranking:
    scores: Floats  # from 0 to 1
    relevant: Mask
    signals: list[str]
    contributions: Floats  # a row for each signal; a candidate's column sums to the log-odds of its score


@cache
def weights() -> dict[str, float]:
    loaded: dict[str, float] = json.loads(files("zifamem").joinpath("weights/ranking.json").read_text())
    return loaded


def signal_names() -> list[str]:
    return [*dict.fromkeys(name.partition(".")[0] for name in weights() if name != "base"), "diversity", "links"]


def rank(candidates: Candidates, size: int, disabled: Collection[str]) -> Ranking:
    signals, matrix = _weights_by_signal(tuple(candidates.features), frozenset(disabled))
    contributions = matrix @ np.array([*candidates.features.values(), np.ones(len(candidates.rows))], np.float32)
    scores = 1 / (1 + np.exp(-contributions.sum(axis=0)))
    return Ranking(scores, relevant(candidates.evidence, size), signals, contributions)


def relevant(evidence: Floats, size: int) -> Mask:
    """None, if the query is unrelated to all `size` rows. Otherwise, those not far behind the best."""
    best = float(evidence.max())
    if best < _ENOUGH + PER_DOUBLING * math.log2(max(size, 16)):
        return np.zeros(len(evidence), bool)
    return evidence >= max(_FAINTEST, _SHARE_OF_BEST * min(best, 0.7))


@cache
def _weights_by_signal(features: tuple[str, ...], disabled: frozenset[str]) -> tuple[list[str], Floats]:
    names = [*features, "base"]
    signals = [signal for signal in dict.fromkeys(name.partition(".")[0] for name in names) if signal not in disabled]
    matrix = [[weights()[name] * (name.partition(".")[0] == signal) for name in names] for signal in signals]
    return signals, np.array(matrix, np.float32)
