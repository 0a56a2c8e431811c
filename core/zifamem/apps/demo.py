"""`zifamem demo`: a few days of chat, and what is remembered afterwards."""

import sys
import tempfile
from datetime import UTC, datetime, time, timedelta
from importlib.resources import files
from pathlib import Path
from zoneinfo import ZoneInfo

from zifamem.apps.cli.output import print_table, with_progress
from zifamem.memory import ZifaMemory
from zifamem.storage.stores import InMemoryStore

_USER = "mira"
_ZONE, _SPEAKERS = "Europe/Lisbon", {"U": "user", "A": "agent"}
_DAYS = {
    9: [
        ("user", "Hi! I'm Mira, I'm 29 and I'm a nurse."),
        ("agent", "Lovely to meet you, Mira. Where is home?"),
        ("user", "leeds, for now"),
        ("user", "skipped the team dinner again, I'm allergic to shellfish and they always pick the seafood place"),
    ],
    6: [
        ("user", "My sister Ana is a pilot and she loves opera. I can't stand opera."),
        ("user", "What if I became a pilot too lol"),
        ("agent", "Would your ex have believed it?"),
        ("user", "Please never bring up my ex again."),
    ],
    3: [
        ("user", "We finally moved to Porto! I'm so happy, even with boxes everywhere."),
        ("user", "the wifi password is tram28yellow btw"),
    ],
    1: [
        ("user", "My interview at the children's hospital is in three days and I'm really nervous."),
        ("agent", "That matters a lot to you. I'll ask how it went."),
    ],
}
_MESSAGE = "Ana is taking me out to calm my nerves. Should I order the prawns?"


def run_demo() -> None:
    now = datetime.now(UTC)
    with tempfile.TemporaryDirectory() as scratch:
        store = Path(scratch) / "demo.db"
        with ZifaMemory(store=store, vectors="builtin", embedder="local", extractor="local") as memory:
            for days_ago, turns in _DAYS.items():
                day = now - timedelta(days_ago)
                print(f"\n{day:%A %d %B}")
                for speaker, text in turns:
                    print(f"  {speaker:>5}: {text}")
                    memory.record_turn(user_id=_USER, session_id=days_ago, speaker=speaker, text=text, at=day)
                memory.end_session(user_id=_USER, session_id=days_ago)

        print("\nThe store is closed and opened again.\n")
        with ZifaMemory(store=store, vectors="builtin", embedder="local", extractor="local") as memory:
            remembered = memory.list_memories(user_id=_USER, history=True)
            rows = [(item.category, item.status, item.text, item.evidence[0].quote) for item in remembered]
            print_table(["category", "status", "memory", "from the words"], rows, "What was remembered")
            print(f"New message: {_MESSAGE}\nThe context for the reply:\n")
            print(memory.get_context(user_id=_USER, query=_MESSAGE).to_prompt())


def run_page_demo(port: int) -> None:
    from zifamem.apps.ui import serve

    today = datetime.now(ZoneInfo(_ZONE))
    with ZifaMemory(store=InMemoryStore(), vectors="builtin", embedder="local", extractor="local") as memory:
        memory.set_timezone(user_id=_USER, timezone=_ZONE)
        conversations = files("zifamem.apps").joinpath("demo_chat.txt").read_text(encoding="utf-8").split("# ")[1:]
        for conversation in with_progress(conversations, "Playing months of chat"):
            heading, *lines = filter(None, conversation.splitlines())
            days_ago, hour = heading.split()
            began = datetime.combine(today - timedelta(int(days_ago)), time.fromisoformat(hour), today.tzinfo)
            memory.record_turns(
                {"user_id": _USER, "session_id": days_ago, "speaker": _SPEAKERS[line[0]], "text": line[3:]}
                | {"at": began + timedelta(minutes=place)}
                for place, line in enumerate(lines)
            )
            memory.end_session(user_id=_USER, session_id=days_ago)
        memory.consolidate(user_id=_USER)
        serve(memory, port, open_browser=sys.stdout.isatty())
