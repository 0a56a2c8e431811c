"""Translate between LangChain's messages and ours."""

from collections.abc import Iterable

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    ChatMessage,
    HumanMessage,
    MessageLikeRepresentation,
    SystemMessage,
    convert_to_messages,
    message_to_dict,
    messages_from_dict,
)

from zifamem.records.turns import Message
from zifamem.text.content import is_replayable, to_message

FORMAT = "langchain"
_PLAIN = {"user": HumanMessage, "assistant": AIMessage, "system": SystemMessage}


def from_langchain(messages: Iterable[MessageLikeRepresentation], *, replayable: bool = False) -> list[Message]:
    """With `replayable`, each carries all that is needed to rebuild it exactly."""
    return [
        to_message(
            _role(message),
            message.content,
            format=FORMAT,
            payload=message_to_dict(message) if replayable else None,
            message_id=message.id,
            name=message.name,
            incidental=bool(getattr(message, "tool_calls", None))
            or message.additional_kwargs.get("lc_source") == "summarization",
        )
        for message in convert_to_messages(messages)
    ]


def to_langchain(messages: Iterable[Message]) -> list[BaseMessage]:
    return [
        messages_from_dict([message.payload])[0]
        if message.format == FORMAT
        else _PLAIN[message.role](message.text, id=message.message_id)
        for message in messages
        if is_replayable(message, FORMAT)
    ]


def _role(message: BaseMessage) -> str:
    if isinstance(message, ChatMessage):
        return message.role
    # By class, since a streamed chunk's `type` is not "ai".
    return next((role for role, kind in _PLAIN.items() if isinstance(message, kind)), "tool")
