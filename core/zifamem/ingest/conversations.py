"""Split sessions into conversations, and close those that are over."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from zifamem.consolidation.summary import read_summary, summarise
from zifamem.consolidation.threads import close_threads
from zifamem.facts.reconcile import supersede
from zifamem.privacy.consent import Gate
from zifamem.privacy.transcripts import erase_fleeting, erase_idle_fleeting
from zifamem.records.clock import Clock
from zifamem.records.errors import InvalidInputError
from zifamem.records.inputs import Ids
from zifamem.records.kinds import Kind
from zifamem.records.memories import MemoryStatus
from zifamem.records.turns import Conversation, ConversationTurn, SessionSummary
from zifamem.storage.ledger import Ledger
from zifamem.storage.ledgers import Ledgers
from zifamem.storage.work import Job
from zifamem.text.secrets import conceal


class Conversations:
    """`follow_ups` are the jobs to ask for whenever one closes."""

    def __init__(
        self, ledgers: Ledgers, gate: Gate, clock: Clock, idle_gap: timedelta, follow_ups: Sequence[Job]
    ) -> None:
        self._ledgers = ledgers
        self._gate = gate
        self._clock = clock
        self._idle_gap = idle_gap
        self._follow_ups = follow_ups

    def joined_by(self, ledger: Ledger, turn: ConversationTurn, now: datetime) -> Conversation:
        """The conversation that a new turn joins, stretched to hold it. The caller saves it."""
        at, gap = turn.created_at, self._idle_gap
        for found in ledger.conversations.in_session(turn.session_id, started_by=at + gap):
            if not found.ended and at <= found.last_at + gap:
                if found.closed:
                    ledger.request(Job.CLOSE, now + gap)
                return replace(
                    found,
                    started_at=min(found.started_at, at),
                    last_at=max(found.last_at, at),
                    touched_at=now,
                    closed=False,
                )
        self.close_idle(ledger, at)
        ledger.request(Job.CLOSE, now + gap)
        return ledger.conversations.add(Conversation(turn.session_id, at, at, now))

    def close(self, ledger: Ledger, conversation: Conversation) -> Conversation:
        conversation = wrap_up(ledger, replace(conversation, closed=True))
        ledger.conversations.save(conversation)
        for job in self._follow_ups:
            ledger.request(job)
        return conversation

    def close_idle(self, ledger: Ledger, at: datetime) -> None:
        """Close conversations that had been quiet for a whole gap by this time."""
        for conversation in ledger.conversations.find(closed=False):
            if conversation.last_at + self._idle_gap < at:
                self.close(ledger, conversation)
        erase_idle_fleeting(ledger, at, self._idle_gap)

    def close_untouched(self, pair: int) -> datetime | None:
        """The background job. It goes by when turns arrived, so that it leaves an import of old chat in peace."""
        ids, due = self._ledgers.ids_of(pair), []
        if ids is None:
            return None
        with self._ledgers.write(ids, create=False) as ledger:
            for conversation in ledger.conversations.find(closed=False):
                if conversation.touched_at + self._idle_gap <= self._clock.now():
                    self.close(ledger, conversation)
                else:
                    due.append(conversation.touched_at + self._idle_gap)
            due += erase_idle_fleeting(ledger, self._clock.now(), self._idle_gap)
        return min(due, default=None)

    def end(self, ledger: Ledger, session_id: str) -> None:
        """Close the session's conversations for good, so that no later turn joins them."""
        for conversation in ledger.conversations.find(session_id=session_id, closed=False):
            self.close(ledger, replace(conversation, ended=True))
        erase_fleeting(ledger, session_id)

    def leave(self, ids: Ids, session_id: str, note: str | None, at: datetime) -> SessionSummary:
        with self._ledgers.write(ids, create=False, wait_for_scrub=True) as ledger:
            note = note and self._gate.cleared(conceal(note), self._gate.blocked(ledger.pair))
            self.end(ledger, session_id)
            latest = ledger.conversations.last(session_id=session_id)
            if latest is None and note and not ledger.pair.paused:
                raise InvalidInputError("That session has no turns, so there is no conversation to leave a note on.")
            if latest is None:
                return SessionSummary(*ids, session_id, created_at=at)
            left = replace(latest, ended=True, note=latest.note if note is None or ledger.pair.paused else note)
            if left != latest:
                ledger.conversations.save(left)
            return read_summary(ledger, left)


def wrap_up(ledger: Ledger, conversation: Conversation) -> Conversation:
    """Close the threads that it settled, end what was asked only for its length, and summarise it."""
    close_threads(ledger, conversation)
    for request in ledger.memories.of_kinds((Kind.FORNOW,), status=MemoryStatus.CURRENT):
        for turn in ledger.turns.get([request.turn or 0]):
            if turn.conversation == conversation.number:
                supersede(ledger, request, turn.turn_id, conversation.last_at)
    return summarise(ledger, conversation)
