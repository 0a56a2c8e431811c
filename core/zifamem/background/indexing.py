"""Keep an outside vector index in step with the record, and search it while it is."""

import hashlib
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from zifamem.background.vector_index import KEYS_PER_RECORD, VectorIndex
from zifamem.embedding.encoder import Floats
from zifamem.records.errors import EmbeddingError, Report
from zifamem.records.inputs import Ids
from zifamem.storage import outbox, work
from zifamem.storage.database import Database
from zifamem.storage.ledger import Ledger, read_pair
from zifamem.storage.rows import Pair
from zifamem.storage.vectors import Vectors
from zifamem.storage.working_set import Rows, WorkingSet

_REST_SECONDS = 15
_FAR_BEHIND, _MOST_HITS, _REMEMBERED_PAIRS = 500, 300, 10_000


@dataclass(frozen=True, slots=True)
class Hits:
    pair: int
    sent_to: int  # the index had been sent every change up to this
    limit: int
    keys: list[int]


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
        self._process, self._resting_until = os.getpid(), 0.0
        self._sent: dict[Ids, tuple[int, int]] = {}  # each pair's id and cursor, when last seen
        self._doubts: dict[int, int] = {}  # pair, and how many points it should have

    @property
    def is_attached(self) -> bool:
        if self._process != os.getpid():  # its connection is the parent's
            self._process, self._attached_for = os.getpid(), None
        return self._attached_for is not None

    def catch_up(self) -> None:
        """Ask for every pair that the index is behind on."""
        with self._database.transaction(write=True) as connection:
            for pair in outbox.pairs_behind(connection, self.index_id):
                work.request(connection, self.job, pair, self._clock())

    def attach(self) -> None:
        self._vectors.verify()
        if self.is_attached and self._attached_for == self._vectors.space_id:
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
        if not insist and (self.is_attached or time.monotonic() < self._resting_until):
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

    def ask(self, ids: Ids, vector: Floats, limit: int) -> Hits | None:
        """Call outside any transaction, since it may be slow. None if the index can't be relied on just now."""
        if not self.is_attached:
            return None
        if ids not in self._sent:
            with self._database.transaction() as connection:
                self._note_sent(read_pair(connection, *ids))
        # An older cursor than the true one only means that more rows are searched here.
        pair, sent_to = self._sent.get(ids, (0, 0))
        limit = min(limit, _MOST_HITS)
        try:
            return Hits(pair, sent_to, limit, self.index.search(pair, vector, limit) if sent_to else [])
        except Exception as error:  # each client raises its own errors
            self._fail(error)
            return None

    def nearest(self, ledger: Ledger, working_set: WorkingSet, hits: Hits) -> Rows | None:
        """The hits' rows, and those that the index hadn't been sent. None if the record should be searched instead."""
        table, pair = working_set.rows, ledger.pair.id
        sent_to = self._note_sent(ledger.pair)
        live = table["present"] & table["embedded"]
        if (live & (table["search_changed"] > sent_to) & (table["number"] <= ledger.pair.sequence)).sum() > _FAR_BEHIND:
            self._doubts[pair] = 0
        sent = table["search_changed"] <= min(hits.sent_to, sent_to)
        if hits.pair != pair or not (held := int((live & sent).sum())):
            return None
        if len(hits.keys) < min(hits.limit, held):
            self._doubts[pair] = held
            return None
        # The record has the last word: a hit counts only if it is one of this pair's rows now.
        rows = [row for key in hits.keys if (row := working_set.row_of(*divmod(key, KEYS_PER_RECORD)))]
        return np.union1d(np.array(rows, np.intp), np.flatnonzero(live & ~sent))

    def _note_sent(self, pair: Pair) -> int:
        sent_to = outbox.cursor(pair.connection, self.index_id, pair.id)
        if len(self._sent) > _REMEMBERED_PAIRS:
            self._sent.clear()
        # Until the index has something of the pair's, each search looks afresh.
        self._sent.pop(pair.ids, None)
        if sent_to:
            self._sent[pair.ids] = pair.id, sent_to
        return sent_to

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
