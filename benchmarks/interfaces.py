"""Each feature through each interface, on a small and a large store."""

import argparse
import asyncio
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from common import chat_of, median, milliseconds, print_table, read_corpus

# isort: split
from fastapi.testclient import TestClient
from langchain.agents import create_agent
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, HumanMessage
from llama_index.core.base.llms.types import ChatMessage
from mcp import Client, StdioServerParameters

import zifamem_langchain as langchain
import zifamem_llamaindex as llamaindex
from zifamem import ZifaMemory
from zifamem.apps.ui import review_app

_ROUNDS = 60
Timings = Iterator[tuple[str, float]]


def core(memory: ZifaMemory, user: str, fresh: Iterator[str]) -> Timings:
    ids: dict[str, Any] = {"user_id": user, "session_id": "core"}
    run = asyncio.Runner().run
    calls = {
        "record_turn": lambda: memory.record_turn(**ids, speaker="user", text=next(fresh)),
        "arecord_turn": lambda: run(memory.arecord_turn(**ids, speaker="user", text=next(fresh))),
        "recall": lambda: memory.recall(user_id=user, query=next(fresh), top_k=5),
        "arecall": lambda: run(memory.arecall(user_id=user, query=next(fresh), top_k=5)),
        "get_context": lambda: memory.get_context(**ids, query=next(fresh), skip_l1=True).to_prompt(),
        "arrive": lambda: memory.arrive(user_id=user),
    }
    yield from ((name, median(call, _ROUNDS)) for name, call in calls.items())
    yield "get_profile", median(lambda: memory.get_profile(user_id=user), 5)
    yield "timeline", median(lambda: memory.timeline(user_id=user), 3)
    yield "leave", milliseconds(lambda: memory.leave(**ids))
    yield "consolidate", milliseconds(lambda: memory.consolidate(user_id=user))


def wrappers(memory: ZifaMemory, user: str, fresh: Iterator[str], size: int) -> Timings:
    run, ids = asyncio.Runner().run, {"memory": memory, "user_id": user}
    history = langchain.ZifaChatMessageHistory(**ids, session_id="history", window=20)
    history.add_messages([AIMessage("", tool_calls=[{"name": "x", "args": {}, "id": "x"}]) for _ in range(size)])
    step, classic = langchain.ZifaContext(**ids), langchain.ZifaChainMemory(**ids, session_id="history")
    chat = llamaindex.ZifaAgentMemory.from_zifamem(memory, user_id=user, session_id="llama", token_limit=2000)
    retriever, node_retriever = langchain.ZifaRetriever(**ids), llamaindex.ZifaRetriever(**ids)
    model = FakeListChatModel(responses=[next(fresh) for _ in range(200)])
    bare, agent = create_agent(model), create_agent(model, middleware=[langchain.ZifaMemoryMiddleware(**ids)])
    calls = {
        "LangChain history, add": lambda: history.add_message(HumanMessage(next(fresh))),
        "LangChain history, read 20": lambda: history.messages,
        "LangChain `ZifaContext`": lambda: step.invoke(next(fresh)),
        "LangChain `ZifaChainMemory`, load": lambda: classic.load_memory_variables({"input": next(fresh)}),
        "LangChain retriever": lambda: retriever.invoke(next(fresh)),
        "`create_agent` run, no memory": lambda: bare.invoke({"messages": [next(fresh)]}),
        "`create_agent` run, middleware": lambda: agent.invoke({"messages": [next(fresh)]}),
        "LlamaIndex memory, put": lambda: run(chat.aput(ChatMessage(next(fresh)))),
        "LlamaIndex memory, get 60": lambda: run(chat.aget(input=next(fresh))),
        "LlamaIndex retriever": lambda: node_retriever.retrieve(next(fresh)),
    }
    yield from ((name, median(call, _ROUNDS)) for name, call in calls.items())


def programs(memory: ZifaMemory, user: str, fresh: Iterator[str], store: str) -> Timings:
    page = TestClient(review_app(memory, current_user=lambda request: user))
    for path in ("/", "/timeline"):
        yield f"Review page, `{path}`", median(partial(page.get, path), 5)
    command, options = [sys.executable, "-m", "zifamem"], ["--user", user, "--store", store]
    yield "`zifamem recall`", median(lambda: subprocess.check_output([*command, "recall", next(fresh), *options]), 3)

    async def mcp() -> float:
        loop, times = asyncio.get_running_loop(), []
        async with Client(StdioServerParameters(command=command[0], args=[*command[1:], "mcp", *options])) as client:
            for _ in range(_ROUNDS):
                started = loop.time()
                await client.call_tool("recall", {"query": next(fresh)})
                times.append(1000 * (loop.time() - started))
        return sorted(times)[_ROUNDS // 2]

    yield "MCP recall", asyncio.run(mcp())


def data(memory: ZifaMemory, user: str, folder: Path) -> Timings:
    file, doomed = folder / "export.json", iter(memory.list_memories(user_id=user, category="preference", limit=3))
    yield "forget", median(lambda: memory.forget(next(doomed).memory_id), 3)
    sessions = iter(range(3))
    yield "erase_session", median(lambda: memory.erase_session(user_id=user, session_id=str(next(sessions))), 3)
    yield "export_user", milliseconds(lambda: file.write_text(json.dumps(memory.export_user(user))))
    yield "import_file, that export", milliseconds(lambda: memory.import_file(file, f"{user} copy"))
    yield "erase_user", milliseconds(lambda: memory.erase_user(user))
    memory.erase_user(f"{user} copy")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--postgres", help="the URL of a scratch database, to time that too")
    options = parser.parse_args()
    lines, fresh = read_corpus(options.corpus)
    columns = {}
    with tempfile.TemporaryDirectory() as scratch:
        runs = {"600 turns": (f"{scratch}/small.db", 600), "10,000 turns": (f"{scratch}/large.db", 10_000)}
        for name, (store, size) in (
            runs | ({"600 on PostgreSQL": (options.postgres, 600)} if options.postgres else {})
        ).items():
            with ZifaMemory(store=store) as memory:
                memory.record_turns(chat_of(lines, size, user := uuid4().hex))
                memory.flush()
                groups = [
                    core(memory, user, fresh),
                    wrappers(memory, user, fresh, size),
                    programs(memory, user, fresh, store),
                    data(memory, user, Path(scratch)),
                ]
                columns[name] = dict(timing for group in groups for timing in group)
    print_table(
        ["Milliseconds", *columns],
        [[call, *(column[call] for column in columns.values())] for call in columns["600 turns"]],
    )


if __name__ == "__main__":
    main()
