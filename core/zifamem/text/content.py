"""From a framework's message to ours: its words, and whether memory may learn from them."""

import json
import re
from typing import Any

from pydantic_core import to_jsonable_python

from zifamem.records.turns import Message, Speaker

_TEXT_TYPES = ("text", "input_text", "output_text")
_ROLES = {
    "human": "user",
    "ai": "assistant",
    "model": "assistant",
    "chatbot": "assistant",
    "developer": "system",
    "function": "tool",
}
_INJECTED = re.compile(r"\A\s*<memory>.*?</memory>\s*", re.DOTALL)
# Some templates open the tag in the prompt, and a reply that is cut off never closes it.
_REASONING = re.compile(r"\A\s*<think(?:ing)?>.*?(?:</think(?:ing)?>\s*|\Z)|\A(?:(?!<think>).)*?</think>\s*", re.DOTALL)
_REPLY_FIELDS = ("reply", "response", "answer", "message", "text", "content", "output")
_REACT_ANSWER = re.compile(r"\nAnswer(?: \(Starts With\))?: ")


def flatten(content: object) -> str:
    """The words in a string or a list of content blocks. Images, reasoning and tool blocks have none."""
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        return "\n".join(filter(None, map(flatten, content)))
    if isinstance(content, dict) and content.get("type", content.get("block_type")) in _TEXT_TYPES:
        return flatten(content.get("text"))
    return ""


def words_of(structured: object) -> str:
    """What a structured reply says: its reply field if it has one, else its strings, else its values."""
    data = to_jsonable_python(structured, bytes_mode="base64", fallback=repr)
    if isinstance(data, dict):
        named = (data[name] for name in _REPLY_FIELDS if isinstance(data.get(name), str) and data[name].strip())
        sentences = [value for value in data.values() if isinstance(value, str) and " " in value]
        return next(named, "") or "\n".join(sentences or (f"{key}: {words_of(value)}" for key, value in data.items()))
    return ", ".join(map(words_of, data)) if isinstance(data, list) else str(data)


def in_memory_tags(context: str) -> str:
    """For putting in front of a user's message, where `without_context` will know it."""
    return f"<memory>\n{context}\n</memory>"


def without_context(text: str) -> str:
    """The text less the memory that was put in front of it, which must never be learned as the user's words."""
    return _INJECTED.sub("", text)


def to_message(
    role: str,
    content: object,
    *,
    format: str = "",
    payload: dict[str, Any] | None = None,
    message_id: str | None = None,
    name: str | None = None,
    incidental: bool = False,
) -> Message:
    """`incidental` marks what neither side really said to the other: a tool call, or a framework's summary."""
    role, text = _ROLES.get(role.lower(), role.lower()), without_context(flatten(content))
    if role == "assistant":
        text = _REASONING.sub("", text)
    if role == "assistant" and text.startswith("Thought:"):  # ReAct stores its steps with the reply
        *steps, text = _REACT_ANSWER.split(text)
        incidental |= not steps and "\nAction:" in text
    speaker = None if incidental else {"user": Speaker.USER, "assistant": Speaker.AGENT}.get(role)
    return Message(role, text, format, _jsonable(payload) if payload else {}, message_id, speaker, name)


def is_replayable(message: Message, format: str) -> bool:
    """A message that another framework stored can be replayed as plain text, but its tool calls can't."""
    return message.format == format or message.speaker is not None or message.role == "system"


def whole_exchanges(window: list[Message]) -> list[Message]:
    """Providers refuse a tool result without its call, so a window that starts with results loses them."""
    return window[next((at for at, message in enumerate(window) if message.role != "tool"), len(window)) :]


def _jsonable(payload: dict[str, Any]) -> dict[str, Any]:
    encoded = json.dumps(payload, default=lambda value: to_jsonable_python(value, bytes_mode="base64", fallback=repr))
    converted: dict[str, Any] = json.loads(encoded, parse_constant=lambda name: None)
    return converted
