"""Translate between LlamaIndex's messages and ours."""

from collections.abc import Iterable

from llama_index.core.base.llms.types import ChatMessage, TextBlock, ToolCallBlock

from zifamem.records.turns import Message
from zifamem.text.content import is_replayable, to_message, without_context

FORMAT = "llamaindex"


def from_llamaindex(messages: Iterable[ChatMessage], *, replayable: bool = False) -> list[Message]:
    """With `replayable`, each carries all that is needed to rebuild it exactly."""
    return [
        to_message(
            "tool" if _is_program_output(message) else message.role.value,
            message.content,
            format=FORMAT,
            payload=message.model_dump(mode="json") if replayable else None,
            name=name if isinstance(name := message.additional_kwargs.get("name"), str) else None,
            incidental=(message.role == "assistant" and "<execute>" in (message.content or ""))
            or bool(message.additional_kwargs.get("tool_calls"))
            or any(isinstance(block, ToolCallBlock) for block in message.blocks),
        )
        for message in filter(None, map(_as_written, messages))
    ]


def to_llamaindex(messages: Iterable[Message]) -> list[ChatMessage]:
    return [
        ChatMessage.model_validate(message.payload)
        if message.format == FORMAT
        else ChatMessage(message.text, role=message.role)
        for message in messages
        if is_replayable(message, FORMAT)
    ]


def _is_program_output(message: ChatMessage) -> bool:
    """`CodeActAgent` files it under the user's role."""
    return message.role == "user" and (message.content or "").startswith("Result of executing the code given:")


def _as_written(message: ChatMessage) -> ChatMessage | None:
    """The message without the memory that `get` put in it, for apps that pass its result back as the history."""
    first = message.blocks[0] if message.blocks else None
    if not isinstance(first, TextBlock) or (text := without_context(first.text)) == first.text:
        return message
    blocks = [TextBlock(text=text)] * bool(text) + message.blocks[1:]
    return message.model_copy(update={"blocks": blocks}) if blocks else None
