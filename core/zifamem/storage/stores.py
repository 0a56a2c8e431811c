"""Open the record that a `store` setting names."""

import os
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import URL, exc, make_url

from zifamem.records.errors import ConfigError
from zifamem.storage.database import Database
from zifamem.storage.json_file import JsonDatabase
from zifamem.storage.postgres import PostgresDatabase
from zifamem.storage.sqlite import SqliteDatabase

_FILE_NAME = "memory.db"
DEFAULT_STORE = f".zifamem/{_FILE_NAME}"


class InMemoryStore:
    """A record with no file. It lasts as long as this object, which several `ZifaMemory`s may share."""

    def __init__(self) -> None:
        self.database: Database = SqliteDatabase(None)


@dataclass(frozen=True, slots=True)
class JsonMemoryStore:
    """A record in one JSON file, rewritten whole at each change: for one writer and little data."""

    path: str | os.PathLike[str]


Store = str | os.PathLike[str] | InMemoryStore | JsonMemoryStore


def open_database(store: Store) -> Database:
    if isinstance(store, InMemoryStore):
        return store.database
    if isinstance(store, JsonMemoryStore):
        return JsonDatabase(Path(store.path))
    place = _place(store)
    return PostgresDatabase(place) if isinstance(place, URL) else SqliteDatabase(place)


def store_exists(store: str | os.PathLike[str]) -> bool:
    """Whether opening it would find a record, and not make one."""
    place = _place(store)
    return (
        PostgresDatabase.exists(place)
        if isinstance(place, URL)
        else place is not None and place.is_file() and place.stat().st_size > 0
    )


def _place(store: object) -> URL | Path | None:
    """A PostgreSQL URL, a SQLite file, or None for SQLite in memory."""
    if not isinstance(store, str | os.PathLike) or not str(store).strip():
        raise ConfigError("store must be a path, a database URL, InMemoryStore() or JsonMemoryStore(path).")
    name = os.fspath(store)
    if "://" in name:
        try:
            url = make_url(name)
        except (exc.ArgumentError, ValueError):
            url = URL.create("unreadable")
        if url.get_backend_name() in ("postgresql", "postgres"):
            return url
        if url.get_backend_name() != "sqlite" or url.host:
            raise ConfigError(
                f"Unknown store URL {name.partition('://')[0]}://…. Use a path, sqlite:///path or postgresql://host/database."
            )
        name = url.database or ":memory:"
    if name == ":memory:":
        return None
    path = Path(name).expanduser()
    return path / _FILE_NAME if path.is_dir() or name.endswith("/") else path
