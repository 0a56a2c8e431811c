"""Gather everything that goes into one context."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from zifamem.consolidation.comparison import key_terms
from zifamem.consolidation.summary import summarise, summary_of
from zifamem.context import lines
from zifamem.context.profile import build_profile
from zifamem.context.prompt import Line, MemoryContext, Section
from zifamem.context.selection import standing_numbers
from zifamem.engine.answering import Asking, asking, reranked
from zifamem.engine.arrival import arrival_lines
from zifamem.engine.feelings import mood_at
from zifamem.engine.runtime import Ids, Runtime
from zifamem.recall.query import is_follow_up
from zifamem.recall.search import concealed, days
from zifamem.records.kinds import Kind
from zifamem.records.memories import MemoryRecord, MemoryStatus, Recollection
from zifamem.records.turns import Conversation, ConversationTurn, Speaker
from zifamem.storage.search_data import checksum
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


def build_context(runtime: Runtime, ids: Ids, request: ContextRequest) -> MemoryContext:
    """The whole context, before any budget."""
    messages = _with_lead_up(runtime, ids, request)
    with asking(runtime, ids, messages, request.at) as ask:
        ledger, working_set, paused = ask.ledger, ask.working_set, ask.ledger.pair.paused
        current, recent = _current_conversation(ask, request.session_id)
        shown = recent if request.show_turns else []
        # With no word on the app's window, it is taken to show the current conversation.
        seen = {checksum(text) for text in (*request.visible, *request.messages)}
        if request.show_turns or not request.visible:
            seen.update(working_set.rows["checksum"][[working_set.row_of(turn.number) for turn in recent]].tolist())
        results = ask.recall(
            request.top_k,
            seen=seen,
            echo=_echo(ask, messages),
            in_story=any(turn.story for turn in recent[-1:]),
        )
        standing = working_set.memories(ledger, standing_numbers(working_set, ask.muted, only_boundaries=paused))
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
        earlier = [] if paused else list(_earlier_conversations(ask, current))
        arrival = []
        if earlier and (request.arriving or opening):
            last, memories, discreet = earlier[0]
            arrival = list(arrival_lines(ask, last, summary_of(last, ids, memories, discreet=discreet), recent))
        mood = 0 if paused else mood_at(working_set, request.at)
    results = reranked(runtime, messages[-1], results, request.top_k)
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
    parts = [
        *_memory_lines(ask, standing, results, in_window | threads),
        *arrival,
        *lines.instruction_lines(Section.RULES, request.rules),
        *lines.instruction_lines(Section.DIRECTIVES, request.directives),
        *lines.summary_lines(summaries, ask.zone),
        *lines.feeling_lines(recent, mood),
        *lines.conversation_lines(shown),
    ]
    return MemoryContext(build_profile(*ids, [memory for memory in standing if memory.owner is Speaker.USER]), parts)


def _with_lead_up(runtime: Runtime, ids: Ids, request: ContextRequest) -> Sequence[str]:
    """A message like "and her?" is read with the turns before it."""
    messages = request.messages
    if len(messages) > 1 or not messages[0].strip() or not is_follow_up(messages[0]):
        return messages
    earlier = list(request.visible)[-4:]
    if not earlier and request.session_id:
        with runtime.read(ids) as ledger:
            turns = ledger.turns.find(session_id=request.session_id, limit=4)
        earlier = [
            turn.text
            for turn in turns
            if turn.eligible and not turn.withdrawal_id and request.at - turn.created_at <= runtime.idle_gap
        ]
    return [*[text for text in earlier if text != messages[0]][-3:], messages[0]]


def _echo(ask: Asking, messages: Sequence[str]) -> list[int]:
    """The rows of the query itself. Apps record it first, and as a perfect match it would drown out the rest."""
    table, latest = ask.working_set.rows, ask.working_set.turn_rows[-_ECHO_ROWS:]
    same = np.isin(table["checksum"][latest], [checksum(message) for message in messages])
    fresh = days(ask.at) - table["at"][latest] <= ask.runtime.idle_gap / timedelta(1)
    rows: list[int] = latest[same & fresh].tolist()
    return rows


def _current_conversation(ask: Asking, session_id: str | None) -> tuple[Conversation | None, list[ConversationTurn]]:
    rows = ask.working_set.last_turns(session_id, _RECENT_TURNS) if session_id and not ask.ledger.pair.paused else []
    if not rows:
        return None, []
    table = ask.working_set.rows[rows]
    conversation = ask.ledger.conversations.get([int(table["conversation"][-1])])[0]
    if conversation.ended or ask.at - conversation.last_at > ask.runtime.idle_gap:
        return None, []
    ours = (table["conversation"] == conversation.number) & ~ask.muted[rows]
    return conversation, [concealed(turn) for turn in ask.working_set.turns(ask.ledger, table["number"][ours].tolist())]


def _earlier_conversations(
    ask: Asking, current: Conversation | None
) -> Iterator[tuple[Conversation, list[MemoryRecord], bool]]:
    """The latest closed ones, each with the memories that may be told of it, and whether it touched a muted topic."""
    working_set = ask.working_set
    closed = ask.ledger.conversations.closed(started_by=ask.at, limit=_SUMMARIES + 1)
    # One that has gone idle counts too, though nothing has closed it yet.
    idle = [
        found for found in ask.ledger.conversations.find(closed=False) if ask.at - found.last_at > ask.runtime.idle_gap
    ]
    closed = sorted(
        [*closed, *(summarise(ask.ledger, found) for found in idle[-_SUMMARIES:])],
        key=lambda found: (found.last_at, found.number),
    )[::-1]
    off_limits = set(working_set.rows["conversation"][ask.muted].tolist())
    for conversation in [found for found in closed if not current or found.number != current.number][:_SUMMARIES]:
        numbers = [
            number for number in conversation.digest.get("memories", ()) if not ask.muted[working_set.row_of(number)]
        ]
        yield (
            conversation,
            working_set.memories(ask.ledger, numbers),
            conversation.number in off_limits or _lets_slip(ask, conversation),
        )


def _lets_slip(ask: Asking, conversation: Conversation) -> bool:
    """Whether its note or recap, which are free text, touch on something withdrawn or off limits."""
    if not (said := term_set(f"{conversation.note} {conversation.recap}")):
        return False
    topics = ask.ledger.memories.of_kinds((Kind.AVOID,), status=MemoryStatus.CURRENT)
    return any(key_terms(memory) & said for memory in (*ask.ledger.memories.withdrawn(), *topics))


def _memory_lines(
    ask: Asking, standing: Sequence[MemoryRecord], results: Sequence[Recollection], in_window: Collection[int]
) -> Iterator[Line]:
    """Nothing is said twice: a recalled memory that the profile shows is only made harder to drop."""
    recalled = {found.memory.number: (place, found) for place, found in enumerate(results) if found.memory}
    yield from lines.standing_lines(standing, recalled)
    numbers = {memory.number for memory in standing}
    for place, found in enumerate(results):
        number = found.memory.number if found.memory else None
        if number not in numbers:
            yield lines.recalled_line(found, place, ask.zone, already_seen=number in in_window)
