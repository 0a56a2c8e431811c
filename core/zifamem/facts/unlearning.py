"""Undo what was learned from turns, and take with a memory whatever was built on it."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from zifamem.embedding.encoder import Encoder
from zifamem.facts.reconcile import never_true, reinstate, settle
from zifamem.records.memories import Entity, MemoryRecord, MemoryStatus, Origin
from zifamem.records.turns import ConversationTurn
from zifamem.storage.ledger import Ledger
from zifamem.storage.search_data import searchable_memory
from zifamem.storage.work import Job
from zifamem.text.terms import term_set


def unlearn(ledger: Ledger, encoder: Encoder, turns: Sequence[ConversationTurn]) -> None:
    """As if these turns had never been said."""
    numbers = {turn.number for turn in turns}
    delete_derived(ledger, numbers)
    cited = ledger.memories.with_evidence(ledger.memories.citing(numbers))
    gone, kept = [], []
    for memory in cited:
        rest = [item for item in memory.evidence if item.turn not in numbers]
        if not rest and memory.origin is not Origin.APP:
            gone.append(memory.number)
            continue
        for source in {item.turn for item in memory.evidence} & numbers:
            ledger.memories.uncite(memory.number, source)
        was = memory
        if rest and memory.origin is not Origin.APP:
            memory = replace(memory, said_at=rest[-1].said_at, mentions=len({item.turn for item in rest}))
        memory = replace(memory, turn=rest[-1].turn if rest else None)
        memory = replace(memory, valid_until=never_true(memory)) if was.retracted else memory
        # Words that were quoted from a turn go with it, and the same fact in other words takes their place.
        if memory.origin is Origin.LOCAL and _holds_words_of(memory, numbers):
            reword(ledger, memory, rest[0].quote)
        else:
            ledger.memories.save(memory)
        kept.append(memory.number)
    delete_with_derived(ledger, gone)
    undone = {*(memory.memory_id for memory in cited), *(turn.turn_id for turn in turns)}
    standing = {memory.memory_id for memory in cited if memory.number in kept}
    for number in [memory.number for memory in ledger.memories.referring_to(undone)]:
        (memory,) = ledger.memories.get([number])
        if memory.resolved_by in undone:
            memory = replace(memory, resolved_by=None)
            ledger.memories.save(memory)
        if memory.replaced_by in undone and not (memory.retracted and memory.replaced_by in standing):
            reinstate(ledger, encoder, memory)
    for number in kept:
        for memory in ledger.memories.get([number]):
            if memory.status is not MemoryStatus.WITHDRAWN and not memory.retracted:
                settle(ledger, encoder, memory)


def _holds_words_of(memory: MemoryRecord, turns: Collection[int]) -> bool:
    """Whether its text has words that only these turns gave it."""
    going, staying = (
        term_set(" ".join(item.quote for item in memory.evidence if (item.turn in turns) is goes))
        for goes in (True, False)
    )
    return bool(term_set(memory.text) & going - staying) or bool(memory.lead_in and memory.evidence[0].turn in turns)


def without_words(memory: MemoryRecord, text: str) -> MemoryRecord:
    """The memory with a shorter text. What only the lost words said goes from its value and its people too."""
    lost = term_set(memory.text) - term_set(text)

    def left(phrase: str) -> str:
        return " ".join(word for word in phrase.split() if not term_set(word) & lost)

    entities = (Entity(left(entity.relation), left(entity.name)) for entity in memory.entities)
    return replace(
        memory, text=text, value=left(memory.value), entities=tuple(entity for entity in entities if entity != Entity())
    )


def reword(ledger: Ledger, memory: MemoryRecord, text: str) -> None:
    memory = without_words(memory, text)
    delete_derived(ledger, [memory.number])
    ledger.memories.save(memory, searchable_memory(memory))
    ledger.request(Job.EMBED)


def delete_with_derived(ledger: Ledger, numbers: Sequence[int]) -> None:
    """Delete memories and all that was built on them. Consolidation rebuilds what still has enough support."""
    built = [memory.number for memory in ledger.memories.citing(numbers, derived=True)]
    for episode in ledger.memories.get(
        {source for _, source in ledger.memories.sources([*numbers, *built])} - set(numbers)
    ):
        if episode.status is MemoryStatus.ARCHIVED:
            ledger.memories.save(replace(episode, status=MemoryStatus.CURRENT))
    ledger.memories.delete([*numbers, *built])


def delete_derived(ledger: Ledger, sources: Collection[int]) -> None:
    """Delete what consolidation built on these turns or memories."""
    if built := ledger.memories.citing(sources, derived=True):
        delete_with_derived(ledger, [memory.number for memory in built])
