"""The second stage of recall: describe each candidate by numbers that the ranker weighs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from zifamem.affect.strength import FADE_EXPONENT
from zifamem.embedding.encoder import Floats
from zifamem.recall.candidates import Dense, Keywords, Mask
from zifamem.recall.query import Intent, Query
from zifamem.records.kinds import KINDS
from zifamem.storage.working_set import NOWHERE, SPEAKERS, TURN, Rows, WorkingSet
from zifamem.text.traits import Trait

# Indexed by kind code. The last entry serves TURN, which is -1.
_STANDING = np.array([*(kind in ("like", "dislike", "preference", "health", "diet", "rule") for kind in KINDS), False])


@dataclass(frozen=True, slots=True)
class Candidates:
    """Each candidate is a turn's passage together with its memories, or a memory that has no turn."""

    rows: Rows
    best_memories: Rows  # the row of each one's best-matching memory, or NOWHERE
    memories: Rows  # all their memories, best first
    owners: Rows  # the candidate row that each of those belongs to
    similarity: Floats
    coverage: Floats
    features: dict[str, Any]  # named "signal.detail"


def describe(
    working_set: WorkingSet, query: Query, keywords: Keywords, dense: Dense, rows: Rows, allowed: Mask, today: float
) -> Candidates:
    table = working_set.rows
    memories, owners, best = _memories_of(working_set, rows, allowed, dense, keywords)
    own, memory = table[rows], table[best]
    before, after = own["previous"], own["following"]
    around = np.stack([rows, best, before, after, table["previous"][before], table["following"][after]])
    similarities = dense.at(around.ravel()).reshape(around.shape)
    # Centred on what any row scores, so that a query that is like everything gains nothing from it.
    meaning = np.maximum(similarities - dense.typical(), -0.05) * (around != NOWHERE)
    words, found = keywords.scores[around], keywords.found[around]
    coverage = keywords.coverage(found[0] | found[1])
    closeness = np.maximum(meaning[0], meaning[1])
    open_ended = float(query.intent is not Intent.FACT)
    asked = table["traits"][before] & Trait.ASKS.value > 0
    has = {trait: own["traits"] & trait.value > 0 for trait in Trait}
    features = {
        "dense.turn": meaning[0],
        "dense.best": closeness,
        "dense.open": closeness * open_ended,
        "keyword.bm25": words[0] / (words[0].max() + 0.1),
        "keyword.coverage": coverage,
        "keyword.open": coverage * open_ended,
        "neighbours.dense_before": meaning[2] * (1 - open_ended),
        "neighbours.dense_after": meaning[3] * (1 - open_ended),
        "neighbours.dense_further": np.maximum(meaning[4], meaning[5]) * (1 - open_ended),
        "neighbours.answers": meaning[2] * asked * (1 - open_ended),
        "neighbours.words_before": words[2] * (1 - open_ended),
        "neighbours.words_answered": words[2] * asked * (1 - open_ended),
        "neighbours.words_after": words[3] * (1 - open_ended),
        "neighbours.coverage": keywords.coverage(np.bitwise_or.reduce(found)) * (1 - open_ended),
        **{
            name: value * (1 - open_ended)
            for name, value in _session(own["conversation"], closeness, found[0], keywords).items()
        },
        **_speaker(working_set, query, own),
        **_dates(query, own, memory, has[Trait.TIME]),
        "content.length": np.log1p(np.minimum(own["length"], 30)) * (1 - open_ended),
        "content.first_person": has[Trait.FIRST_PERSON],
        "content.second_person": has[Trait.SECOND_PERSON],
        "content.ends_asking": has[Trait.ENDS_ASKING],
        "content.time": has[Trait.TIME],
        "content.names": has[Trait.NAMES],
        "content.opens": before == NOWHERE,
        "memory.any": best != NOWHERE,
        "memory.standing": _STANDING[memory["kind"]] * (best != NOWHERE) * (query.intent is Intent.ADVICE),
        "importance.level": memory["importance"],
        "strength.level": _strength(memory, today),
        "recency.level": 1 / (1 + np.abs(today - own["at"]) / 30),
        "emotion.intensity": np.abs(own["valence"]) / 100,
        "past.outdated": np.where(best == NOWHERE, own["past"], memory["past"]) * (not query.asks_past),
    }
    return Candidates(rows, best, memories, owners, similarities[:2].max(axis=0), coverage, features)


def _memories_of(
    working_set: WorkingSet, rows: Rows, allowed: Mask, dense: Dense, keywords: Keywords
) -> tuple[Rows, Rows, Rows]:
    table, memories = working_set.rows, working_set.memory_rows
    sources = table["source"][memories]
    owners = np.where(allowed[sources], sources, memories)
    places = np.minimum(np.searchsorted(rows, owners), len(rows) - 1)
    ours = np.flatnonzero((rows[places] == owners) & allowed[memories])
    ours = ours[np.argsort(-(dense.at(memories[ours]) + 0.3 * keywords.scores[memories[ours]]), kind="stable")]
    best = np.zeros(len(rows), np.intp)
    taken, first = np.unique(places[ours], return_index=True)
    best[taken] = memories[ours][first]
    return memories[ours], owners[ours], best


def _session(conversations: Any, closeness: Floats, found: Any, keywords: Keywords) -> dict[str, Any]:
    distinct, group = np.unique(conversations, return_inverse=True)
    best, words = np.zeros(len(distinct), np.float32), np.zeros(len(distinct), np.uint32)
    np.maximum.at(best, group, closeness.astype(np.float32))
    np.bitwise_or.at(words, group, found)
    alone = conversations == 0
    return {
        "session.dense": np.where(alone, closeness, best[group]),
        "session.coverage": keywords.coverage(np.where(alone, found, words[group])),
    }


def _speaker(working_set: WorkingSet, query: Query, own: Any) -> dict[str, Any]:
    named = np.zeros(len(own), bool)
    for name in query.names:
        named |= own["name"] == working_set.names[name]
    meant = own["speaker"] == SPEAKERS[query.speaker or "user"]
    return {
        "speaker.named": named | (own["kind"] != TURN) * bool(query.names),
        "speaker.implied": meant * (not query.names),
    }


def _dates(query: Query, own: Any, memory: Any, tells_time: Mask) -> dict[str, Any]:
    said = told_after = happened = np.zeros(len(own), bool)
    if query.days:
        first, last = query.days
        said = (own["at"] >= first) & (own["at"] < last + 1)
        told_after = (own["at"] >= last + 1) & (own["at"] < last + 8)
        happened = (memory["event_day"] >= first) & (memory["event_day"] <= last)
    return {
        "date.matches": said | happened,
        "date.told_after": told_after & ~happened,
        "date.when": tells_time * query.asks_when,
    }


def _strength(memory: Any, today: float) -> Any:
    age = np.maximum(today - memory["strengthened_at"], 0) * ~memory["pinned"]
    return np.maximum(
        memory["strength"] * (1 + age / np.maximum(memory["stability"], 1)) ** FADE_EXPONENT, memory["pinned"]
    )
