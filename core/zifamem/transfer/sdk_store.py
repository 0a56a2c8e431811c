"""Read the published ZifaMem SDK's JSON store. Its turns are learned afresh, and its memories matched to the result."""

import hashlib
import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from pydantic import AwareDatetime, BaseModel, Field

from zifamem.embedding.encoder import Encoder
from zifamem.ingest.conversations import Conversations
from zifamem.ingest.incoming import NewTurn, new_turn
from zifamem.ingest.recording import Recorder
from zifamem.ingest.remembering import Notes
from zifamem.privacy.consent import refuse_if_paused
from zifamem.privacy.erasure import erase_traces
from zifamem.privacy.traces import Tracer
from zifamem.records.clock import Clock
from zifamem.records.emotion import EmotionSignal
from zifamem.records.inputs import MAX_MEMORY_CHARS, Ids, check_json, check_pair, check_text, check_time
from zifamem.records.kinds import MemoryCategory
from zifamem.records.memories import MemoryRecord, Origin
from zifamem.records.turns import Speaker
from zifamem.storage.ledger import Ledger, pair_of_memory
from zifamem.storage.ledgers import Ledgers
from zifamem.storage.search_data import SearchData
from zifamem.text.secrets import secret_spans
from zifamem.text.segments import sentence_spans
from zifamem.text.terms import term_set
from zifamem.transfer.file_errors import UnknownFormatError, at_place

# The SDK words its memories as "User life event: …" or "User age is …".
_LABEL = re.compile(r"^User (?:[a-z ]{3,20}: |(?:name|age) is |(?:dis)?likes |works as |lives in )")


class _Owned(BaseModel):
    user_id: str | int
    agent_id: str | int = "default"


class _Turn(_Owned):
    session_id: str | int
    speaker: str
    text: str
    created_at: AwareDatetime
    metadata: dict[str, Any] = Field(default_factory=dict)


class _Summary(_Owned):
    session_id: str | int


class _Memory(_Owned):
    memory_id: str = Field(pattern=r"^[\w:.-]{1,128}$")
    text: str
    category: MemoryCategory
    created_at: AwareDatetime
    importance: float = Field(0.5, ge=0, le=1)
    strength: float = Field(0.5, ge=0, le=1)
    emotion: EmotionSignal | None = None
    source_session_id: str | int | None = None
    pinned: bool = False
    access_count: int = Field(0, ge=0, lt=2**31)
    is_deleted: bool = False
    metadata: dict[str, Any] = Field(default_factory=dict)


class _Store(BaseModel):
    turns: list[_Turn] = Field(default_factory=list)
    summaries: list[_Summary] = Field(default_factory=list)
    memories: list[_Memory] = Field(default_factory=list)


@dataclass(frozen=True, slots=True)
class _Note:
    ids: Ids
    theirs: _Memory
    draft: MemoryRecord
    search: SearchData


class SdkImporter:
    def __init__(
        self,
        ledgers: Ledgers,
        recorder: Recorder,
        notes: Notes,
        conversations: Conversations,
        clock: Clock,
        encoder: Encoder,
    ) -> None:
        self._ledgers = ledgers
        self._recorder = recorder
        self._notes = notes
        self._conversations = conversations
        self._clock = clock
        self._encoder = encoder

    def run(self, document: dict[str, Any], place: str, user_id: str | None) -> tuple[int, int]:
        """Returns how many turns and memories were added."""
        with at_place(place):
            store = _Store.model_validate(document)
            if not (store.turns or store.memories or "summaries" in document):
                raise UnknownFormatError("It holds no turn and no memory.")
            ended = [
                (check_pair(user_id or item.user_id, item.agent_id), str(item.session_id)) for item in store.summaries
            ]
        turns, notes = self._turns(store, place, user_id), self._drafts(store, place, user_id)
        batch = self._recorder.prepare(turns)
        with self._ledgers.write_many(
            [*(turn.ids for turn in turns), *(note.ids for note in notes)], wait_for_scrub=True
        ) as ledgers:
            for ledger in ledgers.values():
                refuse_if_paused(ledger.pair)
            before = Counter({"turns": sum(ledger.turns.count() for ledger in ledgers.values())})
            before["memories"] = sum(ledger.memories.count() for ledger in ledgers.values())
            for at, turn in enumerate(turns):
                batch.store(ledgers[turn.ids], at)
            # A session that was already here has had its memories too, and some may have been forgotten since.
            known = {(turn.ids, turn.turn.session_id) for at, turn in enumerate(turns) if batch.knows(at)}
            for note in sorted(notes, key=lambda note: note.theirs.is_deleted):
                if note.theirs.is_deleted or (note.ids, str(note.theirs.source_session_id)) not in known:
                    self._merge(ledgers[note.ids], note)
            for ids, session_id in ended:
                if ids in ledgers:
                    self._conversations.end(ledgers[ids], session_id)
            added_turns = sum(ledger.turns.count() for ledger in ledgers.values()) - before["turns"]
            return added_turns, max(0, sum(ledger.memories.count() for ledger in ledgers.values()) - before["memories"])

    def _turns(self, store: _Store, place: str, user_id: str | None) -> list[NewTurn]:
        turns = []
        for at, turn in enumerate(store.turns):
            with at_place(f"{place}, turns[{at}]"):
                identity = ascii(
                    (self._ledgers.store_id, turn.session_id, turn.speaker, turn.created_at.timestamp(), turn.text)
                )
                given: dict[str, Any] = turn.model_dump(exclude={"created_at"}) | {
                    "user_id": user_id or turn.user_id,
                    "at": turn.created_at,
                }
                turns.append(new_turn(self._clock, **given, turn_id=hashlib.sha256(identity.encode()).hexdigest()[:32]))
        return turns

    def _drafts(self, store: _Store, place: str, user_id: str | None) -> list[_Note]:
        live = {(memory.user_id, memory.agent_id, memory.text) for memory in store.memories if not memory.is_deleted}
        notes = []
        for at, memory in enumerate(store.memories):
            with at_place(f"{place}, memories[{at}]"):
                ids, text = (
                    check_pair(user_id or memory.user_id, memory.agent_id),
                    check_text(memory.text, limit=MAX_MEMORY_CHARS, blank=False),
                )
                if secret_spans(text) or (memory.is_deleted and (memory.user_id, memory.agent_id, memory.text) in live):
                    continue
                draft, search = self._notes.draft(
                    ids, text, memory.category, check_time(memory.created_at, "created_at"), memory.emotion
                )
                session = None if memory.source_session_id is None else check_text(str(memory.source_session_id))
                kept = memory.model_dump(include={"memory_id", "importance", "strength", "pinned", "access_count"})
                notes.append(
                    _Note(
                        ids,
                        memory,
                        replace(draft, **kept, source_session_id=session, metadata=check_json(memory.metadata)),
                        search,
                    )
                )
        return notes

    def _merge(self, ledger: Ledger, note: _Note) -> None:
        draft, stems = note.draft, term_set(_LABEL.sub("", note.draft.text))
        said = (
            ledger.turns.find(session_id=draft.source_session_id, speaker=Speaker.USER)
            if draft.source_session_id
            else []
        )
        spans = [
            (turn.number, start, end)
            for turn in said
            for start, end in sentence_spans(turn.text)
            if (words := term_set(turn.text[start:end])) and stems and (stems <= words or words <= stems)
        ]
        ours = [
            memory
            for memory in ledger.memories.with_evidence(ledger.memories.citing({number for number, _, _ in spans}))
            if any(
                item.turn == number and item.start < end and start < item.end and stems & term_set(item.quote)
                for item in memory.evidence
                for number, start, end in spans
            )
        ]
        if not ours:
            owner = pair_of_memory(ledger.pair.connection, draft.memory_id)
            erased = ledger.erased.holds(draft.text)
            refused = not note.theirs.is_deleted and not self._notes.allows(ledger, draft)
            if erased or refused or (owner == note.ids and not note.theirs.is_deleted):
                return
            if spans:
                source = next(turn for turn in said if turn.number == spans[-1][0])
                draft = replace(draft, turn=source.number, said_at=source.created_at, origin=Origin.LOCAL)
            memory_id = (
                hashlib.sha256(ascii((note.ids, draft.memory_id)).encode()).hexdigest()[:32]
                if owner
                else draft.memory_id
            )
            ours = [self._notes.store(ledger, replace(draft, memory_id=memory_id), note.search, spans)]
        elif not note.theirs.is_deleted:
            for memory in ours:
                ledger.memories.save(
                    replace(
                        memory,
                        pinned=memory.pinned or draft.pinned,
                        metadata=memory.metadata | draft.metadata,
                        access_count=draft.access_count,
                    )
                )
        if note.theirs.is_deleted:
            erase_traces(ledger, Tracer(self._encoder).trace(ledger, ours))
