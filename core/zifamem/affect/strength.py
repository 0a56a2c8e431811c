"""Importance, and how a memory's strength fades and is renewed."""

from copy import deepcopy
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from zifamem.records.emotion import EmotionSignal
from zifamem.records.kinds import KINDS, Kind, MemoryType, Role
from zifamem.records.memories import MemoryRecord, MemoryStatus, Origin

FADE_EXPONENT = -0.5
_DAY = timedelta(days=1)


def importance_of(kind: Kind, emotion: EmotionSignal, *, requested: bool = False) -> float:
    """Emotion and an explicit request each close part of the gap between the kind's relevance and 1."""
    return round(1 - (1 - KINDS[kind].relevance) * (1 - 0.45 * emotion.intensity) * (1 - 0.6 * requested), 3)


def turn_worth(telling: Any, valence: Any, keywords: Any) -> Any:
    """What a turn that made no memory is worth, on the scale of importance. It takes numbers or arrays."""
    substance = np.minimum(keywords, 8) / 8  # "thank you!" is strongly felt, and says nothing
    return 0.45 * telling + substance * (0.12 + 0.15 * np.abs(valence) + 0.15 * np.maximum(-valence, 0))


def stability_of(kind: Kind, emotion: EmotionSignal) -> float | None:
    if Role.LASTING in KINDS[kind].roles:
        return None
    days = 120 if KINDS[kind].type is MemoryType.SEMANTIC else 20
    return round(days * (1 + 6 * max(0.0, emotion.arousal - 0.5)), 1)


def strength_at(memory: MemoryRecord, at: datetime) -> float:
    if memory.pinned or memory.stability is None:
        return memory.strength
    days = max(0, (at - memory.strengthened_at) // _DAY)
    return round(float(memory.strength * (1 + days / memory.stability) ** FADE_EXPONENT), 6)


def faded(memory: MemoryRecord, at: datetime) -> MemoryRecord:
    """The memory as callers see it at this time, with the metadata that it inherits from its turns."""
    if memory.origin is not Origin.CONSOLIDATION and (
        inherited := {key: value for item in memory.evidence for key, value in item.metadata.items()}
    ):
        memory = replace(memory, metadata=deepcopy(inherited) | memory.metadata)
    if memory.status is MemoryStatus.CURRENT and memory.has_ended(at):
        memory = replace(memory, status=MemoryStatus.SUPERSEDED)
    strength = strength_at(memory, at)
    return memory if strength == memory.strength else replace(memory, strength=strength)


def nudged(memory: MemoryRecord, amount: float, at: datetime) -> MemoryRecord:
    strength = round(min(1.0, max(0.0, strength_at(memory, at) + amount)), 6)
    return replace(memory, strength=strength, strengthened_at=max(at, memory.strengthened_at))


def rehearsed(memory: MemoryRecord, at: datetime) -> MemoryRecord:
    """Slow future fading by the time since the last rehearsal, so spaced use counts and cramming doesn't."""
    days = max(0, (at - memory.strengthened_at) // _DAY)
    if not days or memory.stability is None:
        return memory
    return replace(nudged(memory, 0, at), stability=memory.stability + 2 * min(days, memory.stability))


def repeated(memory: MemoryRecord, importance: float, at: datetime) -> MemoryRecord:
    """The user said it again."""
    memory = rehearsed(memory, at)
    memory = nudged(memory, (1 - strength_at(memory, at)) * 0.3, at)
    importance = max(importance, memory.importance)
    return replace(memory, importance=round(importance + (1 - importance) * 0.12, 3), mentions=memory.mentions + 1)
