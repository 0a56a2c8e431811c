"""A user's pause and blocks. What a block finds already stored is withdrawn until it is lifted."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime

from zifamem.embedding.encoder import Encoder
from zifamem.extraction.protocol import utterance_of
from zifamem.privacy.consent import Claimed, Gate, refused_spans
from zifamem.privacy.erasure import erase_traces
from zifamem.privacy.redaction import reduced_to
from zifamem.privacy.replies import reply_spans
from zifamem.privacy.traces import Traces
from zifamem.privacy.withdrawal import restore_withdrawn, withdraw
from zifamem.records.inputs import check_categories
from zifamem.records.kinds import BOUNDARIES, MemoryCategory
from zifamem.records.memories import MemoryRecord, Origin
from zifamem.records.turns import Conversation, ConversationTurn, with_earlier
from zifamem.records.withdrawals import Consent
from zifamem.storage.ledger import Ledger, list_pairs, read_user, update_user
from zifamem.storage.ledgers import Ledgers
from zifamem.storage.work import Job
from zifamem.text.segments import Span, without

_PREFIX = "blocked:"


class Blocker:
    def __init__(self, ledgers: Ledgers, gate: Gate, encoder: Encoder) -> None:
        self._ledgers, self._gate, self._encoder = ledgers, gate, encoder

    def consent(self, user_id: str) -> Consent:
        with self._ledgers.database.transaction() as connection:
            user = read_user(connection, user_id)
        return Consent(user["paused"], check_categories(user["blocked"]))

    def set_blocks(self, user_id: str, blocked: Collection[MemoryCategory]) -> None:
        """Every turn is read again for a new block, as pending work, so that a kill can't leave it undone."""
        with self._ledgers.database.transaction(write=True) as connection:
            update_user(connection, user_id, blocked=sorted(blocked))
            ledgers = [self._ledgers.within(connection, ids) for ids in list_pairs(connection, user_id=user_id)]
            for ledger in ledgers:
                ledger.request(Job.BLOCK)
        self._ledgers.finish(Job.BLOCK, [ledger.pair.id for ledger in ledgers])

    def run_job(self, pair: int) -> datetime | None:
        if not (ids := self._ledgers.ids_of(pair)):
            return None
        screen = Screen(self._gate, self._encoder)
        with self._ledgers.read(ids) as ledger:
            blocked, records = ledger.pair.blocked, records_of(ledger)
        for category in blocked:
            screen.traces(*records, category)
        with self._ledgers.write(ids, create=False) as ledger:
            for category in set(MemoryCategory) - self._gate.blocked(ledger.pair):
                restore_withdrawn(ledger, _PREFIX + category, self._encoder)
            records = records_of(ledger) if ledger.pair.blocked else records
            for category in ledger.pair.blocked:
                traces = screen.traces(*records, category)
                if traces.memories or traces.spans or traces.conversations:
                    withdraw(ledger, traces, _PREFIX + category)
        return None


class Screen:
    """Finds a category in stored records. It keeps its answers, so that a second look under the write lock is quick."""

    def __init__(self, gate: Gate, encoder: Encoder) -> None:
        self._gate, self._encoder = gate, encoder
        self._spans: dict[tuple[object, ...], list[Span]] = {}
        self._texts: dict[tuple[str, str], str] = {}

    def traces(
        self,
        turns: Sequence[ConversationTurn],
        memories: Sequence[MemoryRecord],
        conversations: Sequence[Conversation],
        category: str,
    ) -> Traces:
        traces, claims = Traces(), defaultdict[int, list[Claimed]](list)
        for memory in memories:
            for item in memory.evidence if memory.origin is not Origin.CONSOLIDATION else ():
                claims[item.turn].append((memory.kind, (item.start, item.end)))
        for turn, earlier in with_earlier(turns):
            key = (category, turn.turn_id, turn.text, *claims[turn.number])
            if key not in self._spans:
                utterance = utterance_of(turn, earlier, self._encoder)
                self._spans[key] = refused_spans(utterance, claims[turn.number], [category])
            if self._spans[key]:
                traces.spans[turn.number] = list(self._spans[key])
        for number, spans in reply_spans(turns, traces.spans, self._encoder).items():
            traces.spans[number] += spans
        for memory in memories:
            if memory.kind not in BOUNDARIES and self._holds(memory, traces, category):
                traces.memories[memory.number] = memory
        for conversation in conversations:
            note, recap = self._cleared(conversation.note, category), self._cleared(conversation.recap, category)
            if (note, recap) != (conversation.note, conversation.recap):
                traces.conversations.append(replace(conversation, note=note, recap=recap))
        return traces

    def erase_imported(self, ledger: Ledger, numbers: Collection[int]) -> None:
        """Of these new records, erase what is blocked. What a block was already holding in the file stays held."""
        for category in self._gate.blocked(ledger.pair):
            fresh = set(numbers) - {hold.record for hold in ledger.holds.find(withdrawal_id=_PREFIX + category)}
            memories = ledger.memories.with_evidence(ledger.memories.get(fresh))
            traces = self.traces(ledger.turns.get(fresh), memories, ledger.conversations.get(fresh), category)
            erase_traces(ledger, traces)
            kept, replying = {turn.number: turn.text for turn in ledger.turns.get(traces.spans)}, False
            for message in ledger.messages.get(fresh):
                text = kept.get(message.turn or 0, message.text)
                if message.speaker and not message.turn:
                    text = self._cleared(text, category)
                replying = text != message.text if message.role == "user" else replying
                if text != message.text or (replying and not message.speaker and message.role != "system"):
                    ledger.messages.save(reduced_to(message, text))

    def _holds(self, memory: MemoryRecord, traces: Traces, category: str) -> bool:
        if memory.origin is not Origin.LOCAL or not memory.evidence:
            return memory.category == category or self._cleared(memory.words, category) != memory.words
        return memory.category == category or all(
            without(span := (item.start, item.end), traces.spans.get(item.turn, ())) != [span]
            for item in memory.evidence
        )

    def _cleared(self, text: str, category: str) -> str:
        if (category, text) not in self._texts:
            self._texts[category, text] = self._gate.cleared(text, [category])
        return self._texts[category, text]


def is_block(withdrawal_id: str, *, among: Collection[str] = tuple(MemoryCategory)) -> bool:
    return withdrawal_id.startswith(_PREFIX) and withdrawal_id.removeprefix(_PREFIX) in among


def blocked_category(withdrawal_id: str) -> MemoryCategory | None:
    return MemoryCategory(withdrawal_id.removeprefix(_PREFIX)) if is_block(withdrawal_id) else None


def records_of(ledger: Ledger) -> tuple[list[ConversationTurn], list[MemoryRecord], list[Conversation]]:
    return ledger.turns.find(), ledger.memories.with_evidence(ledger.memories.find()), ledger.conversations.find()
