"""Gather everything that goes into one context."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np

from zifamem.affect.current import mood_at
from zifamem.context import arrival, lines
from zifamem.context.deaths import with_deaths
from zifamem.context.profile import build_profile
from zifamem.context.prompt import Line, MemoryContext, Section
from zifamem.context.quotes import Quotes
from zifamem.context.quoting import Quoter
from zifamem.context.selection import standing_numbers
from zifamem.facts.reconcile import order_said
from zifamem.recall.candidates import Mask
from zifamem.recall.query import Intent, is_follow_up
from zifamem.recall.recaller import Recaller
from zifamem.recall.search import Search, concealed, find_matches, results_of
from zifamem.records.inputs import Ids
from zifamem.records.memories import Recollection
from zifamem.records.turns import Conversation, ConversationTurn, Speaker
from zifamem.storage.ledgers import Ledgers
from zifamem.storage.search_data import checksum
from zifamem.storage.working_set import TURN, days

_RECENT_TURNS = 8
_ECHO_ROWS = 200
_RESULTS = 8


@dataclass(frozen=True, slots=True)
class ContextRequest:
    messages: Sequence[str]
    session_id: str | None
    top_k: int | None
    at: datetime
    max_tokens: int
    show_turns: bool = True
    visible: Collection[str] = ()  # the texts that the app's own chat window shows
    rules: Collection[str] = ()
    directives: Collection[str] = ()


def build_context(
    ledgers: Ledgers, recaller: Recaller, idle_gap: timedelta, ids: Ids, request: ContextRequest
) -> MemoryContext:
    """The whole context, before it is cut to the budget."""
    messages = _with_lead_up(ledgers, idle_gap, ids, request)
    top_k = _RESULTS if request.top_k is None else request.top_k
    with recaller.open_search(ids, messages, top_k, request.at) as search:
        working_set, paused = search.working_set, search.ledger.pair.paused
        current, recent = _current_conversation(search, request.session_id, idle_gap)
        search = _as_seen_from(search, request, messages, recent, idle_gap)
        matches = find_matches(search)
        results, seen = results_of(search, matches), _in_view(search)
        showable = showable_rows(search, results if search.query.intent is Intent.FACT else ()) & ~seen
        numbers = standing_numbers(working_set, search.muted, current.number if current else 0, only_boundaries=paused)
        standing, rows = working_set.memories(search.ledger, numbers), list(map(working_set.row_of, numbers))
        seen[rows], showable[rows] = True, False
        quoter = Quoter(search, showable)
        every_line = [
            *(lines.standing_line(memory, quoter.local(memory).date()) for memory in standing),
            *lines.instruction_lines(Section.RULES, request.rules),
            *lines.instruction_lines(Section.DIRECTIVES, request.directives),
        ]
        if paused:
            return MemoryContext(build_profile(*ids, standing), every_line)
        quotes = Quotes(search, quoter, showable)
        earlier = arrival.earlier_conversations(search, current, idle_gap)
        recalled = list(quotes.recalled(results, seen))
        lead_up = [*messages[-2::-1], *(turn.text for turn in reversed(recent))]
        carried_over = list(_carried_over(search, quoter, showable, earlier, recent))
        threads = {line.memory.number for line in carried_over if line.memory}
        needed = quotes.needed(matches, earlier[0].number if earlier else 0, request.max_tokens)
        every_line += [
            *carried_over,
            *recalled,
            *quotes.people(messages[-1], lead_up, results),
            *(quotes.ending(earlier[0].number) if earlier else ()),
            *(line for line in needed if not (line.memory and line.memory.number in threads)),
            *lines.feeling_lines(recent, mood_at(working_set, request.at)),
            *lines.conversation_lines(recent if request.show_turns else []),
        ]
        every_line = with_deaths(search, quoter, every_line)
    if recaller.reranks:
        every_line = _reranked(every_line, recaller.rerank(messages[-1], results, top_k))
    known = {line.memory.number: line.memory for line in every_line if line.memory and not line.memory.story}
    own = [memory for memory in sorted(known.values(), key=order_said) if memory.owner is Speaker.USER]
    profile = build_profile(*ids, [memory for memory in own if not memory.has_ended(request.at)])
    return MemoryContext(profile, every_line, earlier[0].number if earlier else 0)


def _carried_over(
    search: Search, quoter: Quoter, showable: Mask, earlier: Sequence[Conversation], recent: Sequence[ConversationTurn]
) -> Iterator[Line]:
    if not earlier:
        return
    summaries, last = list(arrival.summary_lines(search, earlier, showable)), earlier[0]
    yield from summaries
    yield lines.absence_line(search.at.astimezone(search.zone), search.at - last.last_at)
    opening = len(recent) < _RECENT_TURNS and all(turn.speaker is not Speaker.AGENT for turn in recent)
    if summary := summaries[-1].summary:
        yield from arrival.arrival_lines(search, quoter, last, summary, opening=opening)
    yield from arrival.thread_lines(search, quoter, showable, last, recent)


def _reranked(every_line: Sequence[Line], results: Sequence[Recollection]) -> list[Line]:
    """The app's order takes over the places that ours had."""
    ours = {_key(line.recalled): line for line in every_line if line.recalled}
    places = sorted((line.priority for line in ours.values()), reverse=True)
    moved = [
        replace(ours[key], priority=place, recalled=found)
        for found, place in zip(results, places, strict=False)
        if (key := _key(found)) in ours
    ]
    return [*(line for line in every_line if not line.recalled), *moved]


def _key(found: Recollection) -> object:
    return found.memory.memory_id if found.memory else found.turn_ids[0]


def _as_seen_from(
    search: Search,
    request: ContextRequest,
    messages: Sequence[str],
    recent: Sequence[ConversationTurn],
    idle_gap: timedelta,
) -> Search:
    """The search, told what the model can already see and whether it is in a story."""
    working_set = search.working_set
    if marked := _is_marked_story(search, request.session_id, recent):
        search = replace(search, muted=search.muted | _other_stories(search, request.session_id))
    seen = {checksum(text) for text in (*request.visible, *request.messages)}
    # With no word on the app's window, it is taken to show the current conversation.
    if request.show_turns or not request.visible:
        seen.update(working_set.rows["checksum"][[working_set.row_of(turn.number) for turn in recent]].tolist())
    in_story = marked or any(turn.story for turn in recent[-1:])
    return replace(search, seen=seen, echo=_echo(search, messages, idle_gap), in_story=in_story)


def _in_view(search: Search) -> Mask:
    """The turns that the model can already see, and their memories."""
    table = search.working_set.rows
    seen: Mask = (table["kind"] == TURN) & np.isin(table["checksum"], list(search.seen))
    seen |= seen[table["source"]]
    return seen


def showable_rows(search: Search, answers: Sequence[Recollection] = ()) -> Mask:
    """What is true now as far as we know, and may be brought up. An answer from a role-play opens its own scene."""
    table, memories = search.working_set.rows, search.working_set.memory_rows
    showable: Mask = table["present"] & ~table["past"] & ~search.muted & (table["at"] <= days(search.at))
    is_open = ~table["story"] | search.in_story
    for found in (found for found in answers if found.story):
        told = [item.conversation for item in found.memory.evidence] if found.memory else []
        is_open |= np.isin(table["conversation"], [found.turn.conversation] if found.turn else told)
    showable &= is_open
    showable[table["source"][memories[table["past"][memories]]]] = False
    return showable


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
    rows = search.working_set.last_turns(session_id, _RECENT_TURNS) if session_id else []
    if not rows:
        return None, []
    table = search.working_set.rows[rows]
    conversation = search.ledger.conversations.get([int(table["conversation"][-1])])[0]
    if conversation.ended or search.at - conversation.last_at > idle_gap:
        return None, []
    ours = (table["conversation"] == conversation.number) & ~search.muted[rows] & (not search.ledger.pair.paused)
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
