"""Whoever has died is never shown without that."""

from collections.abc import Sequence
from dataclasses import replace

from zifamem.context.lines import standing_line
from zifamem.context.people import Person, dead_of
from zifamem.context.prompt import ONLY_IF_NEEDED, Line, Reason, Section
from zifamem.context.quoting import Quoter
from zifamem.recall.search import Search
from zifamem.records.kinds import KIND_CODES, Kind
from zifamem.records.memories import MemoryRecord
from zifamem.text.terms import keywords_of

_UNALTERED = (Section.BOUNDARIES, Section.RULES, Section.DIRECTIVES, Section.CONVERSATION)


def with_deaths(search: Search, quoter: Quoter, every_line: Sequence[Line]) -> list[Line]:
    """The lines, with each death told once, and needed by all that speak of the one who died.

    If the death itself is off limits, they are left out with it.
    """
    standing = {line.memory.number: line for line in every_line if line.memory and line.section is Section.PROFILE}
    deaths: dict[Person, Line | None] = {}
    repeats, added = set(), []
    for loss in _losses(search):
        who, line = dead_of(search.working_set, loss), standing.get(loss.number)
        if who and any(told and who <= known for known, told in deaths.items()):
            repeats.add(None if loss.pinned else line)
        elif who:
            if not (line or search.muted[search.working_set.row_of(loss.number)]):
                line = standing_line(loss, quoter.local(loss).date())
                added.append(
                    line := replace(line, section=Section.ARRIVAL, priority=ONLY_IF_NEEDED, reason=Reason.DEATH)
                )
            deaths[who] = line
    kept = []
    for line in (line for line in every_line if line not in repeats):
        if not deaths or line.section in _UNALTERED or line in deaths.values():
            kept.append(line)
            continue
        said = {*keywords_of(line.text), *(term for excerpt in line.excerpts for term in excerpt.keywords)}
        needs = [death for who, death in deaths.items() if not who.isdisjoint(said)]
        if not needs or any(needs):
            kept.append(replace(line, needs=list(filter(None, needs))) if needs else line)
    return [*kept, *added]


def _losses(search: Search) -> list[MemoryRecord]:
    """Sure ones first, and of those the first telling, which says when and how."""
    table, rows = search.working_set.rows, search.working_set.memory_rows
    rows = rows[table["kind"][rows] == KIND_CODES[Kind.LOSS]]
    rows = rows[table["present"][rows] & ~table["past"][rows] & ~table["story"][rows]]
    losses = search.working_set.memories(search.ledger, table["number"][rows].tolist())
    return sorted(losses, key=lambda loss: (not loss.is_sure, loss.created_at))
