"""What use and reactions do to the memories that a reply drew on."""

from collections.abc import Sequence
from datetime import datetime

from zifamem.affect.strength import nudged, rehearsed
from zifamem.consolidation.comparison import key_terms
from zifamem.consolidation.reconcile import supersede
from zifamem.records.kinds import BOUNDARIES
from zifamem.records.memories import MemoryRecord, MemoryStatus
from zifamem.records.turns import ConversationTurn
from zifamem.storage.ledger import Ledger
from zifamem.text.terms import term_set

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
            return
        # A memory that the reply didn't voice is probably not what was wrong with it.
        react(ledger, voiced or used, "wrong" if voiced else "unhelpful", turn.created_at)
        if len(voiced) == 1 and voiced[0].kind not in BOUNDARIES and voiced[0].status is MemoryStatus.CURRENT:
            for new in ledger.memories.citing([turn.number]):
                if new.category is voiced[0].category and new.number != voiced[0].number:
                    supersede(ledger, ledger.memories.get([voiced[0].number])[0], new)
                    return
