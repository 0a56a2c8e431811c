"""The table of pending work. A job is a kind of work on one pair, and is leased by one worker at a time."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from functools import cache

from sqlalchemy import Connection, case, delete, func, select, update

from zifamem.storage import schema
from zifamem.storage.database import upsert
from zifamem.storage.prepared import Prepared

LEASE_SECONDS = 120
_work = schema.work.c


class Job(StrEnum):
    """The kinds of work. Each outside index has one more, named for it."""

    EMBED = "embed"
    CLOSE = "close"
    REFINE = "refine"
    CONSOLIDATE = "consolidate"
    BLOCK = "block"
    RETAIN = "retain"
    SCRUB = "scrub"
    COMPACT = "compact"


@dataclass(frozen=True, slots=True)
class PendingWork:
    kind: str
    pair: int
    due_at: datetime
    requests: int  # rises with each request, so that one made while the job runs is not lost
    attempts: int
    leased_until: float  # real time, whatever clock the app injected
    error: str | None


def request(connection: Connection, kind: str, pair: int, due_at: datetime) -> None:
    """Have the job run by `due_at`, unless it is waiting out a failure."""
    job = {"kind": str(kind), "pair": pair, "due_at": due_at, "requests": 0, "attempts": 0, "leased_until": 0}
    _request_statement(connection.dialect.name)(connection, job)


@cache
def _request_statement(dialect: str) -> Prepared:
    statement = upsert(dialect, schema.work)
    sooner = (_work.attempts == 0) & (statement.excluded.due_at < _work.due_at)
    changes = {"requests": _work.requests + 1, "due_at": case((sooner, statement.excluded.due_at), else_=_work.due_at)}
    return Prepared(statement.on_conflict_do_update(index_elements=["kind", "pair"], set_=changes))


def pending(
    connection: Connection,
    kinds: Collection[str] | None = None,
    *,
    due_by: datetime | None = None,
    limit: int | None = None,
) -> list[PendingWork]:
    statement = select(schema.work).order_by(_work.due_at).limit(limit)
    if kinds is not None:
        statement = statement.where(_work.kind.in_(kinds))
    if due_by is not None:
        statement = statement.where(_work.due_at <= due_by)
    return [PendingWork(*row) for row in connection.execute(statement)]


def set_aside(connection: Connection) -> list[PendingWork]:
    """Each stretch of turns that the LLM kept failing on. Nothing retries these unasked."""
    columns = schema.conversations.c
    statement = select(columns.pair, columns.last_at, columns.set_aside).where(schema.HAS_SET_ASIDE)
    return [
        PendingWork("set aside", pair, at, 0, 0, 0, f"{why} Call relearn to try those turns again.")
        for pair, at, stretches in connection.execute(statement)
        for _, _, why in stretches
    ]


def next_due(connection: Connection, kinds: Collection[str]) -> datetime | None:
    due_at: datetime | None = connection.scalar(select(func.min(_work.due_at)).where(_work.kind.in_(kinds)))
    return due_at


def is_free(job: PendingWork, patience: float) -> bool:
    return job.leased_until - LEASE_SECONDS + patience < time.time()


def lease(connection: Connection, job: PendingWork, patience: float) -> PendingWork | None:
    """The job as it now stands, or None if it is done or someone else took it in the last `patience` seconds."""
    now = time.time()
    statement = update(schema.work).filter_by(kind=job.kind, pair=job.pair)
    statement = statement.where(_work.leased_until < now + LEASE_SECONDS - patience)
    row = connection.execute(statement.values(leased_until=now + LEASE_SECONDS).returning(*_work)).first()
    return PendingWork(*row) if row else None


def release(connection: Connection, job: PendingWork, *, again_at: datetime | None, error: str | None = None) -> None:
    """End the lease. The job is done unless `again_at` is given or it was requested again meanwhile."""
    ours = {"kind": job.kind, "pair": job.pair, "leased_until": job.leased_until}
    if again_at is None:
        connection.execute(delete(schema.work).filter_by(**ours, requests=job.requests))
    elif error:
        connection.execute(update(schema.work).filter_by(**ours).values(due_at=again_at))
    else:
        connection.execute(update(schema.work).filter_by(**ours, requests=job.requests).values(due_at=again_at))
    changes = {"leased_until": 0, "error": error, "attempts": job.attempts + 1 if error else 0}
    connection.execute(update(schema.work).filter_by(**ours).values(**changes))
