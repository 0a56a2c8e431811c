"""A query's way in: embed it, take a snapshot of the pair to search, and let the app re-rank what is found."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np

from zifamem.background.indexing import IndexFollower
from zifamem.embedding.encoder import Encoder
from zifamem.recall.boundaries import muted_rows
from zifamem.recall.candidates import HITS, Dense
from zifamem.recall.leaning import MoodSetting, leaning_for
from zifamem.recall.query import is_greeting, read_query, weighted_texts, without_names
from zifamem.recall.search import Search, find_matches, results_of
from zifamem.records.clock import Clock
from zifamem.records.errors import InvalidInputError
from zifamem.records.inputs import Ids
from zifamem.records.memories import Recollection
from zifamem.storage.ledgers import Ledgers
from zifamem.storage.vectors import Vectors
from zifamem.tracing import span

_RERANKED = 30


class Recaller:
    def __init__(
        self,
        ledgers: Ledgers,
        encoder: Encoder,
        vectors: Vectors,
        index: IndexFollower | None,
        clock: Clock,
        wake_worker: Callable[[], None],
        *,
        mood: MoodSetting,
        disabled: Collection[str],
        reranker: Callable[..., Any] | None,
    ) -> None:
        self._ledgers = ledgers
        self._encoder = encoder
        self._vectors = vectors
        self._index = index
        self._clock = clock
        self._wake_worker = wake_worker
        self._mood = mood
        self._disabled = disabled
        self._reranker = reranker

    @property
    def reranks(self) -> bool:
        return self._reranker is not None

    def recall(
        self, ids: Ids, messages: Sequence[str], top_k: int, at: datetime, *, boundaries: bool, **filters: Any
    ) -> list[Recollection]:
        """`filters` are fields of `Search`."""
        with self.open_search(
            ids, messages, top_k, at, filtered=any(value is not None for value in filters.values())
        ) as search:
            search = replace(search, muted=search.muted & boundaries, for_the_user=not boundaries, **filters)
            results = results_of(search, find_matches(search))
        return self.rerank(messages[-1], results, top_k)

    @contextmanager
    def open_search(
        self, ids: Ids, messages: Sequence[str], top_k: int, at: datetime, *, filtered: bool = False
    ) -> Iterator[Search]:
        """With an app's re-ranker it finds more than `top_k`: pass them to `rerank` once the snapshot is closed."""
        index, vectors = self._index, self._vectors
        with span("recall") as counts:
            # Embedding can be slow, so it happens before any lock is taken.
            texts, speakers = weighted_texts(messages), self._ledgers.speaker_names(ids)
            unnamed = [
                (bare if (bare := without_names(text, speakers)).strip(" ?.!") else text, weight)
                for text, weight in texts
            ]
            vector = vectors.try_query(unnamed) if texts[0][0].strip() else None
            reconnected = index and index.try_attach()
            searches = top_k and not (filtered or is_greeting(texts[0][0]))
            hits = index.ask(ids, vector, max(HITS, 2 * top_k)) if index and vector is not None and searches else None
            with self._ledgers.view(ids) as (ledger, working_set):
                if vector is not None and ledger.pair.id and ledger.pair.space_id != vectors.space_id:
                    raise vectors.mismatch()
                working_set.lapse(at)
                counts["passages"] = len(working_set.rows) - 1
                zone, calibration = self._clock.zone(ledger.pair.timezone, at), vectors.calibration
                leaning = leaning_for(self._mood, self._encoder, ledger, working_set, unnamed[0][0], at)
                yield Search(
                    ledger,
                    working_set,
                    read_query(texts, at.astimezone(zone), working_set.speakers, leaning),
                    Dense(working_set, vector, calibration),
                    index.nearest(ledger, working_set, hits) if index and hits else None,
                    at,
                    zone,
                    top_k=max(top_k, _RERANKED) if top_k and self._reranker else top_k,
                    muted=muted_rows(ledger, working_set, calibration, messages[-1], vector),
                    disabled=self._disabled,
                )
            if index and (index.resolve_doubts() or reconnected):
                self._wake_worker()

    def rerank(self, query: str, results: list[Recollection], top_k: int) -> list[Recollection]:
        """The best `top_k`, by the app's re-ranker if it has one.

        That is given the query and the results, and scores each.
        """
        if not (self._reranker and results):
            return results[:top_k]
        scores = np.asarray(self._reranker(query, results), float)
        if scores.shape != (len(results),) or not np.isfinite(scores).all():
            raise InvalidInputError("The reranker must return one finite score for each result.")
        rescored = [
            replace(found, score=score, signals={**found.signals, "reranker": score})
            for found, score in zip(results, scores.tolist(), strict=True)
        ]
        return sorted(rescored, key=lambda found: -found.score)[:top_k]
