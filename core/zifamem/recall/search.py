"""Recall from start to finish: filter, gather, score, and pick varied results."""

from collections.abc import Collection, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from itertools import islice
from typing import Any

import numpy as np

from zifamem.affect.strength import faded
from zifamem.recall.candidates import Dense, Keywords, Mask, gather, match_keywords
from zifamem.recall.features import Candidates, describe_candidates
from zifamem.recall.filters import Where, matching_rows
from zifamem.recall.links import SEEDS, linked_memories
from zifamem.recall.query import Query, is_greeting
from zifamem.recall.ranking import Ranking, rank
from zifamem.records.kinds import DERIVED, KINDS, MemoryCategory
from zifamem.records.memories import MemoryRecord, MemoryStatus, Recollection
from zifamem.records.turns import ConversationTurn, Speaker
from zifamem.storage.ledger import Ledger
from zifamem.storage.working_set import TURN, Rows, WorkingSet, days
from zifamem.text.secrets import conceal, mask

PAST_MARK = "(no longer true) "
RETRACTED_MARK = "(taken back as untrue) "
PARTLY_PAST_MARK = "(since changed) "
STORY_MARK = "(in a role-play) "
_DERIVED = np.array([*(kind in DERIVED for kind in KINDS), False])
_LONGEST_HISTORY = 20
_NEAR_COPY = 0.92
_TWO_RARE_WORDS = 11
_MEMORY_HANDICAP = 0.1  # how much worse than its turn a memory may match, and still stand for it


@dataclass(frozen=True, slots=True)
class Search:
    """One query against one snapshot of a pair, and what it may find there."""

    ledger: Ledger
    working_set: WorkingSet
    query: Query
    dense: Dense
    nearest: Rows | None  # by an outside index
    at: datetime
    zone: tzinfo
    top_k: int
    muted: Mask
    disabled: Collection[str] = ()  # ranking signals
    categories: Collection[MemoryCategory] | None = None
    since: datetime | None = None
    until: datetime | None = None
    where: Where | None = None
    in_story: bool = False
    for_the_user: bool = False  # and not for a model, so a pause doesn't stop it
    seen: Collection[int] = ()  # checksums of turns that the model can already see
    echo: Sequence[int] = ()  # the rows of the query itself, if it has just been recorded

    @property
    def is_filtered(self) -> bool:
        return self.categories is not None or self.since is not None or self.until is not None or bool(self.where)


@dataclass(frozen=True, slots=True)
class Matches:
    keywords: Keywords
    candidates: Candidates
    ranking: Ranking


def find_matches(search: Search) -> Matches | None:
    ledger, working_set, query = search.ledger, search.working_set, search.query
    if (ledger.pair.paused and not search.for_the_user) or not search.top_k or len(working_set.rows) == 1:
        return None
    if not query.text.strip() or is_greeting(query.text):
        return None
    keywords = match_keywords(working_set, query)
    candidates = find_candidates(search, keywords)
    if candidates is None:
        return None
    return Matches(keywords, candidates, rank(candidates, len(working_set.rows), search.disabled))


def results_of(search: Search, matches: Matches | None) -> list[Recollection]:
    """At most `top_k`, best first."""
    if matches is None:
        return []
    ledger, working_set, query, ranking = search.ledger, search.working_set, search.query, matches.ranking
    picks = _varied(search, _choices(search, matches.candidates, ranking, matches.keywords))
    results: list[Recollection] = []
    cited: set[str] = set()
    while batch := list(islice(picks, search.top_k - len(results))):
        for result in _results(ledger, working_set, batch, ranking, search.at):
            pair = [*_successor(search, result), result] if result.past else [result]
            for found in reversed(pair) if query.asks_past else pair:
                # A turn that only repeats a memory above it adds nothing.
                if (found.memory.memory_id if found.memory else found.turn_ids[0]) not in cited:
                    results.append(found)
                    cited.update([*found.turn_ids, found.memory.memory_id] if found.memory else found.turn_ids)
        del results[search.top_k :]
    results += _linked(search, results)[: search.top_k - len(results)]
    return [replace(found, said_at=found.said_at.astimezone(search.zone)) for found in results]


def _linked(search: Search, results: list[Recollection]) -> list[Recollection]:
    """These only fill places that relevance left empty."""
    ledger, working_set, dense = search.ledger, search.working_set, search.dense
    seeds = [
        found
        for found in results[:SEEDS]
        if found.memory and (found.memory.links or found.memory.entities) and not found.past
    ]
    if not seeds or len(results) >= search.top_k or "links" in search.disabled or search.is_filtered:
        return []
    table = working_set.rows
    eligible = table["present"] & ~(search.muted | table["past"] | table["story"] | _DERIVED[table["kind"]])
    eligible[[working_set.row_of(found.memory.number) for found in results if found.memory]] = False
    links = linked_memories(working_set, [found.memory for found in seeds if found.memory], eligible, dense.calibration)
    memories = working_set.memories(ledger, [number for number, _, _ in links])
    return [
        _memory_result(
            memory, min(results[-1].score, seeds[seed].score / 2) * weight, {"links": round(weight, 3)}, search.at
        )
        for memory, (_, seed, weight) in zip(memories, links, strict=True)
    ]


def _successor(search: Search, result: Recollection) -> list[Recollection]:
    """Whatever finds a replaced memory wants the one that now stands in its place, at the same score."""
    ledger, working_set, memory = search.ledger, search.working_set, result.memory
    for _ in range(_LONGEST_HISTORY):
        if not (memory and memory.replaced_by):
            break
        memory = next(iter(ledger.memories.with_ids([memory.replaced_by])), None)
    if (
        not memory
        or memory is result.memory
        or memory.status is not MemoryStatus.CURRENT
        or memory.has_ended(search.at)
        or search.muted[working_set.row_of(memory.number)]
    ):
        return []
    if (
        search.since
        or search.until
        or search.where
        or (search.categories is not None and memory.category not in search.categories)
    ):
        return []
    return [_memory_result(working_set.memories(ledger, [memory.number])[0], result.score, result.signals, search.at)]


def marks_of(memory: MemoryRecord, at: datetime) -> str:
    return STORY_MARK * memory.story + (RETRACTED_MARK if memory.retracted else PAST_MARK * memory.has_ended(at))


def _memory_result(memory: MemoryRecord, score: float, signals: dict[str, float], at: datetime) -> Recollection:
    past, turn_ids = memory.has_ended(at), list(dict.fromkeys(item.turn_id for item in reversed(memory.evidence)))
    text = marks_of(memory, at) + (memory.text if memory.owner is Speaker.USER else memory.attributed)
    # A copy, so that a caller can't change the cached one.
    copy = replace(
        memory, evidence=list(memory.evidence), metadata=deepcopy(memory.metadata) if memory.metadata else {}
    )
    return Recollection(text, score, signals, turn_ids, memory.said_at, faded(copy, at), None, past, memory.story)


def find_candidates(search: Search, keywords: Keywords) -> Candidates | None:
    working_set, query, dense = search.working_set, search.query, search.dense
    table = working_set.rows
    allowed = table["present"] & ~search.muted
    allowed[working_set.expired()] = False
    if search.echo:
        allowed[list(search.echo)] = False
        allowed[working_set.memory_rows] &= ~np.isin(table["source"][working_set.memory_rows], search.echo)
    if not (search.in_story or query.asks_story):
        story = np.flatnonzero(table["story"])
        allowed[story] &= keywords.coverage(keywords.found[story]) >= min(0.5, _TWO_RARE_WORDS / keywords.rarity)
    if search.categories is not None:
        wanted = np.array([*(kind.category in search.categories for kind in KINDS.values()), False])
        allowed &= wanted[table["kind"]]
    else:  # reflections would crowd out what they are drawn from, so they come only when asked for
        allowed[working_set.memory_rows] &= ~_DERIVED[table["kind"][working_set.memory_rows]]
    if search.where:
        allowed &= matching_rows(search.ledger, working_set, search.where)
    if search.since:
        allowed &= table["at"] >= days(search.since)
    if search.until:
        allowed &= table["at"] <= days(search.until)
    rows = gather(
        working_set,
        query,
        keywords,
        dense,
        allowed,
        None if search.is_filtered else search.nearest,
        search.top_k + min(len(search.seen), 20),
    )
    return (
        describe_candidates(working_set, query, keywords, dense, rows, allowed, days(search.at)) if len(rows) else None
    )


def _choices(search: Search, candidates: Candidates, ranking: Ranking, keywords: Keywords) -> Iterator[tuple[int, int]]:
    """(candidate, row to show), best first. A turn is shown as its memories when they hold what matched."""
    table, dense = search.working_set.rows, search.dense
    rows, memories = candidates.rows, candidates.memories
    own_match, memory_match = dense.at(rows), dense.at(memories)
    for at in np.argsort(-ranking.scores, kind="stable").tolist():
        if not ranking.relevant[at]:
            continue
        row = int(rows[at])
        ours = np.flatnonzero(candidates.owners == row).tolist() if candidates.best_memories[at] else []
        must_be_memory = table["kind"][row] != TURN or int(table["checksum"][row]) in search.seen
        if ours:
            holds_words = keywords.found[row] and not keywords.found[row] & ~np.bitwise_or.reduce(
                keywords.found[memories[ours]]
            )
            is_all_there_is = table["length"][row] <= table["length"][memories[ours]].sum()
            if (
                must_be_memory
                or holds_words
                or is_all_there_is
                or memory_match[ours[0]] >= own_match[at] - _MEMORY_HANDICAP
            ):
                shown = 0
                for place in ours:
                    found = int(keywords.found[memories[place]])
                    if found & ~shown or memory_match[place] >= memory_match[ours[0]] - 0.04:
                        yield at, int(memories[place])
                        shown |= found
                continue
        if int(table["checksum"][row]) not in search.seen:
            yield at, row


def _varied(search: Search, choices: Iterator[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """One result a record, with near-copies of earlier results moved to the end and exact copies dropped."""
    table, vectors = search.working_set.rows, search.working_set.vectors
    rows: list[int] = []
    taken: set[Any] = set()
    copies = []
    for choice in choices:
        row = choice[1]
        keys = {int(table["number"][row]), (int(table["checksum"][row]), int(table["speaker"][row]))}
        if keys & taken:
            continue
        taken |= keys
        if rows and "diversity" not in search.disabled and (vectors[rows] @ vectors[row]).max() > _NEAR_COPY:
            copies.append(choice)
        else:
            rows.append(row)
            yield choice
    yield from copies


def _results(
    ledger: Ledger, working_set: WorkingSet, picks: list[tuple[int, int]], ranking: Ranking, at: datetime
) -> Iterator[Recollection]:
    places, rows = (list(column) for column in zip(*picks, strict=True))
    table = working_set.rows.take(rows)
    numbers, is_turn = table["number"], table["kind"] == TURN
    records: dict[int, ConversationTurn | MemoryRecord] = {}
    records.update((turn.number, turn) for turn in working_set.turns(ledger, numbers[is_turn].tolist()))
    records.update((memory.number, memory) for memory in working_set.memories(ledger, numbers[~is_turn].tolist()))
    details = table[["number", "start", "end", "past"]].tolist()
    scored = zip(
        details,
        ranking.scores[places].tolist(),
        ranking.contributions[:, places].T.astype(float).round(3).tolist(),
        strict=True,
    )
    for (number, start, end, past), score, parts in scored:
        record, signals = records[number], dict(zip(ranking.signals, parts, strict=True))
        if isinstance(record, MemoryRecord):
            yield _memory_result(record, score, signals, at)
        else:
            turn = concealed(record)
            excerpt = turn.text if end - start >= len(record.text) else _excerpt(record.text, start, end)
            text = STORY_MARK * record.story + PARTLY_PAST_MARK * past + excerpt
            yield Recollection(
                text, score, signals, [record.turn_id], record.created_at, None, turn, past, record.story, (start, end)
            )


def concealed(turn: ConversationTurn) -> ConversationTurn:
    """A copy, so that a caller can't change the cached one."""
    return replace(turn, text=conceal(turn.text), metadata=deepcopy(turn.metadata) if turn.metadata else {})


def _excerpt(text: str, start: int, end: int) -> str:
    return "…" * (start > 0) + conceal(mask(text)[start:end]) + "…" * (end < len(text))
