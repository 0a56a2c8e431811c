"""Take a fact's traces out of the record for good."""

from collections.abc import Sequence
from dataclasses import replace

from zifamem.consolidation.summary import refresh_summaries
from zifamem.facts.lead_ins import drop_lead_ins
from zifamem.facts.unlearning import delete_derived, delete_with_derived, reword
from zifamem.privacy.redaction import GAP, Cut, is_blank
from zifamem.privacy.traces import Traces
from zifamem.privacy.withdrawal import release
from zifamem.records.emotion import NEUTRAL
from zifamem.records.turns import ConversationTurn
from zifamem.storage.ledger import Ledger
from zifamem.storage.search_data import UNSEARCHABLE, searchable_turn
from zifamem.storage.work import Job
from zifamem.text.segments import Span, without


def erase_traces(ledger: Ledger, traces: Traces) -> None:
    """Call in a write that waits for the scrub."""
    for sibling, theirs in traces.with_siblings(ledger):
        erase_traces(sibling, theirs)
    turns = ledger.turns.get(traces.spans)
    messages = ledger.messages.get([message.number for message in traces.messages])
    ledger.erased.add([*traces.memories.values(), *turns, *messages])
    delete_with_derived(ledger, list(traces.memories))
    for memory in traces.tagged:
        ledger.memories.change(memory.number, metadata=memory.metadata)
    for turn in traces.turns:
        ledger.turns.change(turn.number, metadata=turn.metadata, name=turn.name)
    for turn in ledger.turns.get(traces.spans):
        _cut_turn(ledger, turn, traces.spans[turn.number])
    for message in traces.messages:
        ledger.messages.save(message)
    for conversation in traces.conversations:
        ledger.conversations.save(conversation)
    refresh_summaries(ledger, {turn.conversation for turn in turns})
    ledger.mark_erasure()
    for job in (Job.SCRUB, Job.EMBED, Job.CONSOLIDATE):
        ledger.request(job)


def _cut_turn(ledger: Ledger, turn: ConversationTurn, spans: Sequence[Span]) -> None:
    cut = Cut(turn.text, spans)
    delete_derived(ledger, [turn.number])
    for memory in ledger.memories.with_evidence(ledger.memories.citing([turn.number])):
        cited, text = [(item.start, item.end) for item in memory.evidence if item.turn == turn.number], memory.text
        ledger.memories.uncite(memory.number, turn.number)
        ledger.memories.cite(memory.number, [(turn.number, *left) for span in cited for left in cut.left_of(span)])
        for start, end in (gone for span in cited for gone in without(span, without(span, spans))):
            if len((words := turn.text[start:end].strip(" .")).split()) > 1:
                text = text.replace(words, GAP)
        if text != memory.text:
            reword(ledger, memory, text)
    drop_lead_ins(ledger, [turn], [cut.text])
    after = replace(turn, text=cut.text, redacted=True)
    if is_blank(cut.text):
        ledger.turns.save(replace(after, emotion=NEUTRAL, telling=0), UNSEARCHABLE)
    else:
        ledger.turns.save(after, searchable_turn(after))
    if holds := ledger.holds.on([turn.number]):
        ledger.holds.remove(record=turn.number)
        moved = [
            replace(hold, start=start, end=end) for hold in holds for start, end in cut.left_of((hold.start, hold.end))
        ]
        ledger.holds.add(moved)
        release(ledger, [turn.number])
