"""Bring a store to this version's schema, or refuse it untouched."""

import secrets
import threading
from pathlib import Path

from sqlalchemy import Connection, column, insert, inspect, select, table

from zifamem.records.errors import StoreError
from zifamem.storage import schema

_FOLDER = Path(__file__).parent / "migrations"
_ALEMBIC_LOCK = threading.Lock()  # Alembic keeps its context in module globals


def is_current(connection: Connection) -> bool:
    if not inspect(connection).has_table(schema.VERSION_TABLE):
        return False
    revision = connection.scalar(select(table(schema.VERSION_TABLE, column("version_num"))))
    if revision not in (None, schema.REVISION):
        check_known(revision)
    return revision == schema.REVISION


def check_known(revision: object) -> None:
    if not any(path.name.startswith(f"v{revision}_") for path in (_FOLDER / "versions").iterdir()):
        raise StoreError(
            f"This store has format {revision}, from a newer ZifaMem; this one reads up to {schema.REVISION}. "
            "Upgrade ZifaMem. The store was not changed."
        )


def upgrade(connection: Connection, revision: str = "head") -> None:
    """Run under the database's write lock, so that of several processes one migrates and the rest find it done."""
    if is_current(connection):
        return
    # Alembic is slow to import, and most opens don't need it.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    with _ALEMBIC_LOCK:
        command.upgrade(config, revision)
    if connection.scalar(select(schema.settings.c.name).filter_by(name="store_id")) is None:
        connection.execute(insert(schema.settings).values(name="store_id", value=secrets.token_hex(12)))
