"""Recurring themes, and topics that reliably come with a feeling. Each rests on several conversations."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from zifamem.records.kinds import Kind
from zifamem.storage.working_set import SPEAKERS, TURN, WorkingSet
from zifamem.text.terms import term_ids, terms

_WINDOW_DAYS = 180
_FELT = 20  # valence, in hundredths
_MIN_CONVERSATIONS, _MIN_SHARE = 3, 0.7
_THEME_CONVERSATIONS, _THEME_SHARE = 5, 0.1
_CITED = 8


@dataclass(frozen=True, slots=True)
class Regularity:
    kind: Kind  # a pattern or a theme
    topic: str = field(repr=False)
    valence: float
    turns: list[int]

    @property
    def text(self) -> str:
        if self.kind == Kind.THEME:
            return f"User often talks about {self.topic}"
        return f"Talk of {self.topic} tends to leave the user {'low' if self.valence < 0 else 'in good spirits'}"


def find_regularities(working_set: WorkingSet, topics: Iterable[str], today: float) -> Iterator[Regularity]:
    """Test each topic, such as "their father", against the last six months of the user's own turns."""
    table = working_set.rows
    own = (
        (table["kind"] == TURN)
        & (table["speaker"] == SPEAKERS["user"])
        & table["present"]
        & ~table["story"]
        & (table["at"] > today - _WINDOW_DAYS)
    )
    conversations = len(np.unique(table["conversation"][own]))
    everything = _feeling(working_set, np.flatnonzero(own))
    totals = {sign: int((sign * everything >= _FELT).sum()) for sign in (-1, 1)}
    count = int(own.sum())
    for topic in topics:
        rows = np.unique(working_set.postings.rows_with(term_ids(terms(topic)[-1:] or [""])[0]))
        rows = rows[own[rows]]
        # One turn stands for each conversation: the one felt most.
        felt = _feeling(working_set, rows)
        order = np.lexsort((-np.abs(felt), table["conversation"][rows]))
        first = order[np.unique(table["conversation"][rows][order], return_index=True)[1]]
        for sign in (-1, 1):
            hits = first[sign * felt[first] >= _FELT]
            usual = max(0.05, (totals[sign] - len(hits) + 1.5) / (count - len(rows) + 10))
            # The more conversations, the more topics get tested, and the more a coincidence must be guarded against.
            unlikely = min(0.005, 0.02 / max(conversations, 1))
            if (
                len(hits) >= max(_MIN_CONVERSATIONS, _MIN_SHARE * len(first))
                and _chance(len(hits), len(first), usual) < unlikely
            ):
                yield Regularity(
                    Kind.PATTERN, topic, float(felt[hits].mean()) / 100, table["number"][rows[hits]][-_CITED:].tolist()
                )
                break
        else:
            if len(first) >= max(_THEME_CONVERSATIONS, _THEME_SHARE * conversations):
                yield Regularity(Kind.THEME, topic, 0, table["number"][rows[first]][-_CITED:].tolist())


def _feeling(working_set: WorkingSet, rows: np.ndarray) -> np.ndarray:
    """A turn's own valence or, if it is flat, that of the user's next: "rang dad" then "feel awful now"."""
    table = working_set.rows
    after = table["following"][rows]
    after = np.where(table["speaker"][after] == SPEAKERS["user"], after, table["following"][after])
    follows = (table["conversation"][after] == table["conversation"][rows]) & (
        table["speaker"][after] == SPEAKERS["user"]
    )
    own = table["valence"][rows].astype(int)
    felt: np.ndarray = np.where((np.abs(own) < _FELT) & follows, table["valence"][after], own)
    return felt


def _chance(hits: int, trials: int, rate: float) -> float:
    """An upper bound on the chance of this many hits or more."""
    share, rate = hits / trials, min(rate, 0.99)
    if share <= rate:
        return 1
    miss = (1 - share) * math.log((1 - share) / (1 - rate)) if share < 1 else 0
    return math.exp(-trials * (share * math.log(share / rate) + miss))
