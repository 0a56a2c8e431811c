"""The quick half of recording a turn, inside the pair's transaction: store it, and act on its claims."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from zifamem.affect.strength import importance_of
from zifamem.consolidation.summary import refresh_summaries
from zifamem.embedding.encoder import Encoder
from zifamem.facts.feedback import note_use, react_in_chat
from zifamem.facts.lead_ins import drop_lead_ins, with_checked_lead_in
from zifamem.facts.reconcile import admit, supersede
from zifamem.facts.taking_back import lift_boundary, take_back
from zifamem.facts.unlearning import unlearn
from zifamem.ingest.changes import weighed
from zifamem.ingest.conversations import Conversations
from zifamem.ingest.reading import Finding, Reading, finding_of
from zifamem.privacy.consent import Gate
from zifamem.privacy.forgetting import erase_withdrawn, trace_withdrawal
from zifamem.privacy.redaction import GAP, is_blank
from zifamem.privacy.requests import honour_request, last_said
from zifamem.privacy.traces import Tracer
from zifamem.privacy.withdrawal import hold_like
from zifamem.records.clock import Clock
from zifamem.records.emotion import NEUTRAL
from zifamem.records.kinds import BOUNDARIES, KINDS, Kind, Request
from zifamem.records.memories import Claim, MemoryRecord, MemoryStatus
from zifamem.records.turns import ConversationTurn, Speaker
from zifamem.storage.ledger import Ledger
from zifamem.storage.search_data import UNSEARCHABLE, searchable_memory
from zifamem.storage.vectors import Vectors
from zifamem.storage.work import Job
from zifamem.text.secrets import secret_spans

_LONGEST_NOTE = 400
TURNS_A_CALL = 24  # how many turns of a live conversation wait for the LLM, and for how long at most
LONGEST_UNREFINED = timedelta(hours=6)


class Learner:
    """`refines` says that an LLM reads conversations later, and `erases` that a wish to forget has no undo."""

    def __init__(
        self,
        conversations: Conversations,
        vectors: Vectors,
        clock: Clock,
        encoder: Encoder,
        gate: Gate,
        *,
        refines: bool,
        erases: bool,
    ) -> None:
        self._conversations = conversations
        self._vectors = vectors
        self._clock = clock
        self._encoder = encoder
        self._gate = gate
        self._refines = refines
        self._erases = erases

    def store_turn(self, ledger: Ledger, reading: Reading, previous: ConversationTurn | None) -> ConversationTurn:
        now = self._clock.now()
        conversation = self._conversations.joined_by(ledger, reading.turn, now)
        answered = None
        if previous and previous.conversation == conversation.number and reading.turn.speaker is Speaker.AGENT:
            answered = previous if previous.speaker is Speaker.USER else None
        reading = _as_reply_to(reading, answered) if answered else reading
        story = _Story.of(reading.findings, conversation.in_story, marked=_is_marked(ledger, reading.turn))
        conversation = replace(conversation, in_story=story.goes_on)
        turn = replace(reading.turn, conversation=conversation.number, story=story.holds_turn)
        turn = ledger.turns.add(turn, self._vectors.storable(ledger, reading.search))
        if answered and answered.withdrawal_id:
            hold_like(ledger, turn, answered)
        # Turning an LLM on later must not send it the whole past.
        awaits_llm = self._refines or conversation.refined_to < conversation.last_turn
        ledger.conversations.save(
            replace(
                conversation, last_turn=turn.number, refined_to=conversation.refined_to if awaits_llm else turn.number
            )
        )
        note_use(ledger, turn)
        if self._refines and conversation.refined_to == conversation.last_turn:
            ledger.request(Job.REFINE, now + LONGEST_UNREFINED)  # sooner, once the conversation closes
        elif self._refines and ledger.turns.count_after(conversation.refined_to, conversation.number) == TURNS_A_CALL:
            ledger.request(Job.REFINE)
        return self._learn(ledger, turn, story.findings)

    def rewrite_turn(self, ledger: Ledger, old: ConversationTurn, reading: Reading) -> ConversationTurn:
        """Put new words in an old turn's place. What was learned from the old ones goes."""
        new = reading.turn
        # A claim that the edit left alone keeps its memory, and so whatever has happened to that since.
        claims = {found.claim.text: found.claim for found in reading.findings if found.memory}
        standing = [
            memory
            for memory in ledger.memories.citing([old.number])
            if memory.text in claims and memory.story == (old.story or new.story)
        ]
        for memory in standing:
            ledger.memories.uncite(memory.number, old.number)
        drop_lead_ins(ledger, [old], [new.text])
        unlearn(ledger, self._encoder, [old])
        for memory in standing:
            ledger.memories.cite(memory.number, [(old.number, claims[memory.text].start, claims[memory.text].end)])
        findings = [found for found in reading.findings if found.claim.text not in {memory.text for memory in standing}]
        turn = replace(
            old,
            text=new.text,
            emotion=new.emotion,
            telling=new.telling,
            metadata=new.metadata,
            redacted=new.redacted,
            story=old.story or new.story,
        )
        ledger.turns.save(turn, self._vectors.storable(ledger, reading.search))
        if turn.withdrawal_id:  # which of the new words tell the fact is unknown
            hold_like(ledger, turn, old)
        turn = self._learn(ledger, turn, _Story.of(findings, False, marked=turn.story).findings)
        refresh_summaries(ledger, {turn.conversation})
        return turn

    def learn_again(
        self, ledger: Ledger, turn: ConversationTurn, findings: Sequence[Finding], *, in_story: bool
    ) -> bool:
        """Learn from a stored turn, without repeating what it once set off. Returns whether a story goes on."""
        story = _Story.of(findings, in_story, marked=_is_marked(ledger, turn))
        if story.holds_turn != turn.story:
            turn = replace(turn, story=story.holds_turn)
            ledger.turns.save(turn)
        self._learn(
            ledger, turn, [item for item in story.findings if item[0].claim.kind != Request.FORGET], reacts=False
        )
        return story.goes_on

    def _learn(
        self, ledger: Ledger, turn: ConversationTurn, findings: Sequence[tuple[Finding, bool]], *, reacts: bool = True
    ) -> ConversationTurn:
        """Each finding comes with whether it is part of a story."""
        withdrawals, corrects = [], any(found.claim.kind == Request.DISPUTE for found, _ in findings)
        for found, story in findings:
            kind = found.claim.kind
            if reacts and kind in (Request.PRAISE, Request.DISPUTE):
                react_in_chat(ledger, turn, disputes=kind == Request.DISPUTE)
            if kind == Request.DISPUTE:
                take_back(ledger, self._encoder, found.claim, replace(turn, story=story))
            elif kind == Request.LIFT:
                lift_boundary(ledger, self._encoder, found.claim, turn)
            elif kind == Request.KEEP:
                self._keep_last_said(ledger, turn)
            elif kind == Request.FORGET:
                withdrawals.append(self._withdraw_asked(ledger, turn, found))
            else:
                self._store_weighed(ledger, found, turn, story=story, corrects=corrects)
        for withdrawal_id in withdrawals if self._erases else ():
            erase_withdrawn(ledger, trace_withdrawal(ledger, Tracer(self._encoder), withdrawal_id), withdrawal_id)
        return ledger.turns.get([turn.number])[0] if withdrawals else turn

    def _store_weighed(
        self, ledger: Ledger, found: Finding, turn: ConversationTurn, *, story: bool, corrects: bool
    ) -> None:
        claim, replaced = (
            (found.claim, []) if story else weighed(ledger, self._encoder, found.claim, turn, corrects=corrects)
        )
        if claim is not found.claim:
            vectors, found = found.search.vectors, finding_of(claim, turn)  # the words mean the same as before
            found = replace(found, search=replace(found.search, vectors=vectors))
        if memory := store_finding(ledger, self._encoder, self._vectors, found, turn, story=story):
            for old in ledger.memories.get([old.number for old in replaced]):
                if old.status is MemoryStatus.CURRENT and old.number != memory.number:
                    supersede(ledger, old, memory.memory_id, turn.created_at)

    def _keep_last_said(self, ledger: Ledger, request: ConversationTurn) -> None:
        """For "remember that", with nothing after it."""
        said = last_said(ledger, request)
        memories = ledger.memories.citing([said.number]) if said else []
        for memory in memories:
            importance = max(memory.importance, importance_of(memory.kind, memory.emotion, requested=True))
            ledger.memories.save(
                replace(memory, importance=importance, strength=max(memory.strength, importance), stability=None)
            )
        if (
            said
            and not memories
            and not said.redacted
            and len(said.text) <= _LONGEST_NOTE
            and not secret_spans(said.text)
        ):
            claim = Claim(Kind.NOTE, said.text.strip(), 0, len(said.text), requested=True)
            if KINDS[Kind.NOTE].category not in self._gate.blocked(ledger.pair):
                store_finding(ledger, self._encoder, self._vectors, finding_of(claim, said), said, story=said.story)

    def _withdraw_asked(self, ledger: Ledger, turn: ConversationTurn, request: Finding) -> str:
        stored, vectors = ledger.turns.get([turn.number])[0], request.search.vectors
        vector = vectors[0] if request.claim.value and vectors is not None else None
        return honour_request(ledger, stored, request.claim, vector, Tracer(self._encoder))


def store_finding(
    ledger: Ledger, encoder: Encoder, vectors: Vectors, found: Finding, turn: ConversationTurn, *, story: bool
) -> MemoryRecord | None:
    """Store the memory that a claim makes, citing its turn."""
    if found.memory is None:
        return None
    # A boundary set during role-play is meant for real.
    memory = replace(found.memory, turn=turn.number, story=story and found.claim.kind not in BOUNDARIES)
    checked = with_checked_lead_in(ledger, memory, turn)
    search = vectors.storable(ledger, found.search if checked is memory else searchable_memory(checked))
    return admit(ledger, encoder, checked, search, [(turn.number, found.claim.start, found.claim.end)])


@dataclass(frozen=True, slots=True)
class _Story:
    """How much of a turn is make-believe."""

    findings: list[tuple[Finding, bool]]  # each with whether it is
    holds_turn: bool
    goes_on: bool  # into the next turn

    @classmethod
    def of(cls, findings: Sequence[Finding], going_on: bool, *, marked: bool) -> "_Story":
        """`marked` says that the app has declared all of it a story."""
        placed, entered = [], False
        for found in findings:
            if found.claim.kind in (Request.PLAY, Request.UNPLAY):
                going_on = found.claim.kind == Request.PLAY
                entered |= going_on
            else:
                placed.append((found, marked or going_on))
        return cls(placed, marked or entered or going_on, going_on)


def _is_marked(ledger: Ledger, turn: ConversationTurn) -> bool:
    return turn.metadata.get("story") is True or ledger.conversations.is_story(turn.session_id)


def _as_reply_to(reading: Reading, previous: ConversationTurn) -> Reading:
    """A reply tends to repeat what it answers, so it shares that turn's fate."""
    if previous.withdrawal_id:
        return Reading(replace(reading.turn, withdrawal_id=previous.withdrawal_id), reading.search)
    if previous.redacted and is_blank(previous.text):
        return Reading(replace(reading.turn, text=GAP, redacted=True, emotion=NEUTRAL), UNSEARCHABLE)
    return Reading(reading.turn, UNSEARCHABLE) if previous.redacted else reading
