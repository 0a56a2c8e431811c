"""Take a fact's traces out of all recall, in a way that can be undone. A record is out while anything holds it."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from zifamem.consolidation.summary import refresh_summaries
from zifamem.embedding.encoder import Encoder
from zifamem.facts.lead_ins import leaning_on
from zifamem.facts.reconcile import settle
from zifamem.privacy.traces import Traces
from zifamem.records.kinds import BOUNDARIES
from zifamem.records.memories import MemoryRecord, MemoryStatus, Origin
from zifamem.records.turns import Conversation, ConversationTurn, Message
from zifamem.records.withdrawals import Hold, Withdrawal
from zifamem.storage.ledger import Ledger
from zifamem.text.segments import without


def withdraw(ledger: Ledger, traces: Traces, withdrawal_id: str, request: Iterable[Hold] = ()) -> None:
    """`request` are the words that asked for it, which may tell the fact too."""
    for sibling, theirs in traces.with_siblings(ledger):
        withdraw(sibling, theirs, withdrawal_id)
    holds = [Hold(turn, withdrawal_id, *span) for turn, spans in traces.spans.items() for span in spans]
    holds += request
    turns = ledger.turns.get({hold.record for hold in holds})
    memories = {**_quoting(ledger, traces), **traces.memories}
    built = ledger.memories.citing([*memories, *traces.spans], derived=True)
    recapped = [found for found in ledger.conversations.get({turn.conversation for turn in turns}) if found.recap]
    others: tuple[MemoryRecord | Message | Conversation, ...] = (
        *memories.values(),
        *built,
        *traces.messages,
        *traces.conversations,
        *recapped,
    )
    ledger.holds.add([*holds, *(Hold(record.number, withdrawal_id) for record in others)])
    for memory in ledger.memories.get([*memories, *(memory.number for memory in built)]):
        if not memory.withdrawal_id:
            ledger.memories.change(memory.number, status=MemoryStatus.WITHDRAWN, withdrawal_id=withdrawal_id)
    for turn in turns:
        if not turn.withdrawal_id:
            ledger.turns.change(turn.number, withdrawal_id=withdrawal_id)
    refresh_summaries(ledger, {turn.conversation for turn in turns}, keep_recaps=True)
    ledger.mark_erasure()


def hold_like(ledger: Ledger, turn: ConversationTurn, other: ConversationTurn) -> None:
    """Have whatever holds the other turn hold all of this one."""
    asks: dict[str, bool] = {}
    for hold in ledger.holds.on([other.number]):
        asks[hold.withdrawal_id] = hold.asks and asks.get(hold.withdrawal_id, True)
    ledger.holds.remove(record=turn.number)
    ledger.holds.add(Hold(turn.number, key, 0, len(turn.text), only_asks) for key, only_asks in asks.items())


def restore_withdrawn(ledger: Ledger, withdrawal_id: str, encoder: Encoder) -> bool:
    """With each agent that it reached."""
    restored = [_restore(one, withdrawal_id, encoder) for one in (ledger, *ledger.siblings)]
    return any(restored)


def _restore(ledger: Ledger, withdrawal_id: str, encoder: Encoder) -> bool:
    held = {hold.record for hold in ledger.holds.find(withdrawal_id=withdrawal_id)}
    if not held:
        return False
    ledger.holds.remove(withdrawal_id=withdrawal_id)
    # They could not be compared with what was learned while they were out.
    for restored in release(ledger, held):
        for memory in ledger.memories.get([restored.number]):
            if memory.origin is not Origin.CONSOLIDATION and not memory.retracted:
                settle(ledger, encoder, memory, apart_from=held)
    return True


def release(ledger: Ledger, numbers: Collection[int]) -> list[MemoryRecord]:
    """Call after removing holds on these records. Returns the memories that nothing holds any more."""
    holder = {hold.record: hold.withdrawal_id for hold in ledger.holds.on(numbers)}
    turns, memories = ledger.turns.get(numbers), ledger.memories.get(numbers)
    for turn in turns:
        ledger.turns.change(turn.number, withdrawal_id=holder.get(turn.number))
    summed_up = ledger.memories.citing([memory.number for memory in memories], derived=True)
    archived = {source for _, source in ledger.memories.sources([period.number for period in summed_up])}
    for memory in memories:
        status = MemoryStatus.ARCHIVED if memory.number in archived else MemoryStatus.CURRENT
        status = MemoryStatus.SUPERSEDED if memory.has_ended(memory.said_at) else status
        status = MemoryStatus.WITHDRAWN if memory.number in holder else status
        ledger.memories.save(replace(memory, status=status, withdrawal_id=holder.get(memory.number)))
    refresh_summaries(ledger, {turn.conversation for turn in turns}, keep_recaps=True)
    return [memory for memory in memories if memory.number not in holder]


def open_withdrawals(ledger: Ledger) -> list[Withdrawal]:
    """Oldest first, by the last thing that each holds."""
    holds = ledger.holds.find()
    numbers = {hold.record for hold in holds}
    memories, turns = ledger.memories.with_evidence(ledger.memories.get(numbers)), ledger.turns.get(numbers)
    withdrawals, remembered = (
        [],
        {memory.number for memory in memories} | {found.number for found in ledger.conversations.get(numbers)},
    )
    for key in reversed(dict.fromkeys(hold.withdrawal_id for hold in reversed(holds))):
        own = [hold for hold in holds if hold.withdrawal_id == key]
        held = {hold.record for hold in own}
        shared = [
            memory
            for sibling in ledger.siblings
            for memory in sibling.memories.find(withdrawal_id=key)
            if ledger.is_shared(memory)
        ]
        withdrawals.append(
            Withdrawal(
                key,
                [*(memory for memory in memories if memory.number in held), *shared],
                [turn for turn in turns if turn.number in held],
                found=bool(shared) or any(not hold.asks and (hold.end or hold.record in remembered) for hold in own),
            )
        )
    return withdrawals


def _quoting(ledger: Ledger, traces: Traces) -> dict[int, MemoryRecord]:
    """Other memories that would show the withdrawn words, as their own or as a lead-in."""
    found = [
        memory
        for memory in ledger.memories.with_evidence(ledger.memories.citing(traces.spans))
        for item in memory.evidence
        if item.quote in memory.text
        and without(span := (item.start, item.end), traces.spans.get(item.turn, ())) != [span]
    ]
    for memory, turn in leaning_on(ledger, ledger.turns.get(traces.spans)):
        span = (start := turn.text.index(memory.lead_in), start + len(memory.lead_in))
        found += [memory] * (without(span, traces.spans[turn.number]) != [span])
    return {memory.number: memory for memory in found if memory.kind not in BOUNDARIES}
