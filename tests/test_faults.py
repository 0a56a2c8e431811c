import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from helpers import FaultyEmbedder, known, loopback_server, memory_about, recalled, run_python, say
from zifamem import ConfigError, EmbeddingError, ZifaMemory

KILLER = """
import os, random, signal, time
from zifamem import ZifaMemory
store, rng = sys.argv[1], random.Random(0)
with ZifaMemory(store=store, background=False) as warm:
    warm.record_turn(user_id="warm", session_id=0, speaker="user", text="I keep bees.")
first_write = 0
for round in range(200):
    ready, tell = os.pipe()
    if not (child := os.fork()):
        memory = ZifaMemory(store=store)
        os.write(tell, b".")
        for step in range(1000):
            session = f"{round}-{step}"
            turn = {"user_id": round % 7, "session_id": session, "speaker": "user"}
            memory.record_turns([turn | {"text": "I keep bees."}, turn | {"text": f"I'm {20 + step % 9} years old."}])
            os.write(1, f"{round % 7} {session}\\n".encode())
            os.write(tell, b".")
            memory.end_session(user_id=round % 7, session_id=session)
    os.close(tell)
    os.read(ready, 1)
    # Kills are timed by the writer's own pace, so that a slow machine tests the same moments.
    if round % 4 == 0:
        began = time.monotonic()
        os.read(ready, 1)
        first_write = time.monotonic() - began
    time.sleep(rng.uniform(0, 1.2) * min(first_write, 0.25))
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    os.close(ready)
"""


def test_killing_writers_200_times_loses_no_acknowledged_turn_and_leaves_nothing_half_made(open_memory, store):
    acknowledged = {tuple(line.split()) for line in run_python(KILLER, store).splitlines()}
    assert len(acknowledged) >= 50
    memory, stored = open_memory(), set()
    for user in map(str, range(7)):
        for agent in memory.export_user(user)["agents"]:
            sessions = [conversation["session_id"] for conversation in agent["conversations"]]
            assert [turn["session_id"] for turn in agent["turns"]] == [
                session for session in sessions for _ in range(2)
            ]
            assert all(item["digest"]["turns"] == 2 for item in agent["conversations"] if item["closed"])
            assert sum(len(item["evidence"]) for item in agent["memories"]) == len(agent["turns"])
            assert len(known(memory, user)) == 2
            stored |= {(user, session) for session in sessions}
    assert acknowledged <= stored


def test_a_full_disk_is_a_clear_error_and_loses_nothing(sqlite_store):
    code = """
import resource, signal
from helpers import *
from zifamem import StoreError, ZifaMemory
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
memory, kept = ZifaMemory(store=sys.argv[1], background=False), []
resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, resource.RLIM_INFINITY))
try:
    for number in range(500):
        kept.append(say(memory, f"the heron, sighting {number}").text)
except StoreError:
    print(said(memory) == kept != [], bool(recalled(memory, "heron")))
resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
print(say(memory, "room again").text)
"""
    assert run_python(code, sqlite_store) == "True True\nroom again\n"


@pytest.mark.parametrize("from_the_start", [False, True])
def test_a_failing_embedder_loses_nothing_and_is_caught_up_with(open_memory, errors, caplog, from_the_start):
    embedder = FaultyEmbedder()
    embedder.failing = from_the_start
    memory = open_memory(embedder=embedder)
    embedder.failing = True
    say(memory, "I'm allergic to shellfish.")
    assert recalled(memory, "shellfish") == ["User is allergic to shellfish"]
    assert [job.kind for job in memory.flush()] == ["embed"]
    assert all(isinstance(error, EmbeddingError) for error in errors)
    assert "Embedding failed" in caplog.text
    assert "shellfish" not in caplog.text + str(memory.pending_work())
    errors.clear()
    embedder.failing = False
    assert memory.flush() == []
    assert recalled(memory, "prawns") == ["User is allergic to shellfish"]


@pytest.mark.parametrize("other", [slice(16), slice(200, 400)], ids=["another size", "the same size"])
def test_another_embedder_is_refused_until_a_reindex_which_resumes(open_memory, errors, other):
    old = open_memory(embedder=FaultyEmbedder(slice(184)))
    say(old, "I play the violin.")
    embedder = FaultyEmbedder(other)
    with pytest.raises(ConfigError, match="on_embedder_change='reindex'"):
        open_memory(embedder=embedder)
    with open_memory(embedder=embedder, on_embedder_change="reindex") as cut_short:
        assert recalled(cut_short, "violin")

    # A process that still has the old embedder loses nothing, and mixes nothing in.
    say(old, "I keep bees.")
    with pytest.raises(ConfigError):
        recalled(old, "bees")
    memory = open_memory(embedder=embedder)
    assert memory.reindex() == []
    assert {"I play the violin.", "I keep bees."} <= set(embedder.texts)
    assert recalled(memory, "bees")[0] == "I keep bees."


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def chroma_server(port, folder):
    command = [
        Path(sys.executable).with_name("chroma"),
        "run",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--path",
        folder,
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(300):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield
        finally:
            server.kill()


def test_a_vector_server_that_goes_down_and_comes_back_full_or_empty(open_memory, errors):
    port = free_port()
    with chroma_server(port, "first"):
        memory, neighbour = (
            open_memory(vectors=f"chroma+http://127.0.0.1:{port}", **store) for store in ({}, {"store": "other.db"})
        )
        count = memory._runtime.index.index.count
        say(memory, "I'm allergic to shellfish.", "I play the violin.")
        say(neighbour, "I play the tuba.")
        assert memory.flush() == neighbour.flush() == []
        assert (count(1), recalled(neighbour, "music")) == (4, ["I play the tuba."])
        neighbour.close()

    assert recalled(memory, "prawns") == ["User is allergic to shellfish"]
    memory.forget(memory_about(memory, "shellfish").memory_id)
    assert memory.flush() != []
    errors.clear()
    for folder in ("first", "empty"):
        with chroma_server(port, folder):
            assert memory.flush() == []
            assert count(1) == 2
    memory.close()


@pytest.mark.parametrize("scheme", ["chroma+http", "qdrant+http"])
def test_a_vector_server_that_hangs_holds_up_one_call_at_most(open_memory, errors, scheme):
    released = threading.Event()
    with loopback_server(lambda request: released.wait(30) and (500, {})) as (url, requests):
        memory = open_memory(vectors=url.replace("http", scheme), vectors_timeout=0.3)
        say(memory, "I'm allergic to shellfish.")
        for _ in range(3):
            assert recalled(memory, "prawns") == ["User is allergic to shellfish"]
        assert len(requests) == len(errors) == 1
        released.set()
    errors.clear()


def test_what_is_sent_to_a_qdrant_server(open_memory):
    def respond(request):
        path = request["path"].partition("?")[0]
        done = {"operation_id": 1, "status": "completed"}
        if path.endswith("/query"):
            result = {"points": [{"id": point, "version": 1, "score": 0.5} for point in uploaded]}
        else:
            result = {"exists": False} if path.endswith("/exists") else True if path.count("/") == 2 else done
            uploaded.extend(request["json"]["batch"]["ids"] if path.endswith("/points") else [])
        return 200, {"result": result, "status": "ok", "time": 0}

    uploaded = []
    with loopback_server(respond) as (url, requests), pytest.warns(UserWarning, match="insecure"):
        memory = open_memory(vectors=url.replace("http", "qdrant+http"), vectors_api_key="sesame")
        say(memory, "I'm allergic to shellfish.", user="mira")
        memory._runtime.worker.finish([memory._runtime.index.job])
        assert recalled(memory, "prawns", user="mira")
        memory.close()
    bodies = {request["path"].partition("?")[0].split("/", 3)[-1]: request["json"] for request in requests}
    indexes = {
        body["field_name"]: body["field_schema"]
        for request in requests
        if "field_name" in (body := request["json"] or {})
    }
    assert indexes == {"tenant": {"type": "keyword", "is_tenant": True}, "record": "integer"}
    assert bodies["points/query"]["filter"]["must"] == [{"key": "tenant", "match": {"value": "1"}}]
    assert {request["headers"]["api-key"] for request in requests} == {"sesame"}
    assert not any(
        word in str([(request["path"], request["json"]) for request in requests]) for word in ("shellfish", "mira")
    )


def test_nul_and_lone_surrogates(memory):
    turn = say(memory, "I keep\0 bees \ud83d", metadata={"raw": "\0\ud83d"}, turn_id="t")
    assert memory.list_turns(user_id="u") == [turn]
    assert (turn.text, turn.metadata) == ("I keep\ufffd bees \ufffd", {"raw": "\0\ud83d"})
    assert recalled(memory, "bees\0\ud83d")
    with pytest.raises(ValueError, match="NUL"):
        say(memory, "hi", user="a\0")


def test_there_is_no_connection_attempt_and_no_thread_is_left(monkeypatch, sqlite_store):
    attempts = []
    for name in ("connect", "connect_ex", "sendto"):
        monkeypatch.setattr(socket.socket, name, lambda *args: attempts.append(args))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *args, **options: attempts.append(args))
    threads = threading.active_count()
    for number in range(100):
        vectors = {0: "chroma:///chroma", 1: "qdrant:///qdrant"}.get(number, "builtin")
        with ZifaMemory(store=sqlite_store, vectors=vectors) as memory:
            say(memory, "I keep bees.", session=number)
            assert recalled(memory, "bees")
    assert attempts == []
    assert threading.active_count() <= threads
