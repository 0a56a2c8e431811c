"""Commands that look after a store."""

import contextlib
import dataclasses
import signal
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import typer

from zifamem.apps.cli.options import Agent, AnyUser, AsJson, Config, Store, given_settings, open_memory
from zifamem.apps.cli.output import print_json, print_table, working
from zifamem.records.errors import InvalidInputError, StoreError, ZifaMemError, describe

app = typer.Typer()


@app.command()
def consolidate(
    user: AnyUser = None, agent: Agent = "default", store: Store = None, config: Config = None, as_json: AsJson = False
) -> None:
    """Consolidate one user's memory, or everyone's that is due."""
    with open_memory(store, config) as memory, working("Consolidating"):
        done = (
            [memory.consolidate(user_id=user, agent_id=agent)]
            if user is not None
            else list(memory.consolidate_due().values())
        )
    return _print_totals(done, as_json)


@app.command()
def relearn(user: AnyUser = None, store: Store = None, config: Config = None, as_json: AsJson = False) -> None:
    """Read one user's stored turns again with today's model, or everyone's. Pins, corrections and withdrawals stay."""
    with open_memory(store, config) as memory, working("Relearning"):
        done = memory.relearn(user_id=user)
        if user is not None and not done:
            raise InvalidInputError(f"This store has no user {user!r}.")
    return _print_totals(list(done.values()), as_json)


def _print_totals(done: Sequence[Any], as_json: bool) -> None:
    totals = Counter({"pairs": len(done)})
    for result in done:
        totals.update(dataclasses.asdict(result))
    return print_json(totals) if as_json else print_table(list(totals), [list(totals.values())])


@app.command()
def reindex(store: Store = None, config: Config = None, as_json: AsJson = False) -> None:
    """Embed everything again with the configured embedder, and refill the index. Run it again to resume."""
    with working("Embedding"), open_memory(store, config, on_embedder_change="reindex") as memory:
        left = memory.reindex()
    if left:
        raise StoreError(f"{len(left)} jobs are not done ({left[0].error}). Run this again to resume.")
    return print_json({"pending": 0}) if as_json else print("Reindexed.")


@app.command()
def worker(
    once: bool = typer.Option(False, "--once", help="Do what is waiting, then exit."),
    store: Store = None,
    config: Config = None,
) -> None:
    """Do the background work, for apps that set background=false."""
    with open_memory(store, config, background=False) as memory:
        if not once:
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
            with contextlib.suppress(KeyboardInterrupt):
                memory.run_worker()
        elif left := memory.flush():
            raise StoreError(f"{len(left)} jobs are not done ({left[0].error}).")


@app.command()
def doctor(store: Store = None, config: Config = None, as_json: AsJson = False) -> None:
    """Check the configuration, the model, the store, the index and pending work."""
    findings = list(_examine(store, config))
    if as_json:
        print_json([dict(zip(("check", "ok", "detail"), finding, strict=True)) for finding in findings])
    else:
        print_table(
            ["check", "state", "detail"], [(check, "ok" if ok else "PROBLEM", detail) for check, ok, detail in findings]
        )
    raise typer.Exit(0 if all(ok for _, ok, _ in findings) else 1)


def _examine(store: str | None, config: Path | None) -> Iterator[tuple[str, bool, str]]:
    from zifamem.config import load_settings
    from zifamem.embedding.encoder import shared_encoder

    check = "config"
    failures: list[Exception] = []
    try:
        settings = load_settings(given_settings(store, config))
        index = settings.vectors.partition(":")[0]
        yield (
            check,
            True,
            f"embedder {settings.embedder}, extractor {settings.extractor}, vectors {index}",
        )
        check = "model"
        shared_encoder(settings.model_dir)
        yield check, True, "loaded"
        check = "store"
        with open_memory(store, config, on_error=failures.append) as memory:
            yield check, True, f"{len(memory.list_users())} users"
            yield "embedder and index", not failures, "; ".join(map(describe, failures)) or "reachable"
            jobs = memory.pending_work()
            waiting = Counter(
                job.kind.partition(":")[0] + (f" (failing: {job.error})" if job.error else "") for job in jobs
            )
            yield (
                "pending work",
                not any(job.error for job in jobs),
                ", ".join(f"{count} {kind}" for kind, count in waiting.items()) or "none",
            )
    except ZifaMemError as error:
        yield check, False, str(error)
