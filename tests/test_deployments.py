"""Forks, poolers, slow indexes and hosted services."""

import multiprocessing
import os
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import httpx
import psycopg
import pytest

from helpers import completion, known, loopback_server, recalled, say
from zifamem import ConfigError, InMemoryStore, OpenAICompatibleProvider, OpenAIEmbedder
from zifamem.background.vector_index import open_index


def needs(variable):
    if not (value := os.environ.get(variable)):
        pytest.skip(f"{variable} names no server")
    return value


def in_forks(work, count=4):
    context = multiprocessing.get_context("fork")
    children = [context.Process(target=work, args=(number,)) for number in range(count)]
    for child in children:
        child.start()
    for child in children:
        child.join(60)
    assert [child.exitcode for child in children] == [0] * count


def test_after_a_fork_each_process_has_its_own_connection_to_a_service():
    def respond(request):
        if "input" in request["json"]:
            return 200, {"data": [{"index": 0, "embedding": [request["port"]]}]}
        return completion(f'{{"port": {request["port"]}}}')

    with loopback_server(respond, keep_alive=True) as (url, _):
        embedder, llm = OpenAIEmbedder(model="any", base_url=url), OpenAICompatibleProvider(model="any", base_url=url)

        def ports():
            return {embedder.embed_query("hi")[0], llm.generate_json(system="", user="")["port"]}

        def child(_):
            assert ports().isdisjoint(parents)

        parents = ports()
        in_forks(child)
        assert ports() == parents


def test_after_a_fork_an_index_server_still_serves_each_process(open_memory, errors):
    memory = open_memory(vectors=needs("ZIFAMEM_TEST_CHROMA"))
    for user in range(4):
        say(memory, f"My boat is number {user}.", "I keep bees.", user=user)
    memory.flush()
    parents = memory._runtime.index.index._collection

    def child(user):
        for _ in range(10):
            assert recalled(memory, "my boat", user=user)[0] == f"My boat is number {user}."
        assert memory._runtime.index.index._collection._client is not parents._client
        assert not errors

    in_forks(child)


@pytest.mark.parametrize("in_memory", [False, True])
def test_a_slow_index_call_holds_up_no_one(open_memory, in_memory):
    index, entered, release = (
        open_index("qdrant:///index", api_key=None, timeout=5),
        threading.Event(),
        threading.Event(),
    )
    memory = open_memory(vectors=index, **{"store": InMemoryStore()} if in_memory else {})
    for user in ("slow", "u"):
        say(memory, "I keep bees.", user=user)
    memory.flush()
    search = index.search

    def stall_once(*arguments):
        index.search = search
        entered.set()
        assert release.wait(30), "the others were held up"
        return search(*arguments)

    index.search = stall_once
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(recalled, memory, "bees", user="slow")
        assert entered.wait(30)
        for user in ("u", "slow"):
            say(memory, "I love figs.", user=user)
            assert recalled(memory, "figs", user=user)[0] == "I love figs."
        release.set()
        assert slow.result()[0] == "I keep bees."
    memory.close()
    index.close()


def test_too_old_a_sqlite_is_refused_at_once(open_memory, sqlite_store, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(ConfigError, match=r"3\.35"):
        open_memory(store=sqlite_store)


@pytest.mark.parametrize("variable", ["ZIFAMEM_TEST_PGBOUNCER", "ZIFAMEM_TEST_POSTGRES"])
def test_a_pooler_or_a_serializable_default_fails_no_turn(open_memory, variable):
    server, name = needs(variable).rpartition("/")[0], f"test_{uuid4().hex}"
    with psycopg.connect(needs("ZIFAMEM_TEST_POSTGRES"), autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        admin.execute(f"ALTER DATABASE {name} SET default_transaction_isolation = serializable")
        memory = open_memory(store=f"{server}/{name}")

        def chat(number):
            say(memory, f"message {number}", user=number % 2)
            memory.get_context(user_id=number % 2, query="what did I say?")

        with ThreadPoolExecutor(6) as pool:
            list(pool.map(chat, range(60)))
        assert [len(memory.list_turns(user_id=user)) for user in range(2)] == [30, 30]
        memory.close()
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def test_chroma_clouds_limits_and_names(open_memory):
    """The stand-in is a real server behind a proxy, which applies what Chroma Cloud's documentation says."""
    real, database = needs("ZIFAMEM_TEST_CHROMA").removeprefix("chroma+"), f"test_{uuid4().hex}"
    httpx.post(f"{real}/api/v2/tenants", json={"name": database}).raise_for_status()
    httpx.post(f"{real}/api/v2/tenants/{database}/databases", json={"name": database}).raise_for_status()

    def respond(request):
        body = request["json"] or {}
        unbounded = request["path"].endswith("/get") and not body.get("limit")
        if unbounded or max(len(body.get("ids") or ()), body.get("n_results") or 0, body.get("limit") or 0) > 300:
            return 422, {"error": "ChromaError", "message": "Quota exceeded"}
        reply = httpx.request(request["method"], real + request["path"], json=request["json"])
        answer = reply.json()
        if isinstance(answer, dict) and "configuration_json" in answer:
            answer["configuration_json"] |= {"hnsw": None, "spann": {"space": "cosine"}}
        return reply.status_code, answer

    with loopback_server(respond) as (url, requests):
        memory = open_memory(vectors=f"chroma+{url}?tenant={database}&database={database}")
        memory.record_turns(
            {"user_id": "u", "session_id": "s", "speaker": "agent", "text": f"line {n}"} for n in range(320)
        )
        assert memory.flush() == []
        assert recalled(memory, "line 7", top_k=200)
        assert memory._runtime.index.index.count(1) == 320
        assert f"/tenants/{database}/databases/{database}/" in requests[-1]["path"]
        memory.close()


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("qdrant+https://localhost/prefix", "https://localhost:443/prefix"),
        ("qdrant+https://localhost:7000/prefix", "https://localhost:7000/prefix"),
        ("qdrant+http://localhost", "http://localhost:6333"),
    ],
)
def test_a_qdrant_url_goes_to_the_port_that_it_means(url, address):
    index = open_index(url, api_key=None, timeout=1)  # it connects only when it is attached
    assert index._client()._client.rest_uri == address
    index.close()


def test_changing_a_result_changes_no_later_one(memory):
    memory.remember(user_id="u", text="User keeps bees", metadata={"tags": ["a"]})
    say(memory, "A: The bees are out early.", metadata={"tags": ["a"]})
    for _ in range(2):
        for found in memory.recall(user_id="u", query="bees"):
            tags = (found.memory or found.turn).metadata["tags"]
            assert tags == ["a"]
            tags.append("b")


def test_the_command_line_prints_any_text_in_any_encoding(open_memory, sqlite_store):
    memory = open_memory(store=sqlite_store)
    memory.remember(user_id="u", text="User keeps 蜜蜂 🐝 \u202esgif")
    command = [sys.executable, "-m", "zifamem", "inspect", "--user", "u", "--store", sqlite_store]
    shown = [
        subprocess.run(
            command, env=os.environ | {"PYTHONIOENCODING": name}, capture_output=True, check=True
        ).stdout.decode(name)
        for name in ("cp1252", "utf-8")
    ]
    assert "User keeps" in shown[0]
    assert "蜜蜂 🐝 sgif" in shown[1]
    assert len(known(memory)) == 1
