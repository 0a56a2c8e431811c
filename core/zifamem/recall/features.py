"""The second stage of recall: describe each candidate by numbers that the ranker weighs."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from zifamem.affect.strength import FADE_EXPONENT
from zifamem.embedding.encoder import Floats
from zifamem.recall.candidates import Dense, Keywords, Mask
from zifamem.recall.query import Intent, Query
from zifamem.records.kinds import KINDS, Role
from zifamem.storage.working_set import NOWHERE, SPEAKERS, TURN, Rows, WorkingSet
from zifamem.text.traits import Trait

PER_DOUBLING = 0.018  # how much better the best chance match gets each time the rows double
_REACH = 5  # turns on either side
# Indexed by kind code. The last entry serves TURN, which is -1.
_STANDING = np.array([*(Role.GUIDES_ADVICE in behaviour.roles for behaviour in KINDS.values()), False])


@dataclass(frozen=True, slots=True)
class Candidates:
    """Each candidate is a turn's passage together with its memories, or a memory that has no turn."""

    rows: Rows
    best_memories: Rows  # the row of each one's best-matching memory, or NOWHERE
    memories: Rows  # all their memories, best first
    owners: Rows  # the candidate row that each of those belongs to
    evidence: Floats  # how surely each has anything to do with the query, on the scale of similarity
    plain_match: Floats  # by its own meaning and rare words, whatever is asked for
    features: dict[str, Any]  # named "signal.detail"


def describe_candidates(
    working_set: WorkingSet, query: Query, keywords: Keywords, dense: Dense, rows: Rows, allowed: Mask, today: float
) -> Candidates:
    table = working_set.rows
    memories, owners, best = _memories_of(working_set, rows, allowed, dense, keywords)
    own, memory = table.take(rows), table.take(best)  # several times faster than indexing, for records
    fact, advice = float(query.intent is Intent.FACT), float(query.intent is Intent.ADVICE)
    sides = [own["previous"], own["following"]]
    while len(sides) < 2 * (_REACH if fact else 2):
        sides += [table["previous"][sides[-2]], table["following"][sides[-1]]]
    around = np.stack([rows, best, *sides])
    around *= allowed[around]  # what may not be recalled lends its neighbours nothing
    before, after = around[2:4]
    similarities = dense.at(around.ravel()).reshape(around.shape)
    # Centred on what any row scores, so that a query that is like everything gains nothing from it.
    meaning = np.maximum(similarities - dense.typical(), -0.05) * (around != NOWHERE)
    closeness = np.maximum(meaning[0], meaning[1])
    words, found = keywords.scores[around], keywords.found[around]
    coverage = keywords.coverage(found[0] | found[1])
    asking = table["traits"][around[2:5:2]] & Trait.ASKS.value > 0
    answers, by_other = asking[0], table["speaker"][around[2:5:2]] != own["speaker"]
    has = {trait: own["traits"] & trait.value > 0 for trait in Trait}
    generic, standing = dense.genericness(rows), _STANDING[memory["kind"]] & (best != NOWHERE)
    # These two cost most, and only a question of fact uses them.
    session_meaning, session_words = (
        _session(own["conversation"], closeness, found[0], keywords) if fact else (closeness, coverage)
    )
    in_context = dense.with_neighbours(rows, before, after) if fact else closeness
    asked_about, dates = _asked_about(working_set, query, own), _dates(query, own, memory)
    features = {
        "dense.relative": closeness / (closeness.max(initial=0) + 0.05),
        "dense.open": closeness * (1 - fact),
        "dense.specific": -generic * fact,
        "dense.specific_open": -generic * (1 - fact),
        "keyword.bm25": np.maximum(words[0], words[1]) / (words[:2].max() + 0.1) * fact,
        "keyword.first_mention": keywords.coverage((found[0] | found[1]) & ~found[2] & ~found[4]) * fact,
        "keyword.rare": np.minimum(keywords.rarity * coverage / 10, 2),
        "keyword.chat": coverage * (1 - fact - advice),
        "keyword.advice": coverage * advice,
        "neighbours.dense": (in_context - similarities[0] + closeness) * fact,
        "neighbours.further": np.maximum(meaning[4], meaning[5]) * fact,
        "neighbours.answers": words[2] * answers * fact,
        "neighbours.asked": (meaning[2:5:2] * asking * by_other).max(axis=0) * fact,
        "neighbours.coverage": keywords.coverage(np.bitwise_or.reduce(found[:6])) * fact,
        # In messaging a subject runs over many short turns, most of which never name it.
        "neighbours.stretch": meaning[2:].max(axis=0) * fact,
        "neighbours.stretch_words": keywords.coverage(np.bitwise_or.reduce(found)) * fact,
        "session.dense": session_meaning * fact,
        "session.coverage": session_words * fact,
        "speaker.fact": asked_about * fact,
        "speaker.open": asked_about * (1 - fact),
        "date.matches": dates[0],
        "date.told_after": dates[1],
        "date.when": has[Trait.TIME] * query.asks_when,
        "content.length": np.log1p(np.minimum(np.maximum(own["length"], 6 * (best != NOWHERE)), 30)) * fact,
        "content.substance": (own["length"] > 1) | (best != NOWHERE),
        "content.tells": ~has[Trait.ENDS_ASKING],
        "content.personal": ~has[Trait.IMPERSONAL] * fact,
        "content.names": has[Trait.NAMES] * fact,
        "memory.standing": standing * advice,
        "importance.level": memory["importance"],
        "strength.level": strength_of(memory, today),
        "recency.level": 1 / (1 + np.abs(today - own["at"]) / 30),
        "emotion.intensity": np.abs(own["valence"]) / 100,
        "mood.fit": query.leaning.mood * own["valence"] / 100,
        "affect.proximity": _proximity(query.leaning.affect, own),
        "momentum.fit": query.leaning.momentum * own["valence"] / 100,
        "past.outdated": np.where(best == NOWHERE, own["past"], memory["past"]) * (not query.asks_past),
    }
    # "Hi" is a little like everything, and so are the agent's stock replies.
    likeness = similarities[0] * np.minimum(own["length"] / 2.5, 1) * np.where(asked_about, 1, 0.85)
    direct = np.maximum(likeness, similarities[1]) + 0.4 * coverage**2
    # Advice is read against the user's few standing preferences, where a chance match is less likely than among turns.
    fewer = PER_DOUBLING * math.log2(len(table) / (len(working_set.memory_rows) + 1))
    direct += (0.35 * direct + fewer) * standing * advice
    beside = (
        (0.8 * similarities[2:4] + 0.3 * np.minimum(words[2:4], 1) ** 2).max(axis=0)
        * np.where(answers, 0.85, 0.7)
        * fact
    )
    evidence = np.maximum(np.maximum(direct, beside), 0.6 * dates[0]) + 0.3 * asked_about * bool(query.names)
    # A question about the world, with no one of ours in it, is seldom about memory.
    evidence *= 0.85 if fact and not (query.speaker or query.names) else 1
    plain_match = (2 * (closeness - generic) + 0.07 * keywords.rarity * coverage) * np.minimum(own["length"] / 3, 1)
    return Candidates(rows, best, memories, owners, evidence, plain_match, features)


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
    best[places[ours][::-1]] = memories[ours][::-1]  # of repeated places, the last written stays
    return memories[ours], owners[ours], best


def _session(conversations: Any, closeness: Floats, found: Any, keywords: Keywords) -> tuple[Any, Any]:
    """The best match in each candidate's conversation, and how much of the query the conversation covers."""
    distinct, group = np.unique(conversations, return_inverse=True)
    best, words = np.zeros(len(distinct), np.float32), np.zeros(len(distinct), np.uint32)
    np.maximum.at(best, group, closeness.astype(np.float32))
    np.bitwise_or.at(words, group, found)
    alone = conversations == 0
    return np.where(alone, closeness, best[group]), keywords.coverage(np.where(alone, found, words[group]))


def _asked_about(working_set: WorkingSet, query: Query, own: Any) -> Mask:
    meant: Mask = (own["speaker"] == SPEAKERS[query.speaker or "user"]) & bool(query.speaker or not query.names)
    for name in query.names:
        meant |= (own["name"] == working_set.names[name]) | (own["kind"] != TURN)
    return meant


def _dates(query: Query, own: Any, memory: Any) -> tuple[Mask, Mask]:
    """Whether each was said or happened in the days asked about, or else was said in the week after."""
    if not query.days:
        return (np.zeros(len(own), bool),) * 2
    first, last = query.days
    matches = ((own["at"] >= first) & (own["at"] < last + 1)) | (
        (memory["event_day"] >= first) & (memory["event_day"] <= last)
    )
    return matches, (own["at"] >= last + 1) & (own["at"] < last + 8) & ~matches


def _proximity(affect: tuple[float, float] | None, own: Any) -> Any:
    if affect is None:
        return np.zeros(len(own))
    return -np.hypot(own["valence"] / 100 - affect[0], own["arousal"] / 100 - affect[1])


def strength_of(memory: Any, today: float) -> Any:
    age = np.maximum(today - memory["strengthened_at"], 0) * ~memory["pinned"]
    return np.maximum(
        memory["strength"] * (1 + age / np.maximum(memory["stability"], 1)) ** FADE_EXPONENT, memory["pinned"]
    )
