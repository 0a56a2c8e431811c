"""Read how a message feels, with the trained emotion head."""

import json
from collections.abc import Collection, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from zifamem.embedding.encoder import Encoded, Encoder, Floats, open_session
from zifamem.records.emotion import NEUTRAL, EmotionSignal
from zifamem.records.kinds import BOUNDARIES, ClaimKind, Kind
from zifamem.text.traits import SECOND_PERSON

_MOODS = {
    "admiration": "appreciative", "amusement": "amused", "anger": "angry", "annoyance": "annoyed", "caring": "caring",
    "confusion": "confused", "curiosity": "curious", "desire": "wistful", "disappointment": "disappointed",
    "disgust": "disgusted", "embarrassment": "embarrassed", "excitement": "excited", "fear": "afraid",
    "gratitude": "grateful", "grief": "grieving", "joy": "happy", "love": "affectionate", "nervousness": "anxious",
    "optimism": "hopeful", "pride": "proud", "relief": "relieved", "remorse": "sorry", "sadness": "sad",
    "surprise": "surprised",
}  # fmt: skip
_FELT_PASSAGES = 3
_PLEASANT = frozenset(
    {"admiration", "amusement", "caring", "excitement", "gratitude", "joy", "love", "optimism", "pride", "relief"}
)


def turn_emotion(passages: Sequence[str], encoder: Encoder, kinds: Collection[ClaimKind] = ()) -> EmotionSignal:
    """A long turn is felt by its opening."""
    return read_emotion(passages[:_FELT_PASSAGES], encoder, kinds)


def read_emotion(passages: Sequence[str], encoder: Encoder, kinds: Collection[ClaimKind] = ()) -> EmotionSignal:
    """The feeling of a turn. `kinds` are the kinds of claim in it, which say more about the relationship."""
    if not passages:
        return NEUTRAL
    _, names, thresholds = _model()
    readings = [_run_head(encoder.encode(text)) for text in passages]
    odds, affect, flags = max(readings, key=lambda reading: abs(reading[1][0]))
    margins = odds / thresholds
    labels = tuple(names[at] for at in np.argsort(-margins)[: max(1, int((margins >= 1).sum()))])
    valence, arousal, dominance = affect.tolist()
    # Readers also hear any strong feeling, and any exclamation, as aroused.
    arousal = min(
        1.0, max(0.0, 0.42 + 0.36 * (arousal + 0.5 * abs(valence) + 0.45 * any("!" in text for text in passages)))
    )
    # A feeling about something else is nothing between the two of them.
    addressed = "gratitude" in labels or any(SECOND_PERSON.search(text.lower()) for text in passages)
    conflict = bool(addressed and flags[0] > 0.8 and valence < -0.15) or Kind.CONFLICT in kinds
    vulnerability = bool(flags[1] > 0.5) or Kind.VULNERABLE in kinds
    attachment = bool(addressed and flags[2] > 0.5 and not conflict)
    warmth = 0.2 * attachment + 0.3 * (Kind.REPAIR in kinds) + 0.05 * ("gratitude" in labels)
    return EmotionSignal(
        mood=mood_word(valence, labels),
        valence=round(valence, 3),
        arousal=round(arousal, 3),
        intensity=round(min(1.0, abs(valence) + max(0.0, arousal - 0.55)), 3),
        trust_delta=round(warmth + 0.15 * vulnerability - 0.4 * conflict, 3),
        comfort_delta=round(warmth + 0.1 * (Kind.RITUAL in kinds) + 0.05 * ("amusement" in labels) - 0.3 * conflict, 3),
        conflict=conflict,
        vulnerability=vulnerability,
        attachment=attachment,
        boundary=not BOUNDARIES.isdisjoint(kinds),
        dominance=round(dominance, 3),
        labels=labels,
    )


def mood_word(valence: float, labels: Sequence[str] = ()) -> str:
    """One plain word, which never contradicts the valence."""
    if abs(valence) < 0.2:
        return "neutral"
    fitting = (_MOODS[label] for label in labels if label in _MOODS and (label in _PLEASANT) == (valence > 0))
    return next(fitting, "positive" if valence > 0 else "low")


def _run_head(text: Encoded) -> Any:
    if "emotion" not in text.readings:
        text.readings["emotion"] = _model()[0].run(None, {"states": text.emotion_states, "marks": text.shapes})
    return text.readings["emotion"]


@cache
def _model() -> tuple[Any, list[str], Floats]:
    session = open_session(files("zifamem").joinpath("weights/emotion.onnx").read_bytes())
    thresholds = json.loads(session.get_modelmeta().custom_metadata_map["thresholds"])
    return session, list(thresholds), np.array(list(thresholds.values()), np.float32)
