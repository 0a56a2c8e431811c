"""What matters most in a life whatever the message: the rows worth quoting, with the best first and no repeats."""

import numpy as np

from zifamem.affect.strength import turn_worth
from zifamem.embedding.encoder import Floats, dots
from zifamem.recall.candidates import Mask
from zifamem.recall.features import strength_of
from zifamem.records.kinds import BOUNDARIES, DERIVED, KIND_CODES, Kind
from zifamem.storage.working_set import NOWHERE, SPEAKERS, TURN, Rows, WorkingSet
from zifamem.text.terms import term_ids, terms

_NOT_OF_LIFE = np.zeros(len(KIND_CODES) + 1, bool)
_NOT_OF_LIFE[[KIND_CODES[kind] for kind in (*BOUNDARIES, *DERIVED, Kind.SUPPORT)]] = True
_FADES_IN_DAYS, _FRESH_FOR_DAYS = 20, 10
_SAME_SUBJECT, _REPEAT, _COPY = 0.6, 0.85, 0.98  # cosines
_LEAST = 0.002
_FOOD_LIMITS = term_ids(terms("allergy allergic intolerant coeliac celiac vegetarian vegan halal kosher"))


def worth_of_rows(working_set: WorkingSet, showable: Mask) -> Floats:
    """From 0 to 1, for each of the user's memories, and each passage of theirs that made none.

    Age counts from the last thing said, so that a long absence doesn't make the last news old.
    """
    table, turns, memories = working_set.rows, working_set.turn_rows, working_set.memory_rows
    own = showable & (table["speaker"] == SPEAKERS["user"]) & ~_NOT_OF_LIFE[table["kind"]]
    latest = table["at"][own].max(initial=0)
    age = np.maximum(latest - table["at"], 0)
    worth = np.zeros(len(table), np.float32)
    worth[turns] = turn_worth(table["telling"][turns], table["valence"][turns] / 100, table["length"][turns])
    worth[turns] /= np.sqrt(1 + age[turns] / _FADES_IN_DAYS)
    worth[table["source"][memories]] = 0
    worth[memories] = strength_of(table[["strength", "strengthened_at", "stability", "pinned"]][memories], latest)
    told = table["source"][memories]
    worth[memories] *= np.where(told == NOWHERE, 1, 0.55 + 0.6 * table["telling"][told])
    worth *= own * (0.7 + 0.3 / (1 + age / _FRESH_FOR_DAYS))
    return worth


def food_limit_rows(working_set: WorkingSet, showable: Mask) -> Rows:
    """The last words on what anyone can't eat. "What do I cook?" shares no word with them, and they matter most."""
    rows = np.unique(np.concatenate([working_set.postings.rows_with(term) for term in _FOOD_LIMITS])).astype(np.intp)
    table = working_set.rows[rows]
    said: Rows = rows[showable[rows] & (table["kind"] == TURN) & (table["speaker"] == SPEAKERS["user"])]
    return said[-3:]


def most_valuable(
    working_set: WorkingSet, values: Floats, answers: Floats, tokens: Floats, room: int, shown: Mask
) -> tuple[Rows, Floats]:
    """Enough rows to fill the room, best first. A row's value is less if another says much the same.

    That other is later, better or already `shown`. What a row is worth as one of the `answers` to a question is lost
    only to a near copy, since answers tend to be alike.
    """
    rows: Rows = np.flatnonzero(values + answers >= _LEAST)
    rows = rows[np.argsort(-(values + answers)[rows], kind="stable")]
    rows = rows[np.cumsum(tokens[rows]) <= 1.4 * room + 100]
    own, vectors = values[rows] + answers[rows], working_set.vectors[rows]
    at = np.lexsort((rows, working_set.rows["at"][rows])).argsort()
    standing = own + 10 * shown[rows]
    rivals = standing * 1.5 ** np.sign(at - at[:, None]) > standing[:, None]
    closest = (dots(vectors[:, None], vectors) * rivals).max(axis=1, initial=0)
    own = values[rows] * np.clip((_REPEAT - closest) / (_REPEAT - _SAME_SUBJECT), 0, 1) + answers[rows] * (
        closest < _COPY
    )
    order = np.argsort(-own, kind="stable")
    order = order[(own[order] >= _LEAST) & (np.cumsum(tokens[rows[order]]) - tokens[rows[order]] < room)]
    return rows[order], own[order]


def last_turn_rows(working_set: WorkingSet, conversation: int, count: int) -> list[int]:
    """The last passage of each of the conversation's last turns, in order."""
    table = working_set.rows
    rows = np.flatnonzero((table["conversation"] == conversation) & table["present"] & (table["kind"] == TURN))
    rows = rows[np.argsort(table["number"][rows], kind="stable")][-8 * count :]
    return list(dict(zip(table["number"][rows].tolist(), rows.tolist(), strict=True)).values())[-count:]
