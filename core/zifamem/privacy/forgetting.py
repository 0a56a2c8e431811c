"""What can be forgotten for good: a memory, a withdrawal, a turn, a session or a user. Then the files are cleared."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from zifamem.consolidation.summary import refresh_summaries
from zifamem.embedding.encoder import Encoder
from zifamem.facts.lead_ins import drop_lead_ins
from zifamem.facts.unlearning import unlearn
from zifamem.privacy.erasure import erase_traces, find_repeats
from zifamem.records.clock import Clock
from zifamem.records.memories import MemoryRecord, Origin
from zifamem.records.turns import ConversationTurn
from zifamem.storage import work
from zifamem.storage.database import Database
from zifamem.storage.ledger import Ledger, delete_user, list_pairs
from zifamem.storage.ledgers import Ledgers
from zifamem.storage.work import Job

_WHOLE_STORE = 0  # in place of a pair
_COMPACT_WITHIN = timedelta(hours=1)


def erase_memory(ledger: Ledger, memory_id: str, encoder: Encoder) -> bool:
    """If a withdrawal holds this memory alone, that is confirmed too."""
    for memory in ledger.memories.with_ids([memory_id]):
        held = ledger.memories.find(withdrawal_id=memory.withdrawal_id) if memory.withdrawal_id else []
        if memory.withdrawal_id and len(held) <= len(find_repeats(ledger, [memory], encoder)):
            return erase_withdrawal(ledger, memory.withdrawal_id, encoder)
        erase_records(ledger, [memory], encoder=encoder)
        return True
    return False


def erase_records(
    ledger: Ledger,
    memories: Sequence[MemoryRecord],
    turns: Sequence[ConversationTurn] = (),
    *,
    encoder: Encoder,
    with_repeats: bool = True,
) -> None:
    """Call in a write that waits for the scrub."""
    memories = find_repeats(ledger, memories, encoder) if with_repeats else memories
    ledger.erased.add([*memories, *erase_traces(ledger, memories, turns, encoder)])
    for job in (Job.SCRUB, Job.EMBED, Job.CONSOLIDATE):
        ledger.request(job)


def erase_withdrawal(ledger: Ledger, withdrawal_id: str, encoder: Encoder) -> bool:
    memories, turns = ledger.memories.find(withdrawal_id=withdrawal_id), ledger.turns.find(withdrawal_id=withdrawal_id)
    if memories or turns:
        erase_records(ledger, memories, turns, encoder=encoder)
        for turn in ledger.turns.find(withdrawal_id=withdrawal_id):
            ledger.turns.release(turn)
    return bool(memories or turns)


def erase_session(ledger: Ledger, session_id: str, encoder: Encoder) -> bool:
    turns, messages = ledger.turns.find(session_id=session_id), ledger.messages.find(session_id=session_id)
    cited = ledger.memories.with_evidence(
        [
            *ledger.memories.citing([turn.number for turn in turns]),
            *ledger.memories.find(source_session_id=session_id, turn=None),
        ]
    )
    if not (turns or messages or cited):
        return False
    ledger.erased.add([*turns, *messages])
    ledger.messages.delete([message.number for message in messages])
    alone = [memory for memory in cited if all(item.session_id == session_id for item in memory.evidence)]
    erase_records(ledger, alone, encoder=encoder, with_repeats=False)
    _remove_turns(ledger, ledger.turns.find(session_id=session_id), encoder)
    return True


def erase_turn(ledger: Ledger, turn_id: str, encoder: Encoder) -> bool:
    """As if it had never been said, so it may be said again."""
    turns = ledger.turns.find(turn_id=turn_id)
    _remove_turns(ledger, turns, encoder)
    if turns:
        ledger.request(Job.SCRUB)
    return bool(turns)


def erase_user(ledgers: Ledgers, user_id: str) -> bool:
    with ledgers.database.transaction(write=True) as connection:
        pairs = list_pairs(connection, user_id=user_id)
        delete_user(connection, user_id)
    with ledgers.write_many(pairs, create=False, wait_for_scrub=True) as opened:
        for ledger in opened.values():
            ledger.erased.add([*ledger.turns.find(), *ledger.messages.find(), *ledger.memories.find(origin=Origin.APP)])
            ledger.erase_all()
            ledger.request(Job.SCRUB)
    return bool(pairs)


def scrub(database: Database, clock: Clock, pair: int) -> datetime | None:
    if not database.scrub(thorough=pair == _WHOLE_STORE):
        # Rewriting a large file holds up every writer, so one pass serves all of an hour's erasures.
        with database.transaction(write=True) as connection:
            work.request(connection, Job.COMPACT, _WHOLE_STORE, clock.now() + _COMPACT_WITHIN)
    return None


def _remove_turns(ledger: Ledger, turns: Sequence[ConversationTurn], encoder: Encoder) -> None:
    drop_lead_ins(ledger, turns)
    unlearn(ledger, encoder, turns)
    ledger.turns.delete([turn.number for turn in turns])
    refresh_summaries(ledger, {turn.conversation for turn in turns})
