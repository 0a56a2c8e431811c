"""The record in PostgreSQL, for many hosts."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import URL, Connection, Engine, create_engine, exc, func, inspect, select

from zifamem.records.errors import StoreError, needs_extra
from zifamem.storage import migrate, schema
from zifamem.storage.database import Database, store_error

_MIGRATION_LOCK = int.from_bytes(b"zifamem")
# A pooler such as PgBouncer gives each transaction another session, where a prepared statement is unknown.
_CONNECTION_DEFAULTS = {"connect_timeout": 10, "client_encoding": "utf8", "prepare_threshold": None}


class PostgresDatabase(Database):
    def __init__(self, url: URL) -> None:
        self._engine = _engine(url)
        # A read sees one snapshot. A write locks its pair's row instead, and so never fails to serialise.
        self._snapshots = self._engine.execution_options(isolation_level="REPEATABLE READ")
        self._process = os.getpid()
        try:
            with self.transaction() as connection:
                current = migrate.is_current(connection)
            if not current:
                with self.transaction(write=True) as connection:
                    connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
                    migrate.upgrade(connection)
        except BaseException:
            self.close()
            raise

    @staticmethod
    def exists(url: URL) -> bool:
        engine = _engine(url)
        try:
            return inspect(engine).has_table(schema.VERSION_TABLE)
        except exc.DBAPIError as error:
            raise store_error(error.orig) from None
        finally:
            engine.dispose()

    @contextmanager
    def _transaction(self, *, write: bool) -> Iterator[Connection]:
        if self._process != os.getpid():
            self._process = os.getpid()
            self._engine.dispose(close=False)  # those sockets are the parent's
        try:
            with (self._engine if write else self._snapshots).begin() as connection:
                yield connection
        except exc.TimeoutError:
            raise StoreError("The store could not be used: all its connections stayed busy.") from None

    def scrub(self, *, thorough: bool) -> bool:
        """Dead rows stay in PostgreSQL's files until its own vacuum reuses them, which is beyond our reach."""
        return True

    def close(self) -> None:
        self.closed = True
        self._engine.dispose(close=self._process == os.getpid())


def _engine(url: URL) -> Engine:
    with needs_extra("postgres"):
        return create_engine(
            url.set(drivername="postgresql+psycopg"),
            hide_parameters=True,
            pool_pre_ping=True,
            isolation_level="READ COMMITTED",  # whatever the database's default is
            connect_args={name: value for name, value in _CONNECTION_DEFAULTS.items() if name not in url.query},
        )
