"""Alembic's entry point. It runs inside the transaction that `zifamem.storage.migrate` opened."""

from alembic import context

from zifamem.storage.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
