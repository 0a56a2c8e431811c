"""Consolidate one pair: look at what is new without a lock, then apply the changes in one short transaction."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime, timedelta
from uuid import NAMESPACE_OID, uuid5

from zifamem.affect.reading import mood_word, read_emotion
from zifamem.consolidation.ageing import apply_retention, episodes_to_roll, period_text
from zifamem.consolidation.patterns import Regularity, find_regularities
from zifamem.consolidation.tidying import reconsolidate, related_memories, revisited_memories, tidy
from zifamem.engine.conversations import close_idle
from zifamem.engine.forgetting import SCRUB, erasing, replay_mark
from zifamem.engine.learning import checked
from zifamem.engine.reading import draft_memory
from zifamem.engine.runtime import Ids, Runtime
from zifamem.engine.tracing import span
from zifamem.recall.search import days
from zifamem.records.emotion import NEUTRAL, EmotionSignal
from zifamem.records.kinds import Kind
from zifamem.records.memories import Claim, MemoryRecord, MemoryStatus, Origin
from zifamem.records.turns import ConversationTurn, Speaker
from zifamem.storage.ledger import Ledger, erased_marks
from zifamem.storage.search_data import SearchData, searchable_memory
from zifamem.storage.working_set import WorkingSet
from zifamem.text.secrets import mask
from zifamem.text.terms import terms
from zifamem.text.topics import named_topics

_MAX_THEMES = 5
_TOPIC_TURNS = 2000


@dataclass(frozen=True, slots=True)
class Consolidation:
    """How many memories one run changed, in each way."""

    merged: int = 0
    replaced: int = 0
    reconsolidated: int = 0
    rolled_up: int = 0
    reflections: int = 0
    removed: int = 0


@dataclass(frozen=True, slots=True)
class _Derived:
    memory: MemoryRecord
    sources: list[tuple[int, int, int]]


def consolidate(runtime: Runtime, ids: Ids, at: datetime | None) -> Consolidation:
    """With no `at`, time is that of the pair's last turn, so that an import of old chat is judged as of then."""
    with span("consolidate") as counts:
        result = _consolidate(runtime, ids, at)
        counts |= asdict(result)
    return result


def _consolidate(runtime: Runtime, ids: Ids, at: datetime | None) -> Consolidation:
    if at is not None:
        with runtime.write(ids, create=False) as ledger:
            close_idle(runtime, ledger, at)
    while True:
        calibration = runtime.vectors.calibration
        with runtime.view(ids) as (ledger, working_set):
            seen = replace(ledger.pair)
            if not seen.id or seen.paused:
                return Consolidation()
            now = at or datetime.fromtimestamp(float(working_set.rows["at"].max()) * 86_400, UTC)
            related = related_memories(working_set, calibration, seen.consolidated_to)
            revisited = revisited_memories(working_set, calibration, seen.consolidated_to)
            groups = episodes_to_roll(
                ledger,
                now,
                lambda memory: working_set.vectors[working_set.row_of(memory.number)],
                calibration.similarity,
            )
            standing = ledger.memories.of_kinds((Kind.PATTERN, Kind.THEME))
            found = _regularities(runtime, ledger, working_set, standing, now)
            drafts = [
                *(_reflection(ledger, working_set, ids, item) for item in found),
                *(_period(ids, group) for group in groups),
            ]
        known = {memory.memory_id: memory.text for memory in standing}
        hidden = {memory.memory_id for memory in standing if memory.withdrawal_id}
        drafts = [draft for draft in drafts if draft.memory.memory_id not in hidden]
        fresh = [
            draft
            for draft in drafts
            if known.get(draft.memory.memory_id) != draft.memory.text
            and draft.memory.category not in runtime.blocked(seen)
        ]
        searches = runtime.vectors.try_embed([searchable_memory(draft.memory) for draft in fresh])
        with runtime.write(ids, create=False) as ledger:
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
                if _add(runtime, ledger, draft, search, seen.sequence)
            ]
            result = Consolidation(
                *tidy(ledger, related),
                reconsolidate(ledger, revisited),
                added.count(Kind.PERIOD),
                len(added) - added.count(Kind.PERIOD),
            )
            pair.consolidated_to = pair.sequence if undisturbed else seen.sequence
        return replace(result, removed=retain(runtime, ids, at or runtime.now()))


def consolidate_job(runtime: Runtime, pair: int) -> datetime | None:
    if ids := runtime.ids_of(pair):
        consolidate(runtime, ids, None)
    return None


def retain_job(runtime: Runtime, pair: int) -> datetime | None:
    """Turns age whether or not the user comes back, so this runs daily for as long as any are left."""
    if not (ids := runtime.ids_of(pair)):
        return None
    retain(runtime, ids, runtime.now())
    with runtime.read(ids) as ledger:
        return (
            runtime.now() + timedelta(1)
            if runtime.settings.keep_turns_days is not None and ledger.turns.last()
            else None
        )


def retain(runtime: Runtime, ids: Ids, at: datetime) -> int:
    settings = runtime.settings
    if settings.keep_turns_days is None and settings.max_memories is None:
        return 0
    with erasing(runtime, [ids]) as ledgers:
        ledger = ledgers[ids]
        removed = apply_retention(
            ledger, at, keep_turns_days=settings.keep_turns_days, max_memories=settings.max_memories
        )
        if removed:
            ledger.request(SCRUB, runtime.now())
    return removed


def _regularities(
    runtime: Runtime, ledger: Ledger, working_set: WorkingSet, standing: Sequence[MemoryRecord], now: datetime
) -> list[Regularity]:
    """Only topics that came up since last time are tested, with those already found. An erasure reopens them all."""
    pair = ledger.pair
    since = 0 if pair.epoch > pair.consolidated_to else pair.consolidated_to
    said = [
        turn
        for turn in ledger.turns.changed_since(since, limit=_TOPIC_TURNS)
        if turn.speaker is Speaker.USER and turn.eligible and not turn.withdrawal_id
    ]
    named = [
        *(topic for turn in said for topic in named_topics(mask(turn.text[:1000]))),
        *(memory.value for memory in standing),
    ]
    # That a stated like comes with good feeling is no discovery.
    tastes = (
        {
            stem
            for memory in ledger.memories.of_kinds((Kind.LIKE, Kind.DISLIKE), status=MemoryStatus.CURRENT)
            for stem in terms(memory.value)
        }
        if named
        else ()
    )
    topics = {stems[-1]: topic for topic in named if (stems := terms(topic)) and stems[-1] not in tastes}
    # A word for a feeling would only ever find itself.
    found = [
        item
        for item in find_regularities(working_set, topics.values(), days(now))
        if abs(read_emotion([item.topic], runtime.encoder).valence) < 0.35
    ]
    patterns: list[Regularity] = []
    # Two topics that come up in the same turns, like "call" and "their father", are one pattern.
    for item in sorted(
        (item for item in found if item.kind == Kind.PATTERN),
        key=lambda item: (not item.topic.startswith("their "), -len(item.turns)),
    ):
        if not any(2 * len({*item.turns} & {*other.turns}) > len(item.turns) for other in patterns):
            patterns.append(item)
    themes = sorted(
        (item for item in found if item.kind == Kind.THEME),
        key=lambda item: item.topic not in {memory.value for memory in standing},
    )
    return [*patterns, *themes[:_MAX_THEMES]]


def _reflection(ledger: Ledger, working_set: WorkingSet, ids: Ids, found: Regularity) -> _Derived:
    turns = working_set.turns(ledger, found.turns)
    emotion = EmotionSignal(mood_word(found.valence), round(found.valence, 3), intensity=round(abs(found.valence), 3))
    memory = _draft(
        ids, Claim(found.kind, found.text, 0, 0, found.topic, 0.7), max(turn.created_at for turn in turns), emotion
    )
    return _Derived(memory, [(turn.number, 0, len(turn.text)) for turn in turns])


def _period(ids: Ids, episodes: Sequence[MemoryRecord]) -> _Derived:
    memory = _draft(
        ids,
        Claim(Kind.PERIOD, period_text(episodes), 0, 0),
        max(episode.said_at for episode in episodes),
        NEUTRAL,
        episodes[0].memory_id,
    )
    return _Derived(memory, [(episode.number, 0, 0) for episode in episodes])


def _draft(ids: Ids, claim: Claim, at: datetime, emotion: EmotionSignal, key: str = "") -> MemoryRecord:
    """Its id comes from what it is about, so that it keeps that id when it is worked out again."""
    memory = draft_memory(
        claim, ConversationTurn(*ids, "", Speaker.USER, "", at, emotion=emotion), Origin.CONSOLIDATION
    )
    return replace(
        memory, memory_id=uuid5(NAMESPACE_OID, repr((ids, str(claim.kind), key or terms(claim.value)[-1:]))).hex
    )


def _was_forgotten(runtime: Runtime, ledger: Ledger, memory: MemoryRecord) -> bool:
    """A conclusion that was erased is not drawn again."""
    return bool(
        erased_marks(ledger.pair.connection, [replay_mark(runtime, (memory.user_id, memory.agent_id), memory.text)])
    )


def _add(runtime: Runtime, ledger: Ledger, draft: _Derived, search: SearchData, seen: int) -> bool:
    """Nothing is added if one of its sources has been edited or removed since it was read."""
    numbers = [number for number, _, _ in draft.sources]
    rows = ledger.memories if draft.memory.kind == Kind.PERIOD else ledger.turns
    if rows.count_unchanged(numbers, seen) < len(numbers) or _was_forgotten(runtime, ledger, draft.memory):
        return False
    memory = ledger.memories.add(draft.memory, checked(runtime, ledger, search))
    ledger.memories.cite(memory.number, draft.sources)
    for episode in ledger.memories.get(numbers) if memory.kind == Kind.PERIOD else ():
        ledger.memories.save(replace(episode, status=MemoryStatus.ARCHIVED))
    return True
