"""Check labelled files, and count what they hold."""

import sys
from collections import Counter
from pathlib import Path

import markup


def count(path: Path, problems: list[str]) -> Counter[str]:
    if path.parent.name == "pairs":
        return Counter(verdict for *_, verdict in markup.read_pairs(path))
    if path.parent.name == "mentions":
        return Counter(mark for *_, mark in markup.read_mentions(path))
    if path.parent.name == "claims":
        messages = [markup.read_line(line)[-1] for line in path.read_text(encoding="utf-8").splitlines()]
    else:
        messages = [message for conversation in markup.read_conversations(path, problems) for message in conversation]
    counts = Counter({"messages": len(messages)})
    for message in messages:
        counts.update(label.kind for label in message.labels)
        counts.update(f"is {flag}" for *_, flag in message.flags)
    return counts


if __name__ == "__main__":
    found: list[str] = []
    total = sum((count(Path(name), found) for name in sys.argv[1:]), Counter())
    print(*found, dict(total.most_common()), sep="\n")
    sys.exit(bool(found))
