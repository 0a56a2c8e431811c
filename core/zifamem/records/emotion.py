"""How something felt."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from zifamem.records.errors import InvalidInputError


class _Deferrable:
    __slots__ = ("_read",)

    @classmethod
    def when_needed(cls, read: Callable[[], Self]) -> Self:
        """One whose fields are worked out when the first is looked at."""
        signal = object.__new__(cls)
        object.__setattr__(signal, "_read", read)
        return signal

    if not TYPE_CHECKING:  # which would then allow any attribute

        def __getattr__(self, name):
            if name in self.__slots__:
                known = self._read()
                for field in self.__slots__:
                    object.__setattr__(self, field, getattr(known, field))
            return object.__getattribute__(self, name)


@dataclass(frozen=True, slots=True)
class EmotionSignal(_Deferrable):
    """`valence`, `dominance` and the deltas run from -1 to 1; `arousal` and `intensity` from 0 to 1."""

    mood: str = "neutral"
    valence: float = 0.0
    arousal: float = 0.0
    intensity: float = 0.0
    trust_delta: float = 0.0
    comfort_delta: float = 0.0
    conflict: bool = False
    vulnerability: bool = False
    attachment: bool = False
    boundary: bool = False
    dominance: float = 0.0
    labels: tuple[str, ...] = ()  # the GoEmotions names that apply, strongest first
    risk: bool = False  # the user may have spoken of self-harm or suicide; a hint, which misses some

    def __post_init__(self) -> None:
        signed = (self.valence, self.dominance, self.trust_delta, self.comfort_delta)
        if not (all(-1 <= value <= 1 for value in signed) and 0 <= self.arousal <= 1 and 0 <= self.intensity <= 1):
            raise InvalidInputError(
                "valence, dominance, trust_delta and comfort_delta must be from -1 to 1; "
                "arousal and intensity from 0 to 1."
            )
        object.__setattr__(self, "labels", tuple(self.labels))


NEUTRAL = EmotionSignal()
