"""A conversation's summary. It stores which memories mattered, not their words, so it follows every change to them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from zifamem.affect.arc import arc_in_words
from zifamem.records.kinds import BOUNDARIES, THREAD_KINDS
from zifamem.records.memories import MemoryRecord, MemoryStatus
from zifamem.records.turns import Conversation, ConversationTurn, SessionSummary, Speaker
from zifamem.storage.ledger import Ledger
from zifamem.text.secrets import mask
from zifamem.text.topics import topic_words

_FACTS, _TOPICS = 8, 4
_PEAK, _FELT = 0.6, 0.35


def summarise(ledger: Ledger, conversation: Conversation) -> Conversation:
    """The conversation, with its digest worked out afresh from its turns."""
    everything = ledger.turns.find(conversation=conversation.number)
    turns = [turn for turn in everything if turn.eligible and not turn.withdrawal_id and not turn.story]
    own = [turn for turn in turns if turn.speaker is Speaker.USER]
    memories = sorted(ledger.memories.citing([turn.number for turn in turns]), key=lambda memory: -memory.importance)
    felt = [turn.emotion for turn in own if abs(turn.emotion.valence) >= _FELT]
    peak = max((turn.emotion.intensity for turn in own), default=0.0)
    digest = {
        "memories": sorted(memory.number for memory in memories[:_FACTS]),
        "topics": _topics(own),
        "trend": arc_in_words([turn.emotion for turn in own]),
        "valence": round(fmean([turn.emotion.valence for turn in own] or [0]), 3),
        "importance": round(max([0.1, 0.6 * peak, *(memory.importance for memory in memories)]), 3),
        "left_feeling": felt[-1].mood if felt and felt[-1].valence < 0 else "",
        "peak": peak >= _PEAK,
        "turns": len(everything),
        "story": any(turn.story for turn in everything),
    }
    return replace(conversation, digest=digest)


def summary_of(
    conversation: Conversation,
    ids: tuple[str, str],
    memories: Sequence[MemoryRecord],
    *,
    may_tell: Callable[[MemoryRecord], bool] = lambda memory: True,
    discreet: bool = False,
) -> SessionSummary:
    """`memories` are those in the digest. A `discreet` summary gives no topics, as one of them is off limits."""
    digest = conversation.digest
    current = [memory for memory in memories if memory.status in (MemoryStatus.CURRENT, MemoryStatus.ARCHIVED)]
    facts = [memory for memory in current if may_tell(memory)]
    # Topics and a recap are in the words of the day, which may since have stopped being true.
    reliable = not discreet and len(current) == len(memories)
    topics = digest.get("topics", []) if reliable else []
    sentences = (
        [conversation.recap] if conversation.recap and reliable else _sentences(digest, topics, facts, bool(memories))
    )
    return SessionSummary(
        *ids,
        session_id=conversation.session_id,
        summary=" ".join(sentences),
        key_topics=topics,
        user_facts=[memory.text for memory in facts if memory.owner is Speaker.USER and memory.kind not in BOUNDARIES],
        emotion_trend=digest.get("trend", "neutral"),
        importance_score=digest.get("importance", 0.0),
        had_emotional_peak=digest.get("peak", False),
        turn_count=digest.get("turns", 0),
        created_at=conversation.last_at,
        unresolved=[memory.text for memory in current if memory.kind in THREAD_KINDS and not memory.resolved_by],
        needs=f"They left feeling {feeling}, so a gentle check-in may help."
        if (feeling := digest.get("left_feeling"))
        else "",
        note="" if discreet else conversation.note,
    )


def refresh_summaries(ledger: Ledger, numbers: set[int]) -> None:
    """Redo these conversations after their turns changed. A recap may tell what is gone, so it goes too."""
    for conversation in ledger.conversations.get(numbers):
        if not ledger.turns.last(conversation=conversation.number):
            ledger.conversations.delete([conversation.number])
        elif conversation.closed or conversation.recap:
            ledger.conversations.save(summarise(ledger, replace(conversation, recap="")))


def _sentences(digest: dict[str, Any], topics: list[str], facts: list[MemoryRecord], had_facts: bool) -> list[str]:
    sentences = [memory.attributed.rstrip(".") + "." * (not memory.is_quote) for memory in facts]
    if topics and not had_facts:
        sentences.append(f"Talked about {', '.join(topics)}.")
    if digest.get("story"):
        sentences.append("Played out a story together.")
    if digest.get("trend", "neutral") != "neutral":
        sentences.append(f"The user seemed {digest['trend']}.")
    return sentences


def _topics(turns: Sequence[ConversationTurn]) -> list[str]:
    counts = Counter(word for turn in turns for word in topic_words(mask(turn.text[:2000])))
    return sorted(counts, key=lambda word: (-counts[word], -len(word)))[:_TOPICS]
