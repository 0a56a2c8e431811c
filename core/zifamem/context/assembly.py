"""Gather everything that goes into one context."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np

from zifamem.affect.current import mood_at
from zifamem.affect.strength import faded
from zifamem.consolidation.summary import summarise, summary_of
from zifamem.context import lines
from zifamem.context.arrival import arrival_lines
from zifamem.context.profile import build_profile
from zifamem.context.prompt import Line, MemoryContext, Section
from zifamem.context.selection import standing_numbers
from zifamem.facts.comparison import key_terms
from zifamem.recall.candidates import Mask
from zifamem.recall.query import is_follow_up
from zifamem.recall.recaller import Recaller
from zifamem.recall.search import Search, concealed, run_search
from zifamem.records.inputs import Ids
from zifamem.records.kinds import Kind
from zifamem.records.memories import MemoryRecord, MemoryStatus, Recollection
from zifamem.records.turns import Conversation, ConversationTurn, Speaker
from zifamem.storage.ledgers import Ledgers
from zifamem.storage.search_data import checksum
from zifamem.storage.working_set import TURN, days
from zifamem.text.terms import term_set

_RECENT_TURNS = 8
_SUMMARIES = 2
_ECHO_ROWS = 200


@dataclass(frozen=True, slots=True)
class ContextRequest:
    messages: Sequence[str]
    session_id: str | None
    top_k: int
    at: datetime
    show_turns: bool = True
    visible: Collection[str] = ()  # the texts that the app's own chat window shows
    rules: Collection[str] = ()
    directives: Collection[str] = ()
    arriving: bool = False


def build_context(
    ledgers: Ledgers, recaller: Recaller, idle_gap: timedelta, ids: Ids, request: ContextRequest
) -> MemoryContext:
    """The whole context, before any budget."""
    messages = _with_lead_up(ledgers, idle_gap, ids, request)
    with recaller.open_search(ids, messages, request.top_k, request.at) as search:
        ledger, working_set, paused = search.ledger, search.working_set, search.ledger.pair.paused
        current, recent = _current_conversation(search, request.session_id, idle_gap)
        if marked := _is_marked_story(search, request.session_id, recent):
            search = replace(search, muted=search.muted | _other_stories(search, request.session_id))
        shown = recent if request.show_turns else []
        # With no word on the app's window, it is taken to show the current conversation.
        seen = {checksum(text) for text in (*request.visible, *request.messages)}
        if request.show_turns or not request.visible:
            seen.update(working_set.rows["checksum"][[working_set.row_of(turn.number) for turn in recent]].tolist())
        echo, in_story = _echo(search, messages, idle_gap), marked or any(turn.story for turn in recent[-1:])
        results = run_search(replace(search, seen=seen, echo=echo, in_story=in_story))
        numbers = standing_numbers(working_set, search.muted, current.number if current else 0, only_boundaries=paused)
        standing = working_set.memories(ledger, numbers)
        in_window = {
            found.memory.number
            for found in results
            if found.memory
            and not found.past
            and int(working_set.rows["checksum"][working_set.row_of(found.memory.turn or 0)]) in seen
        }
        opening = (
            request.session_id is not None
            and len(recent) < _RECENT_TURNS
            and all(turn.speaker is not Speaker.AGENT for turn in recent)
        )
        earlier = [] if paused else list(_earlier_conversations(search, current, idle_gap))
        arrival = []
        if earlier and (request.arriving or opening):
            last, memories, discreet = earlier[0]
            arrival = list(arrival_lines(search, last, summary_of(last, ids, memories, discreet=discreet), recent))
        mood = 0 if paused else mood_at(working_set, request.at)
    results = recaller.rerank(messages[-1], results, request.top_k)
    threads = {line.memory.number for line in arrival if line.memory}
    told = threads | {memory.number for memory in standing} | {found.memory.number for found in results if found.memory}
    quoted = {found.turn.number for found in results if found.turn}
    summaries = [
        summary_of(
            conversation,
            ids,
            memories,
            may_tell=lambda memory: memory.number not in told and memory.turn not in quoted,
            discreet=discreet,
        )
        for conversation, memories, discreet in earlier
    ]
    every_line = [
        *_memory_lines(search, standing, results, in_window | threads),
        *arrival,
        *lines.instruction_lines(Section.RULES, request.rules),
        *lines.instruction_lines(Section.DIRECTIVES, request.directives),
        *lines.summary_lines(summaries, search.zone),
        *lines.feeling_lines(recent, mood),
        *lines.conversation_lines(shown),
    ]
    return MemoryContext(
        build_profile(*ids, [memory for memory in standing if memory.owner is Speaker.USER]), every_line
    )


def _with_lead_up(ledgers: Ledgers, idle_gap: timedelta, ids: Ids, request: ContextRequest) -> Sequence[str]:
    """A message like "and her?" is read with the turns before it."""
    messages = request.messages
    if len(messages) > 1 or not messages[0].strip() or not is_follow_up(messages[0]):
        return messages
    earlier = list(request.visible)[-4:]
    if not earlier and request.session_id:
        with ledgers.read(ids) as ledger:
            turns = ledger.turns.find(session_id=request.session_id, limit=4)
        earlier = [
            turn.text
            for turn in turns
            if turn.eligible and not turn.withdrawal_id and request.at - turn.created_at <= idle_gap
        ]
    return [*[text for text in earlier if text != messages[0]][-3:], messages[0]]


def _echo(search: Search, messages: Sequence[str], idle_gap: timedelta) -> list[int]:
    """The rows of the query itself. Apps record it first, and as a perfect match it would drown out the rest."""
    table, latest = search.working_set.rows, search.working_set.turn_rows[-_ECHO_ROWS:]
    same = np.isin(table["checksum"][latest], [checksum(message) for message in messages])
    fresh = days(search.at) - table["at"][latest] <= idle_gap / timedelta(1)
    rows: list[int] = latest[same & fresh].tolist()
    return rows


def _current_conversation(
    search: Search, session_id: str | None, idle_gap: timedelta
) -> tuple[Conversation | None, list[ConversationTurn]]:
    rows = (
        search.working_set.last_turns(session_id, _RECENT_TURNS) if session_id and not search.ledger.pair.paused else []
    )
    if not rows:
        return None, []
    table = search.working_set.rows[rows]
    conversation = search.ledger.conversations.get([int(table["conversation"][-1])])[0]
    if conversation.ended or search.at - conversation.last_at > idle_gap:
        return None, []
    ours = (table["conversation"] == conversation.number) & ~search.muted[rows]
    return conversation, [
        concealed(turn) for turn in search.working_set.turns(search.ledger, table["number"][ours].tolist())
    ]


def _is_marked_story(search: Search, session_id: str | None, recent: Sequence[ConversationTurn]) -> bool:
    if not (session_id and search.working_set.rows["story"].any()):
        return False
    return any(turn.metadata.get("story") is True for turn in recent) or search.ledger.conversations.is_story(
        session_id
    )


def _other_stories(search: Search, session_id: str | None) -> Mask:
    """A session that the app has marked is a story of its own, with its own characters."""
    table = search.working_set.rows
    sessions = np.where(table["kind"] == TURN, table["session"], table["session"][table["source"]])
    others: Mask = table["story"] & (sessions != search.working_set.sessions.get(session_id or "", -1))
    return others


def _earlier_conversations(
    search: Search, current: Conversation | None, idle_gap: timedelta
) -> Iterator[tuple[Conversation, list[MemoryRecord], bool]]:
    """The latest closed ones, each with the memories that may be told of it, and whether it touched a muted topic."""
    working_set = search.working_set
    closed = search.ledger.conversations.closed(started_by=search.at, limit=_SUMMARIES + 1)
    # One that has gone idle counts too, though nothing has closed it yet.
    idle = [found for found in search.ledger.conversations.find(closed=False) if search.at - found.last_at > idle_gap]
    closed = sorted(
        [*closed, *(summarise(search.ledger, found) for found in idle[-_SUMMARIES:])],
        key=lambda found: (found.last_at, found.number),
    )[::-1]
    off_limits = set(working_set.rows["conversation"][search.muted].tolist())
    for conversation in [found for found in closed if not current or found.number != current.number][:_SUMMARIES]:
        numbers = [
            number for number in conversation.digest.get("memories", ()) if not search.muted[working_set.row_of(number)]
        ]
        yield (
            conversation,
            [faded(memory, search.at) for memory in working_set.memories(search.ledger, numbers)],
            conversation.number in off_limits or _lets_slip(search, conversation),
        )


def _lets_slip(search: Search, conversation: Conversation) -> bool:
    """Whether its note or recap, which are free text, touch on something withdrawn or off limits."""
    if not (said := term_set(f"{conversation.note} {conversation.recap}")):
        return False
    topics = search.ledger.memories.of_kinds((Kind.AVOID,), status=MemoryStatus.CURRENT)
    return any(key_terms(memory) & said for memory in (*search.ledger.memories.withdrawn(), *topics))


def _memory_lines(
    search: Search, standing: Sequence[MemoryRecord], results: Sequence[Recollection], in_window: Collection[int]
) -> Iterator[Line]:
    """Nothing is said twice: a recalled memory that the profile shows is only made harder to drop."""
    recalled = {found.memory.number: (place, found) for place, found in enumerate(results) if found.memory}
    yield from lines.standing_lines(standing, recalled, search.zone)
    numbers = {memory.number for memory in standing}
    for place, found in enumerate(results):
        number = found.memory.number if found.memory else None
        if number not in numbers:
            yield lines.recalled_line(found, place, search.zone, already_seen=number in in_window)
