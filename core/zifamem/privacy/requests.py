"""Act on a wish to forget that was said in chat: find what it refers to, and withdraw that."""

import re

import numpy as np

from zifamem.embedding.encoder import Encoder, Floats
from zifamem.embedding.space import Calibration
from zifamem.privacy.withdrawal import withdraw
from zifamem.recall.boundaries import mentions, topic_terms
from zifamem.records.kinds import BOUNDARIES, KIND_CODES, Kind
from zifamem.records.memories import MemoryRecord
from zifamem.records.turns import ConversationTurn, Speaker
from zifamem.storage.ledger import Ledger
from zifamem.storage.working_set import TURN, WorkingSet
from zifamem.text.terms import term_set, terms
from zifamem.text.topics import EVERYTHING, FIELDS, topic_words

_SAME_TOPIC, _LIKELY = 0.5, 0.3
_ASKING = term_set(
    "name told tell said say mentioned mention shared know stored info information details part bit earlier"
)
_LOOK_BACK, _TOPICS_TRIED = 6, 3
_OWN = re.compile(r"\bmy\b|\bi(?:['’]?m| am| have| had| was| take)\b", re.IGNORECASE)


def honour_request(
    ledger: Ledger,
    turn: ConversationTurn,
    topic: str,
    vector: Floats | None,
    calibration: Calibration,
    encoder: Encoder,
) -> str | None:
    """Withdraw what the user asked to have forgotten, and the request too. Returns the withdrawal's id."""
    if topic:
        memories, turns = _about_topic(ledger, turn, topic, vector, calibration)
    else:
        memories, turns = _just_said(ledger, turn)
        if not memories and turns == [turn]:
            memories, turns = _named_beside(ledger, turn, calibration)
    if not (memories or turns):
        return None
    return withdraw(
        ledger,
        [memory for memory in memories if memory.kind not in BOUNDARIES],
        [*turns, turn],
        encoder=encoder,
    )


def last_said(ledger: Ledger, turn: ConversationTurn) -> ConversationTurn | None:
    """What "that" points at: the user's last turn of any substance in this conversation."""
    for earlier in ledger.turns.before(turn, limit=_LOOK_BACK):
        if (
            earlier.speaker is Speaker.USER
            and earlier.eligible
            and (terms(earlier.text) or ledger.memories.citing([earlier.number]))
        ):
            return None if earlier.withdrawal_id or earlier.conversation != turn.conversation else earlier
    return None


def _just_said(ledger: Ledger, turn: ConversationTurn) -> tuple[list[MemoryRecord], list[ConversationTurn]]:
    if in_same_turn := ledger.memories.citing([turn.number]):
        return in_same_turn, []
    said = last_said(ledger, turn)
    return (ledger.memories.citing([said.number]), [said]) if said else ([], [turn])


def _named_beside(
    ledger: Ledger, turn: ConversationTurn, calibration: Calibration
) -> tuple[list[MemoryRecord], list[ConversationTurn]]:
    """With nothing just said, "erase it" means the first thing in its own message that was spoken of before."""
    for topic in topic_words(turn.text)[:_TOPICS_TRIED]:
        memories, turns = _about_topic(ledger, turn, topic, None, calibration)
        if memories or turns:
            return memories, turns
    return [], [turn]


def _about_topic(
    ledger: Ledger, turn: ConversationTurn, topic: str, vector: Floats | None, calibration: Calibration
) -> tuple[list[MemoryRecord], list[ConversationTurn]]:
    # The cached set can't be used: it must not see this transaction's changes before they commit.
    working_set = WorkingSet()
    working_set.refresh(ledger)
    for row in working_set.rows_of(turn.number):
        working_set.rows["present"][row] = False
    memories, numbers = _records_about(working_set, topic, vector, calibration)
    found, turns = ledger.memories.get(memories), ledger.turns.get(numbers)
    # "Forget that I have diabetes" is not about the sister who has it too.
    others = [
        memory
        for memory in found
        if memory.kind in (Kind.PERSON, Kind.PET)
        and not any(term_set(f"{who.relation} {who.name}") & term_set(turn.text) for who in memory.entities)
    ]
    if len(others) < len(found) and _OWN.search(turn.text):
        theirs = {memory.turn for memory in others} - {memory.turn for memory in found if memory not in others}
        found, turns = (
            [memory for memory in found if memory not in others],
            [said for said in turns if said.number not in theirs],
        )
    # What was learned from a turn on the topic is on it too, unless a memory pins down which part of the turn is meant.
    pinned_down = {item.turn for memory in ledger.memories.with_evidence(found) for item in memory.evidence}
    found += ledger.memories.citing([turn.number for turn in turns if turn.number not in pinned_down])
    return [memory for memory in found if memory.said_at <= turn.created_at], turns


def _records_about(
    working_set: WorkingSet, topic: str, vector: Floats | None, calibration: Calibration
) -> tuple[set[int], set[int]]:
    """The numbers of the memories, and of the turns, on the topic."""
    table = working_set.rows
    stems = topic_terms(topic) - _ASKING
    similarity = np.zeros(len(table), np.float32)
    if vector is not None and working_set.vectors.shape[1] == len(vector):
        similarity = calibration.similarity(working_set.vectors @ vector) * table["embedded"]
    kinds = [
        KIND_CODES[kind] for pattern, kinds in FIELDS.items() if re.search(pattern, topic.lower()) for kind in kinds
    ]
    found = np.isin(table["kind"], kinds) & table["present"]
    if re.search(EVERYTHING, topic.lower()):
        found = table["present"].copy()
    elif not found.any():
        named = mentions(working_set, stems) & table["present"]
        # A name or an exact word settles it. Meaning is the fallback, for "my medication" and the like.
        found = (
            named
            if named.any()
            else table["present"]
            & (similarity >= min(_SAME_TOPIC, max(_LIKELY, similarity[table["present"]].max(initial=0) - 0.05)))
        )
    is_turn = table["kind"] == TURN
    return set(table["number"][found & ~is_turn].tolist()), set(table["number"][found & is_turn].tolist())
