"""Find the memories about a person, pet or place, under any of its names."""

from collections.abc import Sequence

from zifamem.records.memories import MemoryRecord
from zifamem.text.terms import term_set


def about_entity(memories: Sequence[MemoryRecord], entity: str) -> list[MemoryRecord]:
    """A name also finds "my sister", if she is the only sister known. A relation finds all who have it, by name."""
    wanted = term_set(entity)
    known = {
        (term_set(item.relation), term_set(item.name))
        for memory in memories
        for item in memory.entities
        if item.name and item.relation
    }
    names = {name for relation, name in known if relation == wanted}
    names |= {
        relation for relation, name in known if name == wanted and sum(other == relation for other, _ in known) == 1
    }
    aliases = [stems for stems in (wanted, *names) if stems and stems != {"place"}]
    return [memory for memory in memories if any(stems <= _terms(memory) for stems in aliases)]


def _terms(memory: MemoryRecord) -> frozenset[str]:
    return term_set(" ".join([memory.text, *(f"{item.relation} {item.name}" for item in memory.entities)]))
