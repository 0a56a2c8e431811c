"""Put the LLM's reading of some turns in place of the local model's. What a person or the app decided stays."""

from collections.abc import Sequence
from dataclasses import replace

from zifamem.affect.strength import repeated
from zifamem.embedding.encoder import Encoder
from zifamem.extraction.grounding import find_quote
from zifamem.extraction.llm_answer import Answer, Change, Proposal
from zifamem.extraction.llm_request import Action, Chunk, shown_text
from zifamem.facts.comparison import ONE_AT_A_TIME, key_terms, slot_of
from zifamem.facts.reconcile import never_true, supersede
from zifamem.facts.unlearning import delete_with_derived
from zifamem.ingest.heirs import as_heir, by_turn, sharing_words
from zifamem.ingest.reading import Finding, finding_of
from zifamem.privacy.consent import Gate
from zifamem.privacy.erasure import erase_traces
from zifamem.privacy.requests import withdraw_asked
from zifamem.privacy.traces import Tracer
from zifamem.privacy.withdrawal import restore_withdrawn
from zifamem.records.kinds import BOUNDARIES, MemoryCategory
from zifamem.records.memories import MemoryRecord, MemoryStatus, Origin
from zifamem.records.turns import ConversationTurn, Speaker
from zifamem.storage.ledger import Ledger
from zifamem.storage.rows import Pair
from zifamem.storage.vectors import Vectors
from zifamem.text.segments import sentence_spans
from zifamem.text.terms import fold, holds_words


def provisional(ledger: Ledger, turns: Sequence[ConversationTurn]) -> list[MemoryRecord]:
    """The local memories that were first made from these words, and on which no one has passed a verdict."""
    read = {turn.number: len(shown_text(turn)) for turn in turns if turn.speaker is Speaker.USER}
    own = [
        memory
        for memory in ledger.memories.with_evidence(ledger.memories.citing(read))
        if memory.origin is Origin.LOCAL
        and not (memory.pinned or memory.withdrawal_id)
        and memory.evidence[0].end <= read.get(memory.evidence[0].turn, 0)
    ]
    ends = {memory.replaced_by for memory in own if memory.replaced_by}
    by_local = {memory.memory_id for memory in ledger.memories.with_ids(ends) if memory.origin is Origin.LOCAL}
    # One that was corrected, or replaced by something since erased, must not come back as current.
    return [
        memory
        for memory in own
        if memory.replaced_by is None or memory.replaced_by in by_local or ledger.turns.last(turn_id=memory.replaced_by)
    ]


class Overruler:
    def __init__(self, encoder: Encoder, vectors: Vectors, gate: Gate) -> None:
        self._encoder, self._vectors, self._gate = encoder, vectors, gate

    def findings(self, answer: Answer, pair: Pair) -> list[Finding]:
        """One for each proposal. This is slow, so hold no lock."""
        found = [finding_of(proposal.claim, proposal.turn, Origin.LLM) for proposal in answer.proposals]
        allowed = [at for at, one in enumerate(found) if not self._is_refused(answer.proposals[at], one, pair)]
        for at, search in zip(allowed, self._vectors.try_embed([found[at].search for at in allowed]), strict=True):
            found[at] = replace(found[at], search=search)
        return found

    def allowed_recap(self, answer: Answer, pair: Pair) -> str:
        findings = (finding_of(proposal.claim, proposal.turn, Origin.LLM) for proposal in answer.proposals)
        refused = any(self._is_refused(*both, pair) for both in zip(answer.proposals, findings, strict=True))
        return "" if refused else self._gate.cleared(answer.summary, self._gate.blocked(pair))

    def apply(self, ledger: Ledger, chunk: Chunk, answer: Answer, findings: Sequence[Finding]) -> None:
        turns = ledger.turns.get([turn.number for turn in chunk.turns])
        stale = [
            memory
            for memory in provisional(ledger, turns)
            if not (memory.story and memory.evidence[0].turn in answer.fiction)
        ]
        unclaimed, forebears = {memory.memory_id for memory in stale}, by_turn(stale)
        undone = {*unclaimed, *(turn.turn_id for turn in turns)}
        delete_with_derived(ledger, [memory.number for memory in stale])
        for displaced in ledger.memories.referring_to(undone):
            if displaced.replaced_by in undone:
                _bring_back(ledger, displaced)
        _mark_fiction(ledger, turns, answer)
        staying = ledger.memories.with_evidence(ledger.memories.citing([turn.number for turn in turns]))
        decided = by_turn([memory for memory in staying if not memory.story])

        named = {f"k{at}": memory.number for at, memory in enumerate(chunk.known, 1)}
        refused = []
        for proposal, found in sorted(
            zip(answer.proposals, findings, strict=True), key=lambda both: both[0].turn.number
        ):
            turn = proposal.turn.number
            if self._is_refused(proposal, found, ledger.pair):
                refused.append(proposal)
            elif standing := [memory for memory in sharing_words(found, decided[turn]) if _is_settled(memory, found)]:
                named[proposal.key] = standing[0].number
            else:
                named[proposal.key] = self._add(ledger, as_heir(found, forebears[turn], unclaimed), turn, stale, undone)
        for change in sorted(answer.changes, key=lambda change: change.action is Action.FORGET):
            self._change(ledger, change, ledger.memories.get([named[key] for key in change.keys if key in named]))
        self._erase(ledger, refused)

    def _is_refused(self, proposal: Proposal, found: Finding, pair: Pair) -> bool:
        blocked = self._gate.blocked(pair) if proposal.claim.kind not in BOUNDARIES else frozenset()
        of_people = any(entity.relation != "place" for entity in proposal.claim.entities)
        return (
            (proposal.health and MemoryCategory.HEALTH in blocked)
            or (of_people and MemoryCategory.PEOPLE in blocked)
            or bool(found.memory and self._gate.refusal(pair, found.memory))
        )

    def _add(self, ledger: Ledger, found: Finding, turn: int, stale: Sequence[MemoryRecord], undone: set[str]) -> int:
        assert found.memory
        draft = replace(found.memory, turn=turn, slot=slot_of(found.memory))
        cited = [(turn, found.claim.start, found.claim.end)]
        rivals = [
            memory
            for memory in ledger.memories.find(kind=draft.kind, status=MemoryStatus.CURRENT, story=False, limit=200)
            if memory.text == draft.text or (draft.kind in ONE_AT_A_TIME and draft.value and memory.value)
        ]
        for twin in rivals:
            if twin.origin is not Origin.LOCAL and key_terms(twin) == key_terms(draft):
                ledger.memories.cite(twin.number, cited)
                return twin.number
        memory = ledger.memories.add(draft, self._vectors.storable(ledger, found.search))
        ledger.memories.cite(memory.number, cited)
        # What the local model made of later turns holds until the LLM reads those.
        for old in stale:
            if old.memory_id == memory.memory_id and old.replaced_by and old.replaced_by not in undone:
                memory = supersede(
                    ledger,
                    memory,
                    old.replaced_by,
                    never_true(memory) if old.retracted else old.valid_until or old.said_at,
                )
        for rival in rivals:
            if (rival.said_at, rival.turn or 0) <= (memory.said_at, turn):
                if not rival.pinned or key_terms(rival) != key_terms(memory):
                    supersede(ledger, rival, memory.memory_id, memory.said_at)
            elif memory.status is MemoryStatus.CURRENT:
                memory = supersede(ledger, memory, rival.memory_id, rival.said_at)
        return memory.number

    def _change(self, ledger: Ledger, change: Change, memories: Sequence[MemoryRecord]) -> None:
        turn = change.turn
        memories = [memory for memory in memories if memory.created_at <= turn.created_at]
        if change.action is Action.FORGET:
            told = change.turns if memories or change.turns else _naming(ledger, change)
            said = {one.number: [(0, len(one.text))] for one in told}
            memories = memories or [
                memory for memory in ledger.memories.citing(said) if fold(change.topic) in fold(memory.text)
            ]
            for memory in ledger.memories.with_evidence(ledger.memories.citing(said)):
                for item in memory.evidence:  # a turn that made memories goes only as far as those do
                    said.pop(item.turn, None)
            sentence = next(span for span in sentence_spans(turn.text) if span[1] > change.span[0])
            asked = (min(sentence[0], change.span[0]), max(sentence[1], change.span[1]))
            for hold in ledger.holds.on([turn.number]):  # the local model saw the request too, and found nothing
                restore_withdrawn(ledger, hold.withdrawal_id, self._encoder)
            withdraw_asked(ledger, turn, asked, memories, said, Tracer(self._encoder))
            return
        own = [memory for memory in ledger.memories.citing([turn.number]) if memory.status is MemoryStatus.CURRENT]
        for memory in memories:
            by = next(
                (new.memory_id for new in own if new.number != memory.number and new.category is memory.category),
                turn.turn_id,
            )
            if memory.withdrawal_id or (memory.origin is Origin.APP and memory.said_at > turn.created_at):
                continue
            if change.action is Action.REPEATED:
                ledger.memories.cite(memory.number, [(turn.number, *change.span)])
                if memory.said_at < turn.created_at and not memory.replaced_by:
                    ledger.memories.save(
                        replace(
                            repeated(memory, memory.importance, turn.created_at),
                            said_at=turn.created_at,
                            turn=turn.number,
                        )
                    )
            elif memory.pinned and memory.kind not in BOUNDARIES:
                continue
            elif change.action is Action.UNTRUE:
                supersede(ledger, memory, memory.replaced_by or by, never_true(memory))
                for displaced in ledger.memories.referring_to([memory.memory_id]):
                    if displaced.replaced_by == memory.memory_id and not displaced.retracted:
                        _pass_on(ledger, displaced, memory)
            elif memory.status is MemoryStatus.CURRENT or (memory.valid_until or turn.created_at) > turn.created_at:
                supersede(ledger, memory, by, turn.created_at)

    def _erase(self, ledger: Ledger, refused: Sequence[Proposal]) -> None:
        """Blocked words that the local model could not read."""
        said: dict[int, list[tuple[int, int]]] = {}
        for proposal in refused:
            start, end = proposal.claim.start, proposal.claim.end
            sentences = [span for span in sentence_spans(proposal.turn.text) if span[0] < end and start < span[1]]
            said.setdefault(proposal.turn.number, []).extend(sentences)
        if said:
            erase_traces(ledger, Tracer(self._encoder).trace(ledger, [], said))


def _naming(ledger: Ledger, change: Change) -> list[ConversationTurn]:
    """The earlier turns that hold a request's topic, which the LLM was not shown."""
    if len(change.topic) < 2 or not find_quote(change.turn.text, change.topic):
        return []
    earlier = (turn for turn in ledger.turns.find(speaker=Speaker.USER) if turn.number < change.turn.number)
    return [turn for turn in earlier if holds_words(turn.text, change.topic)]


def _is_settled(memory: MemoryRecord, found: Finding) -> bool:
    """Whether this memory of the same words already stands for the claim, or for what someone made of it."""
    return memory.origin is not Origin.LLM or memory.kind == found.claim.kind


def _bring_back(ledger: Ledger, memory: MemoryRecord) -> None:
    status = MemoryStatus.WITHDRAWN if memory.withdrawal_id else MemoryStatus.CURRENT
    ledger.memories.save(replace(memory, status=status, valid_until=None, replaced_by=None))


def _pass_on(ledger: Ledger, displaced: MemoryRecord, mistake: MemoryRecord) -> None:
    """What a mistake displaced comes back, unless the right value has taken the mistake's place."""
    if mistake.replaced_by:
        ledger.memories.save(replace(displaced, replaced_by=mistake.replaced_by))
    else:
        _bring_back(ledger, displaced)


def _mark_fiction(ledger: Ledger, turns: Sequence[ConversationTurn], answer: Answer) -> None:
    """A reply is part of a story if what it answers is."""
    story = turns[0].story
    for turn in turns:
        story = turn.number in answer.fiction if turn.speaker is Speaker.USER else story
        if turn.story != story:
            ledger.turns.change(turn.number, story=story)
