"""The first stage of recall: gather the rows worth scoring, with their keyword and dense matches."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from zifamem.embedding.encoder import Floats, dots
from zifamem.embedding.space import Calibration
from zifamem.recall.query import Query
from zifamem.storage.working_set import NOWHERE, TURN, Rows, WorkingSet

Mask = NDArray[np.bool_]

HITS = 100
_WITH_NEIGHBOURS = 30
_MAX_KEYWORDS = 24
_SAMPLE = 512
_SATURATION, _LENGTH_EFFECT = 1.2, 0.6  # BM25's k1 and b


@dataclass(frozen=True, slots=True)
class Keywords:
    scores: Floats  # BM25 for every row, as a share of the query's whole weight
    found: NDArray[np.uint32]  # a bit for each query term that the row has
    weights: Floats  # each term's share of that weight
    rarity: float  # that weight

    def coverage(self, found: NDArray[np.uint32]) -> Floats:
        bits = (found[:, None] >> np.arange(len(self.weights), dtype=np.uint32)) & 1
        covered: Floats = bits.astype(np.float32) @ self.weights
        return covered


class Dense:
    """The query's calibrated similarity to rows, worked out for each row at most once."""

    def __init__(self, working_set: WorkingSet, vector: Floats | None, calibration: Calibration) -> None:
        self._vectors, self._notes, self.calibration = working_set.vectors, working_set.notes, calibration
        self.vector = vector if vector is not None and self._vectors.shape[1] == len(vector) else None
        self._cosines: Floats | None = None

    def everywhere(self) -> Floats:
        if self._cosines is None:
            self._cosines = (
                np.zeros(len(self._vectors), np.float32) if self.vector is None else dots(self._vectors, self.vector)
            )
        return self._cosines

    def at(self, rows: NDArray[np.integer]) -> Floats:
        if self._cosines is None and self.vector is not None:
            cosines = dots(self._vectors[rows], self.vector)
        else:
            cosines = self.everywhere()[rows]
        return np.where(cosines == 0, np.float32(0), self.calibration.similarity(cosines))

    def with_neighbours(self, rows: Rows, before: Rows, after: Rows) -> Floats:
        """The similarity to each row read together with the turns on either side."""
        if self.vector is None:
            return np.zeros(len(rows), np.float32)
        joined = self._vectors.take(before, 0)
        joined += self._vectors.take(after, 0)
        joined *= 0.5
        joined += self._vectors.take(rows, 0)
        return self.calibration.similarity(dots(joined, self.vector) / np.sqrt(dots(joined, joined) + 1e-9))

    def typical(self) -> float:
        """What any row of this pair scores, related or not."""
        if self.vector is None:
            return 0
        trust = self._trust()
        return trust * float(self.calibration.similarity(self.centre() @ self.vector)) + (1 - trust) * 0.08

    def genericness(self, rows: Rows) -> Floats:
        """How much more than the others each row is like everything that this pair says."""
        likeness: Floats = dots(self._vectors.take(rows, 0), self.centre())
        likeness -= likeness.mean()
        likeness *= self.calibration.scale * self._trust()
        return likeness

    def _trust(self) -> float:
        """A few rows say little about what is usual."""
        return len(self._vectors) / (len(self._vectors) + 40)

    def centre(self) -> Floats:
        """The mean vector, worked out again only as the rows grow, and the same in every process."""
        size = len(self._vectors)
        size -= size % (1 << max(0, size.bit_length() - 5))
        if self._notes.get("centre", (0,))[0] != (size, self._vectors.shape[1]):
            self._notes["centre"] = (
                (size, self._vectors.shape[1]),
                self._vectors[1 : size : max(1, size // _SAMPLE)].mean(axis=0),
            )
        centre: Floats = self._notes["centre"][1]
        return centre


def match_keywords(working_set: WorkingSet, query: Query) -> Keywords:
    size, lengths = len(working_set.rows), working_set.rows["length"]
    groups = []
    for term, weight in query.keywords.items():
        rows = working_set.postings.rows_with(term)
        if aliases := working_set.aliases.get(term):
            rows = np.sort(np.concatenate([rows, *map(working_set.postings.rows_with, aliases)]))
        starts = np.flatnonzero(np.concatenate([[True], rows[1:] != rows[:-1], [True]]))
        distinct = len(starts) - 1 if len(rows) else 0
        # The 30 makes a new user's few turns look like part of a larger chat, where a shared word is telling.
        rarity = weight * np.log(1 + (size + 30) / (max(distinct, 1) + 0.5))
        groups.append((rarity, rows[starts[:distinct]], starts[1 : distinct + 1] - starts[:distinct]))
    groups = sorted(groups, key=lambda group: (not len(group[1]), -group[0]))[:_MAX_KEYWORDS]
    weights = np.array([group[0] for group in groups], np.float32)
    weights /= (total := max(float(weights.sum()), 1e-6))
    scores, found = np.zeros(size, np.float32), np.zeros(size, np.uint32)
    average_length = max(len(working_set.postings) / size, 4)
    for bit, (_, rows, counts) in enumerate(groups):
        if len(rows):
            damping = _SATURATION * (1 - _LENGTH_EFFECT + _LENGTH_EFFECT / average_length * lengths[rows])
            scores[rows] += weights[bit] * (1 + _SATURATION) * counts / (counts + damping)
            found[rows] |= np.uint32(1 << bit)
    return Keywords(scores, found, weights, total)


def gather(
    working_set: WorkingSet,
    query: Query,
    keywords: Keywords,
    dense: Dense,
    allowed: Mask,
    hits: Rows | None,
    wanted: int,
) -> Rows:
    """The best dense and keyword hits, their neighbours, the best memories, and the best of the days asked about.

    `hits` are an outside index's, if one has answered.
    """
    table, count = working_set.rows, max(HITS, 2 * wanted)
    if hits is None:
        hits = np.flatnonzero(allowed) if dense.vector is not None else np.empty(0, np.intp)
        by_meaning = best_rows(hits, dense.everywhere()[hits], count)
    else:
        hits = hits[allowed[hits]]
        by_meaning = best_rows(hits, dense.at(hits), count)
    matching = np.flatnonzero((keywords.found > 0) & allowed)
    by_words = best_rows(matching, keywords.scores[matching], count)
    memories = working_set.memory_rows[allowed[working_set.memory_rows]]
    groups = [by_meaning, by_words, best_rows(memories, dense.at(memories), count // 2)]
    if query.days:
        first, last = query.days
        said, happened = table["at"], table["event_day"]
        dated = np.flatnonzero(
            allowed & (((said >= first) & (said < last + 8)) | ((happened >= first) & (happened <= last)))
        )
        groups.append(best_rows(dated, dense.at(dated), count))
    seeds = np.concatenate([by_meaning[:_WITH_NEIGHBOURS], by_words[:_WITH_NEIGHBOURS]])
    seeds = np.where(table["kind"][seeds] == TURN, seeds, table["source"][seeds])
    for side in (table["previous"], table["following"]):
        groups += [side[seeds], side[side[seeds]]]
    rows = np.concatenate(groups)
    # A memory is scored together with the turn that it came from.
    sources = table["source"][rows]
    rows = np.unique(np.where(allowed[sources] & (sources != NOWHERE), sources, rows))
    return rows[allowed[rows]]


def best_rows(rows: Rows, scores: Floats, count: int) -> Rows:
    if len(rows) > count:
        top = np.argpartition(scores, -count)[-count:]
        rows, scores = rows[top], scores[top]
    return rows[np.argsort(-scores, kind="stable")]
