"""A lead-in quotes another sentence, often from another turn. It lasts only as long as those words do."""

from collections.abc import Collection, Sequence

from zifamem.facts.unlearning import reword, without_words
from zifamem.records.memories import MemoryRecord
from zifamem.records.turns import LEAD_IN_TURNS, ConversationTurn
from zifamem.storage.ledger import Ledger


def leaning_on(ledger: Ledger, turns: Sequence[ConversationTurn]) -> list[tuple[MemoryRecord, ConversationTurn]]:
    """Each memory whose lead-in is in one of these turns, with that turn."""
    found = []
    for turn in turns:
        later = ledger.turns.after(turn.number, limit=LEAD_IN_TURNS, session_id=turn.session_id)
        citing = ledger.memories.citing([turn.number, *(following.number for following in later)])
        found += [(memory, turn) for memory in citing if memory.lead_in and memory.lead_in in turn.text]
    return found


def drop_lead_ins(ledger: Ledger, turns: Sequence[ConversationTurn], remaining: Collection[str] = ()) -> None:
    """Call with turns as they were before a change. `remaining` are their texts after it."""
    for number in {memory.number for memory, _ in leaning_on(ledger, turns)}:
        for memory in ledger.memories.get([number]):
            if not any(memory.lead_in in text for text in remaining):
                reword(ledger, memory, memory.words)


def with_checked_lead_in(ledger: Ledger, draft: MemoryRecord, turn: ConversationTurn) -> MemoryRecord:
    """The draft, less a lead-in that was blocked, withdrawn or erased since the turn was read."""
    if not draft.lead_in or draft.lead_in in turn.text:
        return draft
    earlier = ledger.turns.before(turn, limit=LEAD_IN_TURNS)
    stands = any(draft.lead_in in said.text and not said.withdrawal_id for said in earlier)
    return draft if stands else without_words(draft, draft.words)
