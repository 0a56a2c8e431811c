"""Throughput and latency of many async chats at once, each a user's, through one ZifaMemory."""

import argparse
import asyncio
import tempfile
import time
from pathlib import Path
from uuid import uuid4

import numpy as np

from common import read_corpus
from zifamem import ZifaMemory


async def chat(memory: ZifaMemory, user: str, lines: list[str]) -> list[float]:
    """Seconds for each chat turn: record the user, get the context, record the reply."""
    seconds = []
    for said, reply in zip(lines[::2], lines[1::2], strict=False):
        started = time.perf_counter()
        await memory.arecord_turn(user_id=user, session_id="now", speaker="user", text=said)
        context = await memory.aget_context(user_id=user, session_id="now", query=said)
        await memory.arecord_turn(user_id=user, session_id="now", speaker="agent", text=reply, used=context.memory_ids)
        seconds.append(time.perf_counter() - started)
    return seconds


async def measure(store: str, lines: list[str], chats: int, history: int, turns: int) -> str:
    each = history + 2 * turns
    users = {uuid4().hex: lines[at * each : (at + 1) * each] for at in range(chats)}
    async with ZifaMemory(store=store) as memory:
        memory.record_turns(
            {"user_id": user, "session_id": "past", "speaker": "agent" if at % 2 else "user", "text": text}
            for user, own in users.items()
            for at, text in enumerate(own[:history])
        )
        memory.flush()
        started = time.perf_counter()
        seconds = np.concatenate(
            await asyncio.gather(*(chat(memory, user, own[history:]) for user, own in users.items()))
        )
        rate = len(seconds) / (time.perf_counter() - started)
        for user in users if "://" in store else ():
            memory.erase_user(user)
    median, worst = np.percentile(seconds * 1000, [50, 99])
    return f"{rate:.0f} chat turns a second; median {median:.0f} ms, p99 {worst:.0f} ms"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--postgres", help="the URL of a scratch database")
    parser.add_argument("--chats", type=int, default=32)
    options = parser.parse_args()
    corpus, _ = read_corpus(options.corpus)
    with tempfile.TemporaryDirectory() as folder:
        for name, url in (("SQLite", f"{folder}/memory.db"), ("PostgreSQL", options.postgres)):
            if url:
                print(f"{name}: {asyncio.run(measure(url, corpus, options.chats, history=100, turns=20))}")
