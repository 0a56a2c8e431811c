"""Embed the records that were stored without vectors, and everything again on request."""

from dataclasses import replace
from datetime import datetime

from zifamem.affect.emotion_head import turn_emotion
from zifamem.embedding.encoder import Encoder
from zifamem.records.clock import Clock
from zifamem.records.emotion import NEUTRAL
from zifamem.records.turns import Speaker
from zifamem.storage import work
from zifamem.storage.database import Database
from zifamem.storage.ledgers import Ledgers
from zifamem.storage.vectors import Vectors
from zifamem.storage.work import Job

_EMBED_BATCH = 256


def embed_missing(ledgers: Ledgers, vectors: Vectors, encoder: Encoder, clock: Clock, pair: int) -> datetime | None:
    """The background job for records that have no vectors yet. A reply that was only skimmed gets its feeling too."""
    ids = ledgers.ids_of(pair)
    if ids is None:
        return None
    with ledgers.read(ids) as ledger:
        turns, memories = ledger.turns.unembedded(_EMBED_BATCH), ledger.memories.unembedded(_EMBED_BATCH)
    if not (turns or memories):
        return None
    embedded = vectors.embed([search for _, search, _ in (*turns, *memories)])
    feelings = {
        turn.number: turn_emotion(search.texts, encoder)
        for turn, search, _ in turns
        if turn.speaker is Speaker.AGENT and turn.emotion == NEUTRAL
    }
    with ledgers.write(ids, create=False) as ledger:
        if ledger.pair.id != pair:  # the user was erased meanwhile
            return None
        if ledger.pair.space_id != vectors.space_id:
            raise vectors.mismatch()
        for (turn, _, version), search in zip(turns, embedded, strict=False):
            ledger.turns.set_search(replace(turn, emotion=feelings.get(turn.number, turn.emotion)), search, version)
        for (memory, _, version), search in zip(memories, embedded[len(turns) :], strict=True):
            ledger.memories.set_search(memory, search, version)
    return clock.now() if _EMBED_BATCH in (len(turns), len(memories)) else None


def start_reembedding(database: Database, vectors: Vectors) -> None:
    """A rebuild that was cut short carries on instead."""
    with database.transaction() as connection:
        under_way = work.pending(connection, [Job.EMBED])
    if not under_way:
        vectors.verify(rebuild=True)
