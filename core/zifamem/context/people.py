"""The people and pets in a life: who comes up, who they are, the latest word on them, and who has died."""

import re
from collections.abc import Iterable

import numpy as np

from zifamem.recall.candidates import Mask
from zifamem.records.kinds import KIND_CODES, Kind
from zifamem.records.memories import MemoryRecord
from zifamem.storage.working_set import SPEAKERS, TURN, Rows, WorkingSet
from zifamem.text.grammar import THIRD_PERSON
from zifamem.text.terms import keywords_of, term_ids, terms
from zifamem.text.topics import MANY

# A person is the ids of the keywords that mean them: a name, and a relation while only they have it.
Person = frozenset[int]

_INTRODUCES = [KIND_CODES[kind] for kind in (Kind.PERSON, Kind.PET, Kind.LOSS)]
_MANY = frozenset(term_ids(MANY))
_SAYS_SOMETHING = 0.25


class People:
    def __init__(self, working_set: WorkingSet, showable: Mask) -> None:
        self._working_set, table = working_set, working_set.rows
        self._own = showable & (table["speaker"] == SPEAKERS["user"])

    def named_in(self, text: str) -> list[Person]:
        known = self._working_set.people
        named = [term for term in keywords_of(text) if term in known and term not in _MANY]
        return list(dict.fromkeys(map(self._person, named)))

    def meant_by(self, message: str, earlier: Iterable[str]) -> list[Person]:
        """Those that it names, or for "she" the one last spoken of. `earlier` is nearest first."""
        if (named := self.named_in(message)) or not THIRD_PERSON.search(message):
            return named
        return next(filter(None, map(self.named_in, earlier)), [])[-1:]

    def introduction(self, person: Person) -> list[int]:
        """The row that best says who they are: the first with both their name and their relation."""
        table, rows = self._working_set.rows, self._mentions(person)
        named = sum(np.isin(rows, self._working_set.postings.rows_with(term)).astype(int) for term in person)
        order = np.lexsort((table["at"][rows], ~np.isin(table["kind"][rows], _INTRODUCES), -np.minimum(named, 2)))
        return rows[order[:1]].tolist()  # type: ignore[no-any-return]

    def latest(self, person: Person, count: int) -> list[int]:
        """The rows of the last things said of them, latest first and one a turn."""
        table, rows = self._working_set.rows, self._mentions(person)
        is_turn = table["kind"][rows] == TURN
        rows = rows[~is_turn | (table["telling"][rows] >= _SAYS_SOMETHING) | (table["length"][rows] > 3)]
        turns = np.where(table["kind"][rows] == TURN, table["number"][rows], table["turn"][rows])
        order = np.lexsort((table["kind"][rows] != TURN, -turns, -table["at"][rows]))
        by_turn = dict(zip(turns[order].tolist()[::-1], rows[order].tolist()[::-1], strict=True))
        return [by_turn[turn] for turn in list(dict.fromkeys(turns[order].tolist()))[:count]]

    def _person(self, term: int) -> Person:
        return _person(self._working_set, term)

    def _mentions(self, person: Person) -> Rows:
        rows = np.unique(np.concatenate([self._working_set.postings.rows_with(term) for term in person]))
        own: Rows = rows[self._own[rows]].astype(np.intp)
        return own


def dead_of(working_set: WorkingSet, loss: MemoryRecord) -> Person:
    """Every keyword that may mean whoever this memory says has died."""
    stems = [stem for entity in loss.entities for stem in (*terms(entity.name)[:1], *terms(entity.relation)[-1:])]
    return frozenset[int]().union(*(_person(working_set, term) for term in term_ids(stems) if term not in _MANY))


def word_for(person: Person, text: str) -> str:
    """How the text names them."""
    return next((word for word in re.findall(r"\w+", text[:2000]) if not person.isdisjoint(keywords_of(word))), "")


def _person(working_set: WorkingSet, term: int) -> Person:
    return frozenset({term, *working_set.aliases.get(term, ())})
