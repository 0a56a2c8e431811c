"""What the user said would happen about now. Many such remarks make no memory, and no message need match them."""

from datetime import date

import numpy as np

from zifamem.recall.candidates import Mask
from zifamem.recall.search import Search
from zifamem.storage.working_set import SPEAKERS, days
from zifamem.text.dates import find_when
from zifamem.text.traits import Trait

_READ, _LONGEST_AHEAD = 60, 60  # the latest passages with a time in them, and days
_BEFORE, _AFTER = 1, 2  # days on either side of today
_SHOWN = 3


def rows_due_now(search: Search, showable: Mask) -> list[int]:
    """The passages that name a day near today, and were said before it. The nearest come first."""
    working_set, today = search.working_set, search.at.astimezone(search.zone).date()
    table = working_set.rows[["speaker", "traits", "at"]][working_set.turn_rows]
    timed = (table["speaker"] == SPEAKERS["user"]) & (table["traits"] & Trait.TIME.value > 0)
    rows = working_set.turn_rows[np.flatnonzero(timed & (table["at"] > days(search.at) - _LONGEST_AHEAD))[-_READ:]]
    rows = rows[showable[rows]].tolist()
    named: dict[int, date | None] = working_set.notes.setdefault(("days named", search.zone), {})
    _read_days(search, [row for row in rows if row not in named], named)
    away = {row: (day - today).days for row in reversed(rows) if (day := named.get(row))}
    return sorted((row for row in away if -_BEFORE <= away[row] <= _AFTER), key=lambda row: abs(away[row]))[:_SHOWN]


def _read_days(search: Search, rows: list[int], named: dict[int, date | None]) -> None:
    places = search.working_set.rows[["number", "start", "end"]][rows].tolist()
    turns = {turn.number: turn for turn in search.working_set.turns(search.ledger, [place[0] for place in places])}
    for row, (number, start, end) in zip(rows, places, strict=True):
        said = turns[number].created_at.astimezone(search.zone).date()
        # "On Friday" is taken to be ahead. Its reader can tell if it was not, and a missed one costs more.
        when = find_when(turns[number].text[start:end], said, future=True)
        named[row] = when.first if when and when.first == when.last and when.first > said else None
