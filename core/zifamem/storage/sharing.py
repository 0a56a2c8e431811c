"""The memories that a user's other agents share with this one. They are read where they lie, and never copied."""

from dataclasses import replace

from zifamem.records.kinds import KINDS, Kind
from zifamem.records.memories import MemoryRecord, MemoryStatus
from zifamem.storage.ledger import Ledger
from zifamem.text.terms import fold, term_set

# A shared memory's number has its pair's id above these bits, so that it can stand among another pair's records.
_NUMBER_BITS = 36


def shared_with(ledger: Ledger) -> list[MemoryRecord]:
    """Current ones that this agent doesn't already know, with nothing of the turns that they came from."""
    if not ledger.siblings:
        return []
    kinds = [Kind.AVOID, *(kind for kind, behaviour in KINDS.items() if behaviour.category in ledger.sharing)]
    known = {_gist(memory) for memory in ledger.memories.of_kinds(kinds, status=MemoryStatus.CURRENT, story=False)}
    found = []
    for sibling in ledger.siblings:
        current = sibling.memories.of_kinds(kinds, status=MemoryStatus.CURRENT)
        off_limits = [term_set(memory.value) for memory in current if memory.kind == Kind.AVOID and memory.value]
        for memory in filter(ledger.is_shared, current):
            banned = memory.kind != Kind.AVOID and any(topic <= term_set(memory.text) for topic in off_limits)
            if not banned and _gist(memory) not in known:
                known.add(_gist(memory))
                number = sibling.pair.id << _NUMBER_BITS | memory.number
                found.append(replace(memory, number=number, turn=None, links=(), source_session_id=None))
    return found


def home_of(number: int) -> tuple[int, int]:
    """A shared memory's pair, and its number there. The pair is 0 for a record of this agent's own."""
    return divmod(number, 1 << _NUMBER_BITS)


def _gist(memory: MemoryRecord) -> tuple[Kind, str]:
    return memory.kind, fold(memory.value if memory.slot and memory.value else memory.text).rstrip(".")
