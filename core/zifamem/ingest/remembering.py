"""Memories that the app supplies or corrects, in its own words."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from zifamem.affect.emotion_head import read_emotion
from zifamem.affect.strength import stability_of
from zifamem.embedding.encoder import Encoder
from zifamem.extraction.corrections import read_correction
from zifamem.extraction.grounding import find_quote, is_supported
from zifamem.extraction.notes import read_note
from zifamem.facts.comparison import is_repeat, slot_of
from zifamem.facts.drafts import draft_memory
from zifamem.facts.feedback import SUPPORT_STYLES
from zifamem.facts.reconcile import admit, supersede
from zifamem.facts.unlearning import delete_derived
from zifamem.privacy.consent import Gate
from zifamem.records.clock import Clock
from zifamem.records.emotion import EmotionSignal
from zifamem.records.errors import InvalidInputError
from zifamem.records.inputs import MAX_MEMORY_CHARS, Ids, check_emotion, check_text
from zifamem.records.kinds import Kind, MemoryCategory
from zifamem.records.memories import Claim, MemoryRecord, MemoryStatus, Origin
from zifamem.records.turns import UNDATED, ConversationTurn, Speaker
from zifamem.storage.ledger import Ledger
from zifamem.storage.ledgers import Ledgers
from zifamem.storage.rows import Pair
from zifamem.storage.search_data import SearchData, searchable_memory
from zifamem.storage.vectors import Vectors
from zifamem.text.secrets import mask, secret_spans

_QUOTABLE_TURNS = 200


class Notes:
    def __init__(self, ledgers: Ledgers, encoder: Encoder, vectors: Vectors, gate: Gate, clock: Clock) -> None:
        self._ledgers = ledgers
        self._encoder = encoder
        self._vectors = vectors
        self._clock = clock
        self._gate = gate

    def draft(
        self,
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
            raise InvalidInputError(
                "text seems to hold a password, card number or key, and those are never remembered."
            )
        emotion = check_emotion(emotion)
        at = self._clock.time(at)
        with self._ledgers.read(ids) as ledger:
            local = at.astimezone(self._clock.zone(ledger.pair.timezone, at))
        claim = (
            read_correction(like, text, local, self._encoder)
            if like
            else read_note(text, category, local, self._encoder)
        )
        speaker = Speaker.AGENT if claim.kind == Kind.SELF else Speaker.USER
        emotion = emotion or read_emotion([claim.text], self._encoder)
        memory = draft_memory(claim, ConversationTurn(*ids, "", speaker, text, at, emotion=emotion), Origin.APP)
        search = searchable_memory(memory)
        # What is refused must not reach an outside embedder either.
        search = search if self._gate.refusal(ledger.pair, memory) else self._vectors.try_embed([search])[0]
        return replace(memory, stability=stability_of(memory.kind, emotion)), search

    def remember(self, draft: MemoryRecord, search: SearchData, quote: str | None) -> MemoryRecord:
        with self._ledgers.write((draft.user_id, draft.agent_id)) as ledger:
            self._check(ledger.pair, draft)
            draft, spans = _grounded(ledger, draft, quote)
            return ledger.memories.with_evidence([self.store(ledger, draft, search, spans)])[0]

    def remember_support(self, ids: Ids, style: str) -> None:
        """The kind of support that the user wants when low, if they allow that to be kept."""
        claim = Claim(Kind.SUPPORT, SUPPORT_STYLES[style], 0, 0, style)
        draft = draft_memory(claim, ConversationTurn(*ids, "", Speaker.USER, "", self._clock.now()), Origin.APP)
        search = self._vectors.try_embed([searchable_memory(draft)])[0]
        with self._ledgers.write(ids) as ledger:
            if self.allows(ledger, draft):
                self.store(ledger, draft, search, ())

    def correct(self, old: MemoryRecord, text: str, quote: str | None) -> MemoryRecord | None:
        ids = (old.user_id, old.agent_id)
        draft, search = self.draft(ids, text, old.category, None, None, like=old)
        with self._ledgers.write(ids, create=False) as ledger:
            for latest in ledger.memories.with_ids([old.memory_id]):
                if old.status is not MemoryStatus.CURRENT or latest.status is not MemoryStatus.CURRENT:
                    raise InvalidInputError(f"Only a current memory can be corrected, and this one is {old.status}.")
                self._check(ledger.pair, draft)
                kept: dict[str, Any] = {
                    name: getattr(latest, name)
                    for name in ("importance", "pinned", "story", "owner", "source_session_id", "valid_until")
                } | {"metadata": {key: value for key, value in old.metadata.items() if key != UNDATED}}
                draft = replace(draft, **kept, strength=latest.strength, said_at=max(draft.said_at, latest.said_at))
                draft, spans = _grounded(ledger, draft, quote, known=latest.text)
                memory = ledger.memories.add(
                    replace(draft, slot=slot_of(draft)), self._vectors.storable(ledger, search)
                )
                ledger.memories.cite(memory.number, spans)
                supersede(ledger, latest, memory.memory_id, memory.said_at)
                delete_derived(ledger, [latest.number])
                for sibling in ledger.siblings if ledger.is_shared(latest) else ():
                    for twin in sibling.memories.find(kind=latest.kind, status=MemoryStatus.CURRENT):
                        if is_repeat(latest, twin):
                            supersede(sibling, twin, memory.memory_id, max(memory.said_at, twin.said_at))
                return ledger.memories.with_evidence([memory])[0]
        return None

    def allows(self, ledger: Ledger, draft: MemoryRecord) -> bool:
        return self._gate.refusal(ledger.pair, draft) is None

    def _check(self, pair: Pair, draft: MemoryRecord) -> None:
        if refusal := self._gate.refusal(pair, draft):
            raise InvalidInputError(refusal)

    def store(
        self, ledger: Ledger, draft: MemoryRecord, search: SearchData, spans: Sequence[tuple[int, int, int]]
    ) -> MemoryRecord:
        return admit(ledger, self._encoder, draft, self._vectors.storable(ledger, search), spans)


def _grounded(
    ledger: Ledger, draft: MemoryRecord, quote: str | None, known: str = ""
) -> tuple[MemoryRecord, list[tuple[int, int, int]]]:
    """The draft, tied to the latest of the user's turns that holds the quote, and the span to cite."""
    if quote is None:
        return draft, []
    quote = check_text(quote, "quote", limit=MAX_MEMORY_CHARS)
    for turn in reversed(ledger.turns.find(limit=_QUOTABLE_TURNS)):
        if (
            turn.speaker is Speaker.USER
            and turn.eligible
            and not turn.withdrawal_id
            and (span := find_quote(mask(turn.text), quote))
        ):
            if not is_supported(draft.text, turn.text, span, known):
                raise InvalidInputError(
                    "The quote does not support that fact. Keep to what the user stated, in their words."
                )
            said_at = draft.said_at if known else turn.created_at
            source = {
                "turn": turn.number,
                "story": turn.story,
                "source_session_id": turn.session_id,
                "said_at": said_at,
            }
            return replace(draft, origin=Origin.LLM, **source), [(turn.number, *span)]  # type: ignore[arg-type]
    raise InvalidInputError("The quote is not in any of the user's recent messages. Copy their exact words.")
