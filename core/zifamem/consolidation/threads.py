"""Open threads: plans and promises whose outcome hasn't been told, and conflicts that haven't been repaired."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta

from zifamem.affect.relationship import Timeline, build_timeline
from zifamem.records.kinds import THREAD_KINDS, Kind
from zifamem.records.memories import SURE, MemoryRecord, MemoryStatus, Origin
from zifamem.records.turns import Conversation, ConversationTurn, Speaker
from zifamem.storage.ledger import Ledger
from zifamem.text.dates import TIME_WORD
from zifamem.text.grammar import is_past
from zifamem.text.terms import term_set

_LAPSES_AFTER = timedelta(days=14)
# The doubt about a milestone is mostly whether it is only an event.
_SURE_ENOUGH = {Kind.MILESTONE: 0.8, Kind.LOSS: SURE}
_LANDMARKS = (Kind.MILESTONE, Kind.LOSS, Kind.CONFLICT, Kind.REPAIR)
_CHANGES = (Kind.CITY, Kind.JOB, Kind.EXJOB, Kind.STATUS)
_VAGUE = term_set("promise agent ask go next week make start come back time tell let know check really nervous")


def is_live(thread: MemoryRecord, today: date) -> bool:
    """A plan or promise goes stale. A conflict never does."""
    return (
        thread.kind == Kind.CONFLICT
        or today - (thread.event_date or thread.said_at.date() + _LAPSES_AFTER / 2) <= _LAPSES_AFTER
    )


def open_threads(ledger: Ledger, today: date) -> list[MemoryRecord]:
    found = ledger.memories.unresolved(THREAD_KINDS, since=today - 2 * _LAPSES_AFTER, always=(Kind.CONFLICT,))
    return [thread for thread in found if not thread.story and is_live(thread, today)]


def subject_of(thread: MemoryRecord) -> frozenset[str]:
    return term_set(TIME_WORD.sub("", thread.text.lower())) - _VAGUE


def outcome_of(
    thread: MemoryRecord, turns: Sequence[ConversationTurn], repairs: Sequence[MemoryRecord]
) -> ConversationTurn | None:
    """The turn among these that closes the thread. `repairs` are the repair memories that they hold."""
    later = [
        turn for turn in turns if (turn.created_at, turn.number) > (thread.said_at, thread.turn or 0) and not turn.story
    ]
    if thread.kind == Kind.CONFLICT:
        return next((turn for turn in later if any(repair.turn == turn.number for repair in repairs)), None)
    subject, asked = subject_of(thread), False
    for turn in later:
        about = bool(subject & term_set(turn.text))
        due = not thread.event_date or turn.local_time.date() >= thread.event_date
        if (
            turn.speaker is Speaker.AGENT
            and about
            and thread.owner is Speaker.AGENT
            and turn.created_at - thread.said_at > timedelta(hours=1)
        ):
            return turn
        if turn.speaker is Speaker.USER and due and (about or asked) and _reports(turn.text, thread, asked=asked):
            return turn
        asked = (
            turn.speaker is Speaker.AGENT
            and about
            and re.search(r"\bhow (?:did|was|were)\b", turn.text.lower()) is not None
        )
    return None


def close_threads(ledger: Ledger, conversation: Conversation) -> None:
    """Mark the threads that this conversation closes."""
    threads = open_threads(ledger, conversation.started_at.date())
    turns = ledger.turns.find(conversation=conversation.number, withdrawal_id=None) if threads else []
    repairs = [
        memory for memory in ledger.memories.citing([turn.number for turn in turns]) if memory.kind == Kind.REPAIR
    ]
    for thread in threads:
        if outcome := outcome_of(thread, turns, repairs):
            ledger.memories.save(replace(thread, resolved_by=outcome.turn_id))


def _reports(text: str, thread: MemoryRecord, *, asked: bool) -> bool:
    words = re.findall(r"[a-z]+", text.lower())
    if {"yet", "tomorrow", "later", "still"}.intersection(words) or text.rstrip().endswith("?"):
        return False
    feelings = {"scared", "worried", "excited", "terrified", "stressed", "tired"}
    return (asked and bool(thread.event_date)) or any(
        (is_past(word) and word not in feelings) or word in ("done", "over") for word in words
    )


def read_timeline(ledger: Ledger) -> Timeline:
    """The relationship so far, with each conflict marked if it has been repaired."""
    told = ledger.memories.of_kinds((*_LANDMARKS, *_CHANGES), story=False, withdrawal_id=None)
    # A new home, job or partnership is a landmark, and the first that we hear of is not.
    changes = {memory.replaced_by for memory in told if memory.kind in _CHANGES and not memory.retracted}
    memories = ledger.memories.with_evidence(
        [
            memory
            for memory in told
            if not memory.retracted
            and (
                memory.status is not MemoryStatus.SUPERSEDED
                if memory.kind in _LANDMARKS
                else memory.memory_id in changes and memory.origin is not Origin.APP
            )
            and (memory.is_sure or memory.confidence >= _SURE_ENOUGH.get(memory.kind, 0))
        ]
    )
    repairs = [memory for memory in memories if memory.kind == Kind.REPAIR]
    mended = ledger.turns.get([repair.turn for repair in repairs if repair.turn])
    # A repair in a conversation that is still open has not been written to its conflict yet.
    memories = [
        replace(memory, resolved_by=outcome.turn_id)
        if memory.kind == Kind.CONFLICT and (outcome := outcome_of(memory, mended, repairs))
        else memory
        for memory in memories
    ]
    return build_timeline(ledger.turns.feelings(), memories)
