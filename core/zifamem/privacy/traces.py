"""Work out all that goes with a forgotten fact, by where it was said and what came of it. Nothing is changed here."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from zifamem.embedding.encoder import Encoder, dots
from zifamem.facts.comparison import is_repeat
from zifamem.privacy.copies import Copies
from zifamem.privacy.redaction import with_joint
from zifamem.privacy.replies import reply_spans
from zifamem.privacy.sieve import Fact, Sieve, roots_of
from zifamem.records.kinds import BOUNDARIES, ENDINGS, Kind
from zifamem.records.memories import MemoryRecord, Origin
from zifamem.records.quotes import is_reply
from zifamem.records.turns import LEAD_IN_TURNS, Conversation, ConversationTurn, Message, Speaker
from zifamem.storage.ledger import Ledger
from zifamem.storage.sharing import home_of
from zifamem.storage.working_set import TURN, WorkingSet
from zifamem.text.segments import Span, without
from zifamem.text.terms import term_set

Spans = Mapping[int, Sequence[Span]]  # by turn

_SOON_TURNS = 40  # for the rest of a conversation, the agent may come back to what it was told there
_ALIKE_TURNS, _ALIKE_COSINE = 8, 0.55
_FEW_FACTS = 12


@dataclass(slots=True)
class Traces:
    memories: dict[int, MemoryRecord] = field(default_factory=dict)
    spans: dict[int, list[Span]] = field(default_factory=lambda: defaultdict(list))
    # Other records that hold its words, as they would be without them. A turn's text is left to `spans`.
    turns: list[ConversationTurn] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    conversations: list[Conversation] = field(default_factory=list)
    tagged: list[MemoryRecord] = field(default_factory=list)  # in their metadata
    elsewhere: dict[str, "Traces"] = field(default_factory=dict)  # by agent, for a fact that agents share

    def with_siblings(self, ledger: Ledger) -> Iterator[tuple[Ledger, "Traces"]]:
        for sibling in ledger.siblings:
            if (theirs := self.elsewhere.get(sibling.pair.agent_id)) and theirs != Traces():
                yield sibling, theirs


class Tracer:
    """It keeps the judge's answers, so that tracing again under the write lock is quick. Make one for each erasure."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self._answers: dict[tuple[str, str], float] = {}

    def trace(
        self,
        ledger: Ledger,
        memories: Iterable[MemoryRecord],
        said: Spans | None = None,
        *,
        also: Spans | None = None,
        spare: Spans | None = None,
        session_id: str | None = None,
    ) -> Traces:
        """`said` are facts to go besides the memories, `also` words that go but lead nowhere, and `spare` must stay.

        `session_id` is of a session that is going anyway. What the user has also said elsewhere then stays.
        """
        memories = list(memories)
        shared = [memory for memory in memories if ledger.is_shared(memory)] if session_id is None else []
        traces = self._in_pair(ledger, memories, said or {}, also or {}, spare or {}, session_id)
        for sibling in ledger.siblings if shared else ():
            traces.elsewhere[sibling.pair.agent_id] = self._in_pair(sibling, shared, {}, {}, {}, None)
        return traces

    def _in_pair(
        self,
        ledger: Ledger,
        memories: Sequence[MemoryRecord],
        said: Spans,
        also: Spans,
        spare: Spans,
        session_id: str | None,
    ) -> Traces:
        everything = ledger.memories.with_evidence(ledger.memories.find())
        chosen = {home_of(memory.number)[1] for memory in memories if memory.agent_id == ledger.pair.agent_id}
        foreign = [memory for memory in memories if memory.agent_id != ledger.pair.agent_id]
        going = {memory.number: memory for memory in everything if memory.number in chosen}
        spared = _corrections(everything, {**going, **{-1 - at: memory for at, memory in enumerate(foreign)}}) | {
            memory.number
            for memory in everything
            if memory.number not in going and (memory.kind in BOUNDARIES or (session_id and memory.evidence))
        }
        turns = {turn.number: turn for turn in ledger.turns.outside(session_id)}
        search = _Search(self.encoder, self._answers, everything, turns, Traces(going), spared, spare)
        search.run(ledger, foreign, said, also, session_id)
        return search.traces


class _Search:
    def __init__(
        self,
        encoder: Encoder,
        answers: dict[tuple[str, str], float],
        memories: Sequence[MemoryRecord],
        turns: Mapping[int, ConversationTurn],
        traces: Traces,
        spared: Collection[int],
        spare: Spans,
    ) -> None:
        self._encoder, self._answers, self._turns, self.traces = encoder, answers, turns, traces
        self._others = [
            memory for memory in memories if memory.number not in spared and memory.number not in traces.memories
        ]
        self._spare: dict[int, list[Span]] = defaultdict(list, {turn: list(spans) for turn, spans in spare.items()})
        for item in (item for memory in memories if memory.number in spared for item in memory.evidence):
            self._spare[item.turn].append((item.start, item.end))
        self._staying, self._order = memories, list(turns)

    def run(
        self, ledger: Ledger, foreign: Sequence[MemoryRecord], said: Spans, also: Spans, session_id: str | None
    ) -> None:
        # A reflection is only a reading of other records, so erasing it leaves them as they are.
        sources = [memory for memory in self.traces.memories.values() if memory.origin is not Origin.CONSOLIDATION]
        facts = {memory.number: Fact.of_memory(memory, self._encoder) for memory in sources}
        for turn, spans in said.items():
            self._take(turn, spans)
        cited = {item.turn for memory in sources for item in memory.evidence}
        loose = [Fact.of_memory(memory, self._encoder) for memory in foreign]
        loose += [
            Fact.of_words(self._turns[turn].text[start:end])
            for turn, spans in self.traces.spans.items()
            if turn not in cited and self._turns[turn].speaker is Speaker.USER
            for start, end in spans
        ]
        few = len(facts) + len(loose) <= _FEW_FACTS and session_id is None
        sieve = Sieve([*facts.values(), *loose], self._encoder, self._answers, strict=not few)
        repeats = [
            other for other in self._others if few and any(is_repeat(memory, other) for memory in (*sources, *foreign))
        ]
        for memory in (*sources, *repeats):
            self._take_memory(memory)
        told = {turn: list(spans) for turn, spans in self.traces.spans.items()}
        for turn, spans in (*reply_spans(list(self._turns.values()), told, self._encoder).items(), *also.items()):
            self._take(turn, spans)
        soon_after = self._soon_after(told)
        self._take_restatements(sieve, soon_after, _alike(ledger, facts) if few else {})
        self._take_what_rests_on_them(sieve)
        copies = Copies(sieve, [memory.value for memory in (*sources, *foreign) if memory.kind == Kind.NAME])
        staying = [memory for memory in self._staying if memory.number not in self.traces.memories]
        messages = ledger.messages.outside(session_id)
        self.traces.turns = list(copies.in_turns(self._turns.values()))
        self.traces.tagged = list(copies.in_memories(staying))
        self.traces.conversations = list(copies.in_conversations(ledger.conversations.find()))
        self.traces.messages = list(copies.in_messages(messages, self._turns, self.traces.spans, told.keys()))

    def _take(self, turn: int, spans: Iterable[Span]) -> None:
        for span in spans if turn in self._turns else ():
            if pieces := without(with_joint(self._turns[turn].text, span), self._spare.get(turn, ())):
                self.traces.spans[turn] += pieces

    def _take_memory(self, memory: MemoryRecord) -> None:
        self.traces.memories[memory.number] = memory
        for item in memory.evidence if memory.origin is not Origin.CONSOLIDATION else ():
            self._take(item.turn, [(item.start, item.end)])
        # "Yes" states the fact only together with its question.
        if is_reply(memory.text) and len(term_set(memory.words)) < 2:
            for turn, span in self._lead_in_of(memory):
                self._take(turn, [span])

    def _soon_after(self, told: Spans) -> set[int]:
        left: dict[int, int] = {}
        numbers = set()
        for turn in self._turns.values():
            if turn.number in told and turn.speaker is Speaker.USER:
                left[turn.conversation] = _SOON_TURNS
            elif turn.speaker is not Speaker.USER and left.get(turn.conversation):
                left[turn.conversation] -= 1
                numbers.add(turn.number)
        return numbers

    def _take_restatements(self, sieve: Sieve, soon_after: Collection[int], alike: Mapping[int, list[Fact]]) -> None:
        promise = {number: sieve.promise(turn.text) + (number in alike) for number, turn in self._turns.items()}
        for number in sorted(filter(promise.__getitem__, promise), key=lambda number: -promise[number]):
            text, taken = self._turns[number].text, self.traces.spans.get(number, ())
            # What is already going is blanked, or it would drag the rest of its sentence along.
            for start, end in without((0, len(text)), taken):
                found = sieve.spans(text[start:end], soon_after=number in soon_after, alike=alike.get(number, ()))
                self._take(number, [(start + low, start + high) for low, high in found])

    def _take_what_rests_on_them(self, sieve: Sieve) -> None:
        subjects = frozenset[str]().union(*(fact.subject for fact in sieve.facts))
        for memory in self._others:
            if memory.number in self.traces.memories:
                continue
            if memory.origin is Origin.CONSOLIDATION and memory.value:
                goes = roots_of(term_set(memory.value)) <= subjects
            elif memory.origin is not Origin.LOCAL or not memory.evidence:
                goes = sieve.tells(memory.text) or self._is_spent(memory)
            else:
                goes = self._is_spent(memory) or self._answers_what_goes(memory, sieve)
            if goes:
                self._take_memory(memory)

    def _is_spent(self, memory: MemoryRecord) -> bool:
        """Whether no telling of it would be left with what it is about."""
        if memory.origin is Origin.CONSOLIDATION or not memory.evidence:
            return False
        if not all(item.turn in self.traces.spans for item in memory.evidence):
            return False
        for item in memory.evidence:
            text, whole = self._turns[item.turn].text, (item.start, item.end)
            left = without(whole, self.traces.spans[item.turn])
            stems = term_set(" ".join(text[start:end] for start, end in left))
            if left == [whole] or (len(stems) > 1 and term_set(memory.value) & term_set(item.quote) <= stems):
                return False
        return True

    def _answers_what_goes(self, memory: MemoryRecord, sieve: Sieve) -> bool:
        """Such as "in March", to "When is the baby due?"."""
        if not is_reply(memory.text) or self.traces.spans.keys().isdisjoint(self._before(memory)):
            return False
        gone = any(not without(span, self.traces.spans.get(turn, ())) for turn, span in self._lead_in_of(memory))
        return gone and sieve.tells(memory.text, alike=sieve.facts[:_FEW_FACTS])

    def _before(self, memory: MemoryRecord) -> list[int]:
        first = memory.evidence[0].turn if memory.evidence else 0
        at = bisect_left(self._order, first)
        return self._order[max(0, at - 3 * LEAD_IN_TURNS) : at][::-1]

    def _lead_in_of(self, memory: MemoryRecord) -> Iterator[tuple[int, Span]]:
        for number in self._before(memory):
            if (start := self._turns[number].text.find(memory.lead_in)) >= 0:
                yield number, (start, start + len(memory.lead_in))
                return


def _corrections(memories: Sequence[MemoryRecord], going: Mapping[int, MemoryRecord]) -> set[int]:
    """What has taken the place of these. "I'm off it now" is only the old fact's ending, and tells it too."""
    by_id, numbers = {memory.memory_id: memory for memory in memories}, set[int]()
    for memory in going.values():
        later = by_id.get(memory.replaced_by or "")
        while later and later.number not in numbers:
            if later.number not in going and later.kind not in ENDINGS and not is_repeat(memory, later):
                numbers.add(later.number)
                later = by_id.get(later.replaced_by or "")
            else:
                break
    return numbers


def _alike(ledger: Ledger, facts: Mapping[int, Fact]) -> dict[int, list[Fact]]:
    """The turns nearest in meaning to each memory, for restatements that share no word with it."""
    working_set, found = uncached_working_set(ledger), defaultdict(list)
    rows = np.flatnonzero(working_set.rows["kind"] == TURN)
    for number, fact in facts.items():
        cosines = dots(working_set.vectors, working_set.vectors[working_set.row_of(number)])[rows]
        for at in np.argsort(-cosines)[:_ALIKE_TURNS].tolist():
            if cosines[at] >= _ALIKE_COSINE and working_set.rows["number"][rows[at]] > number:
                found[int(working_set.rows["number"][rows[at]])].append(fact)
    return found


def uncached_working_set(ledger: Ledger) -> WorkingSet:
    """The cached one must not see a transaction's changes before they commit."""
    working_set = WorkingSet()
    working_set.refresh(ledger)
    return working_set
