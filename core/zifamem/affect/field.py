"""Affect over time, after Affective Field Theory. It is derived from the turns' emotions, so it needs no storing."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from zifamem.records.emotion import EmotionSignal

_CORE_TURNS = 2.0  # half-life, in turns
_MOOD_DAYS = 3.0  # half-life, in days
_MOOD_INERTIA = 3.0  # how many neutral turns the resting mood counts as
_UPHOLDS = frozenset({"admiration", "approval", "gratitude", "pride"})
_VIOLATES = frozenset({"anger", "disapproval", "disgust", "embarrassment", "remorse"})


@dataclass(frozen=True, slots=True)
class Appraisal:
    """What the user's latest turn meant to them. `coping` and `norms` run from -1 to 1, the rest from 0 to 1."""

    novelty: float = 0.0
    goal_relevance: float = 0.0
    coping: float = 0.0
    norms: float = 0.0
    self_relevance: float = 0.0


@dataclass(frozen=True, slots=True)
class AffectState:
    """Core affect, its momentum (how valence is moving), and the slow mood beneath it."""

    valence: float = 0.0
    arousal: float = 0.0
    dominance: float = 0.0
    momentum: float = 0.0
    mood: float = 0.0
    appraisal: Appraisal = field(default_factory=Appraisal)


def core_affect(emotions: Sequence[EmotionSignal]) -> NDArray[np.float64]:
    """Valence, arousal and dominance, with the latest turns counting most."""
    weights = 0.5 ** (np.arange(len(emotions))[::-1] / _CORE_TURNS)
    core: NDArray[np.float64] = weights @ np.array(
        [(item.valence, item.arousal, item.dominance) for item in emotions]
    ).reshape(-1, 3)
    return core / max(weights.sum(), 1)


def slow_mood(valences: NDArray[np.float64], days_ago: NDArray[np.float64]) -> float:
    """It builds over many turns, and relaxes to neutral as they recede."""
    weights = 0.5 ** (days_ago / _MOOD_DAYS)
    return float(weights @ valences / (weights.sum() + _MOOD_INERTIA))


def affect_of(recent: Sequence[EmotionSignal], mood: float) -> AffectState:
    valence, arousal, dominance = core_affect(recent).round(3).tolist()
    momentum = valence - core_affect(recent[:-1])[0] if len(recent) > 1 else 0
    return AffectState(valence, arousal, dominance, round(float(momentum), 3), round(mood, 3))


def appraise(emotion: EmotionSignal, *, familiarity: float, nearest_goal: float, personal: bool) -> Appraisal:
    """`familiarity` and `nearest_goal` are the turn's best similarity to earlier turns, and to goals and plans."""
    norms = len(_UPHOLDS.intersection(emotion.labels)) - len(_VIOLATES.intersection(emotion.labels))
    shares = (
        np.clip([1 - familiarity, 1.5 * nearest_goal, 0.5 * personal + 0.5 * emotion.intensity], 0, 1).round(3).tolist()
    )
    return Appraisal(shares[0], shares[1], emotion.dominance, float(np.sign(norms)) * emotion.intensity, shares[2])
