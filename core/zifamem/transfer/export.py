"""All that is held about one user, as JSON-ready data."""

from dataclasses import is_dataclass
from datetime import date
from enum import Enum
from typing import Any

from zifamem.storage.ledger import Ledger, list_pairs, read_user
from zifamem.storage.ledgers import Ledgers

FORMAT, VERSION = "zifamem-export", 2
_PLAIN = frozenset({str, int, float, bool, dict, type(None)})


def export_user(ledgers: Ledgers, user_id: str) -> dict[str, Any]:
    ledgers.get_ready(ledgers.pairs(user_id=user_id))
    with ledgers.database.transaction() as connection:
        return {
            "format": FORMAT,
            "version": VERSION,
            "user_id": user_id,
            "settings": read_user(connection, user_id),
            "agents": [_agent(ledgers.within(connection, ids)) for ids in list_pairs(connection, user_id=user_id)],
        }


def plain(value: Any) -> Any:
    """Records as dicts, times in ISO 8601, and enums as their values."""
    if type(value) in _PLAIN:
        return value
    if is_dataclass(value):
        return {name: plain(getattr(value, name)) for name in value.__dataclass_fields__}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, Enum):
        return value.value
    return value.isoformat() if isinstance(value, date) else value


def _agent(ledger: Ledger) -> dict[str, Any]:
    memories = ledger.memories.with_evidence(ledger.memories.find())
    return {
        "agent_id": ledger.pair.agent_id,
        "story_sessions": ledger.conversations.story_sessions(),
        "conversations": plain(ledger.conversations.find()),
        "turns": plain(ledger.turns.find()),
        "memories": plain(memories),
        "built_from": plain(ledger.memories.sources([memory.number for memory in memories])),
        "messages": plain(ledger.messages.find()),
        "holds": plain(ledger.holds.find()),
    }
