"""How likely a good reply is to draw on each thing said, by a small fitted model.

A match seldom holds all that a reply needs. The rest is in the turns around it, and in others on the same subject.
"""

from typing import Any, NamedTuple

import numpy as np

from zifamem.embedding.encoder import Floats, dots
from zifamem.embedding.network import shipped_networks
from zifamem.recall.candidates import Mask, best_rows
from zifamem.recall.query import Intent
from zifamem.recall.search import Matches, Search
from zifamem.storage.working_set import NOWHERE, SPEAKERS, TURN, Rows
from zifamem.text.traits import Trait

_SEEDS, _BEST_SEEDS, _MOST_WORTH, _LATEST = 20, 8, 120, 40
_REACH, _DECAY = 8, 0.85  # how many turns on either side of a match are its scene, and how fast that fades
_BEARS = 0.6
_OLD = 90  # days. No chat that it was fitted on is longer.


class Needs(NamedTuple):
    rows: Rows
    features: dict[str, Any]  # the network knows them by their order, so fit it again after any change

    def chances(self) -> Floats:
        return shipped_networks("needs")[0].odds(self.signals())

    @property
    def bearing(self) -> Mask:
        """Which rows are here for the message's sake, and not only for their own."""
        signs = [self.features[name] for name in ("match", "after a match", "before a match")]
        bearing: Mask = np.max(signs, axis=0) >= _BEARS
        return bearing

    def signals(self) -> Floats:
        return np.array([*self.features.values()], np.float32).T.copy()


def describe_needs(search: Search, matches: Matches | None, worth: Floats, showable: Mask) -> Needs:
    """For passages, and for the memories that no turn can stand for. `worth` is each row's, whatever the message."""
    working_set, table = search.working_set, search.working_set.rows
    (match, score), seeds = np.zeros((2, len(table)), np.float32), np.empty(0, np.intp)
    if matches:
        found = matches.candidates.rows
        match[found], score[found] = matches.candidates.plain_match, matches.ranking.scores
        seeds = best_rows(found, match[found], _SEEDS)
    after, before = (_spread(match, seeds, table[side]) for side in ("following", "previous"))
    worth, wanted = _on_turns(table, working_set.memory_rows, worth, showable)
    among = after + before + np.abs(match) > 0
    among[working_set.turn_rows[-_LATEST:]] = True
    among[best_rows(np.arange(len(table)), worth, _MOST_WORTH)] = True
    rows = np.flatnonzero(among & wanted)
    own, fact = table.take(rows), search.query.intent is Intent.FACT
    by_user, is_turn = own["speaker"] == SPEAKERS["user"], own["kind"] == TURN
    age = np.log1p(np.minimum(own["at"].max(initial=0) - own["at"], _OLD))
    best = float(match.max())
    conversations = table["conversation"][seeds]
    nearby = ((own["conversation"][:, None] == conversations) * match[seeds]).max(axis=1, initial=0)
    around = np.stack([rows, own["previous"], own["following"]])
    meaning = (search.dense.at(around.ravel()).reshape(around.shape) - search.dense.typical()) * showable[around]
    latest = working_set.turn_rows[showable[working_set.turn_rows]][-_LATEST:]
    features = {
        "score": score[rows],
        "meaning": meaning[0],
        "meaning before": meaning[1],
        "meaning after": meaning[2],
        "of the last conversation": own["conversation"] == table["conversation"][latest].max(initial=-1),
        "from the end": np.log1p(np.where(is_turn, len(latest) - np.searchsorted(latest, rows), len(latest))),
        "match": match[rows],
        "match, beside the best": match[rows] / (best + 0.2),
        "best match": np.full(len(rows), best),
        "asks for a fact": np.full(len(rows), fact),
        "after a match": after[rows],
        "before a match": before[rows],
        "conversation's match": nearby - best,
        "same subject": _like_the_best(search, rows, seeds[:_BEST_SEEDS], match),
        "worth": worth[rows],
        "worth, for a fact": worth[rows] * fact,
        "names": own["traits"] & Trait.NAMES.value > 0,
        "telling": np.where(is_turn, own["telling"], 1),
        "age": age,
        "age, with a good match": age * min(best, 1.5),
        "length": np.log1p(np.where(is_turn, own["length"], np.maximum(own["length"], 8))),
        "user's": by_user,
        "only asks": own["traits"] & Trait.ENDS_ASKING.value > 0,
    }
    return Needs(rows, features)


def _on_turns(table: Any, memories: Rows, worth: Floats, showable: Mask) -> tuple[Floats, Mask]:
    """Each row's worth, and whether it may be offered. A short turn stands for the memories that quote it."""
    quotes = quotes_in_short_turns(table, memories, showable)
    worth, wanted = worth.copy(), showable & ((table["kind"] == TURN) | (worth > 0))
    np.maximum.at(worth, table["source"][quotes], worth[quotes])
    worth[quotes], wanted[quotes] = 0, False
    # A reply tends to repeat what it answers, so only its opening is offered, and only if that can be shown too.
    wanted &= (table["speaker"] != SPEAKERS["agent"]) | ((table["start"] == 0) & showable[table["previous"]])
    return worth, wanted


def quotes_in_short_turns(table: Any, memories: Rows, showable: Mask) -> Rows:
    """The memories that quote a turn of one passage, where both can be shown."""
    turns = table["source"][memories]
    is_short = table["number"][table["following"][turns]] != table["number"][turns]
    quotes: Rows = memories[table["quoted"][memories] & showable[memories] & showable[turns] & is_short]
    return quotes


def _spread(match: Floats, seeds: Rows, step: Any) -> Floats:
    """What each row gains from a match a few steps away."""
    reached = [step[seeds]]
    while len(reached) < _REACH:
        reached.append(step[reached[-1]])
    gains = np.zeros(len(match), np.float32)
    np.maximum.at(gains, np.array(reached), match[seeds] * _DECAY ** np.arange(_REACH, dtype=np.float32)[:, None])
    gains[NOWHERE] = 0
    return gains


def _like_the_best(search: Search, rows: Rows, seeds: Rows, match: Floats) -> Floats:
    """How close each row is to the best matches, other than itself."""
    if not len(seeds):
        return np.zeros(len(rows), np.float32)
    vectors, centre, shares = search.working_set.vectors, search.dense.centre(), np.zeros(len(match), np.float32)
    shares[seeds] = np.exp(6 * (match[seeds] - match[seeds[0]]))
    shares /= shares.sum()
    subject, own = shares[seeds] @ vectors[seeds] - centre, vectors[rows] - centre
    return (dots(own, subject) - shares[rows] * dots(own, own)) * np.float32(search.dense.calibration.scale)
