"""Calls that add and change single memories."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import Any

from zifamem.affect.strength import faded, nudged
from zifamem.consolidation.comparison import slot_of
from zifamem.consolidation.reconcile import admit, delete_derived, related, settle, supersede
from zifamem.engine.calls.base import Calls, in_thread
from zifamem.engine.learning import checked
from zifamem.engine.reading import draft_note
from zifamem.engine.runtime import Ids
from zifamem.extraction.support import find_quote, is_supported
from zifamem.records.emotion import EmotionSignal
from zifamem.records.errors import InvalidInputError
from zifamem.records.inputs import (
    MAX_MEMORY_CHARS,
    MISSING,
    Id,
    check_category,
    check_id,
    check_json,
    check_pair,
    check_share,
    check_text,
)
from zifamem.records.kinds import MemoryCategory
from zifamem.records.memories import MemoryRecord, MemoryStatus, Origin
from zifamem.records.turns import Speaker
from zifamem.storage.ledger import Ledger, pair_of_memory
from zifamem.text.secrets import mask

_QUOTABLE_TURNS = 200


class MemoryCalls(Calls):
    def remember(
        self,
        *,
        user_id: Id = MISSING,
        agent_id: Id = "default",
        text: str,
        category: MemoryCategory | str | None = None,
        importance: float = 0.5,
        emotion: EmotionSignal | None = None,
        source_session_id: Id | None = None,
        pinned: bool = False,
        metadata: dict[str, Any] | None = None,
        at: datetime | None = None,
        quote: str | None = None,
    ) -> MemoryRecord:
        """Store a memory on the app's authority, in the app's words. Category "persona" is the agent's own.

        Pass `quote` when a model wrote `text`: it must then be something that the user said, and support `text`.
        """
        ids, importance = check_pair(user_id, agent_id), check_share(importance, "importance")
        session = None if source_session_id is None else check_id(source_session_id, "source_session_id")
        memory, search = draft_note(
            self._runtime, ids, text, None if category is None else check_category(category), at, emotion
        )
        memory = replace(
            memory,
            importance=importance,
            strength=importance,
            source_session_id=session,
            pinned=bool(pinned),
            metadata=check_json(metadata),
        )
        with self._runtime.write(ids) as ledger:
            if ledger.pair.paused:
                raise InvalidInputError("Memory is paused for this user. Call resume first.")
            if memory.category in self._runtime.blocked(ledger.pair):
                raise InvalidInputError(f"The category {memory.category} is not allowed for this user.")
            memory, spans = _grounded(ledger, memory, quote)
            memory = admit(ledger, memory, checked(self._runtime, ledger, search), spans)
            return ledger.memories.with_evidence([memory])[0]

    def get_memory(self, memory_id: Id, *, user_id: Id | None = None) -> MemoryRecord | None:
        """One memory, whatever its status."""
        if ids := self._owner(memory_id, user_id):
            with self._runtime.read(ids) as ledger:
                for memory in ledger.memories.with_evidence(ledger.memories.with_ids([str(memory_id)])):
                    return faded(memory, self._runtime.now())
        return None

    def get_history(self, memory_id: Id, *, user_id: Id | None = None) -> list[MemoryRecord]:
        """A memory with those that it replaced and those that replaced it, oldest first."""
        found: dict[str, MemoryRecord] = {}
        if ids := self._owner(memory_id, user_id):
            with self._runtime.read(ids) as ledger:
                step = ledger.memories.with_ids([str(memory_id)])
                while step := [memory for memory in step if memory.memory_id not in found]:
                    found |= {memory.memory_id: memory for memory in step}
                    later = ledger.memories.with_ids([memory.replaced_by for memory in step if memory.replaced_by])
                    step = [*later, *ledger.memories.referring_to([memory.memory_id for memory in step])]
        return sorted(found.values(), key=lambda memory: (memory.said_at, memory.number))

    def reinforce(self, memory_id: Id, *, amount: float = 0.1, user_id: Id | None = None) -> bool:
        """Raise a memory's strength. Returns False for an id that is unknown, or not this user's."""
        amount = check_share(amount, "amount")
        return self._change(memory_id, user_id, lambda memory: nudged(memory, amount, self._runtime.now()))

    def weaken(self, memory_id: Id, *, amount: float = 0.1, user_id: Id | None = None) -> bool:
        """Lower a memory's strength, and so its rank. It is never deleted by this."""
        amount = check_share(amount, "amount")
        return self._change(memory_id, user_id, lambda memory: nudged(memory, -amount, self._runtime.now()))

    def pin(self, memory_id: Id, *, pinned: bool = True, user_id: Id | None = None) -> bool:
        """A pinned memory never fades, and is in every context."""
        return self._change(
            memory_id, user_id, lambda memory: replace(nudged(memory, 0, self._runtime.now()), pinned=bool(pinned))
        )

    def correct(
        self, memory_id: Id, *, text: str, user_id: Id | None = None, quote: str | None = None
    ) -> MemoryRecord | None:
        """Put a wrong memory right. Returns the new memory; the old one, and its turns, show only as past."""
        old = self.get_memory(memory_id, user_id=user_id)
        if old is None:
            return None
        ids = (old.user_id, old.agent_id)
        draft, search = draft_note(self._runtime, ids, text, old.category, None, None, like=old)
        with self._runtime.write(ids, create=False) as ledger:
            for latest in ledger.memories.with_ids([old.memory_id]):
                if latest.status is not MemoryStatus.CURRENT:
                    raise InvalidInputError(f"Only a current memory can be corrected, and this one is {latest.status}.")
                kept = {
                    name: getattr(latest, name)
                    for name in ("importance", "pinned", "metadata", "story", "owner", "source_session_id")
                }
                draft = replace(draft, **kept, strength=latest.strength, said_at=max(draft.said_at, latest.said_at))
                draft, spans = _grounded(ledger, draft, quote, known=latest.text)
                memory = ledger.memories.add(
                    replace(draft, slot=slot_of(draft)), checked(self._runtime, ledger, search)
                )
                ledger.memories.cite(memory.number, spans)
                supersede(ledger, latest, memory)
                delete_derived(ledger, [latest.number])
                return ledger.memories.with_evidence([settle(ledger, memory, related(ledger, memory))])[0]
        return None

    def _owner(self, memory_id: Id, user_id: Id | None) -> Ids | None:
        user = None if user_id is None else check_id(user_id, "user_id")
        with self._runtime.database.transaction() as connection:
            ids = pair_of_memory(connection, check_id(memory_id, "memory_id"))
        return ids if ids and user in (None, ids[0]) else None

    def _change(self, memory_id: Id, user_id: Id | None, change: Callable[[MemoryRecord], MemoryRecord]) -> bool:
        if ids := self._owner(memory_id, user_id):
            with self._runtime.write(ids, create=False) as ledger:
                for memory in ledger.memories.with_ids([str(memory_id)]):
                    ledger.memories.save(change(memory))
                    return True
        return False

    aremember = in_thread(remember)
    aget_memory = in_thread(get_memory)
    aget_history = in_thread(get_history)
    areinforce = in_thread(reinforce)
    aweaken = in_thread(weaken)
    apin = in_thread(pin)
    acorrect = in_thread(correct)


def _grounded(
    ledger: Ledger, draft: MemoryRecord, quote: str | None, known: str = ""
) -> tuple[MemoryRecord, list[tuple[int, int, int]]]:
    """The draft, tied to the latest of the user's turns that holds the quote, and the span to cite."""
    if quote is None:
        return draft, []
    quote = check_text(quote, "quote", limit=MAX_MEMORY_CHARS)
    for turn in reversed(ledger.turns.find(limit=_QUOTABLE_TURNS)):
        if (
            turn.speaker is Speaker.USER
            and turn.eligible
            and not turn.withdrawal_id
            and (span := find_quote(mask(turn.text), quote))
        ):
            if not is_supported(draft.text, turn.text, span, known):
                raise InvalidInputError(
                    "The quote does not support that fact. Keep to what the user stated, in their words."
                )
            said_at = draft.said_at if known else turn.created_at
            source = {
                "turn": turn.number,
                "story": turn.story,
                "source_session_id": turn.session_id,
                "said_at": said_at,
            }
            return replace(draft, origin=Origin.LLM, **source), [(turn.number, *span)]  # type: ignore[arg-type]
    raise InvalidInputError("The quote is not in any of the user's recent messages. Copy their exact words.")
