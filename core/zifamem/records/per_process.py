"""A network client belongs to the process that made it. Shared after a fork, it would hand out another's replies."""

import os
from collections.abc import Callable
from typing import Generic, TypeVar

_Client = TypeVar("_Client")


class PerProcess(Generic[_Client]):
    """Call it for this process's own. The parent's is kept and never closed, which would cut the parent off."""

    def __init__(self, make: Callable[[], _Client]) -> None:
        self._make, self._made = make, dict[int, _Client]()

    def __call__(self) -> _Client:
        process = os.getpid()
        return self._made[process] if process in self._made else self._made.setdefault(process, self._make())

    def close(self) -> None:
        """Close this process's own, if it made one."""
        if own := self._made.pop(os.getpid(), None):
            own.close()  # type: ignore[attr-defined]
