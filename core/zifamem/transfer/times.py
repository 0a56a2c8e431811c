"""Read a time as logs write it. One that could mean two days is refused."""

import re
import warnings
from contextlib import suppress
from datetime import UTC, datetime, tzinfo

from dateutil import parser

from zifamem.records.errors import InvalidInputError
from zifamem.records.inputs import check_time

_COMPACT = re.compile(r"(?:19|20)\d\d[01]\d[0-3]\d(?:\d{4}|\d{6})?")
_NUMBER = re.compile(r"\d+(?:\.\d+)?(?:[eE]\+?\d+)?")
_SILLYTAVERN = re.compile(r" ?@(\d+)h ?(\d+)m ?(\d+)s(?: ?\d+ms)?")
_ADVICE = "Write it as 2024-06-05T14:57:00, or as Unix time."


def read_time(value: object, zone: tzinfo) -> datetime | None:
    """None if there is none. `zone` is for a time that gives no other."""
    text = _SILLYTAVERN.sub(r" \1:\2:\3", str(value).strip())
    if value is None or text in ("", "0"):
        return None
    with suppress(ValueError, OverflowError, OSError, Warning):
        if _NUMBER.fullmatch(text) and not _COMPACT.fullmatch(text):
            # Seconds, milliseconds, microseconds or nanoseconds: only one of them falls between 1973 and 5000.
            for scale in (1, 1e3, 1e6, 1e9):
                if 1e8 <= float(text) / scale < 1e11:
                    return datetime.fromtimestamp(float(text) / scale, UTC)
        elif isinstance(value, str | int) and len(text) < 80:
            at = _written(text)
            return check_time(at if at.tzinfo else at.replace(tzinfo=zone), "The time")
    raise InvalidInputError(f"The time {text[:40]!r} is not one whole, unambiguous date. {_ADVICE}")


def _written(text: str) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    # A missing or ambiguous part shows as a difference between two readings.
    day_first = not re.match(r"\d{4}", text)
    with warnings.catch_warnings(action="error"):  # of a zone's name that it would ignore
        first = parser.parse(text, default=datetime(2001, 1, 1))  # noqa: DTZ001
        second = parser.parse(text, default=datetime(2004, 3, 2), dayfirst=day_first)  # noqa: DTZ001
    if first != second:
        raise ValueError
    return first
