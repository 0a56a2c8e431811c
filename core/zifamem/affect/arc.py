"""How feeling moved over some turns, in plain words."""

from collections import Counter
from collections.abc import Sequence

from zifamem.records.emotion import EmotionSignal

_NOTICEABLE = 0.3


def arc_in_words(emotions: Sequence[EmotionSignal]) -> str:
    """Such as "anxious at first, then relieved". It is "neutral" when nothing stands out."""
    felt = [emotion for emotion in emotions if abs(emotion.valence) >= _NOTICEABLE]
    if not felt:
        return "neutral"
    ending = felt[-1].valence > 0
    turned = max((at + 1 for at, emotion in enumerate(felt) if (emotion.valence > 0) != ending), default=0)
    before = [emotion for emotion in felt[:turned] if (emotion.valence > 0) != ending]
    if not before:
        return _prevailing(felt)
    if len(before) < turned / 2:
        return f"up and down, and {_prevailing(felt[turned:])} by the end"
    return f"{_prevailing(before)} at first, then {_prevailing(felt[turned:])}"


def _prevailing(emotions: Sequence[EmotionSignal]) -> str:
    weights: Counter[str] = Counter()
    for emotion in emotions:
        # A named feeling says more than "low" or "positive".
        weights[emotion.mood] += round(100 * abs(emotion.valence)) * (1 if emotion.mood in ("low", "positive") else 2)
    return weights.most_common(1)[0][0]
