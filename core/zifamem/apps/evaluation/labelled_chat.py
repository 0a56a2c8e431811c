"""Labelled chat between two people: whether the memories match the labels. docs/benchmarks.md gives the rules."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from zifamem.apps.evaluation.harness import Harness, Score, expecting
from zifamem.memory import ZifaMemory
from zifamem.records.inputs import check_text
from zifamem.records.kinds import Kind
from zifamem.records.memories import MemoryRecord
from zifamem.text.files import read_json_values
from zifamem.text.terms import term_set

_START = datetime(2026, 1, 5, 12, tzinfo=UTC)
_BOUNDARIES = {Kind.AVOID, Kind.RULE, Kind.FORNOW}
_COSTLY = {Kind.NAME, Kind.AGE, Kind.JOB, Kind.CITY, Kind.EXJOB, Kind.EXCITY, *_BOUNDARIES}
# A memory of one of these kinds says more than its words do, so its label must be of a kind that says the same.
_FITTING: dict[str, set[str]] = {
    **{kind: {kind} for kind in (Kind.NAME, Kind.AGE, Kind.JOB, Kind.CITY)},
    **{kind: {kind, Kind.ENDED} for kind in (Kind.EXJOB, Kind.EXCITY)},
    **{kind: {*_BOUNDARIES} for kind in _BOUNDARIES},
}
_OPPOSITES = ({Kind.LIKE, Kind.DISLIKE}, {Kind.LIKE, Kind.ENDED})


@dataclass(frozen=True, slots=True)
class _Label:
    message: int
    start: int
    end: int
    kind: str
    must: bool
    keys: list[frozenset[str]]


@dataclass(frozen=True, slots=True)
class Chat:
    name: str
    messages: list[tuple[str, str]]  # speaker and text
    labels: list[_Label]

    @property
    def users(self) -> list[str]:
        return sorted({speaker for speaker, _ in self.messages} - {"agent"})


def run(path: Path, harness: Harness) -> list[Score]:
    """Each chat is played once for each speaker that it labels, as the user."""
    chats = read_chats(path)
    matched: list[bool] = []
    found: list[bool] = []
    lengths: list[int] = []
    costly: list[str] = []
    messages = 0
    with harness.open() as memory:
        for number, chat in enumerate(harness.track(chats)):
            for user in chat.users:
                memories, withdrawals = play(memory, chat, user, f"{number} {user}")
                labels = [label for label in chat.labels if chat.messages[label.message][0] == user]
                hits = [[label for label in labels if _matches(item, label)] for item in memories]
                matched += map(bool, hits)
                found += [any(label in theirs for theirs in hits) for label in labels if label.must]
                lengths += [len(item.text) for item in memories]
                messages += sum(speaker == user for speaker, _ in chat.messages)
                costly += [f"{chat.name}: a withdrawal"] * withdrawals
                costly += [
                    f"{chat.name}: {item.kind}: {item.text}"
                    for item, theirs in zip(memories, hits, strict=True)
                    if item.kind in _COSTLY and not theirs
                ]
    return [
        Score("memories that match a label", _mean(matched), len(matched), failures=costly),
        Score("must-haves found", _mean(found), len(found)),
        Score("costly mistakes in 1,000 messages", 1000 * len(costly) / max(1, messages), messages),
        Score("characters in a memory", _mean(lengths), len(lengths)),
    ]


def read_chats(path: Path) -> list[Chat]:
    return [_read_chat(value, f"{path}, line {line}") for line, value in read_json_values(path)]


def _read_chat(value: Any, place: str) -> Chat:
    with expecting('a chat, like {"messages": [{"speaker": …, "text": …, "claims": […]}]}', place):
        messages = [(check_text(said["speaker"], "speaker"), check_text(said["text"])) for said in value["messages"]]
        labels = [label for at, said in enumerate(value["messages"]) for label in _read_labels(at, said)]
        return Chat(str(value.get("chat", place)), messages, labels)


def _read_labels(at: int, said: dict[str, Any]) -> Iterator[_Label]:
    for claim in said.get("claims", ()):
        start, end = claim["span"]
        if not 0 <= start < end <= len(said["text"]):
            raise ValueError(f"a span of message {at} is outside its text")
        marked = [said["text"][low:high] for low, high, _ in claim.get("marks", ())]
        keys = [claim["refers_to"]] if "refers_to" in claim else marked or [said["text"][start:end]]
        yield _Label(at, start, end, claim["kind"], claim["tier"] == "must", [_words(key) for key in keys])


def play(memory: ZifaMemory, chat: Chat, user: str, user_id: str) -> tuple[list[MemoryRecord], int]:
    memory.record_turns(
        {
            "user_id": user_id,
            "session_id": "chat",
            "turn_id": str(at),
            "speaker": "user" if speaker == user else "agent",
            "text": text,
            "at": _START + timedelta(minutes=at),
        }
        for at, (speaker, text) in enumerate(chat.messages)
    )
    memory.end_session(user_id=user_id, session_id="chat")
    if memory.settings.extractor != "local":
        memory.flush()
    return memory.list_memories(user_id=user_id, history=True), len(memory.list_withdrawals(user_id=user_id))


def _matches(memory: MemoryRecord, label: _Label) -> bool:
    words = _words(memory.text)
    return (
        any(
            item.turn_id == str(label.message) and item.start < label.end and label.start < item.end
            for item in memory.evidence
        )
        and any(2 * len(key & words) >= len(key) for key in label.keys)
        and label.kind in _FITTING.get(memory.kind, {label.kind})
        and {memory.kind, label.kind} not in _OPPOSITES
    )


def _words(text: str) -> frozenset[str]:
    return term_set(text) or frozenset(text.lower().split())


def _mean(values: list[bool] | list[int]) -> float:
    return sum(values) / max(1, len(values))
