"""Erase memories from the record, with every trace of their words in turns, messages and summaries."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from zifamem.consolidation.summary import refresh_summaries
from zifamem.embedding.encoder import Encoder
from zifamem.facts.comparison import reveals, subject_terms
from zifamem.facts.lead_ins import drop_lead_ins
from zifamem.facts.unlearning import delete_derived, delete_with_derived
from zifamem.privacy.redaction import Redactor, cut, is_blank
from zifamem.records.emotion import NEUTRAL
from zifamem.records.memories import MemoryRecord, Origin
from zifamem.records.turns import ConversationTurn, Message, Speaker
from zifamem.storage.ledger import Ledger
from zifamem.storage.search_data import UNSEARCHABLE, searchable_memory, searchable_turn
from zifamem.text.segments import Span, without

_ECHO_TURNS = 40


def erase_traces(
    ledger: Ledger,
    memories: Sequence[MemoryRecord],
    whole_turns: Sequence[ConversationTurn],
    encoder: Encoder,
) -> list[ConversationTurn | Message]:
    """Erase the memories, and all of `whole_turns` but the other facts in them. Returns what changed, as it was."""
    # A reflection is only a reading of other records, so erasing it leaves them as they are.
    delete_with_derived(ledger, [memory.number for memory in memories if memory.origin is Origin.CONSOLIDATION])
    memories = ledger.memories.with_evidence(
        [memory for memory in memories if memory.origin is not Origin.CONSOLIDATION]
    )
    remove: dict[int, list[Span]] = {turn.number: [(0, len(turn.text))] for turn in whole_turns}
    for item in (item for memory in memories for item in memory.evidence):
        remove.setdefault(item.turn, []).append((item.start, item.end))
    delete_with_derived(ledger, [memory.number for memory in memories])
    surviving = [memory for memory in ledger.memories.find() if memory.origin is not Origin.CONSOLIDATION]
    redactor = Redactor(memories, surviving, encoder.is_common, [turn.text for turn in whole_turns])
    # For the rest of a conversation, the agent may come back to what it was told there.
    close_by = {*remove} | {
        later.number
        for source in ledger.turns.get(remove)
        for later in ledger.turns.after(source.number, limit=_ECHO_TURNS, conversation=source.conversation)
        if later.speaker is not Speaker.USER
    }

    changed, rewritten = [], {}
    for turn in ledger.turns.find():
        after = _redact_turn(ledger, turn, remove.get(turn.number, []), redactor, close_by=turn.number in close_by)
        if after is not turn:
            changed.append(turn)
            rewritten[turn.number] = {turn.text: after.text}
    messages = _redact_transcript(ledger, redactor, rewritten, close_by)
    for turn in changed:
        drop_lead_ins(ledger, [turn], rewritten[turn.number].values())
    for memory in ledger.memories.get([memory.number for memory in surviving]):
        if (redacted := redactor.memory(memory)) != memory:
            delete_derived(ledger, [memory.number])
            ledger.memories.save(redacted, searchable_memory(redacted))
    for conversation in ledger.conversations.find():
        texts = {name: redactor.text(getattr(conversation, name), close_by=True) for name in ("note", "recap")}
        if texts != {"note": conversation.note, "recap": conversation.recap}:
            ledger.conversations.save(replace(conversation, note=texts["note"], recap=texts["recap"]))
    refresh_summaries(ledger, {turn.conversation for turn in changed})
    ledger.mark_erasure()
    return [*changed, *messages]


def _redact_turn(
    ledger: Ledger, turn: ConversationTurn, cited: list[Span], redactor: Redactor, *, close_by: bool
) -> ConversationTurn:
    remove = cited + redactor.spans(turn.text, close_by=close_by)
    metadata, name = redactor.data(turn.metadata, close_by=close_by), turn.name and redactor.text(turn.name)
    if not remove and (metadata, name) == (turn.metadata, turn.name):
        return turn
    delete_derived(ledger, [turn.number])
    others = ledger.memories.with_evidence(ledger.memories.citing([turn.number]))
    spared = [
        (memory.number, (item.start, item.end))
        for memory in others
        for item in memory.evidence
        if item.turn == turn.number
    ]
    # Words that two facts share go with the forgotten one, unless the whole turn is going and they are all that is
    # left.
    exact = [span for span in cited if span != (0, len(turn.text)) or not turn.withdrawal_id] + redactor.telling_words(
        turn.text
    )
    spared = [(number, piece) for number, span in spared for piece in without(span, exact)]
    text, moved = cut(turn.text, remove, [span for _, span in spared])
    for memory in others:
        ledger.memories.uncite(memory.number, turn.number)
    for (number, _), span in zip(spared, moved, strict=True):
        ledger.memories.cite(number, [(turn.number, *span)])
    after = replace(turn, text=text, metadata=metadata, name=name, redacted=True)
    if is_blank(text):
        ledger.turns.save(replace(after, emotion=NEUTRAL), UNSEARCHABLE)
    else:
        ledger.turns.save(after, searchable_turn(after))
    return after


def _redact_transcript(
    ledger: Ledger, redactor: Redactor, rewritten: dict[int, dict[str, str]], close_by: Collection[int]
) -> list[Message]:
    """Messages keep their ids and their count. Tool calls and results count as replies to the turn before them."""
    replying: dict[str, bool] = {}
    changed = []
    for message in ledger.messages.find():
        if message.role == "user":
            replying[message.session_id] = message.turn in close_by
        near, known = replying.get(message.session_id, False), rewritten.get(message.turn or 0, {})
        text, payload = (redactor.data(value, close_by=near, known=known) for value in (message.text, message.payload))
        if (text, payload) != (message.text, message.payload):
            name = message.name and redactor.text(message.name)
            ledger.messages.save(replace(message, text=text, payload=payload, name=name, redacted=True))
            changed.append(message)
    return changed


def find_repeats(ledger: Ledger, memories: Sequence[MemoryRecord], encoder: Encoder) -> list[MemoryRecord]:
    """The same fact may stand twice: from before it was replaced and said again, or as "I used to…"."""
    found = {memory.number: memory for memory in memories}
    for memory in (memory for memory in memories if memory.origin is not Origin.CONSOLIDATION):
        for other in ledger.memories.related([memory.slot], sorted(subject_terms(memory)), 200):
            if (
                other.number not in found
                and other.origin is not Origin.CONSOLIDATION
                and reveals(memory, other, encoder)
            ):
                found[other.number] = other
    return list(found.values())
