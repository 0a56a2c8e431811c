"""Many users in one store, and many processes on PostgreSQL."""

import argparse
import multiprocessing
import random
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from uuid import uuid4

from common import chat_of, median, peak_megabytes, print_table, read_corpus

# isort: split
from sqlalchemy import insert, literal, select

from zifamem import ZifaMemory
from zifamem.storage import schema

_TURNS, _WORKERS, _WRITES = 100, 8, 250


def clone_first_user(memory: ZifaMemory, users: int) -> None:
    """Copy user 0's rows, vectors and all, since a million turns would take the encoder most of an hour."""
    pairs = schema.pairs
    with memory._runtime.database.transaction(write=True) as connection:
        first = connection.execute(select(pairs)).one()._asdict()
        connection.execute(insert(pairs), [first | {"id": user + 1, "user_id": str(user)} for user in range(1, users)])
        for table in (schema.conversations, schema.turns, schema.memories, schema.provenance, schema.cues):
            copies = {"pair": pairs.c.id} | (
                {"memory_id": table.c.memory_id + literal("-") + pairs.c.user_id} if table is schema.memories else {}
            )
            rows = select(*(copies.get(column.name, column) for column in table.c)).join_from(
                pairs, table, table.c.pair == 1
            )
            connection.execute(
                insert(table).from_select(list(table.c), rows.where(pairs.c.id > 1).order_by(pairs.c.id))
            )


def serve(store: str, users: int, corpus: Path) -> list[float]:
    """Recall for a user who is cached and one who isn't, after visiting many so that the cache is full."""
    (_, fresh), rng = read_corpus(corpus), random.Random(0)
    with ZifaMemory(store=store, background=False) as memory:

        def uncached() -> None:
            memory._runtime.ledgers.working_sets.drop((user := str(rng.randrange(users)), "default"))
            memory.recall(user_id=user, query=next(fresh))

        cold = median(uncached, 3000)
        return [median(lambda: memory.recall(user_id=0, query=next(fresh)), 500), cold, peak_megabytes()]


def write(store: str, run: str, worker: int, texts: list[str]) -> None:
    with ZifaMemory(store=store) as memory:
        for at, text in enumerate(texts):
            ids = {"user_id": f"{run}-{at % 4}", "session_id": f"{worker}-{at // 20}"}
            memory.record_turn(**ids, speaker="user", text=text, turn_id=f"{worker}-{at}")
            memory.get_context(**ids, query=text)
            if at % 20 == 19:
                memory.end_session(**ids)
        assert memory.flush() == []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--users", type=int, default=10_000)
    parser.add_argument("--postgres", help="the URL of a scratch database, for the eight processes")
    options = parser.parse_args()
    (lines, _), spawn, rows = read_corpus(options.corpus), multiprocessing.get_context("spawn"), []
    with tempfile.TemporaryDirectory() as scratch:
        for users in (1, options.users):
            store = Path(scratch) / f"{users}.db"
            with ZifaMemory(store=store, background=False) as memory:
                memory.record_turns(chat_of(lines, _TURNS, user=0))
                if users > 1:
                    clone_first_user(memory, users)
            with ProcessPoolExecutor(1, spawn) as pool:
                rows.append(
                    [
                        f"{users:,}",
                        f"{users * _TURNS:,}",
                        store.stat().st_size / 1e6,
                        *pool.submit(serve, str(store), users, options.corpus).result(),
                    ]
                )
    print_table(["Users", "Turns", "File, MB", "Recall, cached", "Recall, not cached", "Peak MB"], rows)
    if options.postgres:
        run, started = uuid4().hex, time.perf_counter()
        with ProcessPoolExecutor(_WORKERS, spawn) as pool:
            for done in [
                pool.submit(write, options.postgres, run, worker, lines[worker * _WRITES :][:_WRITES])
                for worker in range(_WORKERS)
            ]:
                done.result()
        seconds = time.perf_counter() - started
        with ZifaMemory(store=options.postgres) as memory:
            kept = sum(len(memory.list_turns(user_id=f"{run}-{user}")) for user in range(4))
        print(
            f"{_WORKERS} processes wrote {_WORKERS * _WRITES} turns to 4 users in {seconds:.0f} s; {kept} are stored."
        )


if __name__ == "__main__":
    main()
