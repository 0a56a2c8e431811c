"""Errors that say where in a file the trouble is, without quoting what is there."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError

from zifamem.records.errors import InvalidInputError


class UnknownFormatError(InvalidInputError):
    """The file is not one that can be imported, so its message should list those that can."""


@contextmanager
def at_place(place: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in first["loc"]).lstrip(".")
        raise InvalidInputError(f"{place}, {path or 'the whole'}: {first['msg']}.") from None
    except InvalidInputError as error:
        raise type(error)(f"{place}: {error}") from None
