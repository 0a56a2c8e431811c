"""Withdrawals' holds, how much a turn tells, messages that go with their conversation, and the LLM's failures."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("zifa_turns", sa.Column("telling", sa.Double(), nullable=False, server_default="0"))
    op.add_column("zifa_messages", sa.Column("fleeting_since", sa.BigInteger(), nullable=True))
    op.add_column("zifa_conversations", sa.Column("read_from", sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("zifa_conversations", sa.Column("failures", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("zifa_conversations", sa.Column("set_aside", sa.Text(), nullable=False, server_default="[]"))
    fleeting = sa.text("fleeting_since IS NOT NULL")
    op.create_index(
        "zifa_messages_fleeting", "zifa_messages", ["pair"], sqlite_where=fleeting, postgresql_where=fleeting
    )
    op.create_table(
        "zifa_holds",
        sa.Column("pair", sa.Integer(), nullable=False),
        sa.Column("record", sa.BigInteger(), nullable=False),
        sa.Column("withdrawal_id", sa.Text(), nullable=False),
        sa.Column("start", sa.Integer(), nullable=False),
        sa.Column("end", sa.Integer(), nullable=False),
        sa.Column("asks", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("pair", "record", "withdrawal_id", "start"),
    )
    # The first format withdrew whole turns.
    for table, end in (("zifa_turns", "length(text)"), ("zifa_memories", "0")):
        op.execute(
            'INSERT INTO zifa_holds (pair, record, withdrawal_id, start, "end", asks) '
            f"SELECT pair, number, withdrawal_id, 0, {end}, 1 = 0 FROM {table} WHERE withdrawal_id IS NOT NULL"
        )
    # It also blocked by a memory's category alone, so each user's blocks are applied afresh.
    op.execute(
        "INSERT INTO zifa_work (kind, pair, due_at, requests, attempts, leased_until) "
        "SELECT 'block', id, 0, 0, 0, 0 FROM zifa_pairs JOIN zifa_users USING (user_id) "
        "WHERE CAST(blocked AS TEXT) <> '[]'"
    )
