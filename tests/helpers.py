"""Shorthand for tests, and the scripted parts: the clock and faults."""

import asyncio
import json
import subprocess
import sys
import threading
import time
from contextlib import asynccontextmanager, contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from zifamem.embedding.encoder import shared_encoder

ROOT = Path(__file__).parent.parent
START = datetime(2026, 3, 4, 12, tzinfo=UTC)  # a Wednesday


class Clock:
    def __init__(self):
        self.now = START

    def __call__(self):
        return self.now

    def advance(self, **length):
        self.now += timedelta(**length)


class FaultyEmbedder:
    """The real encoder, as an outside embedder that can be made to fail, stall or give other vectors."""

    def __init__(self, keep=slice(None)):
        self.keep, self.failing, self.delay, self.texts = keep, False, 0, []
        self.threads = set()

    def embed_documents(self, texts):
        self.threads.add(threading.current_thread())
        time.sleep(self.delay)
        if self.failing:
            raise ConnectionError(f"could not embed {texts}")
        self.texts += texts
        return [shared_encoder(None).encode(text).vector[self.keep].tolist() for text in texts]

    def embed_query(self, text):
        return self.embed_documents([text])[0]


@asynccontextmanager
async def ticking(embedder):
    """Fails if the embedder is called on the event loop's thread, and slows it to show that the loop keeps running."""
    ticks = []

    async def tick():
        while True:
            ticks.append(len(embedder.texts))
            await asyncio.sleep(0.005)

    embedder.delay, embedder.threads = 0.05, set()
    ticker = asyncio.create_task(tick())
    yield
    ticker.cancel()
    assert embedder.threads
    assert threading.current_thread() not in embedder.threads
    assert len(set(ticks)) > 1


def say(memory, *texts, user="u", session="s", speaker="user", **options):
    """Record each text, as the agent if it starts with "A: ". Returns the last turn."""
    for text in texts:
        by = "agent" if text.startswith("A: ") else speaker
        turn = memory.record_turn(
            user_id=user, session_id=session, speaker=by, text=text.removeprefix("A: "), **options
        )
    return turn


def worry_about_debt(memory, clock):
    """Enough conversations on one subject for consolidation to notice it."""
    for text in (
        "I feel awful about the debt.",
        "The debt makes me so miserable.",
        "I cried over the debt again.",
        "So sad and scared about the debt.",
        "Ugh, I hate the debt, it's horrible.",
    ):
        say(memory, text, session=text)
        memory.end_session(user_id="u", session_id=text)
        clock.advance(days=2)


def known(memory, user="u", **filters):
    return [item.text for item in memory.list_memories(user_id=user, **filters)]


def memory_about(memory, word, user="u", **filters):
    (found,) = [item for item in memory.list_memories(user_id=user, **filters) if word.lower() in item.text.lower()]
    return found


def recalled(memory, query, user="u", **options):
    return [found.text for found in memory.recall(user_id=user, query=query, **options)]


def prompt(memory, query, user="u", **options):
    return memory.get_context(user_id=user, query=query, **options).to_prompt()


def said(memory, user="u", **options):
    return [turn.text for turn in memory.list_turns(user_id=user, **options)]


def run_python(code, *arguments, **options):
    script = f"import sys; sys.path.insert(0, {str(ROOT / 'tests')!r})\n{code}"
    done = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@contextmanager
def loopback_server(respond, keep_alive=False):
    """`respond(request)` gives (status, JSON body) and perhaps headers. Yields the URL, and the requests as dicts."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1" if keep_alive else "HTTP/1.0"

        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = {"method": self.command, "path": self.path, "headers": self.headers}
            request |= {"json": json.loads(body or "null"), "port": self.client_address[1]}
            requests.append(request)
            status, reply, *headers = respond(request)
            encoded = json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(encoded)))
            for name, value in dict(*headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(encoded)

        do_GET = do_POST = do_PUT = do_DELETE = answer

        def log_message(self, *args):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.handle_error = lambda *args: None  # a client that timed out has hung up
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}", requests
    finally:
        server.shutdown()
        server.server_close()


def completion(content, finish_reason="stop", **message):
    choice = {
        "index": 0,
        "finish_reason": finish_reason,
        "message": {"role": "assistant", "content": content, **message},
    }
    return 200, {"id": "1", "object": "chat.completion", "created": 0, "model": "scripted", "choices": [choice]}
