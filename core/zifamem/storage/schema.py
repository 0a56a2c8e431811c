"""The record's tables. A change here needs a migration; docs/architecture.md explains the design."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Date,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    cast,
)

from zifamem.records.emotion import EmotionSignal
from zifamem.records.kinds import Kind, MemoryCategory, MemoryType
from zifamem.records.memories import Entity, MemoryStatus, Origin
from zifamem.records.turns import Speaker
from zifamem.storage.columns import Instant, Json, Named

REVISION = "0002"
VERSION_TABLE = "zifa_version"
metadata = MetaData()

_EMOTION = Json(lambda fields: EmotionSignal(**fields))


def _table(
    name: str, keys: dict[str, Any], required: dict[str, Any], optional: dict[str, Any], **options: Any
) -> Table:
    # The prefix lets the record share a database with the app's own tables.
    return Table(
        f"zifa_{name}",
        metadata,
        *(Column(column, kind, primary_key=True) for column, kind in keys.items()),
        *(Column(column, kind, nullable=False) for column, kind in required.items()),
        *(Column(column, kind) for column, kind in optional.items()),
        **options,
    )


def _index(table: Table, *columns: str, unique: bool = False) -> None:
    Index(f"{table.name}_by_{'_'.join(columns)}", table.c.pair, *(table.c[name] for name in columns), unique=unique)


# A record's number is its pair's change sequence when it arrived.
_RECORD = {"pair": Integer, "number": BigInteger}
# `changed` is the sequence at the last change of any sort, and `search_changed` at the last change to these columns.
_SEARCH = {"changed": BigInteger, "search_changed": BigInteger, "passages": LargeBinary, "terms": LargeBinary}

settings = _table("settings", {"name": Text}, {"value": Json()}, {})

users = _table("users", {"user_id": Text}, {"paused": Boolean, "blocked": Json()}, {"timezone": Text})

# An erased pair keeps its row, without its ids, so that its number is never reused and indexes can drop it.
pairs = _table(
    "pairs",
    {"id": Integer},
    {"sequence": BigInteger, "epoch": BigInteger, "consolidated_to": BigInteger},
    {"user_id": Text, "agent_id": Text},
    sqlite_autoincrement=True,
)
Index("zifa_pairs_by_ids", pairs.c.user_id, pairs.c.agent_id, unique=True)

stories = _table("stories", {"pair": Integer, "session_id": Text}, {}, {})

conversations = _table(
    "conversations",
    _RECORD,
    {
        "session_id": Text,
        "started_at": Instant,
        "last_at": Instant,
        "touched_at": Instant,
        "closed": Boolean,
        "ended": Boolean,
        "in_story": Boolean,
        "last_turn": BigInteger,
        "refined_to": BigInteger,
        "digest": Json(),
        "recap": Text,
        "note": Text,
        "read_from": BigInteger,
        "failures": Integer,
        "set_aside": Json(),
    },
    {},
)
_index(conversations, "session_id", "started_at")
_index(conversations, "closed", "started_at")

turns = _table(
    "turns",
    _RECORD,
    {
        "turn_id": Text,
        "session_id": Text,
        "conversation": BigInteger,
        "speaker": Named(Speaker),
        "created_at": Instant,
        "utc_offset": Integer,
        "story": Boolean,
        "redacted": Boolean,
        "telling": Double,
        **_SEARCH,
        "text": Text,
        "emotion": _EMOTION,
        "used": Json(tuple),
        "metadata": Json(),
    },
    {"name": Text, "withdrawal_id": Text, "vectors": LargeBinary},
)
_index(turns, "turn_id", unique=True)
_index(turns, "conversation", "number")
_index(turns, "session_id", "number")
_index(turns, "changed")

memories = _table(
    "memories",
    _RECORD,
    {
        "memory_id": Text,
        "kind": Named(Kind),
        "category": Named(MemoryCategory),
        "type": Named(MemoryType),
        "status": Named(MemoryStatus),
        "owner": Named(Speaker),
        "origin": Named(Origin),
        "story": Boolean,
        "pinned": Boolean,
        "importance": Double,
        "strength": Double,
        "confidence": Double,
        "mentions": Integer,
        "access_count": Integer,
        "created_at": Instant,
        "said_at": Instant,
        "strengthened_at": Instant,
        **_SEARCH,
        "text": Text,
        "value": Text,
        "slot": Text,
        "links": Json(lambda links: tuple(map(tuple, links))),
        "entities": Json(lambda items: tuple(Entity(**item) for item in items)),
        "emotion": _EMOTION,
        "metadata": Json(),
    },
    {
        "source_session_id": Text,
        "turn": BigInteger,
        "event_date": Date,
        "last_accessed": Instant,
        "valid_until": Instant,
        "replaced_by": Text,
        "resolved_by": Text,
        "withdrawal_id": Text,
        "stability": Double,
        "first_emotion": _EMOTION,
        "vectors": LargeBinary,
    },
)
Index("zifa_memories_by_id", memories.c.memory_id, unique=True)
_index(memories, "changed")
_index(memories, "kind", "status")

for _searchable in (turns, memories):
    _missing = _searchable.c.vectors.is_(None)
    Index(f"{_searchable.name}_unembedded", _searchable.c.pair, sqlite_where=_missing, postgresql_where=_missing)

# What each memory rests on: a span of a turn, or another memory (with an empty span).
provenance = _table(
    "provenance", {"pair": Integer, "memory": BigInteger, "source": BigInteger, "start": Integer}, {"end": Integer}, {}
)
_index(provenance, "source")

# Hashes of each memory's slot and keywords, to find the few memories that a new claim could repeat or contradict.
cues = _table("cues", {"pair": Integer, "cue": BigInteger, "memory": BigInteger}, {}, {}, sqlite_with_rowid=False)
_index(cues, "memory")

messages = _table(
    "messages",
    _RECORD,
    {
        "session_id": Text,
        "role": Text,
        "format": Text,
        "archived": Boolean,
        "redacted": Boolean,
        "text": Text,
        "payload": Json(),
    },
    {"message_id": Text, "speaker": Named(Speaker), "name": Text, "turn": BigInteger, "fleeting_since": Instant},
)
_index(messages, "session_id", "number")
_index(messages, "session_id", "archived", "number")
_index(messages, "session_id", "message_id", unique=True)
_fleeting = messages.c.fleeting_since.is_not(None)
Index("zifa_messages_fleeting", messages.c.pair, sqlite_where=_fleeting, postgresql_where=_fleeting)

# What each withdrawal holds. A held turn or memory also names one of its withdrawals, so that reads need no join.
holds = _table(
    "holds",
    {"pair": Integer, "record": BigInteger, "withdrawal_id": Text, "start": Integer},
    {"end": Integer, "asks": Boolean},
    {},
)

# Deleted records, so that caches and indexes can follow without reloading.
removals = _table("removals", {"pair": Integer, "changed": BigInteger}, {"number": BigInteger}, {})

# Salted, shortened hashes of erased turns, so that a replay of them is ignored.
erased = _table("erased", {"mark": BigInteger}, {}, {}, sqlite_with_rowid=False)

# How far each outside vector index has followed each pair's changes.
index_cursors = _table("index_cursors", {"index_id": Text, "pair": Integer}, {"sequence": BigInteger}, {})

work = _table(
    "work",
    {"kind": Text, "pair": Integer},
    {"due_at": Instant, "requests": BigInteger, "attempts": Integer, "leased_until": Double},
    {"error": Text},
)
Index("zifa_work_by_due_at", work.c.due_at)

HAS_SET_ASIDE = cast(conversations.c.set_aside, Text) != "[]"
