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
_SAME_SUBJECT = 0.55  # a cosine
_LEAST = 0.06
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


def most_telling(working_set: WorkingSet, worth: Floats, among: Mask, count: int) -> dict[int, float]:
    """Each row with its worth, which is less if a later or worthier one is on the same subject."""
    rows: Rows = np.flatnonzero(among & (worth >= _LEAST))
    rows = rows[np.argsort(-worth[rows], kind="stable")[: 2 * count]]
    at, own = working_set.rows["at"][rows], worth[rows]
    rivals = own[None, :] * np.where(at[None, :] > at[:, None], 1.5, 1) > own[:, None] * np.where(
        at[:, None] > at[None, :], 1.5, 1
    )
    closest = (_cosines(working_set, rows, count) * rivals).max(axis=1, initial=0)
    own = own * np.clip(1 - (closest - _SAME_SUBJECT) / 0.35, 0, 1)
    order = np.argsort(-own, kind="stable")[:count]
    order = order[own[order] >= _LEAST]
    return dict(zip(rows[order].tolist(), own[order].tolist(), strict=True))


def _cosines(working_set: WorkingSet, rows: Rows, key: int) -> Floats:
    """Among these rows. Most were compared for the last context too, under the same key."""
    places, before = working_set.notes.get(("cosines", key), ({}, np.zeros((1, 1), np.float32)))
    known = np.array([places.get(row, -1) for row in rows.tolist()], np.intp)
    cosines: Floats = before.take(known, 0).take(known, 1)
    if len(new := np.flatnonzero(known < 0)):
        vectors = working_set.vectors[rows]
        cosines[new] = dots(vectors[new, None], vectors)
        cosines[:, new] = cosines[new].T
    if len(rows):
        working_set.notes["cosines", key] = {row: place for place, row in enumerate(rows.tolist())}, cosines
    return cosines


def last_turn_rows(working_set: WorkingSet, conversation: int, count: int) -> list[int]:
    """The last passage of each of the conversation's last turns, in order."""
    table = working_set.rows
    rows = np.flatnonzero((table["conversation"] == conversation) & table["present"] & (table["kind"] == TURN))
    rows = rows[np.argsort(table["number"][rows], kind="stable")][-8 * count :]
    return list(dict(zip(table["number"][rows].tolist(), rows.tolist(), strict=True)).values())[-count:]
