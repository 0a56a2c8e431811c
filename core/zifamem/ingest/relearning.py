"""Read a pair's stored turns again with today's extractor, keeping all that a person or the app decided."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from zifamem.embedding.encoder import Encoder
from zifamem.facts.reconcile import reinstate
from zifamem.facts.unlearning import delete_derived, delete_with_derived
from zifamem.ingest.conversations import wrap_up
from zifamem.ingest.heirs import as_heir, by_turn, sharing_words
from zifamem.ingest.incoming import in_context
from zifamem.ingest.learning import Learner
from zifamem.ingest.reading import Reader, Reading
from zifamem.privacy.consent import Gate
from zifamem.records.inputs import Ids
from zifamem.records.memories import MemoryRecord, Origin
from zifamem.records.turns import Conversation, ConversationTurn, Speaker
from zifamem.storage.ledger import Ledger
from zifamem.storage.ledgers import Ledgers
from zifamem.storage.vectors import Vectors
from zifamem.storage.work import Job


@dataclass(frozen=True, slots=True)
class Relearned:
    turns: int = 0  # read again
    before: int = 0  # memories that had been learned from them
    after: int = 0  # memories that stand in their place
    kept: int = 0  # memories that were left as they were


class Relearner:
    def __init__(
        self,
        ledgers: Ledgers,
        reader: Reader,
        learner: Learner,
        encoder: Encoder,
        vectors: Vectors,
        gate: Gate,
    ) -> None:
        self._ledgers = ledgers
        self._reader = reader
        self._learner = learner
        self._encoder = encoder
        self._vectors = vectors
        self._gate = gate

    def relearn(self, ids: Ids) -> Relearned:
        """The slow reading holds no lock. Then one transaction swaps the memories, so a kill loses nothing."""
        while True:
            with self._ledgers.read(ids) as ledger:
                if ledger.pair.paused or not ledger.pair.id:
                    return Relearned()
                turns = ledger.turns.find()
            readable = readable_turns(turns)
            readings = self._reader.read([new for new in in_context(turns) if new.turn.number in readable])
            with self._ledgers.write(ids, create=False) as ledger:
                # If a turn was erased, withdrawn or edited meanwhile, the readings may hold its old words.
                if not ledger.pair.paused and ledger.turns.get([turn.number for turn in turns]) == turns:
                    return self._swap(ledger, turns, readings)

    def _swap(self, ledger: Ledger, everything: Sequence[ConversationTurn], readings: Sequence[Reading]) -> Relearned:
        turns = [reading.turn for reading in readings]
        learned = [memory for memory in ledger.memories.find() if memory.origin is not Origin.CONSOLIDATION]
        by_llm = _read_by_llm(everything, ledger.conversations.find())
        stale = _replaceable(
            ledger.memories.with_evidence(learned), [turn for turn in turns if turn.number not in by_llm]
        )
        gone = {memory.memory_id for memory in stale}
        kept = [memory for memory in learned if memory.memory_id not in gone]
        delete_derived(ledger, [turn.number for turn in turns])
        delete_with_derived(ledger, [memory.number for memory in stale])
        for memory in kept:
            if memory.replaced_by in gone:
                reinstate(ledger, self._encoder, memory)

        decided, forebears = by_turn(kept), by_turn(stale)
        in_story: dict[int, bool] = defaultdict(bool)
        read = {reading.turn.number: reading for reading in readings}
        for turn in everything:
            if not (reading := read.get(turn.number)):
                in_story[turn.conversation] = turn.story
                continue
            if (turn.telling, turn.emotion) != (reading.turn.telling, reading.turn.emotion):
                turn = replace(turn, telling=reading.turn.telling, emotion=reading.turn.emotion)
                ledger.turns.save(turn, self._vectors.storable(ledger, reading.search))
            if turn.number in by_llm:
                in_story[turn.conversation] = turn.story
                continue
            findings = [
                as_heir(found, forebears[turn.number], gone)
                for found in reading.findings
                if not found.memory
                or not (sharing_words(found, decided[turn.number]) or self._gate.refusal(ledger.pair, found.memory))
            ]
            in_story[turn.conversation] = self._learner.learn_again(
                ledger, turn, findings, in_story=in_story[turn.conversation]
            )
        for conversation in ledger.conversations.find():
            conversation = replace(conversation, in_story=in_story[conversation.number])
            if conversation.set_aside:
                conversation = replace(conversation, refined_to=conversation.set_aside[0][0] - 1, set_aside=[])
                ledger.request(Job.REFINE)
            ledger.conversations.save(wrap_up(ledger, conversation) if conversation.closed else conversation)
        ledger.pair.consolidated_to = 0
        ledger.request(Job.CONSOLIDATE)
        after = sum(memory.origin is not Origin.CONSOLIDATION for memory in ledger.memories.find()) - len(kept)
        return Relearned(len(turns), len(stale), after, len(kept))


def readable_turns(turns: Sequence[ConversationTurn]) -> set[int]:
    """Not those that were withdrawn or partly erased, nor the replies to them: they could bring the fact back."""
    answered: dict[str, bool] = {}
    numbers = set()
    for turn in turns:
        whole = not (turn.withdrawal_id or turn.redacted)
        if turn.speaker is Speaker.USER:
            answered[turn.session_id] = whole
        if whole and answered.get(turn.session_id, True):
            numbers.add(turn.number)
    return numbers


def _read_by_llm(turns: Sequence[ConversationTurn], conversations: Sequence[Conversation]) -> set[int]:
    """The turns on which the LLM has had the last word."""
    read = {conversation.number: conversation for conversation in conversations if conversation.read_from}
    return {
        turn.number
        for turn in turns
        if (within := read.get(turn.conversation))
        and within.read_from <= turn.number <= within.refined_to
        and not any(first <= turn.number <= last for first, last, _ in within.set_aside)
    }


def _replaceable(memories: Sequence[MemoryRecord], turns: Sequence[ConversationTurn]) -> list[MemoryRecord]:
    """Those that the extractor made from these turns alone, and on which no one has passed a verdict."""
    numbers = {turn.number for turn in turns}
    own = [
        memory
        for memory in memories
        if memory.origin is Origin.LOCAL
        and not (memory.pinned or memory.withdrawal_id)
        and memory.evidence
        and all(item.turn in numbers for item in memory.evidence)
    ]
    # One that was corrected, or replaced by something since erased, must not come back as current.
    read_again = {None, *(memory.memory_id for memory in own), *(turn.turn_id for turn in turns)}
    return [memory for memory in own if memory.replaced_by in read_again]
