"""The app's retention policy, which alone removes records for being old or weak."""

from dataclasses import replace
from datetime import datetime, timedelta

from zifamem.affect.strength import strength_at
from zifamem.consolidation.summary import refresh_summaries
from zifamem.facts.unlearning import delete_derived, delete_with_derived
from zifamem.records.clock import Clock
from zifamem.records.inputs import Ids
from zifamem.records.kinds import DERIVED
from zifamem.storage.ledger import Ledger
from zifamem.storage.ledgers import Ledgers
from zifamem.storage.work import Job


class Retention:
    def __init__(
        self, ledgers: Ledgers, clock: Clock, *, keep_turns_days: float | None, max_memories: int | None
    ) -> None:
        self._ledgers = ledgers
        self._clock = clock
        self._keep_turns_days = keep_turns_days
        self._max_memories = max_memories

    @property
    def expires_turns(self) -> bool:
        return self._keep_turns_days is not None

    def apply(self, ids: Ids, at: datetime) -> int:
        """Returns how many turns and memories were removed."""
        if self._keep_turns_days is None and self._max_memories is None:
            return 0
        with self._ledgers.write(ids, create=False, wait_for_scrub=True) as ledger:
            removed = _remove_expired(
                ledger, at, keep_turns_days=self._keep_turns_days, max_memories=self._max_memories
            )
            if removed:
                ledger.request(Job.SCRUB)
        return removed

    def run_job(self, pair: int) -> datetime | None:
        """Turns age whether or not the user comes back, so this runs daily for as long as any are left."""
        if not (ids := self._ledgers.ids_of(pair)):
            return None
        self.apply(ids, self._clock.now())
        with self._ledgers.read(ids) as ledger:
            return self._clock.now() + timedelta(1) if self.expires_turns and ledger.turns.last() else None


def _remove_expired(ledger: Ledger, at: datetime, *, keep_turns_days: float | None, max_memories: int | None) -> int:
    """A memory outlives the turns that it came from."""
    removed = 0
    if keep_turns_days is not None and (old := ledger.turns.said_before(at - timedelta(keep_turns_days))):
        numbers = {turn.number for turn in old}
        delete_derived(ledger, numbers)
        for memory in ledger.memories.with_evidence(ledger.memories.citing(numbers)):
            for source in numbers & {item.turn for item in memory.evidence}:
                ledger.memories.uncite(memory.number, source)
            ledger.memories.save(replace(memory, turn=None if memory.turn in numbers else memory.turn))
        for session_id in {turn.session_id for turn in old}:
            messages = ledger.messages.find(session_id=session_id)
            last = max((message.number for message in messages if message.turn in numbers), default=0)
            ledger.messages.delete([message.number for message in messages if message.number <= last])
        ledger.turns.delete(numbers)
        refresh_summaries(ledger, {turn.conversation for turn in old})
        removed += len(old)
    if max_memories is not None:
        held = [memory for memory in ledger.memories.find(replaced_by=None) if memory.kind not in DERIVED]
        fading = sorted(
            (memory for memory in held if memory.stability and not memory.pinned),
            key=lambda memory: strength_at(memory, at),
        )
        weakest = fading[: max(0, len(held) - max_memories)]
        delete_with_derived(ledger, [memory.number for memory in weakest])
        removed += len(weakest)
    if removed:
        ledger.mark_erasure()
    return removed
