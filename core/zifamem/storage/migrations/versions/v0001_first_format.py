"""The first format."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "zifa_conversations",
        sa.Column("pair", sa.Integer(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("session_id", sa.Text(), nullable=False),
        sa.Column("started_at", sa.BigInteger(), nullable=False),
        sa.Column("last_at", sa.BigInteger(), nullable=False),
        sa.Column("touched_at", sa.BigInteger(), nullable=False),
        sa.Column("closed", sa.Boolean(), nullable=False),
        sa.Column("ended", sa.Boolean(), nullable=False),
        sa.Column("in_story", sa.Boolean(), nullable=False),
        sa.Column("last_turn", sa.BigInteger(), nullable=False),
        sa.Column("refined_to", sa.BigInteger(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("recap", sa.Text(), nullable=False),
        sa.Column("note", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("pair", "number"),
    )
    op.create_index(
        "zifa_conversations_by_closed_started_at", "zifa_conversations", ["pair", "closed", "started_at"], unique=False
    )
    op.create_index(
        "zifa_conversations_by_session_id_started_at",
        "zifa_conversations",
        ["pair", "session_id", "started_at"],
        unique=False,
    )
    op.create_table(
        "zifa_cues",
        sa.Column("pair", sa.Integer(), nullable=False),
        sa.Column("cue", sa.BigInteger(), nullable=False),
        sa.Column("memory", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("pair", "cue", "memory"),
        sqlite_with_rowid=False,
    )
    op.create_index("zifa_cues_by_memory", "zifa_cues", ["pair", "memory"], unique=False)
    op.create_table(
        "zifa_erased",
        sa.Column("mark", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("mark"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "zifa_index_cursors",
        sa.Column("index_id", sa.Text(), nullable=False),
        sa.Column("pair", sa.Integer(), nullable=False),
        sa.Column("sequence", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("index_id", "pair"),
    )
    op.create_table(
        "zifa_memories",
        sa.Column("pair", sa.Integer(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("memory_id", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("category", sa.Text(), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("story", sa.Boolean(), nullable=False),
        sa.Column("pinned", sa.Boolean(), nullable=False),
        sa.Column("importance", sa.Double(), nullable=False),
        sa.Column("strength", sa.Double(), nullable=False),
        sa.Column("confidence", sa.Double(), nullable=False),
        sa.Column("mentions", sa.Integer(), nullable=False),
        sa.Column("access_count", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("said_at", sa.BigInteger(), nullable=False),
        sa.Column("strengthened_at", sa.BigInteger(), nullable=False),
        sa.Column("changed", sa.BigInteger(), nullable=False),
        sa.Column("search_changed", sa.BigInteger(), nullable=False),
        sa.Column("passages", sa.LargeBinary(), nullable=False),
        sa.Column("terms", sa.LargeBinary(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.Column("slot", sa.Text(), nullable=False),
        sa.Column("links", sa.Text(), nullable=False),
        sa.Column("entities", sa.Text(), nullable=False),
        sa.Column("emotion", sa.Text(), nullable=False),
        sa.Column("metadata", sa.Text(), nullable=False),
        sa.Column("source_session_id", sa.Text(), nullable=True),
        sa.Column("turn", sa.BigInteger(), nullable=True),
        sa.Column("event_date", sa.Date(), nullable=True),
        sa.Column("last_accessed", sa.BigInteger(), nullable=True),
        sa.Column("valid_until", sa.BigInteger(), nullable=True),
        sa.Column("replaced_by", sa.Text(), nullable=True),
        sa.Column("resolved_by", sa.Text(), nullable=True),
        sa.Column("withdrawal_id", sa.Text(), nullable=True),
        sa.Column("stability", sa.Double(), nullable=True),
        sa.Column("first_emotion", sa.Text(), nullable=True),
        sa.Column("vectors", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("pair", "number"),
    )
    op.create_index("zifa_memories_by_changed", "zifa_memories", ["pair", "changed"], unique=False)
    op.create_index("zifa_memories_by_id", "zifa_memories", ["memory_id"], unique=True)
    op.create_index("zifa_memories_by_kind_status", "zifa_memories", ["pair", "kind", "status"], unique=False)
    op.create_index(
        "zifa_memories_unembedded",
        "zifa_memories",
        ["pair"],
        unique=False,
        sqlite_where=sa.text("vectors IS NULL"),
        postgresql_where=sa.text("vectors IS NULL"),
    )
    op.create_table(
        "zifa_messages",
        sa.Column("pair", sa.Integer(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("session_id", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("format", sa.Text(), nullable=False),
        sa.Column("archived", sa.Boolean(), nullable=False),
        sa.Column("redacted", sa.Boolean(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("payload", sa.Text(), nullable=False),
        sa.Column("message_id", sa.Text(), nullable=True),
        sa.Column("speaker", sa.Text(), nullable=True),
        sa.Column("name", sa.Text(), nullable=True),
        sa.Column("turn", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("pair", "number"),
    )
    op.create_index(
        "zifa_messages_by_session_id_archived_number",
        "zifa_messages",
        ["pair", "session_id", "archived", "number"],
        unique=False,
    )
    op.create_index(
        "zifa_messages_by_session_id_message_id", "zifa_messages", ["pair", "session_id", "message_id"], unique=True
    )
    op.create_index(
        "zifa_messages_by_session_id_number", "zifa_messages", ["pair", "session_id", "number"], unique=False
    )
    op.create_table(
        "zifa_pairs",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("sequence", sa.BigInteger(), nullable=False),
        sa.Column("epoch", sa.BigInteger(), nullable=False),
        sa.Column("consolidated_to", sa.BigInteger(), nullable=False),
        sa.Column("user_id", sa.Text(), nullable=True),
        sa.Column("agent_id", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("zifa_pairs_by_ids", "zifa_pairs", ["user_id", "agent_id"], unique=True)
    op.create_table(
        "zifa_provenance",
        sa.Column("pair", sa.Integer(), nullable=False),
        sa.Column("memory", sa.BigInteger(), nullable=False),
        sa.Column("source", sa.BigInteger(), nullable=False),
        sa.Column("start", sa.Integer(), nullable=False),
        sa.Column("end", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("pair", "memory", "source", "start"),
    )
    op.create_index("zifa_provenance_by_source", "zifa_provenance", ["pair", "source"], unique=False)
    op.create_table(
        "zifa_removals",
        sa.Column("pair", sa.Integer(), nullable=False),
        sa.Column("changed", sa.BigInteger(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("pair", "changed"),
    )
    op.create_table(
        "zifa_settings",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "zifa_stories",
        sa.Column("pair", sa.Integer(), nullable=False),
        sa.Column("session_id", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("pair", "session_id"),
    )
    op.create_table(
        "zifa_turns",
        sa.Column("pair", sa.Integer(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("turn_id", sa.Text(), nullable=False),
        sa.Column("session_id", sa.Text(), nullable=False),
        sa.Column("conversation", sa.BigInteger(), nullable=False),
        sa.Column("speaker", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("utc_offset", sa.Integer(), nullable=False),
        sa.Column("story", sa.Boolean(), nullable=False),
        sa.Column("redacted", sa.Boolean(), nullable=False),
        sa.Column("changed", sa.BigInteger(), nullable=False),
        sa.Column("search_changed", sa.BigInteger(), nullable=False),
        sa.Column("passages", sa.LargeBinary(), nullable=False),
        sa.Column("terms", sa.LargeBinary(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("emotion", sa.Text(), nullable=False),
        sa.Column("used", sa.Text(), nullable=False),
        sa.Column("metadata", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=True),
        sa.Column("withdrawal_id", sa.Text(), nullable=True),
        sa.Column("vectors", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("pair", "number"),
    )
    op.create_index("zifa_turns_by_changed", "zifa_turns", ["pair", "changed"], unique=False)
    op.create_index("zifa_turns_by_conversation_number", "zifa_turns", ["pair", "conversation", "number"], unique=False)
    op.create_index("zifa_turns_by_session_id_number", "zifa_turns", ["pair", "session_id", "number"], unique=False)
    op.create_index("zifa_turns_by_turn_id", "zifa_turns", ["pair", "turn_id"], unique=True)
    op.create_index(
        "zifa_turns_unembedded",
        "zifa_turns",
        ["pair"],
        unique=False,
        sqlite_where=sa.text("vectors IS NULL"),
        postgresql_where=sa.text("vectors IS NULL"),
    )
    op.create_table(
        "zifa_users",
        sa.Column("user_id", sa.Text(), nullable=False),
        sa.Column("paused", sa.Boolean(), nullable=False),
        sa.Column("blocked", sa.Text(), nullable=False),
        sa.Column("timezone", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("user_id"),
    )
    op.create_table(
        "zifa_work",
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("pair", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.BigInteger(), nullable=False),
        sa.Column("requests", sa.BigInteger(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("leased_until", sa.Double(), nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("kind", "pair"),
    )
    op.create_index("zifa_work_by_due_at", "zifa_work", ["due_at"], unique=False)
