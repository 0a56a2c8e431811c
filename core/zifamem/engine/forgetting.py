"""Carry out erasure to the end: the record, replays, the index and the files."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta

from zifamem.consolidation.erasure import erase, find_repeats, withdraw
from zifamem.consolidation.reconcile import remove_turns
from zifamem.engine.conversations import CONSOLIDATE
from zifamem.engine.reading import Finding
from zifamem.engine.runtime import Ids, Runtime
from zifamem.engine.vectors import EMBED
from zifamem.recall.topics import records_about
from zifamem.records.kinds import BOUNDARIES, Kind
from zifamem.records.memories import MemoryRecord, Origin
from zifamem.records.turns import ConversationTurn, Message, Speaker
from zifamem.storage import work
from zifamem.storage.ledger import Ledger, add_erased_marks
from zifamem.storage.working_set import WorkingSet
from zifamem.text.terms import term_set, terms

SCRUB, COMPACT = "scrub", "compact"
_WHOLE_STORE = 0  # in place of a pair
_COMPACT_WITHIN = timedelta(hours=1)
_LOOK_BACK = 6
_OWN = re.compile(r"\bmy\b|\bi(?:['’]?m| am| have| had| was| take)\b", re.IGNORECASE)


def replay_mark(runtime: Runtime, ids: Ids, text: str, turn_id: str = "") -> int:
    """A salted hash that recognises an erased text if it is replayed, with or without its id."""
    digest = hashlib.blake2b("\0".join([*ids, turn_id, text]).encode(), key=runtime.store_id.encode(), digest_size=6)
    return int.from_bytes(digest.digest())


def remember_erased(
    runtime: Runtime, ledger: Ledger, originals: Iterable[ConversationTurn | Message | MemoryRecord]
) -> None:
    ids = (ledger.pair.user_id, ledger.pair.agent_id)
    marks = (
        replay_mark(runtime, ids, record.text, turn_id)
        for record in originals
        for turn_id in {"", record.turn_id if isinstance(record, ConversationTurn) else ""}
        if record.text
    )
    add_erased_marks(ledger.pair.connection, marks)


def erase_records(
    runtime: Runtime,
    ledger: Ledger,
    memories: Sequence[MemoryRecord],
    turns: Sequence[ConversationTurn] = (),
    *,
    with_repeats: bool = True,
) -> None:
    """Call inside `erasing`."""
    memories = find_repeats(ledger, memories) if with_repeats else memories
    remember_erased(runtime, ledger, [*memories, *erase(ledger, memories, turns, runtime.encoder.is_common)])
    for kind in (SCRUB, EMBED, CONSOLIDATE):
        if kind in runtime.worker.handlers:
            ledger.request(kind, runtime.now())


def erase_withdrawal(runtime: Runtime, ledger: Ledger, withdrawal_id: str) -> bool:
    memories, turns = ledger.memories.find(withdrawal_id=withdrawal_id), ledger.turns.find(withdrawal_id=withdrawal_id)
    if memories or turns:
        erase_records(runtime, ledger, memories, turns)
        for turn in ledger.turns.find(withdrawal_id=withdrawal_id):
            ledger.turns.release(turn)
    return bool(memories or turns)


def erase_session(runtime: Runtime, ledger: Ledger, session_id: str) -> bool:
    turns, messages = ledger.turns.find(session_id=session_id), ledger.messages.find(session_id=session_id)
    cited = ledger.memories.with_evidence(
        [
            *ledger.memories.citing([turn.number for turn in turns]),
            *ledger.memories.find(source_session_id=session_id, turn=None),
        ]
    )
    if not (turns or messages or cited):
        return False
    remember_erased(runtime, ledger, [*turns, *messages])
    ledger.messages.delete([message.number for message in messages])
    alone = [memory for memory in cited if all(item.session_id == session_id for item in memory.evidence)]
    erase_records(runtime, ledger, alone, with_repeats=False)
    remove_turns(ledger, ledger.turns.find(session_id=session_id))
    return True


def erase_pair(runtime: Runtime, ledger: Ledger) -> None:
    remember_erased(
        runtime, ledger, [*ledger.turns.find(), *ledger.messages.find(), *ledger.memories.find(origin=Origin.APP)]
    )
    ledger.erase_all()
    ledger.request(SCRUB, runtime.now())


@contextmanager
def erasing(runtime: Runtime, pairs: list[Ids], *, create: bool = False) -> Iterator[dict[Ids, Ledger]]:
    """A write that, if it erased anything, returns only once the files and the index are clear too."""
    with runtime.write_many(pairs, create=create) as ledgers:
        yield ledgers
    if any(SCRUB in ledger.requested for ledger in ledgers.values()):
        # Whatever fails here stays in the table of pending work.
        kinds = [EMBED, SCRUB, *([runtime.index.job] if runtime.index and runtime.index.is_attached else [])]
        runtime.worker.finish(kinds, [ledger.pair.id for ledger in ledgers.values()])


def scrub(runtime: Runtime, pair: int) -> datetime | None:
    if not runtime.database.scrub(thorough=pair == _WHOLE_STORE):
        # Rewriting a large file holds up every writer, so one pass serves all of an hour's erasures.
        with runtime.database.transaction(write=True) as connection:
            work.request(connection, COMPACT, _WHOLE_STORE, runtime.now() + _COMPACT_WITHIN)
    return None


def honour_request(runtime: Runtime, ledger: Ledger, turn: ConversationTurn, request: Finding) -> str | None:
    """Withdraw what the user asked to have forgotten, and the request too. Returns the withdrawal's id."""
    if request.claim.value:
        memories, turns = _about_topic(runtime, ledger, turn, request)
    else:
        memories, turns = _just_said(ledger, turn)
    if not (memories or turns):
        return None
    return withdraw(
        ledger,
        [memory for memory in memories if memory.kind not in BOUNDARIES],
        [*turns, turn],
        is_common=runtime.encoder.is_common,
    )


def _about_topic(
    runtime: Runtime, ledger: Ledger, turn: ConversationTurn, request: Finding
) -> tuple[list[MemoryRecord], list[ConversationTurn]]:
    # The cached set can't be used: it must not see this transaction's changes before they commit.
    working_set = WorkingSet()
    working_set.refresh(ledger)
    for row in working_set.rows_of(turn.number):
        working_set.rows["present"][row] = False
    vector = None if request.search.vectors is None else request.search.vectors[0]
    memories, numbers = records_about(working_set, request.claim.value, vector, runtime.vectors.calibration)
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
