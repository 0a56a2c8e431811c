"""Read the invented chats that come with queries, and put any chat in a store."""

import re
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

from zifamem import ZifaMemory
from zifamem.apps.evaluation.retrieval import BenchmarkChat


def own_chat(path: Path) -> tuple[BenchmarkChat, list[set[str]]]:
    """With, for each query, the turns that a reply could do without but would be better for."""
    turns, questions, extras, day = [], [], [], datetime.now(UTC)
    for line in path.read_text(encoding="utf-8").splitlines():
        if line.startswith("# "):
            day = datetime.fromisoformat(f"{line[2:12]}T{line[13:] or '12:00'}Z")
        elif match := re.fullmatch(r"\? (.+?) ->([\d ]*)\+?([\d ]*)", line):
            questions.append((match[1], set(match[2].split())))
            extras.append(set(match[3].split()))
        elif match := re.fullmatch(r"(\d+) ([^:]+): (.+)", line):
            named = match[2] not in ("user", "agent")
            speaker = ("user" if not turns or turns[0]["name"] == match[2] else "agent") if named else match[2]
            ids = {"user_id": "u", "session_id": str(day), "turn_id": match[1]}
            turns.append({**ids, "speaker": speaker, "name": match[2] if named else None, "text": match[3], "at": day})
    return BenchmarkChat(turns, questions, day + timedelta(1)), extras


def filled(store: Path, chat: BenchmarkChat, start_from: Path | None = None) -> Path:
    """Stores are kept between runs. Delete them after changing the extractor."""
    if not store.exists():
        if start_from:
            shutil.copy(start_from, store)
        with ZifaMemory(store=store, background=False) as memory:
            memory.record_turns(chat.turns)
            memory.flush()
    return store
