"""Answer a query: recall, and the context built around it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from functools import partial
from typing import Any

import numpy as np

from zifamem.affect.reading import read_emotion
from zifamem.engine.feelings import current_affect
from zifamem.engine.runtime import Ids, Runtime
from zifamem.engine.tracing import span
from zifamem.recall.boundaries import muted_rows
from zifamem.recall.candidates import Dense, Mask
from zifamem.recall.query import Leaning, Query, is_greeting, read_query, weighted_texts, without_names
from zifamem.recall.search import Scope, search
from zifamem.records.errors import InvalidInputError
from zifamem.records.inputs import check_text
from zifamem.records.memories import Recollection
from zifamem.storage.ledger import Ledger
from zifamem.storage.working_set import WorkingSet

_RERANKED = 30
# Reading a query's emotion is a tenth of recall's time, so the default does it only when there is a hint of distress.
_MAY_BE_LOW = re.compile(
    r"\b(?:feel|felt|sad|cry|cried|tears|lonely|alone|awful|terribl|horribl|worst|scared|afraid|anxious|nervous|worr|stress"
    r"|depress|miser|hopeless|hurt|upset|angry|hate|miss|lost|died|fail|tired|exhaust|down\b|bad\b|can['’]?t|ugh)"
)


@dataclass(frozen=True, slots=True)
class Asking:
    """One query against one snapshot of a pair."""

    runtime: Runtime
    ledger: Ledger
    working_set: WorkingSet
    query: Query
    dense: Dense
    muted: Mask
    at: datetime
    zone: tzinfo

    def recall(self, top_k: int, **filters: Any) -> list[Recollection]:
        """With an app's re-ranker, more than `top_k`: pass them to `reranked` once the snapshot is closed."""
        runtime = self.runtime
        if self.ledger.pair.paused or not top_k or not self.query.text.strip() or len(self.working_set.rows) == 1:
            return []
        if is_greeting(self.query.text):
            return []
        top_k = max(top_k, _RERANKED) if runtime.settings.reranker else top_k
        scope = Scope(top_k, self.at, self.muted, disabled=runtime.settings.disabled_signals, **filters)
        nearest = partial(runtime.index.nearest, self.ledger, self.working_set) if runtime.index else None
        return search(self.ledger, self.working_set, self.query, self.dense, nearest, scope)


def check_query(query: object) -> list[str]:
    """The query's messages as text, oldest first. Each may be a string, a turn, or a dict with text or content."""
    items = query if isinstance(query, Sequence) and not isinstance(query, str) else [query]
    texts = (
        item.get("text", item.get("content"))
        if isinstance(item, dict)
        else item
        if isinstance(item, str)
        else getattr(item, "text", None)
        for item in items[-8:]
    )
    return [check_text(text, "query") for text in texts] or [""]


@contextmanager
def asking(runtime: Runtime, ids: Ids, messages: Sequence[str], at: datetime) -> Iterator[Asking]:
    with span("recall") as counts, _asking(runtime, ids, messages, at) as ask:
        counts["passages"] = len(ask.working_set.rows) - 1
        yield ask


@contextmanager
def _asking(runtime: Runtime, ids: Ids, messages: Sequence[str], at: datetime) -> Iterator[Asking]:
    # Embedding can be slow, so it happens before any lock is taken.
    texts, speakers = weighted_texts(messages), runtime.speaker_names(ids)
    unnamed = [
        (bare if (bare := without_names(text, speakers)).strip(" ?.!") else text, weight) for text, weight in texts
    ]
    vector = runtime.vectors.try_query(unnamed) if texts[0][0].strip() else None
    reconnected = runtime.index and runtime.index.try_attach()
    with runtime.view(ids) as (ledger, working_set):
        if vector is not None and ledger.pair.id and ledger.pair.space_id != runtime.vectors.space_id:
            raise runtime.vectors.mismatch()
        zone, calibration = runtime.zone(ledger.pair, at), runtime.vectors.calibration
        query = read_query(
            texts, at.astimezone(zone), working_set.speakers, _leaning(runtime, ledger, working_set, unnamed[0][0], at)
        )
        muted = muted_rows(ledger, working_set, calibration, messages[-1], vector)
        yield Asking(runtime, ledger, working_set, query, Dense(working_set, vector, calibration), muted, at, zone)
    if runtime.index and (runtime.index.resolve_doubts() or reconnected):
        runtime.worker.wake()


def _leaning(runtime: Runtime, ledger: Ledger, working_set: WorkingSet, text: str, at: datetime) -> Leaning:
    """Supportive recall offers a low user better memories. Congruent recall matches how they feel."""
    setting = runtime.settings.mood
    if setting == "off" or not text.strip() or (setting == "supportive" and not _MAY_BE_LOW.search(text.lower())):
        return Leaning()
    emotion = read_emotion([text], runtime.encoder)
    if setting == "supportive":
        return Leaning(max(0.0, -emotion.valence - 0.2))
    state = current_affect(ledger, working_set, at)
    core = ((emotion.valence + state.valence) / 2, (emotion.arousal + (state.arousal or emotion.arousal)) / 2)
    return Leaning(emotion.valence + state.mood, core, state.momentum)


def reranked(runtime: Runtime, query: str, results: list[Recollection], top_k: int) -> list[Recollection]:
    """The best `top_k`, by the app's re-ranker if it has one.

    That is given the query and the results, and scores each.
    """
    if not (runtime.settings.reranker and results):
        return results[:top_k]
    scores = np.asarray(runtime.settings.reranker(query, results), float)
    if scores.shape != (len(results),) or not np.isfinite(scores).all():
        raise InvalidInputError("The reranker must return one finite score for each result.")
    rescored = [
        replace(found, score=score, signals={**found.signals, "reranker": score})
        for found, score in zip(results, scores.tolist(), strict=True)
    ]
    return sorted(rescored, key=lambda found: -found.score)[:top_k]
