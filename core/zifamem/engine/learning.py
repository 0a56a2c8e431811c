"""The quick half of recording a turn, inside the pair's transaction: store it, and act on its claims."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from zifamem.affect.strength import importance_of
from zifamem.consolidation.feedback import note_use, react_in_chat
from zifamem.consolidation.reconcile import admit, lift_boundary, retract
from zifamem.consolidation.redaction import GAP, is_blank
from zifamem.consolidation.summary import refresh_summaries
from zifamem.engine.conversations import REFINE, conversation_for
from zifamem.engine.forgetting import erase_withdrawal, honour_request, last_said
from zifamem.engine.reading import Finding, Reading, finding_of
from zifamem.engine.runtime import Runtime
from zifamem.engine.vectors import EMBED
from zifamem.records.emotion import NEUTRAL
from zifamem.records.kinds import BOUNDARIES, KINDS, ClaimKind, Kind, Request
from zifamem.records.memories import Claim, MemoryRecord
from zifamem.records.turns import Conversation, ConversationTurn, Speaker
from zifamem.storage.ledger import Ledger
from zifamem.storage.search_data import UNSEARCHABLE, SearchData
from zifamem.text.grammar import third_person
from zifamem.text.secrets import secret_spans

_EMBED_BATCH = 256
_LONGEST_NOTE = 400
_LONGEST_UNREFINED = timedelta(hours=6)


def store_turn(
    runtime: Runtime, ledger: Ledger, reading: Reading, previous: ConversationTurn | None
) -> ConversationTurn:
    now = runtime.now()
    conversation = conversation_for(runtime, ledger, reading.turn, now)
    if previous and previous.conversation == conversation.number and reading.turn.speaker is Speaker.AGENT:
        reading = _as_reply_to(reading, previous)
    kinds = [found.claim.kind for found in reading.findings]
    conversation = replace(conversation, in_story=_in_story(conversation, kinds))
    marked = reading.turn.metadata.get("story") is True or ledger.conversations.is_story(reading.turn.session_id)
    turn = replace(reading.turn, conversation=conversation.number, story=marked or conversation.in_story)
    turn = ledger.turns.add(turn, checked(runtime, ledger, reading.search))
    # Turning an LLM on later must not send it the whole past.
    awaits_llm = REFINE in runtime.worker.handlers or conversation.refined_to < conversation.last_turn
    ledger.conversations.save(
        replace(conversation, last_turn=turn.number, refined_to=conversation.refined_to if awaits_llm else turn.number)
    )
    note_use(ledger, turn)
    if REFINE in runtime.worker.handlers and conversation.refined_to == conversation.last_turn:
        ledger.request(REFINE, now + _LONGEST_UNREFINED)  # sooner, once the conversation closes
    return _learn(runtime, ledger, turn, reading.findings, marked=marked)


def rewrite_turn(runtime: Runtime, ledger: Ledger, old: ConversationTurn, reading: Reading) -> ConversationTurn:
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
    retract(ledger, [old])
    for memory in standing:
        ledger.memories.cite(memory.number, [(old.number, claims[memory.text].start, claims[memory.text].end)])
    findings = [found for found in reading.findings if found.claim.text not in {memory.text for memory in standing}]
    turn = replace(
        old,
        text=new.text,
        emotion=new.emotion,
        metadata=new.metadata,
        redacted=new.redacted,
        story=old.story or new.story,
    )
    ledger.turns.save(turn, checked(runtime, ledger, reading.search))
    turn = _learn(runtime, ledger, turn, findings, marked=turn.story)
    refresh_summaries(ledger, {turn.conversation})
    return turn


def keep(
    runtime: Runtime, ledger: Ledger, found: Finding, turn: ConversationTurn, *, story: bool
) -> MemoryRecord | None:
    """Store the memory that a claim makes, citing its turn."""
    if found.memory is None:
        return None
    # A boundary set during role-play is meant for real.
    memory = replace(found.memory, turn=turn.number, story=story and found.claim.kind not in BOUNDARIES)
    return admit(
        ledger, memory, checked(runtime, ledger, found.search), [(turn.number, found.claim.start, found.claim.end)]
    )


def checked(runtime: Runtime, ledger: Ledger, search: SearchData) -> SearchData:
    """Leave the vectors to be made later if they are missing, or if the store has changed embedder meanwhile."""
    if search.spans and (search.vectors is None or ledger.pair.space_id != runtime.vectors.space_id):
        ledger.request(EMBED, runtime.now())
        return replace(search, vectors=None)
    return search


def embed_missing(runtime: Runtime, pair: int) -> datetime | None:
    """The background job for records that have no vectors yet."""
    ids = runtime.ids_of(pair)
    if ids is None:
        return None
    with runtime.read(ids) as ledger:
        turns, memories = ledger.turns.unembedded(_EMBED_BATCH), ledger.memories.unembedded(_EMBED_BATCH)
    embedded = runtime.vectors.embed([search for _, search, _ in turns + memories])
    with runtime.write(ids, create=False) as ledger:
        if ledger.pair.space_id != runtime.vectors.space_id:
            raise runtime.vectors.mismatch()
        for at, ((number, _, version), search) in enumerate(zip(turns + memories, embedded, strict=True)):
            if search.vectors is not None:
                (ledger.turns if at < len(turns) else ledger.memories).set_vectors(number, search.vectors, version)
    return runtime.now() if _EMBED_BATCH in (len(turns), len(memories)) else None


def _learn(
    runtime: Runtime, ledger: Ledger, turn: ConversationTurn, findings: Sequence[Finding], *, marked: bool
) -> ConversationTurn:
    kinds = [found.claim.kind for found in findings]
    # Within a turn, only what lies between the start of a story and its end is part of it.
    story = (
        marked or (turn.story and Request.PLAY not in kinds) or (Request.UNPLAY in kinds and Request.PLAY not in kinds)
    )
    withdrawals = []
    for found in findings:
        if found.claim.kind in (Request.PLAY, Request.UNPLAY):
            story = marked or found.claim.kind == Request.PLAY
        elif found.claim.kind == Request.LIFT:
            lift_boundary(ledger, found.claim.value, turn)
        elif found.claim.kind in (Request.PRAISE, Request.DISPUTE):
            react_in_chat(ledger, turn, disputes=found.claim.kind == Request.DISPUTE)
        elif found.claim.kind == Request.KEEP:
            _keep_last_said(runtime, ledger, turn)
        elif found.claim.kind == Request.FORGET:
            withdrawals.append(honour_request(runtime, ledger, ledger.turns.get([turn.number])[0], found))
        else:
            keep(runtime, ledger, found, turn, story=story)
    if runtime.settings.forget_requests == "erase":
        for withdrawal_id in filter(None, withdrawals):
            erase_withdrawal(runtime, ledger, withdrawal_id)
    return ledger.turns.get([turn.number])[0] if withdrawals else turn


def _keep_last_said(runtime: Runtime, ledger: Ledger, request: ConversationTurn) -> None:
    """For "remember that", with nothing after it."""
    said = last_said(ledger, request)
    memories = ledger.memories.citing([said.number]) if said else []
    for memory in memories:
        importance = max(memory.importance, importance_of(memory.kind, memory.emotion, requested=True))
        ledger.memories.save(
            replace(memory, importance=importance, strength=max(memory.strength, importance), stability=None)
        )
    if said and not memories and not said.redacted and len(said.text) <= _LONGEST_NOTE and not secret_spans(said.text):
        claim = Claim(Kind.NOTE, third_person(said.text.strip()), 0, len(said.text), requested=True)
        if KINDS[Kind.NOTE].category not in runtime.blocked(ledger.pair):
            keep(runtime, ledger, finding_of(claim, said), said, story=said.story)


def _in_story(conversation: Conversation, kinds: Sequence[ClaimKind]) -> bool:
    return next(
        (kind == Request.PLAY for kind in reversed(kinds) if kind in (Request.PLAY, Request.UNPLAY)),
        conversation.in_story,
    )


def _as_reply_to(reading: Reading, previous: ConversationTurn) -> Reading:
    """A reply tends to repeat what it answers, so it shares that turn's fate."""
    if previous.speaker is not Speaker.USER:
        return reading
    if previous.withdrawal_id:
        return Reading(replace(reading.turn, withdrawal_id=previous.withdrawal_id), reading.search)
    if previous.redacted and is_blank(previous.text):
        return Reading(replace(reading.turn, text=GAP, redacted=True, emotion=NEUTRAL), UNSEARCHABLE)
    return Reading(reading.turn, UNSEARCHABLE) if previous.redacted else reading
