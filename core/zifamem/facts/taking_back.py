"""Act on words that make no memory of their own: a denial or correction, and the lifting of a boundary."""

from zifamem.embedding.encoder import Encoder
from zifamem.facts.comparison import RIVAL_SLOTS, is_guarded, subject_terms
from zifamem.facts.judge import judge
from zifamem.facts.reconcile import retract, supersede
from zifamem.records.kinds import BOUNDARIES, Kind
from zifamem.records.memories import Claim, MemoryRecord, MemoryStatus, Origin
from zifamem.records.turns import LEAD_IN_TURNS, ConversationTurn, Speaker
from zifamem.storage.ledger import Ledger
from zifamem.text.terms import term_set, terms

_SUSPECTS = 6
_LIKELY, _SURE = 0.5, 0.8


def take_back(ledger: Ledger, encoder: Encoder, correction: Claim, turn: ConversationTurn) -> None:
    """Retract what the correction is aimed at. Call once the turn's own memories, which put it right, are stored."""
    own = [memory for memory in ledger.memories.citing([turn.number]) if memory.turn == turn.number]
    named = term_set(correction.text)
    earlier = [
        said for said in ledger.turns.before(turn, limit=LEAD_IN_TURNS) if said.conversation == turn.conversation
    ]
    just_now = {said.number for said in earlier}
    judged = [
        (judge(memory.text, correction.text, encoder), memory)
        for memory in _suspects(ledger, correction, turn, earlier, own)
    ]
    judged.sort(key=lambda found: found[0].retracts, reverse=True)
    for place, (odds, memory) in enumerate(judged):
        # A correction that gives another name, job or city for one given just now needs no second opinion.
        rival = next((new for new in own if new.slot and new.slot == memory.slot and new.kind != Kind.DIET), None)
        if rival and memory.turn in just_now and not subject_terms(rival) & subject_terms(memory):
            retract(ledger, encoder, memory, rival.memory_id)
            continue
        # "Only joking" fits anything, so it takes just one memory. Any other must be named.
        if place and not subject_terms(memory) & named:
            continue
        if odds.untrue < (_SURE if place or memory.kind == Kind.HEALTH else _LIKELY):
            continue
        right = next((new.memory_id for new in own if new.category is memory.category), turn.turn_id)
        if odds.retracts >= odds.replaces / 2:
            retract(ledger, encoder, memory, right)
        elif memory.status is MemoryStatus.CURRENT and odds.untrue >= _SURE:
            supersede(ledger, memory, right, turn.created_at)
    for sibling in ledger.siblings if not turn.story else ():
        for memory in sibling.memories.related((), named, _SUSPECTS):
            suspect = memory.status is MemoryStatus.CURRENT and ledger.is_shared(memory) and not is_guarded(memory)
            if (
                suspect
                and subject_terms(memory) & named
                and judge(memory.text, correction.text, encoder).untrue >= _SURE
            ):
                retract(sibling, encoder, memory, turn.turn_id)


def lift_boundary(ledger: Ledger, encoder: Encoder, request: Claim, turn: ConversationTurn) -> None:
    """Lift the one boundary that the request is about."""
    owners = {one.pair.agent_id: one for one in (ledger, *ledger.siblings)}
    held = [
        boundary
        for owner in owners.values()
        for boundary in owner.memories.of_kinds(BOUNDARIES, status=MemoryStatus.CURRENT)
        if owner is ledger or ledger.is_shared(boundary)
    ]
    topic = term_set(request.value or request.text)

    def fit(boundary: MemoryRecord) -> tuple[float, float]:
        theirs = subject_terms(boundary)
        shared = len(topic & theirs) / len(topic | theirs)
        return shared, judge(boundary.text, request.text, encoder).untrue

    fits = [(fit(boundary), boundary) for boundary in held if boundary.said_at <= turn.created_at]
    best = max((found for found, _ in fits), key=sum, default=(0, 0))
    for (shared, odds), boundary in fits:
        agreed = (shared, odds) == best and odds >= (_LIKELY if shared else _SURE)
        if agreed or (shared == 1 and request.confidence >= _SURE):
            supersede(owners[boundary.agent_id], boundary, turn.turn_id, turn.created_at)


def _suspects(
    ledger: Ledger, correction: Claim, turn: ConversationTurn, earlier: list[ConversationTurn], own: list[MemoryRecord]
) -> list[MemoryRecord]:
    """What the correction names or has just replaced, then what was just said or used, latest first."""
    reply = [said for said in earlier[:1] if said.speaker is Speaker.AGENT]
    named = terms(" ".join([correction.text, *(said.text for said in reply)]))
    slots = [slot for memory in own for slot in RIVAL_SLOTS.get(memory.kind, ())]
    just_said = ledger.memories.citing([said.number for said in earlier])
    found = [
        *(
            memory
            for memory in ledger.memories.related(slots, named, 2 * _SUSPECTS)[::-1]
            if memory.slot in slots or subject_terms(memory) & {*named}
        ),
        *just_said[::-1],
    ]
    replaced = {memory.memory_id for memory in own}
    return [
        memory
        for memory in {memory.number: memory for memory in found}.values()
        if (memory.status is MemoryStatus.CURRENT or (memory.replaced_by in replaced and not memory.withdrawal_id))
        and memory.memory_id not in replaced
        and memory.said_at <= turn.created_at
        and (memory.owner, memory.story) == (Speaker.USER, turn.story)
        and memory.origin is not Origin.CONSOLIDATION
        and not is_guarded(memory)
    ][:_SUSPECTS]
