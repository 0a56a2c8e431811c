"""Keep a topic out of recall while the user has asked us not to bring it up."""

from collections.abc import Iterable

import numpy as np

from zifamem.embedding.encoder import Floats, dots
from zifamem.embedding.space import Calibration
from zifamem.recall.candidates import Mask
from zifamem.records.kinds import BOUNDARIES, KIND_CODES, Kind, Role, kinds_with
from zifamem.storage.ledger import Ledger
from zifamem.storage.search_data import checksum
from zifamem.storage.working_set import SPEAKERS, TURN, WorkingSet
from zifamem.text.terms import term_ids, term_set

_ON_TOPIC, _RAISED = 0.36, 0.55
_LEAD_UP = 16  # passages
_VAGUE = term_set("anything stuff things topic subject related whole situation talk happened")
_ASKING = term_set("never stop bring raise mention ask like want said tell")  # such words are no topic
_STANDS_ALONE = [KIND_CODES[kind] for kind in kinds_with(Role.STANDS_ALONE)]
_BOUNDARIES = [KIND_CODES[kind] for kind in BOUNDARIES]


def topic_terms(topic: str) -> frozenset[str]:
    return term_set(topic) - _VAGUE or term_set(topic)


def mentions(working_set: WorkingSet, stems: Iterable[str]) -> Mask:
    """The rows that hold most of these terms, under any of a person's names."""
    ids = term_ids(stems)
    counts = np.zeros(len(working_set.rows), np.int16)
    for term in ids:
        counts[
            np.concatenate(
                [working_set.postings.rows_with(alias) for alias in (term, *working_set.aliases.get(term, ()))]
            )
        ] += 1
    return counts >= max(1, (len(ids) + 1) // 2)


def muted_rows(
    ledger: Ledger, working_set: WorkingSet, calibration: Calibration, message: str, vector: Floats | None
) -> Mask:
    """The rows on any topic that is off limits, unless this message raises it."""
    table, memories = working_set.rows, working_set.memory_rows
    muted = np.zeros(len(table), bool)
    topics = memories[table["kind"][memories] == KIND_CODES[Kind.AVOID]]
    topics = topics[table["present"][topics] & ~table["past"][topics]]
    if not len(topics):
        return muted
    said = set(term_ids(term_set(message)))
    for row, boundary in zip(
        topics.tolist(), working_set.memories(ledger, table["number"][topics].tolist()), strict=True
    ):
        stems = topic_terms(boundary.value) or term_set(boundary.text) - _VAGUE - _ASKING
        named = sum(bool(said & {term, *working_set.aliases.get(term, ())}) for term in term_ids(stems))
        topic = working_set.vectors[row]
        close = vector is not None and len(vector) == len(topic) and calibration.similarity(topic @ vector) >= _RAISED
        sets_it = checksum(message) == table["checksum"][table["source"][row]]
        if sets_it or not (close or 2 * named > len(stems)):
            muted |= mentions(working_set, stems) | _near(working_set, row, calibration)
            if not (boundary.value or boundary.lead_in):  # it names nothing, so it means what was being talked about
                source = table[table["source"][row]]
                before = (table["conversation"] == source["conversation"]) & (table["number"] <= source["number"])
                muted[np.flatnonzero(before & (table["kind"] == TURN))[-_LEAD_UP:]] = True
    replies = table["following"][muted & (table["kind"] == TURN)]
    muted[replies[table["speaker"][replies] == SPEAKERS["agent"]]] = True
    muted[0] = False
    muted[memories] |= muted[table["source"][memories]] & ~np.isin(table["kind"][memories], _STANDS_ALONE)
    muted[table["source"][memories[muted[memories]]]] = True
    muted[memories[np.isin(table["kind"][memories], _BOUNDARIES)]] = False
    return muted


def _near(working_set: WorkingSet, row: int, calibration: Calibration) -> Mask:
    """Rows are only ever added, so each is compared with the topic once."""
    known: Mask = working_set.notes.get(("near", row), np.zeros(0, bool))
    if len(known) < len(working_set.rows):
        cosines = dots(working_set.vectors[len(known) :], working_set.vectors[row])
        known = np.concatenate([known, (calibration.similarity(cosines) >= _ON_TOPIC) & (cosines != 0)])
        working_set.notes["near", row] = known
    return known
