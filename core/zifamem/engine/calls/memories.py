"""Calls that add and change single memories."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import Any

from zifamem.affect.reading import read_emotion
from zifamem.affect.strength import faded, nudged, stability_of
from zifamem.consolidation.comparison import slot_of
from zifamem.consolidation.reconcile import admit, delete_with_derived, related, settle, supersede
from zifamem.engine.calls.base import Calls, in_thread
from zifamem.engine.learning import checked
from zifamem.engine.reading import draft_memory
from zifamem.engine.runtime import Ids
from zifamem.extraction.notes import read_note
from zifamem.records.emotion import EmotionSignal
from zifamem.records.errors import InvalidInputError
from zifamem.records.inputs import (
    MAX_MEMORY_CHARS,
    Id,
    check_category,
    check_id,
    check_json,
    check_pair,
    check_share,
    check_text,
)
from zifamem.records.memories import MemoryCategory, MemoryRecord, MemoryStatus, Origin
from zifamem.records.turns import ConversationTurn, Speaker
from zifamem.storage.ledger import pair_of_memory
from zifamem.storage.search_data import SearchData, searchable_memory
from zifamem.text.secrets import secret_spans


class MemoryCalls(Calls):
    def remember(
        self,
        *,
        user_id: Id,
        agent_id: Id = "default",
        text: str,
        category: MemoryCategory | str | None = None,
        importance: float = 0.5,
        emotion: EmotionSignal | None = None,
        source_session_id: Id | None = None,
        pinned: bool = False,
        metadata: dict[str, Any] | None = None,
        at: datetime | None = None,
    ) -> MemoryRecord:
        """Store a memory on the app's authority, in the app's words. Category "persona" is the agent's own."""
        ids, importance = check_pair(user_id, agent_id), check_share(importance, "importance")
        session = None if source_session_id is None else check_id(source_session_id, "source_session_id")
        memory, search = self._draft(ids, text, None if category is None else check_category(category), at, emotion)
        memory = replace(
            memory, importance=importance, strength=importance, source_session_id=session, pinned=bool(pinned), metadata=check_json(metadata)
        )
        with self._runtime.write(ids) as ledger:
            if ledger.pair.paused:
                raise InvalidInputError("Memory is paused for this user. Call resume first.")
            if memory.category in {*ledger.pair.blocked, *self._runtime.settings.blocked_categories}:
                raise InvalidInputError(f"The category {memory.category} is not allowed for this user.")
            memory = admit(ledger, memory, checked(self._runtime, ledger, search), ())
            return ledger.memories.with_evidence([memory])[0]

    def get_memory(self, memory_id: Id, *, user_id: Id | None = None) -> MemoryRecord | None:
        """One memory, whatever its status."""
        if ids := self._owner(memory_id, user_id):
            with self._runtime.read(ids) as ledger:
                for memory in ledger.memories.with_evidence(ledger.memories.with_ids([str(memory_id)])):
                    return faded(memory, self._runtime.now())
        return None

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
        return self._change(memory_id, user_id, lambda memory: replace(nudged(memory, 0, self._runtime.now()), pinned=bool(pinned)))

    def correct(self, memory_id: Id, *, text: str, user_id: Id | None = None) -> MemoryRecord | None:
        """Put a wrong memory right. Returns the new memory; the old one, and its turns, show only as past."""
        old = self.get_memory(memory_id, user_id=user_id)
        if old is None:
            return None
        ids = (old.user_id, old.agent_id)
        draft, search = self._draft(ids, text, old.category, None, None, like=old)
        with self._runtime.write(ids, create=False) as ledger:
            for latest in ledger.memories.with_ids([old.memory_id]):
                if latest.status is not MemoryStatus.CURRENT:
                    raise InvalidInputError(f"Only a current memory can be corrected, and this one is {latest.status}.")
                kept = {name: getattr(latest, name) for name in ("importance", "pinned", "metadata", "story", "owner", "source_session_id")}
                draft = replace(draft, **kept, strength=latest.strength, said_at=max(draft.said_at, latest.said_at))
                memory = ledger.memories.add(replace(draft, slot=slot_of(draft)), checked(self._runtime, ledger, search))
                supersede(ledger, latest, memory)
                delete_with_derived(ledger, [derived.number for derived in ledger.memories.citing([latest.number])])
                return settle(ledger, memory, related(ledger, memory))
        return None

    def _draft(
        self, ids: Ids, text: str, category: MemoryCategory | None, at: datetime | None, emotion: EmotionSignal | None, like: MemoryRecord | None = None
    ) -> tuple[MemoryRecord, SearchData]:
        runtime, text = self._runtime, check_text(text, limit=MAX_MEMORY_CHARS, blank=False).strip()
        if secret_spans(text):
            raise InvalidInputError("text seems to hold a password, card number or key, and those are never remembered.")
        if emotion is not None and not isinstance(emotion, EmotionSignal):
            raise InvalidInputError("emotion must be an EmotionSignal.")
        at = runtime.time(at)
        with runtime.read(ids) as ledger:
            local = at.astimezone(runtime.zone(ledger.pair, at))
        claim = read_note(text, category, local, runtime.encoder, like)
        speaker = Speaker.AGENT if claim.kind == "self" else Speaker.USER
        emotion = emotion or read_emotion([runtime.encoder.encode(claim.text)])
        memory = draft_memory(claim, ConversationTurn(*ids, "", speaker, text, at, emotion=emotion), Origin.APP)
        return replace(memory, stability=stability_of(claim.kind, emotion)), runtime.vectors.try_embed([searchable_memory(memory)])[0]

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
    areinforce = in_thread(reinforce)
    aweaken = in_thread(weaken)
    apin = in_thread(pin)
    acorrect = in_thread(correct)
