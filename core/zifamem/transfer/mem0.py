"""Import what Mem0's `get_all` returns. Each result becomes a memory that the app supplied."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import replace
from datetime import tzinfo
from typing import Any

from pydantic import BaseModel

from zifamem.ingest.reading import Progress
from zifamem.ingest.remembering import Notes
from zifamem.privacy.consent import refuse_if_paused
from zifamem.records.inputs import check_id, check_json, check_pair
from zifamem.records.turns import UNDATED
from zifamem.storage.ledgers import Ledgers
from zifamem.text.secrets import secret_spans
from zifamem.transfer.chat_formats import Placed
from zifamem.transfer.file_errors import at_place
from zifamem.transfer.times import read_time

logger = logging.getLogger("zifamem")


class Result(BaseModel):
    memory: str
    created_at: Any = None
    updated_at: Any = None
    expiration_date: Any = None
    metadata: dict[str, Any] | None = None
    user_id: str | int | None = None
    agent_id: str | int | None = None
    run_id: str | int | None = None


def read_results(items: Sequence[Placed]) -> list[tuple[str, Result]]:
    results = []
    for place, item in items:
        with at_place(place):
            results.append((place, Result.model_validate(item)))
    return results


def import_results(
    ledgers: Ledgers,
    notes: Notes,
    results: Sequence[tuple[str, Result]],
    user: str,
    agent_id: str,
    zone: tzinfo,
    progress: Progress,
) -> int:
    """Each goes to its own agent, unless `agent_id` names another. Returns how many were added."""
    drafts = []
    for done, (place, result) in enumerate(results):
        progress(done, len(results))
        if secret_spans(result.memory):
            logger.warning("%s seems to hold a password, card number or key, and was left out.", place)
            continue
        with at_place(place):
            ids = check_pair(user, agent_id if agent_id != "default" else result.agent_id or agent_id)
            created, updated, expires = (
                read_time(at, zone) for at in (result.created_at, result.updated_at, result.expiration_date)
            )
            draft, search = notes.draft(ids, result.memory, None, updated or created, None)
            draft = replace(
                draft,
                memory_id=hashlib.sha256(
                    ascii((ledgers.store_id, ids, draft.text, result.created_at)).encode()
                ).hexdigest()[:32],
                created_at=created or draft.created_at,
                valid_until=expires and max(expires, draft.said_at),
                source_session_id=None if result.run_id is None else check_id(result.run_id, "run_id"),
                metadata=check_json(result.metadata) | ({} if updated or created else {UNDATED: True}),
            )
        drafts.append((ids, draft, search))
    added = 0
    with ledgers.write_many([ids for ids, *_ in drafts]) as opened:
        for ids, draft, search in sorted(drafts, key=lambda found: found[1].said_at):
            ledger = opened[ids]
            refuse_if_paused(ledger.pair)
            if not (ledger.memories.with_ids([draft.memory_id]) or ledger.erased.holds(draft.text)) and notes.allows(
                ledger, draft
            ):
                added += notes.store(ledger, draft, search, ()).memory_id == draft.memory_id
    return added
