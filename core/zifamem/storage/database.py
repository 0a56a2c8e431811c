"""Transactions on the record, whichever database holds it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from importlib import import_module
from typing import Any

from sqlalchemy import Connection, Table, exc, select

from zifamem.records.errors import StoreError
from zifamem.storage import schema


class Database(ABC):
    closed = False

    @abstractmethod
    def _transaction(self, *, write: bool) -> AbstractContextManager[Connection]: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def scrub(self, *, thorough: bool) -> bool:
        """Clear deleted text out of the database's files. Returns False if a `thorough`, slow pass is still needed."""

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Connection]:
        """One snapshot to read, or one atomic, durable write."""
        if self.closed:
            raise StoreError("This memory is closed. Open a new ZifaMemory.")
        try:
            with self._transaction(write=write) as connection:
                try:
                    yield connection
                except connection.dialect.loaded_dbapi.Error as error:  # from a `Prepared`
                    raise store_error(error) from None
        except exc.DBAPIError as error:
            raise store_error(error.orig) from None

    def setting(self, name: str) -> Any:
        with self.transaction() as connection:
            return read_setting(connection, name)


def store_error(error: BaseException | None) -> StoreError:
    # Only the first line: PostgreSQL's later ones can quote a row.
    return StoreError(f"The store could not be used: {str(error).partition(chr(10))[0]}")


def read_setting(connection: Connection, name: str) -> Any:
    return connection.scalar(select(schema.settings.c.value).filter_by(name=name))


def lock_settings(connection: Connection) -> None:
    connection.execute(select(schema.settings).filter_by(name="store_id").with_for_update())


def write_setting(connection: Connection, name: str, value: Any) -> None:
    put(connection, schema.settings, {"name": name, "value": value})


def upsert(dialect: str, table: Table) -> Any:
    """An insert that can be given `on_conflict_…` clauses."""
    return import_module(f"sqlalchemy.dialects.{dialect}").insert(table)


def put(connection: Connection, table: Table, *rows: dict[str, Any]) -> None:
    """Insert rows, replacing those with the same key."""
    if rows:
        connection.execute(_put_statement(connection.dialect.name, table), rows)


@cache
def _put_statement(dialect: str, table: Table) -> Any:
    statement = upsert(dialect, table)
    rest = {column.name: statement.excluded[column.name] for column in table.c if not column.primary_key}
    if not rest:
        return statement.on_conflict_do_nothing()
    return statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=rest)
