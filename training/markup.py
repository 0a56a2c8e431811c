"""Read the marked-up claim sentences that LABELS.md describes. Run it on files to check them."""

import re
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

NEED_VALUE = {"name", "age", "job", "city", "status", "like", "dislike", "health", "diet", "ended", "avoid", "lift"}
KINDS = NEED_VALUE | {
    *("person", "pet", "goal", "habit", "fact", "event", "milestone", "plan", "vulnerable", "note", "exjob", "excity"),
    *("rule", "forget", "promise", "conflict", "repair", "ritual", "play", "unplay", "self"),
}
CLAIM = re.compile(r"\[(\w+)\|([^\[\]|]+)\]")
PART = re.compile(r"\{(?P<value>[^{}<>^]+)\}|<(?P<relation>[^{}<>^]+)>|\^(?P<name>[^{}<>^]+)\^")
MARK = re.compile(r"[\[\]{}<>^|]")

Span = tuple[int, int, str]


@dataclass
class Example:
    text: str = ""
    question: str = ""
    by_agent: bool = False
    claims: list[Span] = field(default_factory=list)
    parts: list[Span] = field(default_factory=list)


def parse(line: str) -> Example:
    question, _, message = line.rpartition(" >> ")
    example = Example(question=question, by_agent=message.startswith("@agent "))
    message = message.removeprefix("@agent ")
    done = 0
    for claim in CLAIM.finditer(message):
        example.text += message[done : claim.start()]
        _add_claim(example, kind=claim[1], body=claim[2])
        done = claim.end()
    example.text += message[done:]
    if MARK.search(example.text + question):
        raise ValueError("stray or nested mark")
    return example


def _add_claim(example: Example, kind: str, body: str) -> None:
    if kind not in KINDS:
        raise ValueError(f"unknown kind {kind}")
    if kind in NEED_VALUE and "{" not in body:
        raise ValueError(f"{kind} needs a value")
    start, done = len(example.text), 0
    for part in PART.finditer(body):
        role = str(part.lastgroup)
        example.text += body[done : part.start()]
        example.parts.append((len(example.text), len(example.text) + len(part[role]), role))
        example.text += part[role]
        done = part.end()
    example.text += body[done:]
    example.claims.append((start, len(example.text), kind))


def check(paths: list[str]) -> int:
    counts: Counter[str] = Counter()
    for path in paths:
        for number, line in enumerate(Path(path).read_text(encoding="utf-8").splitlines(), 1):
            try:
                counts.update([kind for *_, kind in parse(line).claims] or ["no claim"])
            except ValueError as error:
                counts["errors"] += 1
                print(f"{path}:{number}: {error}: {line}")
    print(dict(counts.most_common()))
    return min(counts["errors"], 1)


if __name__ == "__main__":
    sys.exit(check(sys.argv[1:]))
