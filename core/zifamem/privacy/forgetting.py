"""What can be forgotten: a memory, a withdrawal, a turn, a session or a user. Then the files are cleared."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TypeVar
from uuid import uuid4

from zifamem.consolidation.summary import refresh_summaries
from zifamem.embedding.encoder import Encoder
from zifamem.facts.lead_ins import drop_lead_ins
from zifamem.facts.unlearning import unlearn
from zifamem.privacy.blocking import is_block
from zifamem.privacy.consent import Gate
from zifamem.privacy.erasure import erase_traces
from zifamem.privacy.traces import Tracer, Traces
from zifamem.privacy.withdrawal import release, restore_withdrawn, withdraw
from zifamem.records.clock import Clock
from zifamem.records.errors import CopyRemainsError, InvalidInputError
from zifamem.records.inputs import Ids
from zifamem.records.memories import MemoryRecord, Origin
from zifamem.records.turns import ConversationTurn
from zifamem.storage import work
from zifamem.storage.database import Database
from zifamem.storage.ledger import Ledger, delete_user, list_pairs
from zifamem.storage.ledgers import Ledgers
from zifamem.storage.work import Job
from zifamem.text.segments import Span, without

logger = logging.getLogger("zifamem")

_WHOLE_STORE = 0  # in place of a pair
_COMPACT_WITHIN = timedelta(hours=1)
_Plan = TypeVar("_Plan")


class Forgetter:
    def __init__(self, ledgers: Ledgers, gate: Gate, encoder: Encoder) -> None:
        self._ledgers, self._gate, self._encoder = ledgers, gate, encoder

    def forget(self, ids: Ids, memory_id: str) -> bool:
        """If a withdrawal holds nothing but this fact, that is confirmed too."""

        def plan(ledger: Ledger, tracer: Tracer) -> tuple[Traces, str | None] | None:
            for memory in ledger.memories.with_ids([memory_id]):
                traces, held_by = tracer.trace(ledger, [memory]), memory.withdrawal_id
                others = ledger.memories.find(withdrawal_id=held_by) if held_by and not is_block(held_by) else [None]
                if held_by and all(other and other.number in traces.memories for other in others):
                    return trace_withdrawal(ledger, tracer, held_by), held_by
                return traces, None
            return None

        with self._planned(ids, plan) as (ledger, found):
            if found:
                erase_withdrawn(ledger, *found)
        return found is not None

    def withdraw(self, ids: Ids, memory_id: str) -> str | None:
        def plan(ledger: Ledger, tracer: Tracer) -> Traces | str | None:
            for memory in ledger.memories.with_ids([memory_id]):
                # Under a block alone, it would come back when that is lifted.
                own = (hold.withdrawal_id for hold in ledger.holds.on([memory.number]))
                return next((key for key in own if not is_block(key)), None) or tracer.trace(ledger, [memory])
            return None

        with self._planned(ids, plan) as (ledger, found):
            if isinstance(found, Traces):
                withdraw(ledger, found, withdrawal_id := uuid4().hex)
                return withdrawal_id
        return found

    def take_out(self, ids: Ids, plan: Callable[[Ledger, Tracer], Traces | None], *, for_good: bool) -> bool:
        """Erase or withdraw whatever the plan finds. Returns whether it found anything."""
        with self._planned(ids, plan) as (ledger, traces):
            if traces and for_good:
                erase_traces(ledger, traces)
            elif traces:
                withdraw(ledger, traces, uuid4().hex)
        return traces is not None

    def confirm(self, ids: Ids, withdrawal_id: str) -> bool:
        def plan(ledger: Ledger, tracer: Tracer) -> Traces | None:
            held = any(one.holds.find(withdrawal_id=withdrawal_id) for one in (ledger, *ledger.siblings))
            return trace_withdrawal(ledger, tracer, withdrawal_id) if held else None

        with self._planned(ids, plan) as (ledger, traces):
            if traces:
                erase_withdrawn(ledger, traces, withdrawal_id)
        return traces is not None

    def restore(self, ids: Ids, withdrawal_id: str) -> bool:
        with self._ledgers.write(ids, create=False) as ledger:
            if is_block(withdrawal_id, among=self._gate.blocked(ledger.pair)):
                raise InvalidInputError("That category is still blocked. Allow it with set_consent to bring this back.")
            return restore_withdrawn(ledger, withdrawal_id, self._encoder)

    def delete_turn(self, ids: Ids, turn_id: str) -> bool:
        """As if it had never been said, so it may be said again."""
        with self._ledgers.write(ids, create=False) as ledger:
            turns = ledger.turns.find(turn_id=turn_id)
            drop_lead_ins(ledger, turns)
            _remove_turns(ledger, turns, self._encoder)
            if turns:
                ledger.request(Job.SCRUB)
        return bool(turns)

    def erase_session(self, ids: Ids, session_id: str) -> bool:
        def plan(ledger: Ledger, tracer: Tracer) -> tuple[Traces, list[ConversationTurn]]:
            turns = ledger.turns.find(session_id=session_id)
            supplied = ledger.memories.find(source_session_id=session_id, turn=None)
            cited = ledger.memories.with_evidence([*ledger.memories.citing([turn.number for turn in turns]), *supplied])
            alone = [memory for memory in cited if all(item.session_id == session_id for item in memory.evidence)]
            return tracer.trace(ledger, alone, session_id=session_id) if alone else Traces(), turns

        with self._planned(ids, plan) as (ledger, (traces, turns)):
            messages = ledger.messages.find(session_id=session_id)
            if found := bool(turns or messages or traces.memories):
                ledger.erased.add([*turns, *messages])
                ledger.messages.delete([message.number for message in messages])
                erase_traces(ledger, traces)
                _remove_turns(ledger, turns, self._encoder)
        return found

    def erase_user(self, user_id: str) -> bool:
        with self._ledgers.database.transaction(write=True) as connection:
            pairs = list_pairs(connection, user_id=user_id)
            delete_user(connection, user_id)
        with self._ledgers.write_many(pairs, create=False, wait_for_scrub=True) as opened:
            for ledger in opened.values():
                supplied = ledger.memories.find(origin=Origin.APP)
                ledger.erased.add([*ledger.turns.find(), *ledger.messages.find(), *supplied])
                ledger.erase_all()
                ledger.request(Job.SCRUB)
        self._check_cleared(opened.values())
        return bool(pairs)

    @contextmanager
    def _planned(self, ids: Ids, plan: Callable[[Ledger, Tracer], _Plan]) -> Iterator[tuple[Ledger, _Plan]]:
        """The search is slow, so it runs before the write lock is taken, and again only if the pair has changed."""
        tracer = Tracer(self._encoder)
        with self._ledgers.read(ids) as ledger:
            seen, found = (ledger.pair.id, ledger.pair.sequence), plan(ledger, tracer)
        with self._ledgers.write(ids, create=False, wait_for_scrub=True) as ledger:
            unchanged = seen == (ledger.pair.id, ledger.pair.sequence) and not ledger.siblings
            yield ledger, found if unchanged else plan(ledger, tracer)
        self._check_cleared([ledger])

    def _check_cleared(self, ledgers: Collection[Ledger]) -> None:
        erased = {ledger.pair.id for ledger in ledgers if Job.SCRUB in ledger.requested}
        with self._ledgers.database.transaction() as connection:
            failed = [job for job in work.pending(connection, [Job.SCRUB]) if job.pair in erased and job.error]
        if failed:
            raise CopyRemainsError(
                f"It is erased from memory, but a copy remains in the store's files. {failed[0].error} "
                "This is retried in the background, and by flush()."
            )


def trace_withdrawal(ledger: Ledger, tracer: Tracer, withdrawal_id: str) -> Traces:
    """What it holds, and any trace of that since. A memory that it holds only for quoting those words stays."""
    traces = _trace_holds(ledger, tracer, withdrawal_id)
    for sibling in ledger.siblings if not is_block(withdrawal_id) else ():
        if sibling.holds.find(withdrawal_id=withdrawal_id):
            traces.elsewhere[sibling.pair.agent_id] = replace(
                _trace_holds(sibling, tracer, withdrawal_id), elsewhere={}
            )
    return traces


def _trace_holds(ledger: Ledger, tracer: Tracer, withdrawal_id: str) -> Traces:
    holds = ledger.holds.find(withdrawal_id=withdrawal_id)
    said: dict[int, list[Span]] = defaultdict(list)
    for hold in holds:
        said[hold.record] += [(hold.start, hold.end)] * bool(hold.end)
    held = ledger.memories.with_evidence(ledger.memories.get(said))
    going = [memory for memory in held if _is_wholly_held(memory, said)]
    spare: dict[int, list[Span]] = defaultdict(list)
    for memory in ledger.memories.with_evidence(ledger.memories.citing(said)):
        for item in memory.evidence if memory.number not in said else ():
            spare[item.turn].append((item.start, item.end))
    asked = {hold.record for hold in holds if hold.asks} - {hold.record for hold in holds if not hold.asks}
    told = {turn: spans for turn, spans in said.items() if spans and turn not in asked}
    traces = tracer.trace(ledger, going, told, also={turn: said[turn] for turn in asked}, spare=spare)
    if not (told or going):  # it holds only notes
        traces.conversations = [replace(found, note="", recap="") for found in ledger.conversations.get(said)]
    return traces


def erase_withdrawn(ledger: Ledger, traces: Traces, withdrawal_id: str | None) -> None:
    reached = [ledger, *ledger.siblings * (not is_block(withdrawal_id))] if withdrawal_id else []
    held = [{hold.record for hold in one.holds.find(withdrawal_id=str(withdrawal_id))} for one in reached]
    for one in reached:
        one.holds.remove(withdrawal_id=str(withdrawal_id))
    erase_traces(ledger, traces)
    for one, records in zip(reached, held, strict=True):
        release(one, records)


def scrub(database: Database, clock: Clock, pair: int) -> datetime | None:
    if not database.scrub(thorough=pair == _WHOLE_STORE):
        # Rewriting a large file holds up every writer, so one pass serves all of an hour's erasures.
        logger.warning("The store is too large to rewrite at once. Until flush(), it may hold a stray copy.")
        with database.transaction(write=True) as connection:
            work.request(connection, Job.COMPACT, _WHOLE_STORE, clock.now() + _COMPACT_WITHIN)
    return None


def _is_wholly_held(memory: MemoryRecord, said: dict[int, list[Span]]) -> bool:
    """A reflection is held for its sources' sake or its own, and is drawn again if it still has support."""
    return memory.origin is Origin.CONSOLIDATION or not any(
        without((item.start, item.end), said.get(item.turn, ())) for item in memory.evidence
    )


def _remove_turns(ledger: Ledger, turns: Sequence[ConversationTurn], encoder: Encoder) -> None:
    unlearn(ledger, encoder, turns)
    ledger.turns.delete([turn.number for turn in turns])
    refresh_summaries(ledger, {turn.conversation for turn in turns})
