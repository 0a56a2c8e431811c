"""Drain the table of pending work: in a thread started on first need, or in the caller's."""

import os
import threading
import time
from collections.abc import Callable, Collection
from datetime import datetime, timedelta

from zifamem.records.errors import LLMUnavailableError, Report, StoreError, describe
from zifamem.storage import work
from zifamem.storage.database import Database
from zifamem.storage.work import Job, PendingWork

# Does a bounded slice of the work for one pair, and returns when to run again, or None if it is done.
Handler = Callable[[int], datetime | None]

_POLL_SECONDS = 5
_FIRST_RETRY, _LAST_RETRY = timedelta(seconds=5), timedelta(hours=1)
_BATCH = 50
# A caller waits for these and they can safely run twice at once, so a worker that may have died is not waited out.
_BRIEF_LEASES: dict[str, float] = {Job.SCRUB: 3, Job.BLOCK: 10}


class Worker:
    _process: int
    _thread: threading.Thread | None
    _starting: threading.Lock
    _woken: threading.Event

    def __init__(
        self,
        database: Database,
        clock: Callable[[], datetime],
        report: Report,
        *,
        background: bool,
    ) -> None:
        self.handlers: dict[str, Handler] = {}
        self._database, self._clock, self._report, self._background = database, clock, report, background
        self._stopping = False
        self._start_afresh()

    def wake(self) -> None:
        """Call after committing a request for work."""
        if self._process != os.getpid():
            self._start_afresh()
        with self._starting:
            if self._background and self._thread is None and not self._stopping:
                self._thread = threading.Thread(target=self.serve, name="zifamem-worker", daemon=True)
                self._thread.start()
        self._woken.set()

    def serve(self) -> None:
        """Run work as it falls due, until stopped."""
        while not self._stopping:
            self._woken.clear()
            try:
                pause = self._run_due()
            except StoreError as error:
                self._report("Background work", error)
                pause = _POLL_SECONDS
            self._woken.wait(pause)

    def finish(
        self, kinds: Collection[str], pairs: Collection[int] | None = None, *, timeout: float | None = None
    ) -> list[PendingWork]:
        """Run these kinds of work now, due or not, or wait for whoever is. Returns what is left."""
        return self.flush(lambda job: job.kind in kinds and (pairs is None or job.pair in pairs), timeout=timeout)

    def flush(self, wanted: Callable[[PendingWork], bool], *, timeout: float | None = None) -> list[PendingWork]:
        """Run the wanted jobs until each is done or has failed once. Returns what is left."""
        deadline = None if timeout is None else time.monotonic() + timeout
        failed: set[tuple[str, int]] = set()
        while True:
            with self._database.transaction() as connection:
                jobs = list(filter(wanted, work.pending(connection, self.handlers)))
            waiting = [job for job in jobs if (job.kind, job.pair) not in failed]
            if not waiting or (deadline is not None and time.monotonic() >= deadline):
                return jobs
            outcomes = [self._run(job) for job in waiting]
            failed.update(
                (job.kind, job.pair) for job, outcome in zip(waiting, outcomes, strict=True) if outcome is False
            )
            if all(outcome is None for outcome in outcomes):
                time.sleep(0.01)

    def stop(self) -> None:
        self._stopping = True
        self._woken.set()
        if self._thread and self._thread is not threading.current_thread() and self._process == os.getpid():
            self._thread.join()

    def _start_afresh(self) -> None:
        """Threads don't survive a fork, and a lock may have been held across it."""
        self._process = os.getpid()
        self._thread = None
        self._starting, self._woken = threading.Lock(), threading.Event()

    def _run_due(self) -> float:
        """Returns how many seconds to sleep."""
        with self._database.transaction() as connection:
            jobs = work.pending(connection, self.handlers, due_by=self._clock(), limit=_BATCH)
            due_at = work.next_due(connection, self.handlers)
        if [job for job in jobs if not self._stopping and self._run(job) is not None]:
            return 0
        if jobs or due_at is None:
            return _POLL_SECONDS
        return min(_POLL_SECONDS, max(0.01, (due_at - self._clock()).total_seconds()))

    def _run(self, wanted: PendingWork) -> bool | None:
        """Whether it succeeded, or None if another worker has it."""
        patience = _BRIEF_LEASES.get(wanted.kind, work.LEASE_SECONDS)
        if not work.is_free(wanted, patience):
            return None
        with self._database.transaction(write=True) as connection:
            job = work.lease(connection, wanted, patience)
        if job is None:
            return None
        again_at: datetime | None = self._clock()
        problem = None
        try:
            again_at = self.handlers[job.kind](job.pair)
        except Exception as error:  # an embedder, LLM or index can raise anything, and the job must be kept
            problem = describe(error)
            asked_for = timedelta(seconds=error.wait if isinstance(error, LLMUnavailableError) else 0)
            again_at = self._clock() + max(asked_for, min(_FIRST_RETRY * 2 ** min(job.attempts, 10), _LAST_RETRY))
            self._report(f"Pending {job.kind.partition(':')[0]} work", error)
        finally:
            with self._database.transaction(write=True) as connection:
                work.release(connection, job, again_at=again_at, error=problem)
        return problem is None
