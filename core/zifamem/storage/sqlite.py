"""The record in SQLite: one file, or none."""

import os
import sqlite3
import threading
import time
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, NullPool, create_engine

from zifamem.records.errors import ConfigError, StoreError
from zifamem.storage import migrate
from zifamem.storage.database import Database, store_error

_BUSY_SECONDS, _JOURNAL_SECONDS = 60, 3
_IDLE_READERS = 8
_REWRITE_AT_ONCE_BYTES = 64 << 20


class _Lane:
    """One connection, used by one thread at a time. It saves a pool checkout on every call."""

    def __init__(self, path: Path | None) -> None:
        self.lock = threading.RLock()
        self._engine = create_engine(
            "sqlite://", creator=lambda: _connect(path), poolclass=NullPool, hide_parameters=True
        )
        self._connection: Connection | None = None

    def connection(self) -> Connection:
        if self._connection is None:
            self._connection = self._engine.connect()
        return self._connection

    def run(self, command: str) -> list[Any]:
        driver: Any = self.connection().connection.driver_connection
        try:
            rows: list[Any] = driver.execute(command).fetchall()
        except sqlite3.Error as error:
            raise store_error(error) from error
        return rows

    def disconnect(self) -> None:
        with self.lock:
            if self._connection is not None:
                self._connection.close()
                self._connection = None


class SqliteDatabase(Database):
    def __init__(self, path: Path | None) -> None:
        if sqlite3.sqlite_version_info < (3, 35):  # which brought RETURNING
            raise ConfigError(
                f"This Python has SQLite {sqlite3.sqlite_version}, and ZifaMem needs 3.35 or later. "
                "Use a newer Python, or PostgreSQL."
            )
        self.path = _create(path) if path else None
        self._writer = _Lane(self.path)
        self._lanes, self._idle = [self._writer], deque[_Lane]()
        _OPEN.add(self)
        try:
            with self.transaction() as connection:
                current = migrate.is_current(connection)
            self._use_write_ahead_log()
            if not current:
                with self.transaction(write=True) as connection:
                    self._prepare(connection)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def _transaction(self, *, write: bool) -> Iterator[Connection]:
        with self._lane(write=write) as lane, lane.lock, lane.connection().begin():
            lane.run("BEGIN IMMEDIATE" if write else "BEGIN")
            yield lane.connection()

    @contextmanager
    def _lane(self, *, write: bool) -> Iterator[_Lane]:
        """Each reader has a connection to itself, so that none waits for another."""
        if write or not self.path:
            yield self._writer
            return
        with _ADDING:
            if not self._idle:
                self._lanes.append(_Lane(self.path))
                self._idle.append(self._lanes[-1])
            lane = self._idle.pop()
        try:
            yield lane
        finally:
            if self.closed or len(self._idle) >= _IDLE_READERS:
                lane.disconnect()
                self._idle.appendleft(lane)
            else:
                self._idle.append(lane)

    def scrub(self, *, thorough: bool) -> bool:
        if not self.path:
            return True
        # secure_delete zeroes a deleted row. A page split can leave a copy, which only rewriting the file clears.
        rewrite = thorough or self.path.stat().st_size <= _REWRITE_AT_ONCE_BYTES
        if rewrite:
            with self._writer.lock:
                self._writer.run("VACUUM")
        self._empty_journal()
        return rewrite

    def _empty_journal(self) -> None:
        """This shuts out writers while it waits for readers, so it waits only in short spells."""
        deadline = time.monotonic() + _JOURNAL_SECONDS
        while time.monotonic() < deadline:
            with self._writer.lock:
                self._writer.run("PRAGMA busy_timeout=40")
                try:
                    if not self._writer.run("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
                        return
                finally:
                    self._writer.run(f"PRAGMA busy_timeout={_BUSY_SECONDS * 1000}")
            time.sleep(0.15)
        raise StoreError("Another connection is holding the store's journal open, so it was not yet cleared.")

    def _prepare(self, connection: Connection) -> None:
        migrate.upgrade(connection)

    def close(self) -> None:
        self.closed = True
        for lane in list(self._lanes):
            lane.disconnect()

    def _use_write_ahead_log(self) -> None:
        # SQLite does not wait for the lock that this needs, and several processes may be starting at once.
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                with self._writer.lock:
                    self._writer.run("PRAGMA journal_mode=WAL")
                return
            except StoreError as error:
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)


def _connect(path: Path | None) -> sqlite3.Connection:
    connection = sqlite3.connect(path or ":memory:", _BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    connection.executescript("PRAGMA synchronous=FULL; PRAGMA secure_delete=ON")
    return connection


def _create(path: Path) -> Path:
    """Make the file, readable by its owner alone. SQLite gives the journal the same permissions."""
    path = path.expanduser().absolute()
    try:
        if not path.exists():
            private_folder(path.parent)
            path.touch(mode=0o600)
    except OSError as error:
        raise ConfigError(f"Cannot create the store {path}: {error.strerror}. Set store to a writable path.") from None
    if not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
        raise ConfigError(f"The store {path}, or its folder, is not writable. Set store to a writable path.")
    return path


def private_folder(folder: Path) -> None:
    """If the folder is new, make it private and ignored by git."""
    if not folder.exists():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")


# A connection carried across a fork believes it holds locks that it doesn't, and can lose writes. So close them first.
_OPEN: "weakref.WeakSet[SqliteDatabase]" = weakref.WeakSet()
_ADDING = threading.Lock()
_held: list[_Lane] = []


def _before_fork() -> None:
    _ADDING.acquire()
    for database in list(_OPEN):
        for lane in database._lanes:
            lane.lock.acquire()
            _held.append(lane)
            if database.path:
                lane.disconnect()


def _after_fork() -> None:
    while _held:
        _held.pop().lock.release()
    _ADDING.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
