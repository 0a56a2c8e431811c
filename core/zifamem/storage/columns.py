"""Column types that behave the same on SQLite and PostgreSQL."""

import json
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import BigInteger, Dialect, Text, TypeDecorator

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def microseconds(at: datetime) -> int:
    return (at - _EPOCH) // _MICROSECOND


class Instant(TypeDecorator[datetime]):
    """Microseconds since 1970, in UTC."""

    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> int | None:
        return None if value is None else microseconds(value)

    def process_result_value(self, value: int | None, dialect: Dialect) -> datetime | None:
        return None if value is None else _EPOCH + _MICROSECOND * value


def _fields(record: Any) -> dict[str, Any]:
    return {name: getattr(record, name) for name in record.__slots__}


class Json(TypeDecorator[Any]):
    """JSON as ASCII text, which holds NUL and lone surrogates exactly. `build` remakes records from it."""

    impl = Text
    cache_ok = True
    _encode = staticmethod(json.JSONEncoder(default=_fields, separators=(",", ":")).encode)

    def __init__(self, build: Callable[[Any], Any] | None = None) -> None:
        super().__init__()
        self.build = build

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else self._encode(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        if value is None:
            return None
        return self.build(json.loads(value)) if self.build else json.loads(value)


class Named(TypeDecorator[Any]):
    """A string enum, stored as its value."""

    impl = Text
    cache_ok = True

    def __init__(self, members: Callable[[str], Any]) -> None:
        super().__init__()
        self.members = members

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else str(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else self.members(value)
