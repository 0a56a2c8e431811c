"""`ZifaMemory`: opening, background work and closing. Its other methods are in `calls`."""

import os
import weakref
from functools import partial
from typing import Any, Self

from zifamem.engine.calls.base import in_thread
from zifamem.engine.calls.lifecycle import LifecycleCalls
from zifamem.engine.calls.privacy import PrivacyCalls
from zifamem.engine.calls.reading import ReadingCalls
from zifamem.engine.calls.transfer import TransferCalls
from zifamem.engine.calls.turns import TurnCalls
from zifamem.engine.config import Settings, load_settings, read_config
from zifamem.engine.consolidating import consolidate_job, retain_job
from zifamem.engine.conversations import CLOSE, CONSOLIDATE, REFINE, RETAIN, close_untouched
from zifamem.engine.forgetting import COMPACT, SCRUB, scrub
from zifamem.engine.learning import embed_missing
from zifamem.engine.refining import refine
from zifamem.engine.runtime import Runtime
from zifamem.engine.vectors import EMBED
from zifamem.extraction.llm import LLMMemoryExtractor
from zifamem.extraction.protocol import MemoryExtractor
from zifamem.storage import work
from zifamem.storage.index import VectorIndex
from zifamem.storage.json_file import JsonDatabase
from zifamem.storage.stores import Store
from zifamem.storage.work import PendingWork


class ZifaMemory(TurnCalls, ReadingCalls, PrivacyCalls, LifecycleCalls, TransferCalls):
    """Long-term memory for any number of users. One instance can be shared by threads and by async code."""

    def __init__(
        self,
        *,
        store: Store | None = None,
        vectors: str | VectorIndex | None = None,
        embedder: object = None,
        extractor: str | MemoryExtractor | None = None,
        **settings: Any,
    ) -> None:
        """Open a store, by default ./.zifamem/memory.db. docs/configuration.md lists the settings."""
        given = {"store": store, "vectors": vectors, "embedder": embedder, "extractor": extractor, **settings}
        self._runtime = runtime = Runtime(load_settings(given))
        # The worker thread holds the runtime but not this object, so one that is dropped unclosed still shuts down.
        self._shut_down = weakref.finalize(self, runtime.close)
        jobs = {
            EMBED: embed_missing,
            CLOSE: close_untouched,
            SCRUB: scrub,
            COMPACT: scrub,
            CONSOLIDATE: consolidate_job,
        }
        if runtime.settings.keep_turns_days is not None:
            jobs[RETAIN] = retain_job
        if isinstance(runtime.extractor, LLMMemoryExtractor):
            jobs[REFINE] = refine
        runtime.worker.handlers.update({kind: partial(job, runtime) for kind, job in jobs.items()})
        try:
            if isinstance(runtime.database, JsonDatabase) and runtime.database.foreign:
                self.import_file(runtime.database.file)
                runtime.database.adopt()
            runtime.start()
        except BaseException:
            self.close()
            raise

    @classmethod
    def from_config(cls, path: str | os.PathLike[str], **settings: Any) -> Self:
        """Open with the settings in a TOML file. Arguments override it, and it overrides ZIFAMEM_* variables."""
        return cls(**read_config(path) | {key: value for key, value in settings.items() if value is not None})

    @property
    def settings(self) -> Settings:
        return self._runtime.settings

    def flush(self, *, timeout: float | None = None) -> list[PendingWork]:
        """Finish the background work now, retrying what had failed. Returns the jobs that are still not done."""
        runtime = self._runtime
        if runtime.index:
            runtime.index.try_attach(insist=True)
            runtime.index.catch_up()
        return runtime.worker.flush(
            lambda job: job.kind not in (CLOSE, RETAIN) or job.due_at <= runtime.now(), timeout=timeout
        )

    def reindex(self) -> list[PendingWork]:
        """Embed everything again, and refill the index. If it is cut short, the next open or `flush` carries on."""
        runtime = self._runtime
        with runtime.database.transaction() as connection:
            under_way = work.pending(connection, [EMBED])
        if not under_way:
            runtime.vectors.verify(rebuild=True)
        return self.flush()

    def pending_work(self) -> list[PendingWork]:
        """All the background work that is waiting, with the last error of any that failed."""
        with self._runtime.database.transaction() as connection:
            return work.pending(connection)

    def run_worker(self) -> None:
        """Do background work in this thread until the memory is closed. For processes with `background=False`."""
        self._runtime.worker.serve()

    def report(self, what: str, error: Exception) -> None:
        """Log a failure that does not stop the chat, and pass it to `on_error`."""
        self._runtime.report(what, error)

    def close(self) -> None:
        """Stop the background thread and release the store. Pending work is kept for the next open."""
        self._shut_down()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # Frameworks copy their components' fields, and a copy must still be the same open store.
        return self

    areindex = in_thread(reindex)
    apending_work = in_thread(pending_work)
    aflush = in_thread(flush)
    aclose = in_thread(close)
