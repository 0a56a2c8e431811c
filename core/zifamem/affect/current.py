"""A pair's affect now, worked out from its working set."""

from dataclasses import replace
from datetime import datetime

import numpy as np

from zifamem.affect.field import AffectState, affect_of, appraise, slow_mood
from zifamem.embedding.encoder import dots
from zifamem.embedding.space import Calibration
from zifamem.records.kinds import KIND_CODES, Kind
from zifamem.storage.ledger import Ledger
from zifamem.storage.working_set import SPEAKERS, Rows, WorkingSet, days
from zifamem.text.traits import FIRST_PERSON

_CORE_TURNS = 8
_MOOD_ROWS = 2000


def current_affect(
    ledger: Ledger, working_set: WorkingSet, at: datetime, calibration: Calibration | None = None
) -> AffectState:
    """Core affect is from the last day's turns. With `calibration`, the latest turn is appraised too."""
    table, rows = working_set.rows, _own_turns(working_set, at)
    recent = rows[days(at) - table["at"][rows] < 1][-_CORE_TURNS:]
    turns = working_set.turns(ledger, table["number"][recent].tolist())
    state = affect_of([turn.emotion for turn in turns], mood_at(working_set, at))
    if not (turns and calibration):
        return state
    similarity = calibration.similarity(dots(working_set.vectors, working_set.vectors[recent[-1]]))
    goals = np.isin(table["kind"], [KIND_CODES[Kind.GOAL], KIND_CODES[Kind.PLAN]]) & table["present"] & ~table["past"]
    familiarity, nearest_goal = (float(similarity[which].max(initial=0)) for which in (rows[:-1], goals))
    personal = FIRST_PERSON.search(turns[-1].text.lower()) is not None
    return replace(
        state,
        appraisal=appraise(turns[-1].emotion, familiarity=familiarity, nearest_goal=nearest_goal, personal=personal),
    )


def mood_at(working_set: WorkingSet, at: datetime) -> float:
    table, rows = working_set.rows, _own_turns(working_set, at)
    return slow_mood(table["valence"][rows] / 100, np.maximum(days(at) - table["at"][rows], 0))


def _own_turns(working_set: WorkingSet, at: datetime) -> Rows:
    table, rows = working_set.rows, working_set.turn_rows[-_MOOD_ROWS:]
    own = (table["speaker"][rows] == SPEAKERS["user"]) & table["present"][rows] & ~table["story"][rows]
    rows = rows[own & (table["start"][rows] == 0) & (table["at"][rows] <= days(at) + 1e-6)]
    ordered: Rows = rows[np.lexsort((table["number"][rows], table["at"][rows]))]
    return ordered
