"""Embed the records that were stored without vectors, and everything again on request."""

from datetime import datetime

from zifamem.records.clock import Clock
from zifamem.storage import work
from zifamem.storage.database import Database
from zifamem.storage.ledgers import Ledgers
from zifamem.storage.vectors import Vectors
from zifamem.storage.work import Job

_EMBED_BATCH = 256


def embed_missing(ledgers: Ledgers, vectors: Vectors, clock: Clock, pair: int) -> datetime | None:
    """The background job for records that have no vectors yet."""
    ids = ledgers.ids_of(pair)
    if ids is None:
        return None
    with ledgers.read(ids) as ledger:
        turns, memories = ledger.turns.unembedded(_EMBED_BATCH), ledger.memories.unembedded(_EMBED_BATCH)
    embedded = vectors.embed([search for _, search, _ in turns + memories])
    with ledgers.write(ids, create=False) as ledger:
        if ledger.pair.id != pair:  # the user was erased meanwhile
            return None
        if ledger.pair.space_id != vectors.space_id:
            raise vectors.mismatch()
        for at, ((number, _, version), search) in enumerate(zip(turns + memories, embedded, strict=True)):
            if search.vectors is not None:
                (ledger.turns if at < len(turns) else ledger.memories).set_vectors(number, search.vectors, version)
    return clock.now() if _EMBED_BATCH in (len(turns), len(memories)) else None


def start_reembedding(database: Database, vectors: Vectors) -> None:
    """A rebuild that was cut short carries on instead."""
    with database.transaction() as connection:
        under_way = work.pending(connection, [Job.EMBED])
    if not under_way:
        vectors.verify(rebuild=True)
