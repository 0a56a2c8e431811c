"""Merge what is said in other words, settle missed contradictions, and let feelings about old memories shift."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from zifamem.affect.emotion_head import mood_word
from zifamem.embedding.encoder import Encoder, dots
from zifamem.embedding.space import Calibration
from zifamem.facts.comparison import Bearing, bearing_of, says_more
from zifamem.facts.reconcile import order_said, overrule
from zifamem.facts.unlearning import delete_with_derived
from zifamem.records.kinds import DERIVED, KINDS, MemoryType
from zifamem.records.memories import MemoryRecord, MemoryStatus, Origin
from zifamem.records.turns import ConversationTurn
from zifamem.storage.ledger import Ledger
from zifamem.storage.working_set import SPEAKERS, TURN, Rows, WorkingSet

_RELATED, _REVISITED = 0.6, 0.5
_NEIGHBOURS = 3
_FEELS_DIFFERENT = 70  # valence, in hundredths
_LEARNED = np.array([*(kind not in DERIVED for kind in KINDS), False])
_FELT = np.array(
    [*(kind.type is not MemoryType.SEMANTIC and name not in DERIVED for name, kind in KINDS.items()), False]
)

Match = tuple[int, int, float]  # an older record's number, a newer one's, and their similarity
Verdict = tuple[MemoryRecord, MemoryRecord, Bearing]


def related_memories(working_set: WorkingSet, calibration: Calibration, since: int) -> list[Match]:
    table, rows = working_set.rows, _current(working_set, _LEARNED)
    return _matches(working_set, calibration, rows, rows[table["number"][rows] > since], _RELATED)


def revisited_memories(working_set: WorkingSet, calibration: Calibration, since: int) -> list[Match]:
    """Each felt memory, with each new turn of the user's that is about it and feels strongly."""
    table = working_set.rows
    new = (
        (table["kind"] == TURN)
        & (table["number"] > since)
        & (table["speaker"] == SPEAKERS["user"])
        & table["present"]
        & ~table["story"]
    )
    return _matches(
        working_set,
        calibration,
        _current(working_set, _FELT),
        np.flatnonzero(new & (np.abs(table["valence"]) >= 30)),
        _REVISITED,
    )


def judged(pairs: Sequence[Sequence[MemoryRecord]], encoder: Encoder) -> list[Verdict]:
    """The pairs in which one memory bears on the other, that one last. This is slow, so hold no lock."""
    verdicts: list[Verdict] = []
    for pair in pairs:
        old, new = sorted(pair, key=order_said)
        if old.agent_id != new.agent_id:
            continue
        if old.origin is new.origin is Origin.LLM and old.text != new.text:
            continue  # the LLM saw both, and left both
        if (bearing := bearing_of(old, new, encoder)) is not Bearing.NONE:
            verdicts.append((old, new, bearing))
        elif says_more(old, new, encoder):
            verdicts.append((new, old, Bearing.SAME))
    return verdicts


def tidy(ledger: Ledger, encoder: Encoder, verdicts: Sequence[Verdict]) -> tuple[int, int]:
    """Returns how many memories were merged, and how many replaced."""
    merged = replaced = 0
    for *seen, bearing in verdicts:
        latest = [memory for was in seen for memory in ledger.memories.get([was.number]) if memory.text == was.text]
        if len(latest) < 2 or any(memory.status is not MemoryStatus.CURRENT for memory in latest):
            continue
        old, new = latest
        if bearing is not Bearing.SAME:
            overrule(ledger, encoder, old, new, bearing)
            replaced += 1
        elif not any(memory.origin is Origin.APP or memory.pinned for memory in latest):
            _merge(ledger, old, new)
            merged += 1
    return merged, replaced


def reconsolidate(ledger: Ledger, matches: Sequence[Match]) -> int:
    """A memory that the user comes back to, feeling very differently, takes on some of the new feeling."""
    shifted = 0
    for memory_number, turn_number, _ in matches:
        for memory in ledger.memories.get([memory_number]):
            for turn in ledger.turns.get([turn_number]):
                later = (turn.created_at - memory.created_at).total_seconds() > 3600
                if later and abs(turn.emotion.valence - memory.emotion.valence) * 100 >= _FEELS_DIFFERENT:
                    ledger.memories.save(_shifted(memory, turn))
                    shifted += 1
    return shifted


def _shifted(memory: MemoryRecord, turn: ConversationTurn) -> MemoryRecord:
    valence, arousal, dominance = (
        round((getattr(memory.emotion, name) + getattr(turn.emotion, name)) / 2, 3)
        for name in ("valence", "arousal", "dominance")
    )
    labels = (*turn.emotion.labels, *memory.emotion.labels)
    emotion = replace(
        memory.emotion,
        valence=valence,
        arousal=arousal,
        dominance=dominance,
        intensity=abs(valence),
        mood=mood_word(valence, labels),
    )
    return replace(memory, emotion=emotion, first_emotion=memory.first_emotion or memory.emotion)


def _merge(ledger: Ledger, kept: MemoryRecord, absorbed: MemoryRecord) -> None:
    """The wording that says it all stays, with the evidence of both."""
    ledger.memories.with_evidence([absorbed])
    ledger.memories.cite(kept.number, [(item.turn, item.start, item.end) for item in absorbed.evidence])
    latest = max(kept, absorbed, key=lambda memory: memory.said_at)
    ledger.memories.save(
        replace(
            kept,
            importance=max(kept.importance, absorbed.importance),
            strength=max(kept.strength, absorbed.strength),
            strengthened_at=max(kept.strengthened_at, absorbed.strengthened_at),
            mentions=kept.mentions + absorbed.mentions,
            access_count=kept.access_count + absorbed.access_count,
            created_at=min(kept.created_at, absorbed.created_at),
            said_at=latest.said_at,
            turn=latest.turn,
            event_date=kept.event_date or absorbed.event_date,
        )
    )
    for earlier in ledger.memories.referring_to([absorbed.memory_id]):
        ledger.memories.save(replace(earlier, replaced_by=kept.memory_id))
    delete_with_derived(ledger, [absorbed.number])


def _current(working_set: WorkingSet, kinds: np.ndarray) -> Rows:
    table, rows = working_set.rows, working_set.memory_rows
    current: Rows = rows[
        kinds[table["kind"][rows]] & table["present"][rows] & ~table["past"][rows] & table["embedded"][rows]
    ]
    return current


def _matches(working_set: WorkingSet, calibration: Calibration, old: Rows, new: Rows, floor: float) -> list[Match]:
    numbers, matches = working_set.rows["number"], []
    vectors = working_set.vectors[old]
    for row in new.tolist() if len(old) else ():
        similarity = calibration.similarity(dots(vectors, working_set.vectors[row])) * (numbers[old] < numbers[row])
        close = np.flatnonzero(similarity >= floor)
        matches += [
            (int(numbers[old[at]]), int(numbers[row]), float(similarity[at]))
            for at in close[np.argsort(-similarity[close])][:_NEIGHBOURS]
        ]
    return matches
