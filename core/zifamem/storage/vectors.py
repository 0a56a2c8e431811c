"""The store's vector space: tie it to one embedder, and embed without letting a failure lose anything."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from datetime import datetime, timedelta
from typing import TypeVar
from uuid import uuid4

import numpy as np

from zifamem.embedding.encoder import Floats
from zifamem.embedding.space import Calibration, VectorSpace
from zifamem.records.errors import ConfigError, EmbeddingError, Report
from zifamem.storage import work
from zifamem.storage.database import Database, lock_settings, read_setting, write_setting
from zifamem.storage.ledger import Ledger, drop_vectors
from zifamem.storage.search_data import SearchData
from zifamem.storage.work import Job

_SLOW_FAILURE, _REST_SECONDS = 1, 30
_DELAY = timedelta(milliseconds=200)  # so that the background doesn't contend with the rest of the caller's work
_Result = TypeVar("_Result")


class Vectors:
    def __init__(
        self,
        space: VectorSpace,
        database: Database,
        clock: Callable[[], datetime],
        report: Report,
    ) -> None:
        self.space = space
        self.space_id: str | None = None  # None until the embedder has answered once, and been checked
        self.calibration = Calibration(space.name, [])
        self._database, self._clock, self._report = database, clock, report
        self._resting_until = 0.0

    def verify(self, *, adopt: bool = False, rebuild: bool = False) -> None:
        """Check the embedder against the store's. `adopt` starts over if they differ, and `rebuild` in any case."""
        if self.space_id and not rebuild:
            return
        with self._database.transaction() as connection:
            stored, space_id = read_setting(connection, "space"), read_setting(connection, "space_id")
        if stored and not rebuild:
            if Calibration(**stored).matches(self.space.identify()):
                self.calibration, self.space_id = Calibration(**stored), space_id
                return
            if not adopt:
                raise self.mismatch(stored["name"])
        calibration = self.space.calibrate()
        with self._database.transaction(write=True) as connection:
            lock_settings(connection)
            if read_setting(connection, "space_id") == space_id:  # else another process got there first
                write_setting(connection, "space", asdict(calibration))
                # Other processes carry on through a rebuild with the same embedder.
                if not (stored and calibration.matches(Calibration(**stored))):
                    write_setting(connection, "space_id", uuid4().hex)
                for pair in drop_vectors(connection) if stored else ():
                    work.request(connection, Job.EMBED, pair, self._clock())
        self.space_id = None
        self.verify()

    def mismatch(self, stored_name: str = "another embedder") -> ConfigError:
        return ConfigError(
            f"This store's vectors are from {stored_name}, and the embedder given ({self.space.name}) makes different "
            "ones. Open it with the original embedder, or with on_embedder_change='reindex' to embed everything again."
        )

    def embed(self, items: Sequence[SearchData]) -> list[SearchData]:
        """The items with their vectors. Raises if the embedder fails."""
        self.verify()
        texts = [text for item in items for text in item.texts]
        if not texts:
            return list(items)
        vectors = self._sized(self.space.documents(texts))
        self._resting_until = 0
        ends = np.cumsum([len(item.spans) for item in items]).tolist()
        return [
            replace(item, vectors=vectors[end - len(item.spans) : end]) for item, end in zip(items, ends, strict=True)
        ]

    def try_embed(self, items: Sequence[SearchData]) -> list[SearchData]:
        """The items with their vectors, or as they were if the embedder is failing."""
        return self.attempt(lambda: self.embed(items)) or list(items)

    def try_query(self, texts: Sequence[tuple[str, float]]) -> Floats | None:
        """One unit vector for these weighted texts, or None if the embedder is failing."""

        def blend() -> Floats:
            self.verify()
            vectors = [self._sized(self.space.query(text)) * np.float32(weight) for text, weight in texts]
            if len(vectors) == 1:
                return vectors[0]
            total: Floats = np.sum(vectors, axis=0)
            return total / np.float32(max(float(np.linalg.norm(total)), 1e-9))

        return self.attempt(blend)

    def storable(self, ledger: Ledger, search: SearchData) -> SearchData:
        """Leave the vectors to be made later if they are missing, or if the store has changed embedder meanwhile."""
        if search.spans and (search.vectors is None or ledger.pair.space_id != self.space_id):
            ledger.request(Job.EMBED, self._clock() + _DELAY)
            return replace(search, vectors=None)
        return search

    def _sized(self, vectors: Floats) -> Floats:
        if vectors.shape[-1] != len(self.calibration.fingerprint):
            raise EmbeddingError("The embedder returned vectors of another size than the store's.")
        return vectors

    def attempt(self, action: Callable[[], _Result]) -> _Result | None:
        """What the action returns, or None if the embedder that it uses is failing."""
        started = time.monotonic()
        if started < self._resting_until:
            return None
        try:
            return action()
        except EmbeddingError as error:
            # An embedder that hangs must not hold up every reply in turn.
            if time.monotonic() - started > _SLOW_FAILURE:
                self._resting_until = time.monotonic() + _REST_SECONDS
            self._report("Embedding", error)
            return None
