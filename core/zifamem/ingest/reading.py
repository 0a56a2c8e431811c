"""The slow half of recording a turn, done before any lock is taken: its claims, its emotion and its vectors."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from zifamem.affect.emotion_head import read_emotion
from zifamem.embedding.encoder import Encoder
from zifamem.extraction.local import HeuristicMemoryExtractor
from zifamem.extraction.protocol import MemoryExtractor, Utterance
from zifamem.extraction.signs import read_signs
from zifamem.facts.drafts import draft_memory
from zifamem.ingest.incoming import NewTurn
from zifamem.privacy.redaction import cut, is_blank
from zifamem.records.emotion import NEUTRAL
from zifamem.records.errors import InvalidInputError, Report
from zifamem.records.kinds import AGENT_KINDS, CLAIM_KINDS, KINDS, REQUESTS, Kind, Request
from zifamem.records.memories import Claim, MemoryRecord, Origin
from zifamem.records.turns import ConversationTurn, Speaker
from zifamem.storage.search_data import UNSEARCHABLE, SearchData, searchable_memory, searchable_turn
from zifamem.storage.vectors import Vectors
from zifamem.text.secrets import mask

_CHUNK = 24  # turns whose encodings all still fit the encoder's cache when their vectors are asked for
_FELT_PASSAGES = 3
_CONTEXT_CHARS = 2000
_RISK = 0.5
_CITE_NOTHING = frozenset({Request.DISPUTE, Request.PLAY, Request.UNPLAY})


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


class Reader:
    def __init__(self, extractor: MemoryExtractor, encoder: Encoder, vectors: Vectors, report: Report) -> None:
        self._extractor = extractor
        self._encoder = encoder
        self._vectors = vectors
        self._report = report

    def read(self, turns: Sequence[NewTurn]) -> list[Reading]:
        def read_chunk(start: int) -> list[Reading]:
            readings = [self._read_one(new) for new in turns[start : start + _CHUNK]]
            items = [
                item for reading in readings for item in (reading.search, *(found.search for found in reading.findings))
            ]
            embedded = iter(self._vectors.try_embed(items))
            return [
                Reading(
                    reading.turn, next(embedded), [replace(found, search=next(embedded)) for found in reading.findings]
                )
                for reading in readings
            ]

        if len(turns) <= _CHUNK:
            return read_chunk(0)
        with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
            return [reading for chunk in pool.map(read_chunk, range(0, len(turns), _CHUNK)) for reading in chunk]

    def _read_one(self, new: NewTurn) -> Reading:
        turn, search = new.turn, searchable_turn(new.turn)
        utterance = self._utterance(new, search.text)
        claims = self._claims(utterance) if search.spans and turn.speaker is not Speaker.OTHER else []
        passages = search.texts or [turn.text[:600]] * bool(turn.text.strip())
        emotion = new.emotion or read_emotion(
            passages[:_FELT_PASSAGES], self._encoder, {claim.kind for claim in claims}
        )
        signs = list(read_signs(utterance)) if search.spans and turn.speaker is Speaker.USER else []
        if not emotion.risk and any(sentence.risk >= _RISK for sentence in signs):
            emotion = replace(emotion, risk=True)
        turn = replace(turn, emotion=emotion, telling=round(max((one.telling for one in signs), default=0), 3))
        if refused := [
            claim for claim in claims if isinstance(claim.kind, Kind) and KINDS[claim.kind].category in new.blocked
        ]:
            claims = [claim for claim in claims if claim not in refused]
            # A request that shares words with a refused claim must not keep them from being cut.
            spared = [(claim.start, claim.start if claim.kind in _CITE_NOTHING else claim.end) for claim in claims]
            text, spans = cut(turn.text, [(claim.start, claim.end) for claim in refused], spared)
            claims = [replace(claim, start=start, end=end) for claim, (start, end) in zip(claims, spans, strict=True)]
            turn = replace(turn, text=text, redacted=True, emotion=NEUTRAL if is_blank(text) else emotion)
            search = UNSEARCHABLE if is_blank(text) else searchable_turn(turn)
        return Reading(turn, search, [finding_of(claim, turn) for claim in claims])

    def _utterance(self, new: NewTurn, text: str) -> Utterance:
        turn = new.turn
        readable = (said for said in new.earlier if said.eligible and not (said.withdrawal_id or said.redacted))
        earlier = [(said.speaker, mask(said.text[-_CONTEXT_CHARS:])) for said in readable if said.text.strip()]
        return Utterance(text, turn.speaker, turn.local_time, self._encoder, earlier)

    def _claims(self, utterance: Utterance) -> list[Claim]:
        text = utterance.text
        try:
            claims = list(self._extractor.extract(utterance))
            if not all(claim.kind in CLAIM_KINDS and 0 <= claim.start < claim.end <= len(text) for claim in claims):
                raise InvalidInputError(
                    "The extractor returned a claim with an unknown kind, or a span outside the turn."
                )
        except Exception as error:  # the app's extractor can raise anything, and the turn must not be lost
            self._report("Extraction", error)
            is_ours = isinstance(self._extractor, HeuristicMemoryExtractor)
            claims = [] if is_ours else HeuristicMemoryExtractor().extract(utterance)
        return [
            replace(claim, kind=CLAIM_KINDS[claim.kind])
            for claim in claims
            if utterance.speaker is Speaker.USER or claim.kind in AGENT_KINDS
        ]


def finding_of(claim: Claim, turn: ConversationTurn, origin: Origin = Origin.LOCAL) -> Finding:
    if claim.kind in REQUESTS:
        topic = claim.value if claim.kind == Request.FORGET else ""
        return Finding(claim, None, SearchData(topic, [(0, len(topic))], None) if topic else UNSEARCHABLE)
    memory = draft_memory(claim, turn, origin)
    return Finding(claim, memory, searchable_memory(memory))
