"""Read our own export back, whole. Records that the store already has are left as they are."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from datetime import datetime
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from pydantic import TypeAdapter

from zifamem.consolidation.summary import summarise
from zifamem.embedding.encoder import Encoder
from zifamem.facts.reconcile import settle
from zifamem.privacy.blocking import Screen
from zifamem.privacy.consent import Gate, refuse_if_paused
from zifamem.privacy.redaction import is_blank
from zifamem.records.errors import InvalidInputError
from zifamem.records.inputs import MAX_MESSAGE_CHARS, check_id, check_json, check_text, check_time, check_zone
from zifamem.records.kinds import MemoryCategory
from zifamem.records.memories import MemoryRecord, MemoryStatus, Origin
from zifamem.records.turns import Conversation, ConversationTurn, Message
from zifamem.records.withdrawals import Hold
from zifamem.storage.ledger import Ledger, pair_of_memory, update_user
from zifamem.storage.ledgers import Ledgers
from zifamem.storage.search_data import UNSEARCHABLE, SearchData, searchable_memory, searchable_turn
from zifamem.storage.vectors import Vectors
from zifamem.storage.work import Job
from zifamem.transfer.export import VERSION
from zifamem.transfer.file_errors import at_place


@dataclass
class _Settings:
    timezone: str | None
    paused: bool
    blocked: list[MemoryCategory]


@dataclass
class _Agent:
    agent_id: str
    story_sessions: list[str]
    conversations: list[Conversation]
    turns: list[ConversationTurn]
    memories: list[MemoryRecord]
    built_from: list[tuple[int, int]]
    messages: list[Message]
    holds: list[Hold] | None = None

    def all_holds(self) -> list[Hold]:
        """A withdrawn record that lists no hold, as in version 1, is held whole."""
        listed = {(hold.record, hold.withdrawal_id) for hold in self.holds or ()}
        records: list[ConversationTurn | MemoryRecord] = [*self.turns, *self.memories]
        return [
            *(self.holds or ()),
            *(
                Hold(record.number, record.withdrawal_id, 0, len(record.text) * isinstance(record, ConversationTurn))
                for record in records
                if record.withdrawal_id and (record.number, record.withdrawal_id) not in listed
            ),
        ]


@dataclass
class _Export:
    user_id: str
    settings: _Settings
    agents: list[_Agent]


def restore_export(
    ledgers: Ledgers,
    encoder: Encoder,
    vectors: Vectors,
    gate: Gate,
    document: dict[str, Any],
    place: str,
    user_id: str | None,
) -> tuple[int, int]:
    """Returns how many turns and memories were added."""
    with at_place(place):
        if document.get("version") not in range(1, VERSION + 1):
            raise InvalidInputError(
                f"This export has version {document.get('version')!r}, and this ZifaMem reads up to {VERSION}. "
                "Upgrade it."
            )
        export = TypeAdapter(_Export).validate_python(document)
        user = user_id or check_id(export.user_id, "user_id")
        zone = export.settings.timezone and check_zone(export.settings.timezone)
    searches, screen = [], Screen(gate, encoder)
    for at, agent in enumerate(export.agents):
        _check(agent, f"{place}, agents[{at}]")
        with ledgers.read((user, agent.agent_id)) as ledger:
            blocked = gate.blocked(ledger.pair)
        for category in blocked:  # the slow reading, before the lock is taken
            screen.traces(agent.turns, agent.memories, agent.conversations, category)
        texts = [*map(_searchable_turn, agent.turns), *map(searchable_memory, agent.memories)]
        numbers = [*(turn.number for turn in agent.turns), *(memory.number for memory in agent.memories)]
        # Under a block, no embedder sees the words until they have been screened.
        searches.append(dict(zip(numbers, texts if blocked else vectors.try_embed(texts), strict=True)))
    is_new = not ledgers.pairs(user_id=user)
    with ledgers.write_many([(user, agent.agent_id) for agent in export.agents], wait_for_scrub=True) as opened:
        for ledger in opened.values() if not export.settings.paused or not is_new else ():
            refuse_if_paused(ledger.pair)
        added = [
            _Restorer(opened[user, agent.agent_id], vectors, agent, search, renamed=user != export.user_id).run(
                encoder, screen
            )
            for agent, search in zip(export.agents, searches, strict=True)
        ]
        for ledger in list(opened.values())[:is_new]:
            settings, pair = export.settings, ledger.pair
            update_user(
                pair.connection,
                user,
                timezone=pair.timezone or zone,
                paused=pair.paused or settings.paused,
                blocked=sorted({*pair.blocked, *settings.blocked}),
            )
        for ledger in opened.values() if is_new and export.settings.blocked else ():
            ledger.request(Job.BLOCK)
    ledgers.finish(Job.BLOCK, [ledger.pair.id for ledger in opened.values()])
    return sum(turns for turns, _ in added), sum(memories for _, memories in added)


class _Restorer:
    """Numbers are the store's own, so every reference is mapped from the file's."""

    def __init__(
        self,
        ledger: Ledger,
        vectors: Vectors,
        agent: _Agent,
        searches: dict[int, SearchData],
        *,
        renamed: bool,
    ) -> None:
        self._ledger, self._vectors, self._agent, self._searches = ledger, vectors, agent, searches
        self._ids = ledger.pair.ids
        # Into an empty pair this is a restore, which the app means to bring everything back.
        self._merging = ledger.pair.sequence > 0
        self._memory_ids = {
            memory.memory_id: uuid5(NAMESPACE_OID, repr((self._ids, memory.memory_id))).hex
            if renamed or pair_of_memory(ledger.pair.connection, memory.memory_id) not in (None, self._ids)
            else memory.memory_id
            for memory in agent.memories
        }
        self._numbers: dict[int, int] = {}
        self._conversations: dict[int, Conversation] = {}

    def run(self, encoder: Encoder, screen: Screen) -> tuple[int, int]:
        ledger = self._ledger
        for session_id in self._agent.story_sessions:
            ledger.conversations.mark_story(session_id)
        turns = list(self._add_turns())
        memories = list(self._add_memories())
        for built, source in self._agent.built_from:
            if built in self._numbers and source in self._numbers:
                ledger.memories.cite(self._numbers[built], [(self._numbers[source], 0, 0)])
        for memory in memories:
            if memory.links:
                ledger.memories.save(
                    replace(
                        memory,
                        links=tuple(
                            (self._numbers[other], uses) for other, uses in memory.links if other in self._numbers
                        ),
                    )
                )
        if not self._merging:
            ledger.pair.consolidated_to = ledger.pair.sequence
        for memory in memories if self._merging else ():
            for latest in ledger.memories.get([memory.number]):
                if latest.status is MemoryStatus.CURRENT:
                    settle(ledger, encoder, latest)
        self._add_messages()
        ledger.holds.add(
            replace(hold, record=self._numbers[hold.record])
            for hold in self._agent.all_holds()
            if hold.record in self._numbers
        )
        if self._agent.all_holds():
            ledger.mark_erasure()
        for conversation in self._conversations.values():
            ledger.conversations.save(summarise(ledger, conversation) if conversation.closed else conversation)
            if not conversation.closed:
                ledger.request(Job.CLOSE)
        if ledger.messages.fleeting():
            ledger.request(Job.CLOSE)
        screen.erase_imported(ledger, self._numbers.values())
        return len(turns), len(ledger.memories.get([memory.number for memory in memories]))

    def _add_turns(self) -> Iterator[ConversationTurn]:
        ledger, originals = (
            self._ledger,
            {conversation.number: conversation for conversation in self._agent.conversations},
        )
        for turn in self._agent.turns:
            if (self._merging and ledger.turns.last(turn_id=turn.turn_id)) or self._was_erased(turn.text, turn.turn_id):
                continue
            conversation = self._conversations.get(turn.conversation) or ledger.conversations.add(
                replace(originals[turn.conversation], read_from=0, failures=0, set_aside=[])
            )
            used = tuple(self._memory_ids.get(memory_id, memory_id) for memory_id in turn.used)
            added = ledger.turns.add(
                replace(turn, conversation=conversation.number, used=used), self._search(turn.number)
            )
            self._numbers[turn.number], self._numbers[turn.conversation] = added.number, conversation.number
            self._conversations[turn.conversation] = replace(
                conversation,
                last_turn=added.number,
                refined_to=added.number,
                read_from=conversation.read_from
                or added.number * (0 < originals[turn.conversation].read_from <= turn.number),
            )
            yield added

    def _add_memories(self) -> Iterator[MemoryRecord]:
        ledger = self._ledger
        for memory in self._agent.memories:
            memory_id = self._memory_ids[memory.memory_id]
            evidence = [
                (self._numbers[item.turn], item.start, item.end)
                for item in memory.evidence
                if item.turn in self._numbers
            ]
            # If the store already had its turns but not it, it was forgotten or edited away since.
            stale = (memory.evidence and not evidence) or (self._merging and memory.origin is Origin.CONSOLIDATION)
            if stale or self._was_erased(memory.text) or (self._merging and ledger.memories.with_ids([memory_id])):
                continue
            replaced_by = self._memory_ids.get(memory.replaced_by or "", memory.replaced_by)
            draft = replace(
                memory, memory_id=memory_id, replaced_by=replaced_by, turn=self._numbers.get(memory.turn or 0)
            )
            added = ledger.memories.add(draft, self._search(memory.number))
            ledger.memories.cite(added.number, evidence)
            self._numbers[memory.number] = added.number
            yield added

    def _add_messages(self) -> None:
        """A session that already has a transcript keeps it."""
        messages = self._ledger.messages
        sessions = {
            session
            for session in {message.session_id for message in self._agent.messages}
            if not messages.last(session_id=session)
        }
        for message in self._agent.messages:
            if message.session_id in sessions and not self._was_erased(message.text):
                added = messages.add(replace(message, turn=self._numbers.get(message.turn or 0)))
                self._numbers[message.number] = added.number

    def _was_erased(self, text: str, turn_id: str = "") -> bool:
        return self._merging and self._ledger.erased.holds(text, turn_id)

    def _search(self, number: int) -> SearchData:
        return self._vectors.storable(self._ledger, self._searches[number])


def _searchable_turn(turn: ConversationTurn) -> SearchData:
    return UNSEARCHABLE if turn.redacted and is_blank(turn.text) else searchable_turn(turn)


def _check(agent: _Agent, place: str) -> None:
    """The file may have been edited, so it is held to the same rules as any other input."""
    with at_place(place):
        for name in (agent.agent_id, *agent.story_sessions):
            check_id(name, "An id")
    lengths = {turn.number: len(turn.text) for turn in agent.turns}
    for at, hold in enumerate(agent.holds or ()):
        with at_place(f"{place}.holds[{at}]"):
            check_id(hold.withdrawal_id, "withdrawal_id")
            if not 0 <= hold.start <= hold.end <= lengths.get(hold.record, 0):
                raise InvalidInputError("Its words are not in the file.")
    conversations = {conversation.number for conversation in agent.conversations}
    seen: set[object] = set()
    for group in ("conversations", "turns", "memories", "messages"):
        for at, record in enumerate(getattr(agent, group)):
            with at_place(f"{place}.{group}[{at}]"):
                _check_fields(record)
                keys = {
                    record.number,
                    *((group, getattr(record, key)) for key in ("turn_id", "memory_id") if hasattr(record, key)),
                }
                if keys & seen:
                    raise InvalidInputError("Its number or id is used twice.")
                seen |= keys
                if isinstance(record, ConversationTurn) and (
                    record.conversation not in conversations or abs(record.utc_offset) >= 86_400
                ):
                    raise InvalidInputError("Its conversation is not in the file, or its utc_offset is impossible.")
                if isinstance(record, MemoryRecord) and not all(
                    0 <= item.start < item.end <= lengths.get(item.turn, 0) for item in record.evidence
                ):
                    raise InvalidInputError("Its evidence is not in the file.")


def _check_fields(record: Any) -> None:
    for field in fields(record):
        value = getattr(record, field.name)
        if isinstance(value, datetime):
            check_time(value, field.name)
        elif isinstance(value, dict):
            check_json(value, field.name, limit=MAX_MESSAGE_CHARS)
        elif isinstance(value, float) and not 0 <= value < 1e9:
            raise InvalidInputError(f"{field.name} is out of range.")
        elif isinstance(value, str) and field.name.endswith("_id"):
            check_id(value, field.name)
        elif isinstance(value, str) and check_text(value, field.name, limit=MAX_MESSAGE_CHARS) != value:
            raise InvalidInputError(f"{field.name} holds a NUL or half a surrogate pair.")
