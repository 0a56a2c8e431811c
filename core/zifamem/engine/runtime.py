"""The open store and its parts, shared by all the public calls."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from zifamem.embedding.encoder import shared_encoder
from zifamem.engine.config import Settings
from zifamem.engine.indexing import IndexFollower
from zifamem.engine.parts import build_extractor, build_index, build_space
from zifamem.engine.vectors import Vectors
from zifamem.engine.worker import Worker
from zifamem.recall.ranking import signal_names
from zifamem.records.errors import ConfigError, EmbeddingError, StoreError, describe
from zifamem.records.inputs import check_time
from zifamem.storage import work
from zifamem.storage.ledger import Ledger, list_pairs, read_ledger, write_ledger
from zifamem.storage.rows import Pair
from zifamem.storage.stores import InMemoryStore, open_database
from zifamem.storage.working_set import WorkingSet, WorkingSets

logger = logging.getLogger("zifamem")
Ids = tuple[str, str]

# Index writes wait this long, so that a chat's turns go in batches. Recall doesn't wait for them.
_INDEX_DELAY = timedelta(seconds=2)


class Runtime:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.idle_gap = timedelta(minutes=settings.idle_minutes)
        if unknown := settings.disabled_signals - set(signal_names()):
            raise ConfigError(f"Unknown signal: {min(unknown)}. Valid ones: {', '.join(signal_names())}.")
        self.extractor = build_extractor(settings)
        self.encoder = shared_encoder(settings.model_dir and settings.model_dir.expanduser().absolute())
        space = build_space(settings, self.encoder)
        self._process, self._sets = os.getpid(), WorkingSets(settings.cache_mb << 20)
        with ExitStack() as opened:
            index = build_index(settings)
            if index and index is not settings.vectors:
                opened.callback(index.close)
            self.database = open_database(settings.store)
            if not isinstance(settings.store, InMemoryStore):
                opened.callback(self.database.close)
            self.store_id: str = self.database.setting("store_id")
            self.worker = Worker(self.database, self.now, self.report, background=settings.background)
            self.vectors = Vectors(space, self.database, self.now, self.report)
            self.index = IndexFollower(index, self.database, self.vectors, self.now, self.report) if index else None
            try:
                self.vectors.verify(adopt=settings.on_embedder_change == "reindex")
            except EmbeddingError as error:
                self.report("Embedding", error)
            self._opened = opened.pop_all()
        self.closed = False

    def start(self) -> None:
        """Take up whatever an earlier process left undone. Call once the worker has its handlers."""
        if self.index:
            self.worker.handlers[self.index.job] = self.index.push
            self.index.try_attach()
            self.index.catch_up()
        with self.database.transaction() as connection:
            waiting = work.next_due(connection, self.worker.handlers)
        if waiting:
            self.worker.wake()

    def close(self) -> None:
        if self.closed:
            return
        self.worker.stop()
        try:
            if self.index and self.index.is_attached and self._process == os.getpid():
                self.worker.finish([self.index.job], timeout=self.settings.vectors_timeout)
        finally:
            self.closed = True
            self._sets = WorkingSets(0)
            self._opened.close()

    def now(self) -> datetime:
        return check_time(self.settings.clock(), "The clock's time").astimezone(UTC)

    def time(self, at: datetime | None) -> datetime:
        return self.now() if at is None else check_time(at)

    def zone(self, pair: Pair, at: datetime | None = None) -> tzinfo:
        """The zone that a time was given in, unless that is plain UTC. Then the user's, or else the app's."""
        if at is not None and at.tzinfo is not None and (at.utcoffset() or str(at.tzinfo) != "UTC"):
            return at.tzinfo
        return ZoneInfo(pair.timezone or self.settings.timezone)

    def blocked(self, pair: Pair) -> set[str]:
        """The categories that the app or the user does not allow."""
        return {*pair.blocked, *self.settings.blocked_categories}

    def report(self, what: str, error: Exception) -> None:
        """For a failure that the caller is not stopped by."""
        logger.warning("%s failed: %s", what, describe(error))
        if self.settings.on_error:
            try:
                self.settings.on_error(error)
            except Exception as failure:  # the app's callback must not lose the turn that it is being told about
                logger.error("on_error failed: %s", describe(failure))

    def ids_of(self, pair: int) -> Ids | None:
        with self.database.transaction() as connection:
            return next(iter(list_pairs(connection, id=pair)), None)

    @contextmanager
    def read(self, ids: Ids) -> Iterator[Ledger]:
        self._check_open()
        with self.database.transaction() as connection:
            yield read_ledger(connection, *ids)

    @contextmanager
    def view(self, ids: Ids) -> Iterator[tuple[Ledger, WorkingSet]]:
        """A snapshot of the pair, with its working set brought up to that snapshot."""
        if self._process != os.getpid():  # another thread may have been changing a set at the fork
            self._process, self._sets = os.getpid(), WorkingSets(self.settings.cache_mb << 20)
        working_set = self._sets.get(ids)
        with working_set.lock, self.read(ids) as ledger:
            if working_set.sequence and working_set.epoch != ledger.pair.epoch:
                self.encoder.encode.cache_clear()
            working_set.refresh(ledger)
            yield ledger, working_set
        self._sets.trim(ids)

    def speaker_names(self, ids: Ids) -> list[str]:
        """As of the last look at the pair, since names rarely change and a fresh look has its cost."""
        working_set = self._sets.get(ids)
        if working_set.sequence:
            return working_set.speakers
        with self.view(ids) as (_, working_set):
            return working_set.speakers

    @contextmanager
    def write_many(self, pairs: list[Ids], *, create: bool = True) -> Iterator[dict[Ids, Ledger]]:
        """One transaction over several pairs, locked in a fixed order so that two writers can't deadlock."""
        self._check_open()
        with self.database.transaction(write=True) as connection, ExitStack() as stack:
            ledgers = {
                ids: stack.enter_context(write_ledger(connection, *ids, create=create)) for ids in sorted(set(pairs))
            }
            before = {ids: (ledger.pair.sequence, ledger.pair.epoch) for ids, ledger in ledgers.items()}
            yield ledgers
            for ids, ledger in ledgers.items():
                if self.index and ledger.pair.id and ledger.pair.sequence != before[ids][0]:
                    ledger.request(self.index.job, self.now() + _INDEX_DELAY)
        for ids, ledger in ledgers.items():
            if ledger.pair.epoch != before[ids][1]:
                self._sets.drop(ids)
                self.encoder.encode.cache_clear()
        if any(ledger.requested for ledger in ledgers.values()):
            self.worker.wake()

    @contextmanager
    def write(self, ids: Ids, *, create: bool = True) -> Iterator[Ledger]:
        with self.write_many([ids], create=create) as ledgers:
            yield ledgers[ids]

    def _check_open(self) -> None:
        if self.closed:
            raise StoreError("This memory is closed. Open a new ZifaMemory.")
