"""Read chat logs of OpenAI-style messages: lists of them, objects with "messages", or one a line."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import AliasChoices, AwareDatetime, BaseModel, Field

from zifamem.ingest.incoming import NewTurn, new_turn
from zifamem.ingest.listening import turn_id_of
from zifamem.records.clock import Clock
from zifamem.records.errors import InvalidInputError
from zifamem.records.inputs import Ids, storable
from zifamem.text.content import to_message
from zifamem.transfer.file_errors import at_place

_SESSION = AliasChoices("session_id", "conversation_id", "thread_id")
_TIME = AliasChoices("timestamp", "created_at", "at", "time", "created")


class _Chat(BaseModel):
    session: str | int | None = Field(None, validation_alias=AliasChoices(*_SESSION.choices, "id"))
    at: AwareDatetime | None = Field(None, validation_alias=_TIME)
    messages: list[Any]


class _Message(BaseModel):
    role: str
    content: str | list[Any] | None
    name: str | None = None
    tool_calls: list[Any] | None = None
    session: str | int | None = Field(None, validation_alias=_SESSION)
    at: AwareDatetime | None = Field(None, validation_alias=_TIME)


def read_chat_log(clock: Clock, store_id: str, values: Sequence[tuple[int, Any]], file: str, ids: Ids) -> list[NewTurn]:
    """A turn's id is a hash of its chat up to it, so the same log, or a longer copy, adds nothing twice."""
    turns = []
    for chat, messages in _chats(values, file):
        digest, session, at = hashlib.sha256(), chat.session, chat.at
        for place, raw in messages:
            with at_place(place):
                entry = _Message.model_validate(
                    {"content": None} | raw if isinstance(raw, dict) and raw.get("tool_calls") else raw
                )
                message = to_message(entry.role.strip(), entry.content, incidental=bool(entry.tool_calls))
                if message.role not in ("user", "assistant", "system", "tool"):
                    raise InvalidInputError("role must be user, assistant, system, developer or tool.")
                at = entry.at or at
                if message.speaker and message.text.strip():
                    digest.update(storable(f"{store_id}|{message.role}|{entry.at}|{message.text}|").encode())
                    session = next(
                        name
                        for name in (entry.session, session, f"import-{digest.hexdigest()[:12]}")
                        if name is not None
                    )
                    said: dict[str, Any] = {
                        "speaker": message.speaker,
                        "text": message.text,
                        "name": entry.name,
                        "at": at,
                        "session_id": session,
                    }
                    turn_id = turn_id_of(str(session), digest.hexdigest()[:24])
                    turns.append(new_turn(clock, user_id=ids[0], agent_id=ids[1], turn_id=turn_id, **said))
    return turns


def _chats(values: Sequence[tuple[int, Any]], file: str) -> Iterator[tuple[_Chat, list[tuple[str, Any]]]]:
    loose: list[tuple[str, Any]] = []
    for line, value in values:
        where = f"{file}, line {line}" if len(values) > 1 else file
        many = isinstance(value, list) and (len(values) == 1 or not value)
        for place, item in (
            [(f"{where}, item {at + 1}", item) for at, item in enumerate(value)] if many else [(where, value)]
        ):
            if isinstance(item, list) or (isinstance(item, dict) and "messages" in item):
                with at_place(place):
                    chat = _Chat.model_validate({"messages": item} if isinstance(item, list) else item)
                yield chat, [(f"{place}, message {at + 1}", message) for at, message in enumerate(chat.messages)]
            else:
                loose.append((place, item))
    yield _Chat.model_validate({"messages": []}), loose
