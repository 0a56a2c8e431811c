"""Open the record that a `store` setting names."""

import os
from functools import cached_property
from pathlib import Path

from sqlalchemy import exc, make_url

from zifamem.records.errors import ConfigError
from zifamem.storage.database import Database
from zifamem.storage.sqlite import SqliteDatabase

_FILE_NAME = "memory.db"
DEFAULT_STORE = f".zifamem/{_FILE_NAME}"


class InMemoryStore:
    """A record with no file. It lasts as long as this object, which several `ZifaMemory`s may share."""

    @cached_property
    def database(self) -> Database:
        return SqliteDatabase(None)


def open_database(store: str | Path | InMemoryStore) -> Database:
    if isinstance(store, InMemoryStore):
        return store.database
    if not isinstance(store, str | os.PathLike) or not str(store).strip():
        raise ConfigError("store must be a path, a database URL or an InMemoryStore().")
    return SqliteDatabase(sqlite_path(store))


def sqlite_path(store: str | Path) -> Path | None:
    """The file that the setting names, or None for a database in memory."""
    if isinstance(store, str) and "://" in store:
        try:
            url = make_url(store)
        except (exc.ArgumentError, ValueError):
            url = None
        if url is None or url.get_backend_name() != "sqlite" or url.host:
            raise ConfigError(f"Unknown store URL {store.partition('://')[0]}://…. Use a path or sqlite:///path.")
        store = url.database or ":memory:"
    if store == ":memory:":
        return None
    path = Path(store).expanduser()
    return path / _FILE_NAME if path.is_dir() or str(store).endswith("/") else path
