"""Draft and store the memories that are drawn from others: patterns, themes and summaries of a month."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from uuid import NAMESPACE_OID, uuid5

from zifamem.affect.emotion_head import mood_word, read_emotion
from zifamem.consolidation.ageing import period_text
from zifamem.consolidation.patterns import Regularity, find_regularities
from zifamem.embedding.encoder import Encoder
from zifamem.facts.drafts import draft_memory
from zifamem.records.emotion import NEUTRAL, EmotionSignal
from zifamem.records.inputs import Ids
from zifamem.records.kinds import Kind
from zifamem.records.memories import Claim, MemoryRecord, MemoryStatus, Origin
from zifamem.records.turns import ConversationTurn, Speaker
from zifamem.storage.ledger import Ledger
from zifamem.storage.search_data import SearchData
from zifamem.storage.vectors import Vectors
from zifamem.storage.working_set import WorkingSet, days
from zifamem.text.secrets import mask
from zifamem.text.terms import term_set, terms
from zifamem.text.topics import is_part_of_any_life, named_topics

_MAX_THEMES = 5
_TOPIC_TURNS = 2000


@dataclass(frozen=True, slots=True)
class Derived:
    memory: MemoryRecord
    sources: list[tuple[int, int, int]]


def regularities_to_keep(
    encoder: Encoder, ledger: Ledger, working_set: WorkingSet, standing: Sequence[MemoryRecord], now: datetime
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
    topics = _recognisable(ledger, encoder, named) if named else {}
    # A word for a feeling would only ever find itself.
    found = [
        item
        for item in find_regularities(working_set, topics.values(), days(now))
        if abs(read_emotion([item.topic], encoder).valence) < 0.35 and _is_named_so(ledger, working_set, item)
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


def _is_named_so(ledger: Ledger, working_set: WorkingSet, found: Regularity) -> bool:
    """Its keyword may recur as a verb, or in other phrases, while the topic itself came up once."""
    said = [turn.text.lower() for turn in working_set.turns(ledger, found.turns)]
    keyword = terms(found.topic)
    if found.topic.startswith("their ") or is_part_of_any_life(found.topic):
        return 2 * sum({*keyword} <= term_set(text) for text in said) > len(said)
    return 2 * sum(found.topic in text for text in said) >= len(said)


def _recognisable(ledger: Ledger, encoder: Encoder, named: Sequence[str]) -> dict[str, str]:
    """Those that are part of this life: an area such as work, what a memory is about, or some particular thing."""
    memories = ledger.memories.find(status=MemoryStatus.CURRENT, owner=Speaker.USER, story=False)
    subjects, tastes = set[str](), set[str]()
    for memory in memories:
        people = (f"{entity.relation} {entity.name}" for entity in memory.entities)
        # That a stated like comes with good feeling is no discovery.
        (tastes if memory.kind in (Kind.LIKE, Kind.DISLIKE) else subjects).update(terms(memory.value)[-1:])
        subjects.update(terms(" ".join(people)))
    return {
        stems[-1]: topic
        for topic in named
        if (stems := terms(topic))
        and stems[-1] not in tastes
        and (stems[-1] in subjects or is_part_of_any_life(topic) or topic.split()[-1] not in encoder.frequent_words)
    }


def draft_reflection(ledger: Ledger, working_set: WorkingSet, ids: Ids, found: Regularity) -> Derived:
    turns = working_set.turns(ledger, found.turns)
    emotion = EmotionSignal(mood_word(found.valence), round(found.valence, 3), intensity=round(abs(found.valence), 3))
    memory = _draft(
        ids, Claim(found.kind, found.text, 0, 0, found.topic, 0.7), max(turn.created_at for turn in turns), emotion
    )
    return Derived(memory, [(turn.number, 0, len(turn.text)) for turn in turns])


def draft_period(ids: Ids, episodes: Sequence[MemoryRecord]) -> Derived:
    memory = _draft(
        ids,
        Claim(Kind.PERIOD, period_text(episodes), 0, 0),
        max(episode.said_at for episode in episodes),
        NEUTRAL,
        episodes[0].memory_id,
    )
    return Derived(memory, [(episode.number, 0, 0) for episode in episodes])


def store_derived(vectors: Vectors, ledger: Ledger, draft: Derived, search: SearchData, seen: int) -> bool:
    """Nothing is added if one of its sources has been edited or removed since it was read, or if it was once erased."""
    numbers = [number for number, _, _ in draft.sources]
    rows = ledger.memories if draft.memory.kind == Kind.PERIOD else ledger.turns
    if rows.count_unchanged(numbers, seen) < len(numbers) or ledger.erased.holds(draft.memory.text):
        return False
    memory = ledger.memories.add(draft.memory, vectors.storable(ledger, search))
    ledger.memories.cite(memory.number, draft.sources)
    for episode in ledger.memories.get(numbers) if memory.kind == Kind.PERIOD else ():
        ledger.memories.save(replace(episode, status=MemoryStatus.ARCHIVED))
    return True


def _draft(ids: Ids, claim: Claim, at: datetime, emotion: EmotionSignal, key: str = "") -> MemoryRecord:
    """Its id comes from what it is about, so that it keeps that id when it is worked out again."""
    memory = draft_memory(
        claim, ConversationTurn(*ids, "", Speaker.USER, "", at, emotion=emotion), Origin.CONSOLIDATION
    )
    return replace(
        memory, memory_id=uuid5(NAMESPACE_OID, repr((ids, str(claim.kind), key or terms(claim.value)[-1:]))).hex
    )
