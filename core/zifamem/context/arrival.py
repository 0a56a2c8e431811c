"""What carries over from earlier conversations: their summaries, the time since, words of risk and open threads."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, time, timedelta

import numpy as np

from zifamem.affect.strength import faded
from zifamem.consolidation.summary import as_shown, digest_of, summary_of
from zifamem.consolidation.threads import is_live, outcome_of, subject_of
from zifamem.context import lines
from zifamem.context.life import last_turn_rows
from zifamem.context.prompt import Line, Section
from zifamem.context.quoting import Quoter
from zifamem.facts.comparison import key_terms
from zifamem.recall.candidates import Mask
from zifamem.recall.search import Search
from zifamem.records.kinds import KIND_CODES, KINDS, THREAD_KINDS, Kind
from zifamem.records.memories import MemoryRecord, MemoryStatus
from zifamem.records.turns import Conversation, ConversationTurn, SessionSummary, Speaker
from zifamem.storage.working_set import TURN, days
from zifamem.text.prompt_safety import inert
from zifamem.text.segments import shorten
from zifamem.text.terms import term_ids, term_set
from zifamem.text.traits import Trait

_SUMMARIES, _THREADS, _REFLECTIONS = 2, 4, 2
_UNCLOSED_TURNS = 40  # how much is read of a conversation that is over, but that nothing has closed yet
_RISK_DAYS = 7
_RECAP_CHARS = 480
_SURE_PROMISE, _TELLS = 0.95, 0.4
_RARE, _THREADS_READ = 30, 40  # in rows
_IS_THREAD = np.array([*(kind in THREAD_KINDS for kind in KINDS), False])


def earlier_conversations(search: Search, current: Conversation | None, idle_gap: timedelta) -> list[Conversation]:
    """The last few that are over, latest first."""
    conversations = search.ledger.conversations
    idle = [found for found in conversations.find(closed=False) if search.at - found.last_at > idle_gap]
    over = [*conversations.closed(started_by=search.at, limit=_SUMMARIES + 1), *idle]
    over = [found for found in over if not current or found.number != current.number]
    return sorted(over, key=lambda found: (found.last_at, found.number))[::-1][:_SUMMARIES]


def summary_lines(search: Search, earlier: Sequence[Conversation], showable: Mask) -> Iterator[Line]:
    """Their telling sentences are in the timeline, so a line adds only how one felt, or an LLM's recap of it."""
    for age, conversation in reversed(list(enumerate(earlier))):
        summary, text = _summary(search, conversation, showable), ""
        if summary.summary and summary.summary == conversation.recap:
            text = f"- {('That', 'The one before')[age]}, in short: {inert(shorten(summary.summary, _RECAP_CHARS))}"
        elif not age and conversation.digest.get("story"):
            text = "- They played out a story together."
        yield Line(Section.SUMMARIES, lines.LAST_TIME + 9 - 12 * age, text, summary=summary)


def arrival_lines(
    search: Search, quoter: Quoter, last: Conversation, summary: SessionSummary, *, opening: bool
) -> Iterator[Line]:
    """Words of risk and the agent's note hold for a whole conversation. The rest is only for its `opening`."""
    ledger, working_set = search.ledger, search.working_set
    yield from _risk_lines(search, quoter, last)
    if summary.note:
        yield lines.note_line(summary.note)
    if not opening:
        return
    if summary.needs:
        yield Line(Section.ARRIVAL, lines.LAST_TIME + 5, f"- {summary.needs}")
    table, rows = working_set.rows, working_set.memory_rows
    fresh = (table["kind"][rows] == KIND_CODES[Kind.THEME]) & (table["number"][rows] > last.number)
    rows = rows[fresh & table["present"][rows] & ~search.muted[rows]][:_REFLECTIONS]
    yield from map(lines.reflection_line, working_set.memories(ledger, table["number"][rows].tolist()))


def thread_lines(
    search: Search, quoter: Quoter, showable: Mask, last: Conversation, said_now: Sequence[ConversationTurn]
) -> Iterator[Line]:
    """`said_now` are the turns of this conversation, which may already close a thread."""
    ledger, working_set, today = search.ledger, search.working_set, search.at.astimezone(search.zone).date()
    table, rows = working_set.rows, working_set.memory_rows
    rows = rows[_IS_THREAD[table["kind"][rows]] & showable[rows] & ~table["resolved"][rows] & ~table["story"][rows]]
    threads = [
        thread
        for thread in working_set.memories(ledger, table["number"][rows[-_THREADS_READ:]].tolist())
        if is_live(thread, today)
        and thread.said_at <= last.last_at
        # Companions promise all sorts of things in jest, and a false debt is worse than a forgotten one.
        and (thread.owner is Speaker.USER or thread.confidence >= _SURE_PROMISE or thread.event_date)
        and not _has_come_up(search, thread)
        # Whoever has been back for a whole talk since has moved on from a quarrel.
        and (thread.kind != Kind.CONFLICT or thread.said_at >= last.started_at)
    ]
    turns = [*([] if last.closed or not threads else _last_turns(search, last)), *said_now]
    conflicts = turns and any(thread.kind == Kind.CONFLICT for thread in threads)
    repairs = ledger.memories.of_kinds((Kind.REPAIR,), status=MemoryStatus.CURRENT) if conflicts else []
    threads = [thread for thread in threads if not outcome_of(thread, turns, repairs)]
    led_in = {thread.lead_in for thread in threads}  # such a thread is told in the line that goes on from it
    threads = [thread for thread in threads if thread.text.rstrip(".") not in led_in]
    threads.sort(
        key=lambda thread: (
            thread.kind != Kind.CONFLICT,
            abs(((thread.event_date or thread.said_at.date()) - today).days),
        )
    )
    for thread in threads[:_THREADS]:
        yield lines.thread_line(thread, quoter.local(thread).date(), today)


def _has_come_up(search: Search, thread: MemoryRecord) -> bool:
    """Whether the user has told something of it since its day, which is then most likely how it went."""
    if not thread.event_date or thread.kind == Kind.CONFLICT:
        return False
    working_set, table = search.working_set, search.working_set.rows
    after = days(datetime.combine(thread.event_date + timedelta(1), time(), search.zone))
    for term in term_ids(subject_of(thread)):
        rows = working_set.postings.rows_with(term)
        if len(rows) <= _RARE and ((table["at"][rows] >= after) & (table["telling"][rows] >= _TELLS)).any():
            return True
    return False


def _risk_lines(search: Search, quoter: Quoter, last: Conversation) -> Iterator[Line]:
    """From the last conversation, however long ago it was, or from any other this week."""
    table = search.working_set.rows
    rows = np.flatnonzero((table["traits"] & Trait.RISK.value > 0) & (table["kind"] == TURN) & table["present"])
    lately = (table["conversation"][rows] == last.number) | (days(search.at) - table["at"][rows] <= _RISK_DAYS)
    rows = rows[lately & ~search.muted[rows] & ~table["story"][rows] & (table["at"][rows] <= days(last.last_at))]
    if len(rows):
        latest = rows[table["conversation"][rows] == table["conversation"][rows[np.argmax(table["at"][rows])]]]
        yield lines.risk_line([quoter.whole(row) for row in latest[:2].tolist()])


def _summary(search: Search, conversation: Conversation, showable: Mask) -> SessionSummary:
    ledger, working_set, table = search.ledger, search.working_set, search.working_set.rows
    ours = table["conversation"] == conversation.number
    if not conversation.closed:
        rows = working_set.memory_rows[ours[table["source"][working_set.memory_rows]]][-_UNCLOSED_TURNS:]
        learned = working_set.memories(ledger, table["number"][rows[table["present"][rows]]].tolist())
        digest = digest_of(_last_turns(search, conversation), learned)
        conversation = replace(conversation, digest=digest | {"turns": len(np.unique(table["number"][ours]))})
    memories = [
        number for number in conversation.digest.get("memories", ()) if not search.muted[working_set.row_of(number)]
    ]
    turns = [number for number in conversation.digest.get("said", ()) if showable[working_set.row_of(number)]]
    return summary_of(
        as_shown(ledger, conversation),
        ledger.pair.ids,
        [faded(memory, search.at) for memory in working_set.memories(ledger, memories)],
        working_set.turns(ledger, turns),
        discreet=bool((ours & search.muted).any()) or _lets_slip(search, conversation),
    )


def _last_turns(search: Search, conversation: Conversation) -> list[ConversationTurn]:
    rows = last_turn_rows(search.working_set, conversation.number, _UNCLOSED_TURNS)
    return search.working_set.turns(search.ledger, search.working_set.rows["number"][rows].tolist())


def _lets_slip(search: Search, conversation: Conversation) -> bool:
    """Whether its note or recap, which are free text, touch on a topic that is off limits."""
    if not (said := term_set(f"{conversation.note} {conversation.recap}")):
        return False
    topics = search.ledger.memories.of_kinds((Kind.AVOID,), status=MemoryStatus.CURRENT)
    return any(key_terms(memory) & said for memory in topics)
