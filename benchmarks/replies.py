"""Compare replies written from the default context with those from the whole history, and from its last tokens.

    python benchmarks/replies.py prompts CHATS WORK   # then a model answers each WORK/prompts/NAME in WORK/replies/NAME
    python benchmarks/replies.py sheets CHATS WORK    # then another answers each WORK/sheets/NAME in WORK/verdicts/NAME
    python benchmarks/replies.py score CHATS WORK

Give each file to a model that has seen no other. docs/benchmarks.md has the format of CHATS.
"""

import argparse
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from pathlib import Path
from zoneinfo import ZoneInfo

from llama_index.core.utils import get_tokenizer

from common import read_answers, write_files
from zifamem import InMemoryStore, ZifaMemory
from zifamem.records.inputs import DEFAULT_TOKENS

SIDES = ("ours", "whole", "recent")
WRITE = """You are the user's AI companion. Each case below gives what you know, and a message that the user has just
sent. Write your next reply to each, as a warm, attentive friend would: natural, in one to five sentences, and drawing
on what you know wherever it helps. Cases are independent. Answer with one line a case: its id, a space, and the reply.
"""
JUDGE = """Below is the whole chat between a user and their AI companion. After it come possible next messages, each
with three replies. Rank the replies as this user would: for fitting their life and what they have said, for care and
usefulness, and for sounding natural. There are no ties. Also name each reply that says or assumes something false or
out of date. Answer with one line a case: its id, the letters best first, "false:" and those letters or "-", then a
short reason in brackets.

    x.1 B A C false: C  (B asks after the scan; C has her still living in Leeds)
"""


@dataclass(frozen=True)
class Relationship:
    name: str
    zone: str
    turns: list[tuple[datetime, str, str]]  # the conversation's start, the speaker and the text
    probes: list[tuple[datetime, str]]

    @property
    def history(self) -> list[str]:
        rows, last = [], None
        for began, speaker, text in self.turns:
            rows += [f"({began:%a %d %b %Y, %H:%M})"] * (began != last) + [f"{speaker.capitalize()}: {text}"]
            last = began
        return rows


def read_relationship(path: Path) -> Relationship:
    zone, began, turns, probes = "UTC", datetime.now(UTC), [], []
    for line in path.read_text(encoding="utf-8").splitlines():
        if line.startswith("timezone: "):
            zone = line.split()[1]
        elif match := re.match(r"([#?]) (\S+ \d\d:\d\d)(?: \| (.+))?", line):
            at = datetime.fromisoformat(match[2]).replace(tzinfo=ZoneInfo(zone))
            if match[1] == "#":
                began = at
            else:
                probes.append((at, match[3]))
        elif line[:3] in ("U: ", "A: "):
            turns.append((began, "user" if line[0] == "U" else "agent", line[3:].replace("\\n", "\n")))
    return Relationship(path.stem, zone, turns, probes)


def remembered(chat: Relationship, store: InMemoryStore | Path | None = None) -> ZifaMemory:
    memory = ZifaMemory(store=store or InMemoryStore(), background=False)
    memory.set_timezone(user_id="u", timezone=chat.zone)
    for began in dict.fromkeys(began for began, _, _ in chat.turns):
        said = [(speaker, text) for at, speaker, text in chat.turns if at == began]
        memory.record_turns(
            {"user_id": "u", "session_id": str(began), "speaker": speaker, "text": text}
            | {"at": began + timedelta(seconds=20 * place)}
            for place, (speaker, text) in enumerate(said)
        )
        memory.end_session(user_id="u", session_id=str(began))
        memory.consolidate(user_id="u", at=began + timedelta(hours=1))
    return memory


def cases(chat: Relationship) -> Iterator[tuple[str, str, datetime, str]]:
    """Each probe's id, its wording in a file, its time and its text."""
    for number, (at, text) in enumerate(chat.probes, 1):
        yield f"{chat.name}.{number}", f"Case {chat.name}.{number}, {at:%a %d %b %Y, %H:%M}. User: {text}", at, text


def write_prompts(chats: list[Relationship], folder: Path) -> None:
    """No file holds two of our contexts for one relationship, since together they would tell more than either."""
    tokenize, files = get_tokenizer(), defaultdict(list)
    for chat in chats:
        history, asked = chat.history, [wording for _, wording, _, _ in cases(chat)]
        sizes = list(accumulate(len(tokenize(row)) + 1 for row in reversed(history)))
        recent = history[-sum(size <= DEFAULT_TOKENS for size in sizes) :]
        files[f"whole-{chat.name}"] += ["=== What you know", *history, "", *asked]
        files["recent"] += ["=== What you know, for the next cases alone", *recent, "", *asked, ""]
        with remembered(chat) as memory:
            used = []
            for number, (_, wording, at, text) in enumerate(cases(chat), 1):
                prompt = memory.get_context(user_id="u", session_id="next", query=text, at=at).to_prompt()
                files[f"ours-{number}"] += ["=== What you know, for the next case alone", prompt, "", wording, ""]
                used.append(len(tokenize(prompt)))
        print(f"{chat.name}: {sizes[-1]} tokens of history, and {sum(used) // len(used)} a context")
    write_files(folder / "prompts", {name: [WRITE, *rows] for name, rows in files.items()})


def write_sheets(chats: list[Relationship], folder: Path) -> None:
    replies = {side: read_answers(folder / "replies", f"{side}*") for side in SIDES}
    sheets = {chat.name: [JUDGE, *chat.history, ""] for chat in chats}
    for chat in chats:
        for case, wording, _, _ in cases(chat):
            sheets[chat.name] += [wording, *(f"{letter}: {replies[side][case]}" for letter, side in _blind(case)), ""]
    write_files(folder / "sheets", sheets)


def score(chats: list[Relationship], folder: Path) -> None:
    verdicts, counts = read_answers(folder / "verdicts", "*"), Counter[str]()
    asked = [case for chat in chats for case, *_ in cases(chat)]
    for case in asked:
        ranking, _, rest = verdicts[case].partition("false:")
        sides = dict(_blind(case))
        order = [sides[letter] for letter in ranking.split()]
        counts.update(f"ours beat {side}" for side in order[order.index("ours") + 1 :])
        counts.update(f"{sides[letter]} false or stale" for letter in re.findall("[ABC]", rest.partition("(")[0]))
    for measure in ("ours beat whole", "ours beat recent", *(f"{side} false or stale" for side in SIDES)):
        print(f"{measure}: {counts[measure]} of {len(asked)}")


def _blind(case: str) -> list[tuple[str, str]]:
    return list(zip("ABC", random.Random(case).sample(SIDES, len(SIDES)), strict=True))


if __name__ == "__main__":
    steps = {"prompts": write_prompts, "sheets": write_sheets, "score": score}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=steps)
    parser.add_argument("chats", type=Path)
    parser.add_argument("work", type=Path)
    options = parser.parse_args()
    steps[options.step]([read_relationship(path) for path in sorted(options.chats.glob("*.txt"))], options.work)
