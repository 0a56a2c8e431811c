"""What to know at the start of a conversation: the time since, open threads, reflections and the last note."""

from collections.abc import Iterator, Sequence

from zifamem.consolidation.threads import open_threads, outcome_of
from zifamem.context import lines
from zifamem.context.prompt import Line
from zifamem.recall.search import Search
from zifamem.records.kinds import Kind
from zifamem.records.memories import MemoryStatus
from zifamem.records.turns import Conversation, ConversationTurn, SessionSummary

_THREADS, _REFLECTIONS = 4, 2


def arrival_lines(
    search: Search, last: Conversation, summary: SessionSummary, said_now: Sequence[ConversationTurn]
) -> Iterator[Line]:
    """`last` is the previous conversation, and `said_now` the turns of this one, which may already close a thread."""
    ledger, working_set, today = search.ledger, search.working_set, search.at.astimezone(search.zone).date()
    yield from lines.absence_lines(search.at - last.last_at, summary)
    turns = [*([] if last.closed else ledger.turns.find(conversation=last.number)), *said_now]
    repairs = ledger.memories.of_kinds((Kind.REPAIR,), status=MemoryStatus.CURRENT) if turns else []
    threads = [
        thread
        for thread in open_threads(ledger, today)
        if thread.said_at <= last.last_at
        and not search.muted[working_set.row_of(thread.number)]
        and not outcome_of(thread, turns, repairs)
    ]
    threads.sort(
        key=lambda thread: (
            thread.kind != Kind.CONFLICT,
            abs(((thread.event_date or thread.said_at.date()) - today).days),
        )
    )
    yield from (lines.thread_line(thread, today) for thread in threads[:_THREADS])
    reflections = [
        memory
        for memory in ledger.memories.of_kinds((Kind.THEME,), status=MemoryStatus.CURRENT)
        if memory.number > last.number and not search.muted[working_set.row_of(memory.number)]
    ]
    yield from map(lines.reflection_line, reflections[:_REFLECTIONS])
