"""What use and reactions do to the memories that a reply drew on."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from zifamem.affect.strength import nudged, rehearsed
from zifamem.facts.comparison import key_terms
from zifamem.records.memories import MemoryRecord
from zifamem.records.turns import ConversationTurn
from zifamem.storage.ledger import Ledger
from zifamem.text.terms import term_set

SUPPORT_STYLES = {
    "listening": "When low, the user wants to be listened to, not advised",
    "advice": "When low, the user wants practical advice",
    "distraction": "When low, the user wants to be distracted or cheered up",
}
REACTIONS = {"helpful": 0.1, "unhelpful": -0.1, "wrong": -0.35}
_MAX_LINKS = 8


def note_use(ledger: Ledger, reply: ConversationTurn) -> None:
    """Count the use, and link the memories that were used together."""
    memories = ledger.memories.with_ids(reply.used)
    for memory in memories:
        links = dict(memory.links)
        for other in memories[:_MAX_LINKS]:
            if other is not memory:
                links[other.number] = links.pop(other.number, 0) + 1
        strongest = sorted(links.items(), key=lambda link: link[1])[-_MAX_LINKS:]
        renewed = rehearsed(memory, reply.created_at)
        ledger.memories.change(
            memory.number,
            strength=renewed.strength,
            strengthened_at=renewed.strengthened_at,
            stability=renewed.stability,
            access_count=memory.access_count + 1,
            last_accessed=reply.created_at,
            links=tuple(strongest),
        )


def react(ledger: Ledger, memories: Sequence[MemoryRecord], reaction: str, at: datetime) -> None:
    for memory in memories:
        ledger.memories.save(nudged(memory, REACTIONS[reaction], at))


def react_in_chat(ledger: Ledger, turn: ConversationTurn, *, disputes: bool) -> None:
    """The user's turn praises or disputes the reply before it."""
    for reply in ledger.turns.before(turn):
        used, said = ledger.memories.with_ids(reply.used), term_set(reply.text)
        voiced = [memory for memory in used if key_terms(memory) & said]
        if not disputes:
            react(ledger, voiced or used, "helpful", turn.created_at)
        elif voiced:
            react(ledger, voiced, "wrong", turn.created_at)
        elif not ledger.memories.citing([turn.number]):  # otherwise it puts right the user's own words
            react(ledger, used, "unhelpful", turn.created_at)


def reaction_targets(ledger: Ledger, memory_ids: Sequence[str], turn_id: str | None) -> list[str]:
    """The ids of those that exist, of these memories and the ones that this reply used."""
    reply = None if turn_id is None else ledger.turns.last(turn_id=turn_id)
    return [memory.memory_id for memory in ledger.memories.with_ids([*memory_ids, *(reply.used if reply else ())])]


def adjust_memory(
    ledger: Ledger, memory_id: str, at: datetime, *, strength_by: float = 0, pinned: bool | None = None
) -> bool:
    """Returns False if there is no such memory."""
    for memory in ledger.memories.with_ids([memory_id]):
        memory = nudged(memory, strength_by, at)
        ledger.memories.save(memory if pinned is None else replace(memory, pinned=pinned))
        return True
    return False
