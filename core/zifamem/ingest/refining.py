"""The background job that has an LLM read finished conversations, a chunk a call."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from zifamem.consolidation.summary import summarise
from zifamem.embedding.encoder import Encoder
from zifamem.extraction.llm import TURN_CHARS, LLMMemoryExtractor, Proposal
from zifamem.facts.comparison import key_terms, may_replace
from zifamem.facts.reconcile import supersede
from zifamem.ingest.learning import store_finding
from zifamem.ingest.reading import Finding, finding_of
from zifamem.privacy.consent import Gate
from zifamem.records.clock import Clock
from zifamem.records.kinds import BOUNDARIES
from zifamem.records.memories import MemoryRecord, MemoryStatus, Origin
from zifamem.records.turns import ConversationTurn, Speaker
from zifamem.storage.ledger import Ledger
from zifamem.storage.ledgers import Ledgers
from zifamem.storage.vectors import Vectors
from zifamem.storage.working_set import WorkingSet
from zifamem.text.terms import term_set

_CHUNK_TURNS, _CHUNK_CHARS = 80, 12_000
_KNOWN = 30


class Refiner:
    def __init__(
        self,
        ledgers: Ledgers,
        extractor: LLMMemoryExtractor,
        encoder: Encoder,
        vectors: Vectors,
        clock: Clock,
        gate: Gate,
    ) -> None:
        self._ledgers = ledgers
        self._extractor = extractor
        self._encoder = encoder
        self._vectors = vectors
        self._clock = clock
        self._gate = gate

    def refine(self, pair: int) -> datetime | None:
        ids = self._ledgers.ids_of(pair)
        if ids is None:
            return None
        with self._ledgers.view(ids) as (ledger, working_set):
            conversation = None if ledger.pair.paused else ledger.conversations.next_unrefined()
            if conversation is None:
                return None
            chunk = _chunk(
                ledger.turns.after(conversation.refined_to, limit=_CHUNK_TURNS, conversation=conversation.number)
            )
            turns = [
                turn for turn in chunk if turn.eligible and not (turn.withdrawal_id or turn.story or turn.redacted)
            ]
            known, epoch = _known(ledger, working_set, turns), ledger.pair.epoch
        spoke = any(turn.speaker is Speaker.USER for turn in turns)
        refinement = self._extractor.refine(turns, known, conversation.recap, self._encoder) if spoke else None
        proposals = refinement.proposals if refinement else []
        findings = [finding_of(proposal.claim, proposal.turn, Origin.LLM) for proposal in proposals]
        embedded = self._vectors.try_embed([found.search for found in findings])

        with self._ledgers.write(ids, create=False) as ledger:
            latest = next(iter(ledger.conversations.get([conversation.number])), None)
            unchanged = [turn.text for turn in ledger.turns.get([turn.number for turn in chunk])] == [
                turn.text for turn in chunk
            ]
            # If anything was erased or edited during the call, its answer may hold the old words. So ask again.
            if (
                latest
                and (ledger.pair.id, ledger.pair.epoch, latest.refined_to) == (pair, epoch, conversation.refined_to)
                and unchanged
                and not ledger.pair.paused
            ):
                allowed = [not (found.memory and self._gate.refusal(ledger.pair, found.memory)) for found in findings]
                for proposal, found, search, is_allowed in zip(proposals, findings, embedded, allowed, strict=True):
                    if is_allowed:
                        _apply(ledger, self._encoder, self._vectors, proposal, replace(found, search=search))
                recap = refinement.summary if refinement and all(allowed) else ""
                recap = self._gate.cleared(recap, self._gate.blocked(ledger.pair))
                latest = replace(
                    latest, refined_to=chunk[-1].number if chunk else latest.last_turn, recap=recap or latest.recap
                )
                ledger.conversations.save(summarise(ledger, latest) if latest.closed else latest)
        return self._clock.now()


def _chunk(turns: Sequence[ConversationTurn]) -> list[ConversationTurn]:
    size = 0
    return [turn for turn in turns if (size := size + min(len(turn.text), TURN_CHARS)) <= _CHUNK_CHARS]


def _known(ledger: Ledger, working_set: WorkingSet, turns: Sequence[ConversationTurn]) -> list[MemoryRecord]:
    """The current memories nearest to what the user said, which are those that it could contradict."""
    table, rows = working_set.rows, working_set.memory_rows
    rows = rows[table["present"][rows] & ~table["past"][rows] & ~table["story"][rows]]
    said = [working_set.row_of(turn.number) for turn in turns if turn.speaker is Speaker.USER]
    closeness = (working_set.vectors[rows] @ working_set.vectors[said].T).max(axis=1, initial=0)
    return working_set.memories(ledger, sorted(table["number"][rows[closeness.argsort()[-_KNOWN:]]].tolist()))


def _apply(ledger: Ledger, encoder: Encoder, vectors: Vectors, proposal: Proposal, found: Finding) -> None:
    claim, turn = proposal.claim, proposal.turn
    same_words = [
        memory
        for memory in ledger.memories.with_evidence(ledger.memories.citing([turn.number]))
        if any(
            item.turn == turn.number and item.start < claim.end and claim.start < item.end for item in memory.evidence
        )
        and key_terms(memory) & term_set(claim.text)
    ]
    memory = same_words[0] if same_words else store_finding(ledger, encoder, vectors, found, turn, story=False)
    if memory is None:
        return
    if (
        same_words == [memory]
        and memory.origin is Origin.LOCAL
        and memory.kind == claim.kind
        and memory.lead_in
        and memory.kind not in BOUNDARIES
    ):
        # The user's words aren't clear alone, and the LLM's are.
        memory = replace(memory, text=claim.text, origin=Origin.LLM)
        ledger.memories.save(memory, vectors.storable(ledger, found.search))
    for old in ledger.memories.get([old.number for old in proposal.replaces]):
        if old.status is MemoryStatus.CURRENT and may_replace(old, memory):
            supersede(ledger, old, memory.memory_id, memory.said_at)
