"""Open the parts that the settings name, and hand each subject the ones that it needs.

Only `ZifaMemory` holds a `Runtime`. No subject can import it.
"""

import logging
from contextlib import ExitStack, suppress
from datetime import timedelta
from functools import partial

from zifamem.background.backfill import embed_missing
from zifamem.background.backlog import Backlog
from zifamem.background.indexing import IndexFollower
from zifamem.background.worker import Handler, Worker
from zifamem.config import Settings, advice_on_languages, build_extractor, build_index, build_space
from zifamem.consolidation.consolidator import Consolidator
from zifamem.consolidation.retention import Retention
from zifamem.embedding.encoder import shared_encoder
from zifamem.extraction.llm import LLMMemoryExtractor
from zifamem.extraction.protocol import MemoryExtractor
from zifamem.ingest.conversations import Conversations
from zifamem.ingest.learning import Learner
from zifamem.ingest.overruling import Overruler
from zifamem.ingest.reading import Reader
from zifamem.ingest.recording import Recorder
from zifamem.ingest.refining import Refiner
from zifamem.ingest.relearning import Relearner
from zifamem.ingest.remembering import Notes
from zifamem.privacy.blocking import Blocker
from zifamem.privacy.consent import Gate
from zifamem.privacy.forgetting import Forgetter, scrub
from zifamem.recall.ranking import signal_names
from zifamem.recall.recaller import Recaller
from zifamem.records.clock import Clock
from zifamem.records.errors import ConfigError, EmbeddingError, ZifaMemError, describe
from zifamem.storage.ledgers import Ledgers
from zifamem.storage.rows import Pair
from zifamem.storage.stores import InMemoryStore, open_database
from zifamem.storage.vectors import Vectors
from zifamem.storage.work import Job
from zifamem.text.prompt_safety import token_estimator
from zifamem.text.recent import forget_recent
from zifamem.transfer.importing import Importer
from zifamem.transfer.restore import restore_export
from zifamem.transfer.sdk_store import SdkImporter

logger = logging.getLogger("zifamem")


class Runtime:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.clock = Clock(settings.clock, settings.timezone)
        self.idle_gap = timedelta(minutes=settings.idle_minutes)
        if unknown := settings.disabled_signals - set(signal_names()):
            raise ConfigError(f"Unknown signal: {min(unknown)}. Valid ones: {', '.join(signal_names())}.")
        extractor = build_extractor(settings)
        self.encoder = shared_encoder(settings.model_dir and settings.model_dir.expanduser().absolute())
        self.count_tokens = settings.count_tokens or token_estimator(self.encoder.frequent_words)
        with ExitStack() as opened:
            self._open_store(opened)
            self._connect_subjects(extractor)
            self._opened = opened.pop_all()

    def close(self) -> None:
        try:
            self.backlog.stop(self.settings.vectors_timeout)
        finally:
            self.ledgers.close()
            self._opened.close()

    def report(self, what: str, error: Exception) -> None:
        """For a failure that the caller is not stopped by."""
        logger.warning("%s failed: %s", what, describe(error))
        if self.settings.on_error:
            try:
                self.settings.on_error(error)
            except Exception as failure:  # the app's callback must not lose the turn that it is being told about
                logger.error("on_error failed: %s", describe(failure))

    def _clear_caches(self) -> None:
        self.encoder.encode.cache_clear()
        forget_recent()

    def _defer(self, pair: Pair) -> None:
        def catch_up(number: int = pair.id) -> None:
            # A failure must not stop the call that came for something else. The job is still pending, and reports it.
            with suppress(ZifaMemError):
                self.vectors.attempt(partial(self.worker.handlers[Job.EMBED], number))

        self.ledgers.before_next_use(pair.ids, catch_up)

    def _open_store(self, opened: ExitStack) -> None:
        """What the app passed in ready-made is the app's to close."""
        settings, now = self.settings, self.clock.now
        space, index = build_space(settings, self.encoder), build_index(settings)
        if index and index is not settings.vectors:
            opened.callback(index.close)
        self.database = database = open_database(settings.store)
        if not isinstance(settings.store, InMemoryStore):
            opened.callback(database.close)
        self.worker = Worker(database, now, self.report, background=settings.background)
        self.vectors = Vectors(space, database, now, self.report)
        self.index = IndexFollower(index, database, self.vectors, now, self.report) if index else None
        self.backlog = Backlog(database, self.worker, self.index, self.clock)
        self.ledgers = Ledgers(
            database,
            self.clock,
            self.backlog,
            cache_bytes=settings.cache_mb << 20,
            on_erasure=self._clear_caches,
            sharing=settings.share_across_agents,
        )
        self.read, self.write = self.ledgers.read, self.ledgers.write
        try:
            self.vectors.verify(adopt=settings.on_embedder_change == "reindex")
        except EmbeddingError as error:
            self.report("Embedding", error)

    def _connect_subjects(self, extractor: MemoryExtractor) -> None:
        settings, ledgers, vectors, encoder, clock = self.settings, self.ledgers, self.vectors, self.encoder, self.clock
        gate = Gate(encoder, settings.blocked_categories)
        self.forgetter, self.blocker = Forgetter(ledgers, gate, encoder), Blocker(ledgers, gate, encoder)

        retention = Retention(
            ledgers, clock, keep_turns_days=settings.keep_turns_days, max_memories=settings.max_memories
        )
        self.consolidator = Consolidator(ledgers, encoder, vectors, retention, clock, gate.refusal)
        on_close: dict[Job, Handler] = {}
        if isinstance(extractor, LLMMemoryExtractor):
            on_close[Job.REFINE] = Refiner(
                ledgers,
                extractor,
                Overruler(encoder, vectors, gate),
                clock,
                self.report,
                settings.extraction_instructions,
            ).refine
        on_close[Job.CONSOLIDATE] = self.consolidator.run_job
        if retention.expires_turns:
            on_close[Job.RETAIN] = retention.run_job

        self.conversations = Conversations(ledgers, gate, clock, self.idle_gap, list(on_close))
        refines, erases = Job.REFINE in on_close, settings.forget_requests == "erase"
        learner = Learner(self.conversations, vectors, clock, encoder, gate, refines=refines, erases=erases)
        reader = Reader(extractor, encoder, vectors, gate, self.report, advice_on_languages(settings))
        self.recorder = Recorder(
            ledgers, reader, learner, gate, clock, self.idle_gap, self._defer if settings.background else None
        )
        self.relearner = Relearner(ledgers, reader, learner, encoder, vectors, gate)
        self.notes = Notes(ledgers, encoder, vectors, gate, clock)
        self.recaller = Recaller(
            ledgers,
            encoder,
            vectors,
            self.index,
            clock,
            self.worker.wake,
            mood=settings.mood,
            disabled=settings.disabled_signals,
            reranker=settings.reranker,
        )
        self.importer = Importer(
            ledgers,
            self.recorder,
            self.notes,
            clock,
            export=partial(restore_export, ledgers, encoder, vectors, gate),
            sdk_store=SdkImporter(ledgers, self.recorder, self.notes, self.conversations, clock, encoder).run,
        )
        self.backlog.register(
            {
                Job.EMBED: partial(embed_missing, ledgers, vectors, encoder, clock),
                Job.BLOCK: self.blocker.run_job,
                Job.CLOSE: self.conversations.close_untouched,
                **dict.fromkeys((Job.SCRUB, Job.COMPACT), partial(scrub, self.database, clock)),
                **on_close,
            }
        )
