"""Split sessions into conversations, and close those that are over."""

from dataclasses import replace
from datetime import datetime

from zifamem.consolidation.summary import summarise
from zifamem.consolidation.threads import close_threads
from zifamem.engine.runtime import Runtime
from zifamem.records.turns import Conversation, ConversationTurn
from zifamem.storage.ledger import Ledger

CLOSE = "close"
# Work that follows the close of a conversation, for the handlers that this process has.
REFINE, CONSOLIDATE, RETAIN = "refine", "consolidate", "retain"


def conversation_for(runtime: Runtime, ledger: Ledger, turn: ConversationTurn, now: datetime) -> Conversation:
    """The conversation that a new turn joins, stretched to hold it. The caller saves it."""
    at, gap = turn.created_at, runtime.idle_gap
    for found in ledger.conversations.in_session(turn.session_id, started_by=at + gap):
        if not found.ended and at <= found.last_at + gap:
            if found.closed:
                ledger.request(CLOSE, now + gap)
            return replace(
                found,
                started_at=min(found.started_at, at),
                last_at=max(found.last_at, at),
                touched_at=now,
                closed=False,
            )
    close_idle(runtime, ledger, at)
    ledger.request(CLOSE, now + gap)
    return ledger.conversations.add(Conversation(turn.session_id, at, at, now))


def close(runtime: Runtime, ledger: Ledger, conversation: Conversation) -> Conversation:
    close_threads(ledger, conversation)
    conversation = summarise(ledger, replace(conversation, closed=True))
    ledger.conversations.save(conversation)
    for kind in (REFINE, CONSOLIDATE, RETAIN):
        if kind in runtime.worker.handlers:
            ledger.request(kind, runtime.now())
    return conversation


def close_idle(runtime: Runtime, ledger: Ledger, at: datetime) -> None:
    """Close conversations that had been quiet for a whole gap by this time."""
    for conversation in ledger.conversations.find(closed=False):
        if conversation.last_at + runtime.idle_gap < at:
            close(runtime, ledger, conversation)


def close_untouched(runtime: Runtime, pair: int) -> datetime | None:
    """The background job. It goes by when turns arrived, so that it leaves an import of old chat in peace."""
    ids, due = runtime.ids_of(pair), []
    if ids is None:
        return None
    with runtime.write(ids, create=False) as ledger:
        for conversation in ledger.conversations.find(closed=False):
            if conversation.touched_at + runtime.idle_gap <= runtime.now():
                close(runtime, ledger, conversation)
            else:
                due.append(conversation.touched_at + runtime.idle_gap)
    return min(due, default=None)
