"""The slow half of recording a turn, done before any lock is taken: its claims, its emotion and its vectors."""

import logging
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial

from zifamem.affect.emotion_head import read_emotion, turn_emotion
from zifamem.embedding.encoder import Encoder
from zifamem.extraction.local import HeuristicMemoryExtractor
from zifamem.extraction.passage import is_foreign
from zifamem.extraction.protocol import MemoryExtractor, Utterance, utterance_of
from zifamem.extraction.signs import read_signs
from zifamem.facts.drafts import draft_memory
from zifamem.ingest.incoming import NewTurn
from zifamem.privacy.consent import HONOURED, NO_LIMITS, Gate, Limits, paused_spans, refused_spans
from zifamem.privacy.redaction import Cut, is_blank
from zifamem.records.emotion import NEUTRAL, EmotionSignal
from zifamem.records.errors import InvalidInputError, Report
from zifamem.records.kinds import AGENT_KINDS, CLAIM_KINDS, REQUESTS, Request
from zifamem.records.memories import Claim, MemoryRecord, Origin
from zifamem.records.quotes import split_lead_in
from zifamem.records.turns import ConversationTurn, Speaker
from zifamem.storage.search_data import UNSEARCHABLE, SearchData, searchable_memory, searchable_turn
from zifamem.storage.vectors import Vectors
from zifamem.text.secrets import covered, implied_secrets
from zifamem.text.segments import Span

logger = logging.getLogger("zifamem")

_CHUNK = 24  # turns whose encodings all still fit the encoder's cache when their vectors are asked for
_RISK = 0.05
_CITE_NOTHING = frozenset({Request.DISPUTE, Request.PLAY, Request.UNPLAY})


Progress = Callable[[int, int], object]  # is told how many are done, of how many


def unwatched(done: int, total: int) -> None:
    pass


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
    withheld: bool = False  # some of its words may not be kept
    dropped: bool = False  # and so there is no turn to store
    later: EmotionSignal | None = None  # if its vectors and feeling are left to the background, that feeling


class Reader:
    def __init__(
        self, extractor: MemoryExtractor, encoder: Encoder, vectors: Vectors, gate: Gate, report: Report, advice: str
    ) -> None:
        """`advice` says what to configure for other languages, and is logged once if it is needed."""
        self._advice = advice
        self._gate = gate
        self._extractor = extractor
        self._encoder = encoder
        self._vectors = vectors
        self._report = report

    def read(self, turns: Sequence[NewTurn], progress: Progress = unwatched) -> list[Reading]:
        def read_chunk(start: int) -> list[Reading]:
            readings = [self.read_one(new) for new in turns[start : start + _CHUNK]]
            items = [
                item for reading in readings for item in (reading.search, *(found.search for found in reading.findings))
            ]
            embedded = iter(self._vectors.try_embed(items))
            return [
                replace(
                    reading,
                    search=next(embedded),
                    findings=[replace(found, search=next(embedded)) for found in reading.findings],
                )
                for reading in readings
            ]

        if len(turns) <= _CHUNK:
            return read_chunk(0)
        with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
            readings: list[Reading] = []
            for chunk in pool.map(read_chunk, range(0, len(turns), _CHUNK)):
                readings += chunk
                progress(len(readings), len(turns))
            return readings

    def skim(self, new: NewTurn) -> Reading | None:
        """A reply that claims nothing, left for the background: its vector and feeling can wait for the user."""
        turn = new.turn
        if turn.speaker is not Speaker.AGENT or new.emotion or new.overwrite or new.limits != NO_LIMITS:
            return None
        search, utterance = searchable_turn(turn), utterance_of(turn, new.earlier, self._encoder)
        if not search.spans or _secrets_in(new) or not isinstance(self._extractor, HeuristicMemoryExtractor):
            return None
        if any(said.redacted for said in new.earlier[:1]) or self._claims(utterance):
            return None
        return Reading(
            turn, search, later=EmotionSignal.when_needed(partial(turn_emotion, search.texts, self._encoder))
        )

    def read_one(self, new: NewTurn) -> Reading:
        """With no vectors yet. What may not be kept is already gone from the turn, and from its claims."""
        turn, limits = new.turn, new.limits
        if limits.paused and turn.speaker is not Speaker.USER:
            return Reading(turn, UNSEARCHABLE, withheld=True, dropped=True)
        if secrets := _secrets_in(new):
            turn = replace(turn, text=covered(turn.text, secrets), redacted=True)
        search, utterance = searchable_turn(turn), utterance_of(turn, new.earlier, self._encoder)
        claims = self._claims(utterance) if search.spans and turn.speaker is not Speaker.OTHER else []
        if self._advice and turn.speaker is Speaker.USER and _is_unreadable(utterance):
            logger.warning("A message is not in English, so no memory is made of it at once. %s", self._advice)
            self._advice = ""
        claimed = [(claim.kind, (claim.start, claim.end)) for claim in claims]
        refused = refused_spans(utterance, claimed, limits.blocked) if limits.blocked else []
        if limits.paused:
            refused = paused_spans(turn.text, claimed)
        turn = _with_signs(turn, new.emotion, utterance, search, claims)
        cut = Cut(turn.text, refused)
        if limits.paused and not any(kind in HONOURED for kind, _ in claimed):
            return Reading(turn, UNSEARCHABLE, withheld=True, dropped=True)
        if limits != NO_LIMITS:
            claims = [left for claim in claims if (left := self._allowed(claim, cut, limits))]
        if cut.text != turn.text:
            # How it felt, and how much it told, would be of the words that are gone.
            emotion = NEUTRAL if is_blank(cut.text) else new.emotion or read_emotion([cut.text[:600]], self._encoder)
            turn = replace(turn, text=cut.text, redacted=True, emotion=emotion, telling=0)
            turn = replace(turn, metadata={}) if limits.paused else turn
            search = UNSEARCHABLE if is_blank(cut.text) else searchable_turn(turn)
        return Reading(turn, search, [finding_of(claim, turn) for claim in claims], withheld=turn.text != new.turn.text)

    def _allowed(self, claim: Claim, cut: Cut, limits: Limits) -> Claim | None:
        if claim.kind in _CITE_NOTHING:
            return None if limits.paused else replace(claim, start=(at := cut.moved(claim.start)), end=at + 1)
        left = cut.left_of((claim.start, claim.end))
        if len(left) != 1 or left[0][1] - left[0][0] != claim.end - claim.start:
            return None
        lead_in, words = split_lead_in(claim.text)
        if lead_in and (limits.paused or self._gate.cleared(lead_in, limits.blocked) != lead_in):
            claim = replace(claim, text=words)
        return replace(claim, start=left[0][0], end=left[0][1])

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


def _secrets_in(new: NewTurn) -> list[Span]:
    return implied_secrets(new.turn.text, [(said.speaker is new.turn.speaker, said.text) for said in new.earlier])


def _is_unreadable(utterance: Utterance) -> bool:
    return (
        len(utterance.text.split()) >= 8 or (len(utterance.text) >= 8 and not utterance.text.isascii())
    ) and is_foreign(utterance.text, utterance)


def _with_signs(
    turn: ConversationTurn, given: EmotionSignal | None, utterance: Utterance, search: SearchData, claims: list[Claim]
) -> ConversationTurn:
    """The turn with how it felt, and how much it tells."""
    passages = search.texts or [turn.text[:600]] * bool(turn.text.strip())
    emotion = given or turn_emotion(passages, utterance.encoder, {claim.kind for claim in claims})
    signs = list(read_signs(utterance)) if search.spans and turn.speaker is Speaker.USER else []
    if not emotion.risk and any(sentence.risk >= _RISK for sentence in signs):
        emotion = replace(emotion, risk=True)
    return replace(turn, emotion=emotion, telling=round(max((one.telling for one in signs), default=0), 3))


def finding_of(claim: Claim, turn: ConversationTurn, origin: Origin = Origin.LOCAL) -> Finding:
    if claim.kind in REQUESTS:
        topic = claim.value if claim.kind == Request.FORGET else ""
        return Finding(claim, None, SearchData(topic, [(0, len(topic))], None) if topic else UNSEARCHABLE)
    memory = draft_memory(claim, turn, origin)
    return Finding(claim, memory, searchable_memory(memory))
