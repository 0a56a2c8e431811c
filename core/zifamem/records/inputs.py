"""Check what callers pass, before anything is stored. Messages name the argument and never quote user text."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from numbers import Integral, Real
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from zifamem.records.emotion import EmotionSignal
from zifamem.records.errors import InvalidInputError
from zifamem.records.kinds import MemoryCategory
from zifamem.records.turns import Speaker

Id = str | int | UUID
Ids = tuple[str, str]  # a user and an agent, checked
# The default of `user_id`, so that leaving it out gives the same clear ValueError as an empty one.
MISSING: Any = None

DEFAULT_TOKENS = 1500  # a context's budget
MAX_ID_CHARS = 256
MAX_TEXT_CHARS = 1_000_000
MAX_MEMORY_CHARS = 10_000
MAX_METADATA_CHARS = 1_000_000
MAX_MESSAGE_CHARS = 50_000_000  # room for inline images
MAX_JSON_DEPTH = 64

# PostgreSQL cannot hold NUL, and no database can hold half of a surrogate pair.
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_SPEAKERS = {**{speaker.value: speaker for speaker in Speaker}, "human": Speaker.USER, "assistant": Speaker.AGENT}


def check_id(value: object, name: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | Integral | UUID):
        raise InvalidInputError(f"{name} is required, as a string, an integer or a UUID; got {type(value).__name__}.")
    text = str(value)
    if not text.strip():
        raise InvalidInputError(f"{name} must not be empty.")
    if len(text) > MAX_ID_CHARS or _UNSTORABLE.search(text):
        raise InvalidInputError(f"{name} must be valid text of at most {MAX_ID_CHARS} characters, with no NUL.")
    return text


def check_pair(user_id: object, agent_id: object) -> Ids:
    return check_id(user_id, "user_id"), check_id(agent_id, "agent_id")


def check_text(value: object, name: str = "text", *, limit: int = MAX_TEXT_CHARS, blank: bool = True) -> str:
    if not isinstance(value, str):
        raise InvalidInputError(f"{name} must be a string; got {type(value).__name__}.")
    if len(value) > limit:
        raise InvalidInputError(f"{name} has {len(value):,} characters; the limit is {limit:,}.")
    if not blank and not value.strip():
        raise InvalidInputError(f"{name} must not be empty.")
    return storable(value)


def storable(text: str) -> str:
    return _UNSTORABLE.sub("\ufffd", text)


def check_strings(values: object, name: str) -> tuple[str, ...]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise InvalidInputError(f"{name} must be a list of strings; got {type(values).__name__}.")
    return tuple(check_text(value, f"Each of {name}") for value in values)


def check_speaker(value: object) -> Speaker:
    if not isinstance(value, str) or value.strip().lower() not in _SPEAKERS:
        raise InvalidInputError(f"Unknown speaker. Use one of: {', '.join(_SPEAKERS)}.")
    return _SPEAKERS[value.strip().lower()]


def check_category(value: object) -> MemoryCategory:
    try:
        return MemoryCategory(str(value).strip().lower())
    except ValueError:
        raise InvalidInputError(f"Unknown category. Use one of: {', '.join(MemoryCategory)}.") from None


def check_categories(value: object) -> frozenset[MemoryCategory]:
    """One category or several."""
    several = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return frozenset(check_category(item) for item in several)


def check_time(value: object, name: str = "at") -> datetime:
    if not isinstance(value, datetime) or value.utcoffset() is None:
        raise InvalidInputError(f"{name} must be a datetime with a time zone, such as datetime.now(UTC).")
    if not 1900 <= value.year <= 9000:
        raise InvalidInputError(f"{name} must be between the years 1900 and 9000.")
    return value


def check_zone(value: object) -> str:
    try:
        return ZoneInfo(str(value)).key
    except (KeyError, ValueError, OSError):
        raise InvalidInputError("timezone must be an IANA name, such as 'Europe/Lisbon'.") from None


def check_share(value: object, name: str) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InvalidInputError(f"{name} must be a number from 0 to 1.")
    return float(value)


def check_count(value: object, name: str) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 0:
        raise InvalidInputError(f"{name} must be a whole number, 0 or more.")
    return int(value)


def check_json(value: object, name: str = "metadata", *, limit: int = MAX_METADATA_CHARS) -> dict[str, Any]:
    """A copy of the dict, as it will come back from the store."""
    if value is None or value == {}:
        return {}
    if not isinstance(value, dict):
        raise InvalidInputError(f"{name} must be a dict; got {type(value).__name__}.")
    try:
        encoded = json.dumps(value, allow_nan=False, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInputError(f"{name} must hold only what JSON can: {error}.") from None
    if len(encoded) > limit:
        raise InvalidInputError(f"{name} has {len(encoded):,} characters as JSON; the limit is {limit:,}.")
    copy: dict[str, Any] = json.loads(encoded)
    level: list[Any] = [copy]
    for _ in range(MAX_JSON_DEPTH):
        children = (child for item in level for child in (item.values() if isinstance(item, dict) else item))
        if not (level := [child for child in children if isinstance(child, dict | list)]):
            return copy
    raise InvalidInputError(f"{name} is nested more than {MAX_JSON_DEPTH} levels deep.")


def check_where(value: object) -> dict[str, list[Any]] | None:
    """Each key with the values that it may have, or None for no filter."""
    if value is not None and not (isinstance(value, Mapping) and all(isinstance(key, str) for key in value)):
        raise InvalidInputError('where must be a dict, such as {"app": "diary"}.')
    where = {
        key: list(one) if isinstance(one, list | tuple | set | frozenset) else [one]
        for key, one in (value or {}).items()
    }
    if not all(one is None or isinstance(one, str | int | float) for values in where.values() for one in values):
        raise InvalidInputError("Each value in where must be a string, number, bool or None, or a list of those.")
    return where or None


def check_query(query: object) -> list[str]:
    """The query's messages as text, oldest first. Each may be a string, a turn, or a dict with text or content."""
    items = query if isinstance(query, Sequence) and not isinstance(query, str) else [query]
    texts = (
        item.get("text", item.get("content"))
        if isinstance(item, dict)
        else item
        if isinstance(item, str)
        else getattr(item, "text", None)
        for item in items[-8:]
    )
    return [check_text(text, "query") for text in texts] or [""]


def check_emotion(value: object) -> EmotionSignal | None:
    if value is not None and not isinstance(value, EmotionSignal):
        raise InvalidInputError("emotion must be an EmotionSignal.")
    return value
