"""Turn a claim into the memory that it would make, weighed by its kind and by how it was said."""

from datetime import UTC, date, datetime, time, timedelta
from uuid import uuid4

from zifamem.affect.strength import importance_of, stability_of
from zifamem.records.kinds import KINDS, Kind
from zifamem.records.memories import Claim, MemoryRecord, Origin
from zifamem.records.turns import UNDATED, ConversationTurn


def draft_memory(claim: Claim, turn: ConversationTurn, origin: Origin) -> MemoryRecord:
    kind = Kind(claim.kind)
    importance = importance_of(kind, turn.emotion, requested=claim.requested)
    return MemoryRecord(
        uuid4().hex,
        turn.user_id,
        turn.agent_id,
        claim.text,
        KINDS[kind].category,
        importance=importance,
        strength=importance,
        emotion=turn.emotion,
        source_session_id=turn.session_id or None,
        created_at=turn.created_at,
        metadata={UNDATED: True} if UNDATED in turn.metadata else {},
        kind=kind,
        type=KINDS[kind].type,
        confidence=claim.confidence,
        owner=turn.speaker,
        origin=origin,
        value=claim.value,
        entities=claim.entities,
        event_date=claim.event_date,
        said_at=turn.created_at,
        valid_until=_midnight(claim.last_day + timedelta(1), turn) if claim.last_day else None,
        strengthened_at=turn.created_at,
        stability=None if claim.requested else stability_of(kind, turn.emotion),
    )


def _midnight(day: date, turn: ConversationTurn) -> datetime:
    return datetime.combine(day, time(), turn.local_time.tzinfo).astimezone(UTC)
