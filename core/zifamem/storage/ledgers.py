"""Open pairs' ledgers, each in a transaction, and keep the cached working sets in step with them."""

import os
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol

from sqlalchemy import Connection

from zifamem.records.clock import Clock
from zifamem.records.errors import StoreError
from zifamem.records.inputs import Ids
from zifamem.storage.database import Database
from zifamem.storage.ledger import Ledger, list_pairs, lock_pair, pair_of_memory, read_pair, update_user
from zifamem.storage.rows import Pair
from zifamem.storage.work import Job, PendingWork
from zifamem.storage.working_set import WorkingSet, WorkingSets

_MOST_OWED = 1000


class Followers(Protocol):
    """The background work that follows writes."""

    def note_change(self, ledger: Ledger) -> None:
        """Called inside a transaction that changed the pair."""

    def wake(self) -> None:
        """Called after a commit that asked for work."""

    def finish(self, kind: Job, pairs: Collection[int]) -> list[PendingWork]:
        """Do this work now. Returns what failed."""

    def finish_erasure(self, pairs: Collection[int]) -> None:
        """Clear what was erased out of the files and the index."""


class Ledgers:
    """`on_erasure` is called on learning of any erasure, to clear the caches that are kept elsewhere."""

    def __init__(
        self,
        database: Database,
        clock: Clock,
        followers: Followers,
        *,
        cache_bytes: int,
        on_erasure: Callable[[], None],
        sharing: Collection[str] = (),
    ) -> None:
        self._sharing = sharing
        self.database = database
        self.store_id: str = database.setting("store_id")
        self.working_sets = WorkingSets(cache_bytes)
        self._clock, self._followers, self._cache_bytes, self._on_erasure = clock, followers, cache_bytes, on_erasure
        self._process, self._closed = os.getpid(), False
        self._owed: OrderedDict[Ids, Callable[[], object]] = OrderedDict()

    @contextmanager
    def read(self, ids: Ids) -> Iterator[Ledger]:
        self.get_ready([ids])
        with self.database.transaction() as connection:
            yield self.within(connection, ids)

    def within(self, connection: Connection, ids: Ids) -> Ledger:
        """A ledger to read, in a transaction that is already open."""
        ledgers = [self._ledger(read_pair(connection, *one)) for one in (ids, *self._sharers(connection, [ids]))]
        return self._introduced(ledgers)[0]

    def _ledger(self, pair: Pair) -> Ledger:
        return Ledger(pair, self.store_id, self._clock, self._sharing)

    def _sharers(self, connection: Connection, pairs: Collection[Ids]) -> list[Ids]:
        users = {user for user, _ in pairs} if self._sharing else ()
        return [ids for user in users for ids in list_pairs(connection, user_id=user) if ids not in pairs]

    def _introduced(self, ledgers: list[Ledger]) -> list[Ledger]:
        for ledger in ledgers if self._sharing else ():
            ledger.siblings = [one for one in ledgers if one is not ledger and one.pair.user_id == ledger.pair.user_id]
        return ledgers

    @contextmanager
    def view(self, ids: Ids) -> Iterator[tuple[Ledger, WorkingSet]]:
        """A snapshot of the pair, with its working set brought up to that snapshot."""
        if self._process != os.getpid():  # another thread may have been changing a set at the fork
            self._process, self.working_sets = os.getpid(), WorkingSets(self._cache_bytes)
        working_set = self.working_sets.get(ids)
        with working_set.lock, self.read(ids) as ledger:
            if working_set.sequence and working_set.epoch != ledger.pair.epoch:
                self._on_erasure()
            working_set.refresh(ledger)
            yield ledger, working_set
        self.working_sets.trim(ids)

    def speaker_names(self, ids: Ids) -> list[str]:
        """As of the last look at the pair, since names rarely change and a fresh look has its cost."""
        working_set = self.working_sets.get(ids)
        if working_set.sequence:
            return working_set.speakers
        with self.view(ids) as (_, working_set):
            return working_set.speakers

    @contextmanager
    def write(self, ids: Ids, *, create: bool = True, wait_for_scrub: bool = False) -> Iterator[Ledger]:
        with self.write_many([ids], create=create, wait_for_scrub=wait_for_scrub) as ledgers:
            yield ledgers[ids]

    @contextmanager
    def write_many(
        self, pairs: list[Ids], *, create: bool = True, wait_for_scrub: bool = False
    ) -> Iterator[dict[Ids, Ledger]]:
        """One transaction over several pairs, locked in a fixed order so that two writers can't deadlock.

        With `wait_for_scrub`, a write that erased anything returns only once the files and the index are clear too.
        """
        self.get_ready(pairs)
        with self.database.transaction(write=True) as connection, ExitStack() as stack:
            ledgers = {
                ids: self._ledger(stack.enter_context(lock_pair(connection, *ids, create=create and ids in pairs)))
                for ids in sorted({*pairs, *self._sharers(connection, pairs)})
            }
            self._introduced(list(ledgers.values()))
            before = {ids: (ledger.pair.sequence, ledger.pair.epoch) for ids, ledger in ledgers.items()}
            yield ledgers
            for ids, ledger in ledgers.items():
                if ledger.pair.id and ledger.pair.sequence != before[ids][0]:
                    self._followers.note_change(ledger)
        for ids, ledger in ledgers.items():
            if ledger.pair.epoch != before[ids][1]:
                self.working_sets.drop(ids)
                self._on_erasure()
        if any(ledger.requested for ledger in ledgers.values()):
            self._followers.wake()
        if wait_for_scrub and any(Job.SCRUB in ledger.requested for ledger in ledgers.values()):
            self._followers.finish_erasure([ledger.pair.id for ledger in ledgers.values()])

    def before_next_use(self, ids: Ids, catch_up: Callable[[], object]) -> None:
        """For pending work that a caller should do itself, if it needs the pair before the background gets there."""
        self._owed[ids] = catch_up
        if len(self._owed) > _MOST_OWED:
            self._owed.popitem(last=False)

    def finish(self, kind: Job, pairs: Collection[int]) -> None:
        for failed in self._followers.finish(kind, pairs):
            raise StoreError(f"The change is saved, but is not yet in effect, and will be retried: {failed.error}")

    def pairs(self, **equal: Any) -> list[Ids]:
        with self.database.transaction() as connection:
            return list_pairs(connection, **equal)

    def ids_of(self, pair: int) -> Ids | None:
        return next(iter(self.pairs(id=pair)), None)

    def owner_of(self, memory_id: str) -> Ids | None:
        with self.database.transaction() as connection:
            return pair_of_memory(connection, memory_id)

    def change_user(self, user_id: str, **changes: object) -> list[Ids]:
        """Set what holds for a user with every agent. Returns their pairs."""
        with self.database.transaction(write=True) as connection:
            update_user(connection, user_id, **changes)
            return list_pairs(connection, user_id=user_id)

    def close(self) -> None:
        """The database stays open, since several memories may share one."""
        self._closed, self.working_sets = True, WorkingSets(0)

    def get_ready(self, pairs: Collection[Ids]) -> None:
        if self._closed:
            raise StoreError("This memory is closed. Open a new ZifaMemory.")
        for ids in pairs:
            if catch_up := self._owed.pop(ids, None):
                catch_up()
