"""Keep the answers of pure functions of text, since each reply's context goes over much the same words as the last."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import TypeVar

_Answer = TypeVar("_Answer")
_TEXTS, _LONGEST = 8192, 1000
_clears: list[Callable[[], None]] = []


def recent(function: Callable[[str], _Answer]) -> Callable[[str], _Answer]:
    """The answer is shared, so it must be immutable."""
    cached = lru_cache(_TEXTS)(function)
    _clears.append(cached.cache_clear)

    @wraps(function)
    def answer(text: str) -> _Answer:
        return cached(text) if len(text) <= _LONGEST else function(text)

    return answer


def forget_recent() -> None:
    """After an erasure, so that no copy of the words stays."""
    for clear in _clears:
        clear()
