"""Read the labelled text that LABELS.md describes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from zifamem.records.turns import LEAD_IN_TURNS

NEED_VALUE = {
    *("name", "pronouns", "age", "job", "city", "status", "like", "dislike", "allergy", "health", "diet"),
    *("ended", "avoid", "lift"),
}
KINDS = NEED_VALUE | {
    *("person", "pet", "loss", "goal", "habit", "fact", "event", "milestone", "plan", "vulnerable", "note"),
    *("exjob", "excity", "rule", "fornow", "forget", "keep", "listening", "advice", "distraction", "praise"),
    *("promise", "conflict", "repair", "ritual", "play", "unplay", "self"),
}
FLAGS = ("story", "correction", "health", "other", "risk", "key")
VERDICTS = ("unrelated", "same", "replaces", "retracts")
CLAIM = re.compile(r"\[(\w+)\|([^\[\]|]+)\]")
PART = re.compile(r"\{(?P<value>[^{}<>^]+)\}|<(?P<relation>[^{}<>^]+)>|\^(?P<name>[^{}<>^]+)\^")
MARK = re.compile(r"[\[\]{}<>^|]")

Marked = tuple[int, int, str]


@dataclass
class Label:
    kind: str
    start: int
    end: int
    parts: list[Marked] = field(default_factory=list)
    tier: str = ""  # empty where the source has none
    # How many messages back the lead-in is, and where in it. () means that there is none, and None that it is unknown.
    lead_in: tuple[int, int, int] | tuple[()] | None = None


@dataclass
class Message:
    text: str
    speaker: str  # "U" or "A"; in real chat, any two names
    labels: list[Label] = field(default_factory=list)
    flags: list[Marked] = field(default_factory=list)


def read_line(line: str) -> list[Message]:
    """A line of `claims/`, after the agent's question if it has one."""
    question, _, marked = line.rpartition(" >> ")
    message = Message("", "A" if marked.startswith("@agent ") else "U")
    marked, done = marked.removeprefix("@agent "), 0
    for claim in CLAIM.finditer(marked):
        message.text += marked[done : claim.start()]
        words, label = _label(claim[1], claim[2])
        message.labels.append(_moved(label, len(message.text)))
        message.text += words
        done = claim.end()
    message.text += marked[done:]
    if MARK.search(message.text + question):
        raise ValueError("stray or nested mark")
    return [Message(question, "A"), message] if question else [message]


def read_conversations(path: Path, problems: list[str] | None = None) -> list[list[Message]]:
    """A bad line raises, unless there is a list to note it in."""
    conversations: list[list[Message]] = [[]]
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        try:
            if line.startswith(("===", "---")):
                conversations.append([])
            elif line.startswith(("U: ", "A: ")):
                conversations[-1].append(Message(line[3:].replace("\\n", "\n"), line[0]))
            elif line.startswith("= ") and conversations[-1]:
                add_label(conversations[-1], line[2:])
            elif line.strip():
                raise ValueError("neither a message nor a label")
        except ValueError as error:
            if problems is None:
                raise ValueError(f"{path}:{number}: {error}") from None
            problems.append(f"{path}:{number}: {error}: {line}")
    return [conversation for conversation in conversations if conversation]


def add_label(conversation: list[Message], line: str) -> None:
    """Add a claim or flags to the last message."""
    message = conversation[-1]
    head, span, lead_in, *_ = [*(part.strip().replace("\\n", "\n") for part in line.split("|")), "", ""]
    tier, *names = head.split()
    if tier == "is":
        if not names or set(names) - set(FLAGS):
            raise ValueError("unknown flag")
        start = _find(message.text, span)
        message.flags += [(start, start + len(span or message.text), flag) for flag in names]
        return
    if tier not in ("must", "may") or len(names) != 1 or not span:
        raise ValueError("expected a tier, a kind and a span")
    words, label = _label(names[0], span, leans=bool(lead_in))
    label = _moved(label, _find(message.text, words))
    if any(other.start < label.end and label.start < other.end for other in message.labels):
        raise ValueError("overlaps another span")
    label.tier, label.lead_in = tier, _locate(conversation, lead_in, label.start) if lead_in else ()
    message.labels.append(label)


def read_pairs(path: Path) -> Iterator[tuple[str, str, str]]:
    """The earlier words, the later words and the verdict."""
    earlier = ""
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        if line.startswith(" "):
            verdict, _, later = line.strip().partition(" | ")
            if verdict not in VERDICTS or not (earlier and later):
                raise ValueError(f"{path}:{number}: expected a verdict and the later words")
            yield earlier, later, verdict
        else:
            earlier = line


def read_mentions(path: Path) -> Iterator[tuple[str, str, str]]:
    """A fact or, after "? ", a topic; a sentence; and + if the sentence tells of it, or else -."""
    subject = ""
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        if not line.startswith(" "):
            subject = line.strip()
        elif subject and line.strip()[:2] in ("+ ", "- "):
            yield subject, line.strip()[2:], line.strip()[0]
        else:
            raise ValueError(f"{path}:{number}: expected + or - and a sentence")


def _label(kind: str, marked: str, *, leans: bool = False) -> tuple[str, Label]:
    if kind not in KINDS:
        raise ValueError(f"unknown kind {kind}")
    if kind in NEED_VALUE and "{" not in marked and not leans:
        raise ValueError(f"{kind} needs a value")
    words, parts, done = "", [], 0
    for part in PART.finditer(marked):
        role = str(part.lastgroup)
        words += marked[done : part.start()]
        parts.append((len(words), len(words) + len(part[role]), role))
        words += part[role]
        done = part.end()
    words += marked[done:]
    return words, Label(kind, 0, len(words), parts)


def _moved(label: Label, by: int) -> Label:
    parts = [(start + by, end + by, role) for start, end, role in label.parts]
    return Label(label.kind, label.start + by, label.end + by, parts)


def _find(text: str, words: str) -> int:
    whole = re.search(rf"(?<!\w){re.escape(words)}(?!\w)", text) if words else None
    if (start := whole.start() if whole else text.find(words)) < 0:
        raise ValueError("these words are not in the message")
    return start


def _locate(conversation: list[Message], words: str, before: int) -> tuple[int, int, int]:
    for back, message in enumerate(conversation[: -LEAD_IN_TURNS - 2 : -1]):
        if (start := message.text.rfind(words, 0, None if back else before)) >= 0:
            return back, start, start + len(words)
    raise ValueError(f"the lead-in is not earlier in this message, or in the {LEAD_IN_TURNS} before")
