"""The record as one JSON file: SQLite in memory, with its tables written out after every change."""

import base64
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from sqlalchemy import Connection, column, delete, insert, inspect, select, table

from zifamem.records.errors import ConfigError, StoreError
from zifamem.storage import migrate, schema
from zifamem.storage.sqlite import SqliteDatabase, private_folder
from zifamem.text.files import read_json_values

_FORMAT = "zifamem-store"


class JsonDatabase(SqliteDatabase):
    """`foreign` is true while the file is in another format, and must not be overwritten until it is imported."""

    def __init__(self, file: Path) -> None:
        self.file, self.foreign, self._loaded = file.expanduser().resolve(), False, False
        self._claim = FileLock(f"{self.file}.lock", thread_local=False)
        self._draft = self.file.with_name(f"{self.file.name}.tmp")
        try:
            private_folder(self.file.parent)
            self._claim.acquire(timeout=0)
            self._draft.unlink(missing_ok=True)
        except Timeout:
            raise ConfigError(
                f"{self.file} already has a writer. Close it, or use a SQLite store, which many can share."
            ) from None
        except OSError as error:
            raise ConfigError(f"Cannot use {self.file}: {error.strerror}. Set store to a writable path.") from None
        super().__init__(None)
        self._loaded = True

    def _prepare(self, connection: Connection) -> None:
        saved = read_json_values(self.file)[0][1] if self.file.exists() and self.file.stat().st_size else None
        self.foreign = saved is not None and not (isinstance(saved, dict) and saved.get("format") == _FORMAT)
        if saved is not None and not self.foreign:
            migrate.check_known(saved.get("revision"))
            migrate.upgrade(connection, saved["revision"])
            try:
                for name in _tables(connection):
                    rows = [{key: _decoded(value) for key, value in row.items()} for row in saved["tables"][name]]
                    connection.execute(delete(table(name)))
                    if rows:
                        connection.execute(insert(table(name, *map(column, rows[0]))), rows)
            except (KeyError, TypeError, AttributeError, ValueError):
                raise StoreError(f"{self.file} is damaged. It was not changed.") from None
        super()._prepare(connection)

    @contextmanager
    def _transaction(self, *, write: bool) -> Iterator[Connection]:
        with super()._transaction(write=write) as connection:
            yield connection
            # Before the commit, so that a change which can't be saved doesn't happen.
            if write and self._loaded and not self.foreign:
                self._save(connection)

    def adopt(self) -> None:
        """Replace the foreign file, now that it has been imported."""
        self.foreign = False
        with self.transaction(write=True):
            pass

    def close(self) -> None:
        super().close()
        self._claim.release()

    def _save(self, connection: Connection) -> None:
        tables = {
            name: [dict(row) for row in connection.execute(select("*").select_from(table(name))).mappings()]
            for name in _tables(connection)
        }
        document = {"format": _FORMAT, "revision": schema.REVISION, "tables": tables}
        try:
            self._draft.touch(mode=0o600)
            with self._draft.open("w", encoding="utf-8") as file:
                file.write(
                    json.dumps(
                        document, default=lambda blob: {"base64": base64.b64encode(blob).decode()}, ensure_ascii=False
                    )
                )
                file.flush()
                os.fsync(file.fileno())
            self._draft.replace(self.file)
        except OSError as error:
            self._draft.unlink(missing_ok=True)
            raise StoreError(f"{self.file} could not be written: {error.strerror}.") from None


def _tables(connection: Connection) -> list[str]:
    return [name for name in inspect(connection).get_table_names() if name != schema.VERSION_TABLE]


def _decoded(value: Any) -> Any:
    return base64.b64decode(value["base64"]) if isinstance(value, dict) else value
