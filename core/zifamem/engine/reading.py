"""The slow half of recording a turn, done before any lock is taken: its claims, its emotion and its vectors."""

import os
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from uuid import uuid4

from zifamem.affect.reading import read_emotion
from zifamem.affect.strength import importance_of, stability_of
from zifamem.consolidation.redaction import cut, is_blank
from zifamem.engine.runtime import Ids, Runtime
from zifamem.extraction.heuristic import HeuristicMemoryExtractor
from zifamem.extraction.notes import read_note
from zifamem.extraction.protocol import Utterance
from zifamem.records.emotion import NEUTRAL, EmotionSignal
from zifamem.records.errors import InvalidInputError
from zifamem.records.inputs import MAX_MEMORY_CHARS, check_text
from zifamem.records.kinds import AGENT_KINDS, CLAIM_KINDS, KINDS, REQUESTS, Kind, MemoryCategory
from zifamem.records.memories import Claim, MemoryRecord, Origin
from zifamem.records.turns import ConversationTurn, Speaker
from zifamem.storage.search_data import UNSEARCHABLE, SearchData, searchable_memory, searchable_turn
from zifamem.text.secrets import mask, secret_spans
from zifamem.text.terms import terms

_CHUNK = 24  # turns whose encodings all still fit the encoder's cache when their vectors are asked for
_FELT_PASSAGES = 3


@dataclass(frozen=True, slots=True)
class Incoming:
    """A checked turn, and what the store said about its surroundings."""

    turn: ConversationTurn
    previous: ConversationTurn | None = None
    blocked: Collection[str] = ()
    emotion: EmotionSignal | None = None  # the app's own reading


@dataclass(frozen=True, slots=True)
class Finding:
    """A claim, with the memory that it would make unless it is a request."""

    claim: Claim
    memory: MemoryRecord | None
    search: SearchData


@dataclass(frozen=True, slots=True)
class Reading:
    turn: ConversationTurn
    search: SearchData
    findings: list[Finding] = field(default_factory=list)


def read_turns(runtime: Runtime, turns: Sequence[Incoming]) -> list[Reading]:
    def read_chunk(start: int) -> list[Reading]:
        readings = [_read(runtime, incoming) for incoming in turns[start : start + _CHUNK]]
        items = [
            item for reading in readings for item in (reading.search, *(found.search for found in reading.findings))
        ]
        embedded = iter(runtime.vectors.try_embed(items))
        return [
            Reading(reading.turn, next(embedded), [replace(found, search=next(embedded)) for found in reading.findings])
            for reading in readings
        ]

    if len(turns) <= _CHUNK:
        return read_chunk(0)
    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        return [reading for chunk in pool.map(read_chunk, range(0, len(turns), _CHUNK)) for reading in chunk]


def finding_of(claim: Claim, turn: ConversationTurn, origin: Origin = Origin.LOCAL) -> Finding:
    if claim.kind in REQUESTS:
        return Finding(
            claim, None, SearchData(claim.value, [(0, len(claim.value))], None) if claim.value else UNSEARCHABLE
        )
    memory = draft_memory(claim, turn, origin)
    return Finding(claim, memory, searchable_memory(memory))


def draft_memory(claim: Claim, turn: ConversationTurn, origin: Origin) -> MemoryRecord:
    kind = Kind(claim.kind)
    importance = importance_of(kind, turn.emotion, requested=claim.requested)
    return MemoryRecord(
        uuid4().hex,
        turn.user_id,
        turn.agent_id,
        claim.text,
        KINDS[kind].category,
        importance=importance,
        strength=importance,
        emotion=turn.emotion,
        source_session_id=turn.session_id or None,
        created_at=turn.created_at,
        kind=kind,
        type=KINDS[kind].type,
        confidence=claim.confidence,
        owner=turn.speaker,
        origin=origin,
        value=claim.value,
        entities=claim.entities,
        event_date=claim.event_date,
        said_at=turn.created_at,
        strengthened_at=turn.created_at,
        stability=None if claim.requested else stability_of(kind, turn.emotion),
    )


def draft_note(
    runtime: Runtime,
    ids: Ids,
    text: str,
    category: MemoryCategory | None,
    at: datetime | None,
    emotion: EmotionSignal | None,
    like: MemoryRecord | None = None,
) -> tuple[MemoryRecord, SearchData]:
    """A memory in the app's own words, ready to store. `like` is the one that it corrects, if any."""
    text = check_text(text, limit=MAX_MEMORY_CHARS, blank=False).strip()
    if secret_spans(text):
        raise InvalidInputError("text seems to hold a password, card number or key, and those are never remembered.")
    if emotion is not None and not isinstance(emotion, EmotionSignal):
        raise InvalidInputError("emotion must be an EmotionSignal.")
    at = runtime.time(at)
    with runtime.read(ids) as ledger:
        local = at.astimezone(runtime.zone(ledger.pair, at))
    claim = read_note(text, category, local, runtime.encoder, like)
    speaker = Speaker.AGENT if claim.kind == Kind.SELF else Speaker.USER
    emotion = emotion or read_emotion([claim.text], runtime.encoder)
    memory = draft_memory(claim, ConversationTurn(*ids, "", speaker, text, at, emotion=emotion), Origin.APP)
    return replace(memory, stability=stability_of(memory.kind, emotion)), runtime.vectors.try_embed(
        [searchable_memory(memory)]
    )[0]


def _read(runtime: Runtime, incoming: Incoming) -> Reading:
    turn, search = incoming.turn, searchable_turn(incoming.turn)
    claims = _claims(runtime, incoming, search.text) if search.spans and turn.speaker is not Speaker.OTHER else []
    passages = search.texts or [turn.text[:600]] * bool(turn.text.strip())
    emotion = incoming.emotion or read_emotion(
        passages[:_FELT_PASSAGES], runtime.encoder, {claim.kind for claim in claims}
    )
    turn = replace(turn, emotion=emotion)
    if refused := [
        claim for claim in claims if isinstance(claim.kind, Kind) and KINDS[claim.kind].category in incoming.blocked
    ]:
        claims = [claim for claim in claims if claim not in refused]
        text, spans = cut(turn.text, *([(claim.start, claim.end) for claim in group] for group in (refused, claims)))
        claims = [replace(claim, start=start, end=end) for claim, (start, end) in zip(claims, spans, strict=True)]
        turn = replace(turn, text=text, redacted=True, emotion=NEUTRAL if is_blank(text) else emotion)
        search = UNSEARCHABLE if is_blank(text) else searchable_turn(turn)
    return Reading(turn, search, [finding_of(claim, turn) for claim in claims])


def _relation_of(runtime: Runtime, turn: ConversationTurn, name: str) -> str | None:
    with runtime.read((turn.user_id, turn.agent_id)) as ledger:
        known = [
            entity
            for memory in ledger.memories.related((), terms(name), 4)
            if not memory.withdrawal_id
            for entity in memory.entities
        ]
    return next(
        (
            entity.relation
            for entity in known
            if entity.name.casefold() == name.casefold() and entity.relation not in ("", "place")
        ),
        None,
    )


def _claims(runtime: Runtime, incoming: Incoming, text: str) -> list[Claim]:
    turn, previous = incoming.turn, incoming.previous
    answering = turn.speaker is Speaker.USER and previous and previous.speaker is Speaker.AGENT and previous.eligible
    question = mask(previous.text[-2000:]) if answering and previous and not previous.withdrawal_id else ""
    utterance = Utterance(
        text, turn.speaker, turn.local_time, runtime.encoder, question, partial(_relation_of, runtime, turn)
    )
    try:
        claims = list(runtime.extractor.extract(utterance))
        if not all(claim.kind in CLAIM_KINDS and 0 <= claim.start < claim.end <= len(text) for claim in claims):
            raise InvalidInputError("The extractor returned a claim with an unknown kind, or a span outside the turn.")
    except Exception as error:  # the app's extractor can raise anything, and the turn must not be lost
        runtime.report("Extraction", error)
        claims = HeuristicMemoryExtractor().extract(utterance)
    return [
        replace(claim, kind=CLAIM_KINDS[claim.kind])
        for claim in claims
        if turn.speaker is Speaker.USER or claim.kind in AGENT_KINDS
    ]
