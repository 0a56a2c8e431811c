"""Consolidate one pair: look at what is new without a lock, then apply the changes in one short transaction."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime

from zifamem.consolidation.ageing import episodes_to_roll
from zifamem.consolidation.reflections import draft_period, draft_reflection, regularities_to_keep, store_derived
from zifamem.consolidation.retention import Retention
from zifamem.consolidation.tidying import judged, reconsolidate, related_memories, revisited_memories, tidy
from zifamem.embedding.encoder import Encoder
from zifamem.records.clock import Clock
from zifamem.records.inputs import Ids
from zifamem.records.kinds import Kind
from zifamem.records.memories import MemoryRecord
from zifamem.storage.ledger import unconsolidated_pairs
from zifamem.storage.ledgers import Ledgers
from zifamem.storage.rows import Pair
from zifamem.storage.search_data import searchable_memory
from zifamem.storage.vectors import Vectors
from zifamem.tracing import span


@dataclass(frozen=True, slots=True)
class Consolidation:
    """How many memories one run changed, in each way."""

    merged: int = 0
    replaced: int = 0
    reconsolidated: int = 0
    rolled_up: int = 0
    reflections: int = 0
    removed: int = 0


class Consolidator:
    def __init__(
        self,
        ledgers: Ledgers,
        encoder: Encoder,
        vectors: Vectors,
        retention: Retention,
        clock: Clock,
        refusal: Callable[[Pair, MemoryRecord], str | None],
    ) -> None:
        self._ledgers = ledgers
        self._encoder = encoder
        self._vectors = vectors
        self._retention = retention
        self._clock = clock
        self._refusal = refusal

    def due(self) -> list[Ids]:
        """The pairs with something new, or all of them if turns expire."""
        if self._retention.expires_turns:
            return self._ledgers.pairs()
        with self._ledgers.database.transaction() as connection:
            return unconsolidated_pairs(connection)

    def run(self, ids: Ids, at: datetime | None) -> Consolidation:
        """With no `at`, time is that of the pair's last turn, so that an import of old chat is judged as of then."""
        with span("consolidate") as counts:
            result = self._consolidate(ids, at)
            counts |= asdict(result)
        return result

    def run_job(self, pair: int) -> datetime | None:
        if ids := self._ledgers.ids_of(pair):
            self.run(ids, None)
        return None

    def _consolidate(self, ids: Ids, at: datetime | None) -> Consolidation:
        while True:
            calibration = self._vectors.calibration
            with self._ledgers.view(ids) as (ledger, working_set):
                seen = replace(ledger.pair)
                if not seen.id or seen.paused:
                    return Consolidation()
                now = at or datetime.fromtimestamp(float(working_set.rows["at"].max()) * 86_400, UTC)
                related = related_memories(working_set, calibration, seen.consolidated_to)
                pairs = [working_set.memories(ledger, numbers) for *numbers, _ in related]
                revisited = revisited_memories(working_set, calibration, seen.consolidated_to)
                groups = episodes_to_roll(
                    ledger,
                    now,
                    lambda memory: working_set.vectors[working_set.row_of(memory.number)],
                    calibration.similarity,
                )
                standing = ledger.memories.of_kinds((Kind.PATTERN, Kind.THEME))
                found = regularities_to_keep(self._encoder, ledger, working_set, standing, now)
                drafts = [
                    *(draft_reflection(ledger, working_set, ids, item) for item in found),
                    *(draft_period(ids, group) for group in groups),
                ]
            verdicts = judged(pairs, self._encoder)
            known = {memory.memory_id: memory.text for memory in standing}
            hidden = {memory.memory_id for memory in standing if memory.withdrawal_id}
            drafts = [draft for draft in drafts if draft.memory.memory_id not in hidden]
            fresh = [
                draft
                for draft in drafts
                if known.get(draft.memory.memory_id) != draft.memory.text and not self._refusal(seen, draft.memory)
            ]
            searches = self._vectors.try_embed([searchable_memory(draft.memory) for draft in fresh])
            with self._ledgers.write(ids, create=False) as ledger:
                pair = ledger.pair
                # If something was erased meanwhile, or another worker got here first, look again.
                if (pair.id, pair.epoch, pair.consolidated_to) != (seen.id, seen.epoch, seen.consolidated_to):
                    continue
                undisturbed = pair.sequence == seen.sequence
                kept = {draft.memory.memory_id for draft in drafts} - {draft.memory.memory_id for draft in fresh}
                ledger.memories.delete(
                    [memory.number for memory in standing if memory.memory_id not in kept and not memory.withdrawal_id]
                )
                added = [
                    draft.memory.kind
                    for draft, search in zip(fresh, searches, strict=True)
                    if store_derived(self._vectors, ledger, draft, search, seen.sequence)
                ]
                result = Consolidation(
                    *tidy(ledger, self._encoder, verdicts),
                    reconsolidate(ledger, revisited),
                    added.count(Kind.PERIOD),
                    len(added) - added.count(Kind.PERIOD),
                )
                pair.consolidated_to = pair.sequence if undisturbed else seen.sequence
            return replace(result, removed=self._retention.apply(ids, at or self._clock.now()))
