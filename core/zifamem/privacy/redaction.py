"""Cut stretches out of a text, and out of the strings in JSON data."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from zifamem.records.turns import Message
from zifamem.text.segments import Span, without

GAP = "[forgotten]"
# What a provider needs in order to accept a message. Inside a tool's arguments, the same keys are the user's data.
_STRUCTURE = frozenset({"type", "block_type", "id", "tool_call_id", "role", "status", "mime_type", "tool_name"})
_ARGUMENTS = frozenset({"args", "arguments", "tool_kwargs", "input"})
_JOINT_AFTER = re.compile(r"[.!?…]+|[,;]? (?:and|but|so)(?= )|[,;]")
_JOINT_BEFORE = re.compile(r"[,;]?(?: (?:and|but|so))? $")


class Cut:
    """A text with each removed stretch replaced by GAP."""

    def __init__(self, text: str, remove: Iterable[Span]) -> None:
        self._gaps: list[tuple[int, int, int]] = []  # where each was, and how long it is now
        pieces, done = [], 0
        for start, end in _joined(text, remove):
            gap = " " * text[start].isspace() + GAP + " " * text[end - 1].isspace()
            pieces += [text[done:start], gap]
            self._gaps.append((start, end, len(gap)))
            done = end
        self.text = "".join([*pieces, text[done:]])

    def left_of(self, span: Span) -> list[Span]:
        """Where the words that remain of a span now stand."""
        pieces = without(span, [(start, end) for start, end, _ in self._gaps])
        moved = [(self.moved(start), self.moved(start) + end - start) for start, end in pieces]
        return [(start, end) for start, end in moved if not is_blank(self.text[start:end])]

    def moved(self, at: int) -> int:
        return at + sum(length - (end - start) for start, end, length in self._gaps if end <= at)


def with_joint(text: str, span: Span) -> Span:
    """A clause together with its full stop, or with the "and" that would be left dangling."""
    start, end = span
    after = _JOINT_AFTER.match(text, end)
    if after and text[end - 1] in ".!?…" and after[0][0] not in ".!?…":  # that starts another sentence
        after = None
    if (not after or after[0][0] in ".!?…") and (before := _JOINT_BEFORE.search(text, max(0, start - 6), start)):
        start = before.start() if before[0].strip() else start
    return start, after.end() if after else end


def is_blank(text: str) -> bool:
    return not any(map(str.isalnum, text.replace(GAP, "")))


def rewritten(value: Any, rewrite: Callable[[str], str], *, structured: bool = True) -> Any:
    """JSON data with its shape and ids, and each other string rewritten. Unless `structured`, all of it is data."""
    if isinstance(value, dict):
        names_a_tool = not _ARGUMENTS.isdisjoint(value) or "tool_call_id" in value
        return {
            key: item
            if structured and isinstance(item, str) and (key in _STRUCTURE or (key == "name" and names_a_tool))
            else rewritten(item, rewrite, structured=structured and key not in _ARGUMENTS)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [rewritten(item, rewrite, structured=structured) for item in value]
    if not (isinstance(value, str) and value):
        return value
    try:  # tool arguments and results are JSON in a string, and must stay valid
        inner = json.loads(value) if value[0] in "{[" else None
    except (ValueError, RecursionError):
        inner = None
    if inner is None:
        return rewrite(value)
    changed = rewritten(inner, rewrite, structured=False)
    return value if changed == inner else json.dumps(changed, ensure_ascii=False)


def reduced_to(message: Message, text: str) -> Message:
    """The message with these words and no others. A tool's call or result keeps its shape, or providers refuse it."""
    if message.speaker is None and message.role != "user":
        payload = rewritten(message.payload, lambda _: GAP)
        return replace(message, text=GAP * bool(message.text), payload=payload, redacted=True)
    return replace(message, text=text, format="", payload={}, redacted=True)


def _joined(text: str, spans: Iterable[Span]) -> list[Span]:
    runs: list[Span] = []
    for start, end in sorted(spans):
        if runs and not text[runs[-1][1] : start].strip():
            runs[-1] = (runs[-1][0], max(end, runs[-1][1]))
        else:
            runs.append((start, end))
    return [(start, end) for start, end in runs if not is_blank(text[start:end])]
