"""When pending work is done: after a write, on opening, on `flush` and on closing."""

import os
from collections.abc import Collection, Mapping
from datetime import timedelta

from zifamem.background.indexing import IndexFollower
from zifamem.background.worker import Handler, Worker
from zifamem.records.clock import Clock
from zifamem.storage import work
from zifamem.storage.database import Database
from zifamem.storage.ledger import Ledger
from zifamem.storage.work import Job, PendingWork

# Index writes wait this long, so that a chat's turns go in batches. Recall doesn't wait for them.
_INDEX_DELAY = timedelta(seconds=2)
_VECTOR_SECONDS = 3  # how long an erasure waits for another worker to bring the vectors up to date


class Backlog:
    def __init__(self, database: Database, worker: Worker, index: IndexFollower | None, clock: Clock) -> None:
        self._database = database
        self._worker = worker
        self._index = index
        self._clock = clock
        self._process = os.getpid()

    def register(self, handlers: Mapping[Job, Handler]) -> None:
        self._worker.handlers.update(handlers.items())
        if self._index:
            self._worker.handlers[self._index.job] = self._index.push

    def resume(self) -> None:
        """Take up whatever an earlier process left undone."""
        if self._index:
            self._index.try_attach()
            self._index.catch_up()
        with self._database.transaction() as connection:
            waiting = work.next_due(connection, self._worker.handlers)
        if waiting:
            self.wake()

    def note_change(self, ledger: Ledger) -> None:
        if self._index:
            ledger.request(self._index.job, self._clock.now() + _INDEX_DELAY)

    def wake(self) -> None:
        self._worker.wake()

    def finish(self, kind: Job, pairs: Collection[int]) -> list[PendingWork]:
        return self._worker.finish([kind], pairs)

    def finish_erasure(self, pairs: Collection[int]) -> None:
        """Whatever fails here stays in the table of pending work."""
        self.finish(Job.SCRUB, pairs)
        index_jobs = [self._index.job] if self._index and self._index.is_attached else []
        self._worker.finish([Job.EMBED, *index_jobs], pairs, timeout=_VECTOR_SECONDS)

    def pending(self) -> list[PendingWork]:
        with self._database.transaction() as connection:
            return [*work.pending(connection), *work.set_aside(connection)]

    def flush(self, timeout: float | None) -> list[PendingWork]:
        """Closing and retention wait for their time. All else is done now."""
        if self._index:
            self._index.try_attach(insist=True)
            self._index.catch_up()
        return self._worker.flush(
            lambda job: job.kind not in (Job.CLOSE, Job.RETAIN) or job.due_at <= self._clock.now(), timeout=timeout
        )

    def stop(self, timeout: float) -> None:
        """The index is given `timeout` seconds to take the last changes."""
        self._worker.stop()
        if self._index and self._index.is_attached and self._process == os.getpid():
            self._worker.finish([self._index.job], timeout=timeout)
