"""Give a method an async twin, which runs it in a thread."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Owner = TypeVar("_Owner")
_Result = TypeVar("_Result")


def in_thread(
    method: Callable[Concatenate[_Owner, _Arguments], _Result],
) -> Callable[Concatenate[_Owner, _Arguments], Coroutine[Any, Any, _Result]]:
    """The async twin of a method."""

    async def twin(self: _Owner, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        result: _Result = await asyncio.to_thread(getattr(self, method.__name__), *args, **kwargs)
        return result

    twin.__name__, twin.__doc__ = f"a{method.__name__}", f"`{method.__name__}`, run in a thread."
    twin.__wrapped__ = method  # type: ignore[attr-defined]  # gives help() the signature
    return twin
