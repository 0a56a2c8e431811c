"""Read the chats in a file: ChatGPT's export, SillyTavern's, LangChain's, or a log of roles and content."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from typing import Any

from pydantic import TypeAdapter

from zifamem.records.errors import InvalidInputError
from zifamem.records.turns import Speaker
from zifamem.text.content import to_message
from zifamem.transfer.file_errors import UnknownFormatError, at_place
from zifamem.transfer.times import read_time

# Keys are compared without case or separators, so that "createdAt" is "created_at".
_SESSION = ("sessionid", "conversationid", "threadid", "chatid")
_TIME = (
    "timestamp",
    "createdat",
    "createtime",
    "senddate",
    "sentat",
    "datetime",
    "created",
    "at",
    "ts",
    "date",
    "time",
)
_CONTENT = ("content", "parts", "text", "mes", "message")
_ROLES = {"user", "assistant", "system", "tool"}
_ROLE_NAMES = {"agent": "assistant", "bot": "assistant", "aimessagechunk": "assistant", "humanmessagechunk": "user"}
_SPOKEN = (None, "text", "inputtext", "outputtext", "multimodaltext", "audiotranscription")
_FLAG = TypeAdapter(bool)

Placed = tuple[str, Any]


@dataclass(frozen=True, slots=True)
class Said:
    place: str
    speaker: Speaker
    text: str = field(repr=False)
    name: str | None = None
    at: datetime | None = None
    session: object = None
    user: object = None  # whose the file says it is


@dataclass(frozen=True, slots=True)
class LoggedChat:
    said: list[Said]
    session: object = None
    at: datetime | None = None
    user: object = None


def read_chats(values: Sequence[tuple[int, Any]], file: str, zone: tzinfo) -> Iterator[LoggedChat]:
    loose: list[Placed] = []
    for place, item in top_items(values, file):
        fields = _by_plain_key(item)
        if not (isinstance(item, list) or fields.keys() & {"messages", "mapping"}):
            loose += [(place, item)] * (not fields.keys() & {"chatmetadata", "charactername"} or "mes" in fields)
            continue
        with at_place(place):
            at = _time_of(fields, zone)
            messages = item if isinstance(item, list) else _branch(item) if "mapping" in fields else fields["messages"]
            if not isinstance(messages, list):
                raise InvalidInputError("messages must be a list.")
        placed = [(f"{place}, message {number}", message) for number, message in enumerate(messages, 1)]
        yield LoggedChat(_read_messages(placed, zone), _first(fields, (*_SESSION, "id")), at, fields.get("userid"))
    yield LoggedChat(_read_messages(loose, zone))


def top_items(values: Sequence[tuple[int, Any]], file: str) -> Iterator[Placed]:
    """The items of a JSON list, or the lines of JSON Lines."""
    for line, value in values:
        where = f"{file}, line {line}" if len(values) > 1 else file
        if isinstance(value, list) and (len(values) == 1 or not value):
            yield from ((f"{where}, item {number}", item) for number, item in enumerate(value, 1))
        else:
            yield where, value


def _branch(conversation: dict[str, Any]) -> list[dict[str, Any]]:
    """A ChatGPT conversation is a tree. Only the path to its current node is what the user kept."""
    nodes, key, path = conversation.get("mapping"), conversation.get("current_node"), list[dict[str, Any]]()
    if nodes == {}:
        return []
    try:
        while key is not None or not path:
            if len(path) > len(nodes):  # type: ignore[arg-type]
                raise KeyError
            path.append(nodes[key].get("message") or {})  # type: ignore[index]
            key = nodes[key].get("parent")  # type: ignore[index]
        return [
            {"role": message["author"]["role"], "content": message["content"], "created_at": message.get("create_time")}
            for message in reversed(path)
            if message
            and message.get("recipient") in (None, "all")
            and not (message.get("metadata") or {}).get("is_visually_hidden_from_conversation")
        ]
    except (KeyError, TypeError, AttributeError):
        raise InvalidInputError(
            "Its current_node doesn't lead back through its mapping, as in ChatGPT's export."
        ) from None


def _read_messages(messages: Sequence[Placed], zone: tzinfo) -> list[Said]:
    found = []
    for place, raw in messages:
        with at_place(place):
            fields = _by_plain_key(raw)
            if isinstance(fields.get("data"), dict) and "type" in fields:  # LangChain's
                data = _by_plain_key(fields["data"])
                fields = {**_by_plain_key(data.get("additionalkwargs")), **fields, "role": fields["type"], **data}
            role = _role_of(fields)
            if not (fields.keys() & {*_CONTENT, "toolcalls"}):
                raise InvalidInputError("It has no content.")
            message = to_message(role, "", incidental=bool(fields.get("toolcalls")))
            if message.role not in _ROLES:
                raise InvalidInputError("role must be user, assistant, system, developer or tool.")
            if message.speaker and (text := to_message(role, _words(_first(fields, _CONTENT))).text).strip():
                # SillyTavern's names are the user's personas, and not several people.
                name = fields.get("name") if "isuser" not in fields or role != "user" else None
                said = message.speaker, text, name or None, _time_of(fields, zone), _first(fields, _SESSION)
                found.append(Said(place, *said, fields.get("userid") if message.speaker is Speaker.USER else None))
    return found


def _role_of(fields: dict[str, Any]) -> str:
    if "isuser" in fields and "mes" in fields:  # SillyTavern's
        narrates = (
            _FLAG.validate_python(fields.get("issystem") or False)
            or _by_plain_key(fields.get("extra")).get("type") == "narrator"
        )
        return "system" if narrates else "user" if _FLAG.validate_python(fields["isuser"]) else "assistant"
    if not isinstance(role := fields.get("role"), str):
        raise UnknownFormatError("It is not a message with a role.")
    return _ROLE_NAMES.get(role.strip().lower(), role.strip().lower())


def _words(content: object) -> str:
    """Images, reasoning and tools' blocks have none."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(_words, content)))
    if not isinstance(content, dict):
        return "" if content is None else str(content)
    fields = _by_plain_key(content)
    kind = _first(fields, ("type", "contenttype"))
    if (kind and _plain(kind) not in _SPOKEN) or fields.get("thought") is True:
        return ""
    if not fields.keys() & {
        "text",
        "parts",
        "value",
        "inlinedata",
        "filedata",
        "functioncall",
        "functionresponse",
        "image",
    }:
        raise InvalidInputError("Its content is neither text nor a list of parts with text.")
    return _words(_first(fields, ("text", "parts", "value")))


def _time_of(fields: dict[str, Any], zone: tzinfo) -> datetime | None:
    value = _first(fields, _TIME)
    if (
        value is fields.get("date")
        and isinstance(value, str)
        and ":" not in value
        and isinstance(fields.get("time"), str)
    ):
        value = f"{value} {fields['time']}"
    return read_time(value, zone)


def _first(fields: dict[str, Any], keys: Sequence[str]) -> Any:
    return next((fields[key] for key in keys if fields.get(key) not in (None, "")), None)


def _by_plain_key(item: object) -> dict[str, Any]:
    return {_plain(key): value for key, value in item.items()} if isinstance(item, dict) else {}


def _plain(key: object) -> str:
    return re.sub(r"[\W_]", "", str(key).lower())
