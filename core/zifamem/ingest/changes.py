"""Changing a name, age, job or city takes more than first setting it, so the judge reads the whole message too.

The tagger knows which value the words give. The judge knows what was held, and whether this is a change from that.
"""

from dataclasses import replace
from datetime import timedelta

from zifamem.embedding.encoder import Encoder
from zifamem.extraction.phrasing import log_odds
from zifamem.extraction.values import clean_value
from zifamem.facts.comparison import key_terms
from zifamem.facts.judge import judge
from zifamem.facts.reconcile import ENDED_BY
from zifamem.records.kinds import Kind
from zifamem.records.memories import SURE, Claim, Entity, MemoryRecord
from zifamem.records.quotes import split_lead_in
from zifamem.records.turns import ConversationTurn, Speaker
from zifamem.storage.ledger import Ledger
from zifamem.text.secrets import mask
from zifamem.text.terms import term_set

_CHANGED, _UNCHANGED = 2.2, 1.0  # the log-odds of the two, added
_BEYOND_DOUBT = 0.95  # the judge alone can't overrule a tagger that is this sure
_AROUND = 200  # characters
_SEARCHED = 6
_ENDS = {ending: field for field, ending in ENDED_BY.items()}


def weighed(
    ledger: Ledger, encoder: Encoder, claim: Claim, turn: ConversationTurn, *, corrects: bool
) -> tuple[Claim, list[MemoryRecord]]:
    """The claim as it should be stored, and what it surely replaces. If it is no change, it is only a quote."""
    if not (field := claim.may_be):
        return claim, []
    held, value, ends = _held(ledger, _ENDS.get(field, field), turn), clean_value(field, claim.value), field in _ENDS
    if not (held and (ends or (value and not any(term_set(value) & key_terms(memory) for memory in held)))):
        return claim, []
    said = mask(turn.text)[max(0, claim.start - _AROUND) : claim.end + _AROUND]

    def odds_of_change(memory: MemoryRecord) -> float:
        odds = judge(memory.text, said, encoder)
        chance = odds.untrue if corrects or _could_become(memory, value, turn) else odds.retracts
        return log_odds(claim.confidence) / 2 - (claim.kind != field) + log_odds(chance)

    judged = [(odds_of_change(memory), memory) for memory in held]
    if replaced := [memory for odds, memory in judged if odds >= _CHANGED and not memory.pinned]:
        place = (Entity("place", value),) if field == Kind.CITY else claim.entities
        return replace(claim, kind=field, value=value, confidence=max(claim.confidence, SURE), entities=place), replaced
    is_doubted = claim.kind == field and claim.confidence < _BEYOND_DOUBT and not (corrects or ends)
    if is_doubted and all(odds < _UNCHANGED and memory.is_sure for odds, memory in judged):
        words = mask(turn.text)[claim.start : claim.end]
        is_quote = split_lead_in(claim.text)[1].startswith(words)
        return replace(claim, kind=Kind.FACT, text=claim.text if is_quote else words, entities=()), []
    return claim, []


def _held(ledger: Ledger, field: Kind, turn: ConversationTurn) -> list[MemoryRecord]:
    """The user's values for this field, with any that ended only today."""
    since = turn.created_at - timedelta(1)
    return [
        memory
        for memory in ledger.memories.related((field,), (), _SEARCHED)
        if memory.kind == field and memory.value and memory.owner is Speaker.USER
        if not (memory.story or memory.withdrawal_id) and (memory.valid_until is None or memory.valid_until > since)
        if memory.said_at <= turn.created_at and memory.turn != turn.number
    ]


def _could_become(memory: MemoryRecord, value: str, turn: ConversationTurn) -> bool:
    """An age only goes up, and with the years. Any other means that one of the two was never true."""
    if memory.kind != Kind.AGE or not memory.value.isdecimal():
        return True
    return 0 < int(value) - int(memory.value) <= (turn.created_at - memory.said_at).days / 365 + 2
