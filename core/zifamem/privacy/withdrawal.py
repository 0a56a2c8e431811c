"""Take memories and their sources out of all recall, in a way that can be undone."""

from collections.abc import Sequence
from dataclasses import replace
from uuid import uuid4

from zifamem.consolidation.summary import refresh_summaries
from zifamem.embedding.encoder import Encoder
from zifamem.facts.lead_ins import leaning_on
from zifamem.facts.reconcile import settle
from zifamem.facts.unlearning import delete_derived
from zifamem.privacy.erasure import find_repeats
from zifamem.privacy.redaction import Redactor
from zifamem.records.kinds import BOUNDARIES
from zifamem.records.memories import MemoryRecord, MemoryStatus, Origin
from zifamem.records.turns import ConversationTurn, Speaker
from zifamem.records.withdrawals import Hold, Withdrawal
from zifamem.storage.ledger import Ledger


def withdraw(
    ledger: Ledger,
    memories: Sequence[MemoryRecord],
    turns: Sequence[ConversationTurn] = (),
    *,
    encoder: Encoder,
    withdrawal_id: str = "",
) -> str:
    """Take these out of all recall, with their repeats, their source turns and the replies.

    Returns the withdrawal's id.
    """
    withdrawal_id = withdrawal_id or uuid4().hex
    memories = ledger.memories.with_evidence(find_repeats(ledger, memories, encoder))
    for memory in memories:
        ledger.memories.save(
            replace(memory, status=MemoryStatus.WITHDRAWN, withdrawal_id=memory.withdrawal_id or withdrawal_id)
        )
    ledger.holds.add(Hold(memory.number, withdrawal_id) for memory in memories)
    memories = [memory for memory in memories if memory.origin is not Origin.CONSOLIDATION]
    sources = [*turns, *ledger.turns.get({item.turn for memory in memories for item in memory.evidence})]
    sources += _replies(ledger, sources)
    hidden = {turn.number: turn for turn in sources if not turn.withdrawal_id}
    if memories:
        echoes = Redactor(memories, _others(ledger, memories), encoder.is_common)
        hidden |= {turn.number: turn for turn in ledger.turns.find(withdrawal_id=None) if echoes.spans(turn.text)}
    delete_derived(ledger, [*hidden, *(memory.number for memory in memories)])
    for turn in hidden.values():
        ledger.turns.save(replace(turn, withdrawal_id=withdrawal_id))
    ledger.holds.add(Hold(turn.number, withdrawal_id, 0, len(turn.text)) for turn in hidden.values())
    refresh_summaries(ledger, {turn.conversation for turn in hidden.values()})
    ledger.mark_erasure()
    # A memory that leans on withdrawn words quotes them, so it goes too, unless they are another fact's that stays.
    out = {turn.number: turn for turn in sources} | hidden
    staying = [memory.words for memory in ledger.memories.citing(out) if not memory.withdrawal_id]
    if leaning := [
        memory
        for memory, _ in leaning_on(ledger, list(out.values()))
        if not (memory.withdrawal_id or memory.kind in BOUNDARIES or any(memory.lead_in in words for words in staying))
    ]:
        withdraw(ledger, leaning, encoder=encoder, withdrawal_id=withdrawal_id)
    return withdrawal_id


def restore_withdrawn(ledger: Ledger, withdrawal_id: str, encoder: Encoder) -> bool:
    memories, turns = ledger.memories.find(withdrawal_id=withdrawal_id), ledger.turns.find(withdrawal_id=withdrawal_id)
    for memory in memories:
        status = MemoryStatus.SUPERSEDED if memory.has_ended(memory.said_at) else MemoryStatus.CURRENT
        memory = replace(memory, status=status, withdrawal_id=None)
        ledger.memories.save(memory)
        if not memory.retracted:
            settle(ledger, encoder, memory)
    for turn in turns:
        # A turn that also said something still withdrawn stays out, under that withdrawal.
        other = next(
            (memory.withdrawal_id for memory in ledger.memories.citing([turn.number]) if memory.withdrawal_id), None
        )
        ledger.turns.save(replace(turn, withdrawal_id=other))
    ledger.holds.remove(withdrawal_id=withdrawal_id)
    refresh_summaries(ledger, {turn.conversation for turn in turns})
    return bool(memories or turns)


def withdraw_memory(ledger: Ledger, memory_id: str, encoder: Encoder) -> str | None:
    for memory in ledger.memories.with_ids([memory_id]):
        return memory.withdrawal_id or withdraw(ledger, [memory], encoder=encoder)
    return None


def open_withdrawals(ledger: Ledger) -> list[Withdrawal]:
    memories, turns = ledger.memories.with_evidence(ledger.memories.withdrawn()), ledger.turns.withdrawn()
    keys = dict.fromkeys([*(turn.withdrawal_id for turn in turns), *(memory.withdrawal_id for memory in memories)])
    return [
        Withdrawal(
            key,
            [memory for memory in memories if memory.withdrawal_id == key],
            [turn for turn in turns if turn.withdrawal_id == key],
        )
        for key in filter(None, keys)
    ]


def _others(ledger: Ledger, memories: Sequence[MemoryRecord]) -> list[MemoryRecord]:
    numbers = {memory.number for memory in memories}
    return [
        memory
        for memory in ledger.memories.find(withdrawal_id=None)
        if memory.number not in numbers and memory.origin is not Origin.CONSOLIDATION
    ]


def _replies(ledger: Ledger, turns: Sequence[ConversationTurn]) -> list[ConversationTurn]:
    replies = []
    for turn in turns:
        for following in ledger.turns.after(turn.number, limit=4, conversation=turn.conversation):
            if following.speaker is Speaker.USER:
                break
            replies.append(following)
    return replies
