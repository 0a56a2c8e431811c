"""An inverted index of term hashes that costs nothing to build for a small pair, and little to extend."""

import numpy as np
from numpy.typing import NDArray

from zifamem.storage.search_data import TERM

_UNSORTED_LIMIT = 40_000  # scanning this many takes about as long as one Python call


class Postings:
    """Which rows hold each term: a sorted bulk, and a tail of recent rows that is scanned."""

    def __init__(self) -> None:
        self._terms = self._tail_terms = np.empty(0, TERM)
        self._rows = self._tail_rows = np.empty(0, np.int32)

    def __len__(self) -> int:
        return len(self._terms) + len(self._tail_terms)

    def extend(self, terms: NDArray[np.uint32], rows: NDArray[np.int32]) -> None:
        self._tail_terms = np.concatenate([self._tail_terms, terms])
        self._tail_rows = np.concatenate([self._tail_rows, rows])
        if len(self._tail_terms) > _UNSORTED_LIMIT:
            order = np.argsort(self._tail_terms, kind="stable")
            places = np.searchsorted(self._terms, self._tail_terms[order], "right")
            self._terms = np.insert(self._terms, places, self._tail_terms[order])
            self._rows = np.insert(self._rows, places, self._tail_rows[order])
            self._tail_terms, self._tail_rows = self._tail_terms[:0], self._tail_rows[:0]

    def rows_with(self, term: int) -> NDArray[np.int32]:
        """In ascending order, with a row once for each time it holds the term."""
        key = np.uint32(term)
        tail: NDArray[np.int32] = self._tail_rows[self._tail_terms == key]
        if not len(self._terms):
            return tail
        return np.concatenate(
            [self._rows[self._terms.searchsorted(key) : self._terms.searchsorted(key, "right")], tail]
        )
