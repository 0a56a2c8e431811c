"""Keep an outside vector index in step with the record, and search it while it is."""

import hashlib
import time
from collections.abc import Callable
from datetime import datetime

import numpy as np

from zifamem.background.vector_index import KEYS_PER_RECORD, VectorIndex
from zifamem.embedding.encoder import Floats
from zifamem.records.errors import EmbeddingError, Report
from zifamem.storage import outbox, work
from zifamem.storage.database import Database
from zifamem.storage.ledger import Ledger
from zifamem.storage.vectors import Vectors
from zifamem.storage.working_set import Rows, WorkingSet

_REST_SECONDS = 15
_FAR_BEHIND = 500


class IndexFollower:
    def __init__(
        self,
        index: VectorIndex,
        database: Database,
        vectors: Vectors,
        clock: Callable[[], datetime],
        report: Report,
    ) -> None:
        self.index = index
        self.index_id = hashlib.sha256(index.location.encode()).hexdigest()[:16]
        # Named for the index, so that only processes configured with it take its jobs.
        self.job = f"index:{self.index_id}"
        self._database, self._vectors, self._clock, self._report = database, vectors, clock, report
        self._attached_for: str | None = None
        self._resting_until = 0.0
        self._doubts: dict[int, int] = {}  # pair, and how many points it should have

    @property
    def is_attached(self) -> bool:
        return self._attached_for is not None

    def catch_up(self) -> None:
        """Ask for every pair that the index is behind on."""
        with self._database.transaction(write=True) as connection:
            for pair in outbox.pairs_behind(connection, self.index_id):
                work.request(connection, self.job, pair, self._clock())

    def attach(self) -> None:
        self._vectors.verify()
        if self._attached_for == self._vectors.space_id:
            return
        # Named for the store, so that several can share a server.
        if self.index.attach(
            f"zifamem_{self._database.setting('store_id')}", len(self._vectors.calibration.fingerprint)
        ):
            with self._database.transaction(write=True) as connection:
                outbox.reset_cursors(connection, self.index_id)
            self.catch_up()
        self._attached_for = self._vectors.space_id

    def try_attach(self, *, insist: bool = False) -> bool:
        """Call outside any transaction. Returns whether it made a new connection, which may have found work."""
        if not insist and (self._attached_for or time.monotonic() < self._resting_until):
            return False
        self._attached_for = None
        try:
            self.attach()
        except EmbeddingError:
            return False
        except Exception as error:  # each client raises its own errors
            self._fail(error)
            return False
        self._resting_until = 0
        return True

    def push(self, pair: int) -> datetime | None:
        try:
            self.attach()
            with self._database.transaction() as connection:
                changes = outbox.changes(connection, self.index_id, pair)
            if changes.from_scratch or changes.stale:
                self.index.delete(pair, None if changes.from_scratch else changes.stale)
            if changes.fresh:
                keys = [
                    number * KEYS_PER_RECORD + at for number, vectors in changes.fresh for at in range(len(vectors))
                ]
                self.index.upsert(pair, keys, np.concatenate([vectors for _, vectors in changes.fresh]))
        except Exception:
            self._attached_for = None
            raise
        with self._database.transaction(write=True) as connection:
            outbox.move_cursor(connection, self.index_id, pair, changes.sequence)
        self._resting_until = 0
        return None if changes.complete else self._clock()

    def nearest(self, ledger: Ledger, working_set: WorkingSet, vector: Floats, limit: int) -> Rows | None:
        """The index's hits, and the rows that it hasn't been sent yet. None if it can't be relied on just now."""
        if not self._attached_for:
            return None
        table, pair = working_set.rows, ledger.pair.id
        sent = table["search_changed"] <= outbox.cursor(ledger.pair.connection, self.index_id, pair)
        live = table["present"] & table["embedded"]
        unsent, held = np.flatnonzero(live & ~sent), int((live & sent).sum())
        if len(unsent) > _FAR_BEHIND:
            self._doubts[pair] = 0
        if not held:
            return None
        try:
            keys = self.index.search(pair, vector, limit)
        except Exception as error:  # each client raises its own errors
            self._fail(error)
            return None
        if len(keys) < min(limit, held):
            self._doubts[pair] = held
            return None
        # The record has the last word: a hit counts only if it is one of this pair's rows now.
        hits = [row for key in keys if (row := working_set.row_of(*divmod(key, KEYS_PER_RECORD)))]
        return np.union1d(np.array(hits, np.intp), unsent)

    def resolve_doubts(self) -> bool:
        """Call outside any transaction.

        Refills pairs that the index has lost, and returns whether it asked for work.
        """
        doubts, self._doubts = self._doubts, {}
        for pair, expected in doubts.items():
            try:
                lost = self.index.count(pair) < expected
            except Exception as error:  # each client raises its own errors
                self._fail(error)
                return False
            with self._database.transaction(write=True) as connection:
                if lost:
                    outbox.move_cursor(connection, self.index_id, pair, 0)
                work.request(connection, self.job, pair, self._clock())
        return bool(doubts)

    def _fail(self, error: Exception) -> None:
        self._attached_for = None
        self._resting_until = time.monotonic() + _REST_SECONDS
        self._report("The vector index", error)
