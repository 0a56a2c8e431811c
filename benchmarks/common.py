"""Chat to fill stores with, timing, and the files that pass to and from a model."""

import csv
import os
import random
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from typing import Any

os.environ.update(ORT_DISABLE_TELEMETRY="1", MEM0_TELEMETRY="False", ANONYMIZED_TELEMETRY="False")

import numpy as np

from zifamem.apps.evaluation.retrieval import locomo_chats

SESSION_TURNS = 30


def read_corpus(path: Path) -> tuple[list[str], Iterator[str]]:
    """Messages to store, and messages that are not among them and never repeat.

    From Synthetic-Persona-Chat or LoCoMo.
    """
    if path.suffix == ".json":
        chats = locomo_chats(path)
        lines = [turn["text"] for chat in chats for turn in chat.turns]
        fresh = [str(question) for chat in chats for question, _ in chat.questions]
    else:
        with path.open(encoding="utf-8") as file:
            text = "\n".join(row["Best Generated Conversation"] for row in csv.DictReader(file))
        unique = list(dict.fromkeys(re.findall(r"(?m)^User \d: (.+)", text)))
        lines, fresh = unique[:-4000], unique[-4000:]
    random.Random(0).shuffle(fresh)
    return lines, (text + f" ({lap})" * bool(lap) for lap in count() for text in fresh)


def chat_of(lines: Sequence[str], size: int, user: object = "u") -> list[dict[str, Any]]:
    """Arguments for `record_turns`: a session every few hours, up to now."""
    start = datetime.now(UTC) - timedelta(hours=4 * (size // SESSION_TURNS + 1))
    return [
        {
            "user_id": user,
            "session_id": at // SESSION_TURNS,
            "speaker": ("user", "agent")[at % 2],
            "text": lines[at % len(lines)] + f" ({at // len(lines)})" * (at >= len(lines)),
            "at": start + timedelta(hours=4 * (at // SESSION_TURNS)),
        }
        for at in range(size)
    ]


def milliseconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return (time.perf_counter() - started) * 1000


def median(action: Callable[[], object], times: int) -> float:
    return float(np.median([milliseconds(action) for _ in range(times)]))


def peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row), "|", flush=True)


def read_answers(folder: Path, pattern: str) -> dict[str, str]:
    """What a model wrote: a line for each id."""
    lines = (line for path in folder.glob(pattern) for line in path.read_text(encoding="utf-8").splitlines())
    return dict(line.strip().split(" ", 1) for line in lines if line.strip())


def write_files(folder: Path, files: dict[str, list[str]]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in files.items():
        (folder / f"{name}.txt").write_text("\n".join(rows), encoding="utf-8")
