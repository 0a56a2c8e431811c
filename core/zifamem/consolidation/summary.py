"""A conversation's summary. It stores which memories and turns mattered, not their words, so it follows any change."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from zifamem.affect.arc import arc_in_words
from zifamem.affect.strength import turn_worth
from zifamem.records.kinds import BOUNDARIES, THREAD_KINDS
from zifamem.records.memories import MemoryRecord, MemoryStatus
from zifamem.records.quotes import attributed
from zifamem.records.turns import Conversation, ConversationTurn, SessionSummary, Speaker
from zifamem.storage.ledger import Ledger
from zifamem.text.secrets import conceal, mask
from zifamem.text.segments import shorten
from zifamem.text.terms import term_set, terms
from zifamem.text.topics import topic_words

_FACTS, _SAID, _TOPICS = 8, 3, 4
_PEAK, _FELT, _WORTH_TELLING = 0.6, 0.35, 0.15
_QUOTE_CHARS = 300
_COURTESIES = term_set("thanks thx ty cheers good night goodnight gn bye goodbye later see talk soon haha lmao")


def summarise(ledger: Ledger, conversation: Conversation) -> Conversation:
    """The conversation, with its digest worked out afresh from its turns."""
    turns = ledger.turns.find(conversation=conversation.number)
    return replace(
        conversation, digest=digest_of(turns, ledger.memories.citing([turn.number for turn in turns if _is_real(turn)]))
    )


def digest_of(turns: Sequence[ConversationTurn], memories: Sequence[MemoryRecord]) -> dict[str, Any]:
    own = [turn for turn in turns if turn.speaker is Speaker.USER and _is_real(turn)]
    memories = sorted((memory for memory in memories if not memory.story), key=lambda memory: -memory.importance)
    lengths = {turn.number: len(terms(turn.text[:_QUOTE_CHARS])) for turn in own}
    # "Thanks, good night" is how people leave, and not how they feel.
    meant = [turn for turn in own if turn.emotion.valence < 0 or term_set(turn.text[:_QUOTE_CHARS]) - _COURTESIES]
    felt = [turn for turn in meant if abs(turn.emotion.valence) >= _FELT]
    # Hurt outweighs the laughter around it.
    strongest = max(
        felt, key=lambda turn: (turn.emotion.risk, turn.emotion.intensity - turn.emotion.valence / 4), default=None
    )
    peak = max((turn.emotion.intensity for turn in own), default=0.0)
    worth = {
        turn.number: turn.emotion.risk + turn_worth(turn.telling, turn.emotion.valence, lengths[turn.number])
        for turn in own
    }
    untold = worth.keys() - {memory.turn for memory in memories}
    said = sorted((number for number in untold if worth[number] >= _WORTH_TELLING), key=lambda number: -worth[number])
    return {
        "memories": sorted(memory.number for memory in memories[:_FACTS]),
        "said": sorted(said[:_SAID]),
        "topics": _topics(own),
        "trend": arc_in_words([turn.emotion for turn in meant]),
        "feeling": strongest.emotion.mood if strongest else "",
        "valence": round(fmean([turn.emotion.valence for turn in own] or [0]), 3),
        "importance": round(max([0.1, 0.6 * peak, *(memory.importance for memory in memories)]), 3),
        "left_feeling": felt[-1].emotion.mood if _ends_low(meant, felt) else "",
        "peak": peak >= _PEAK,
        "turns": len(turns),
        "story": any(turn.story for turn in turns),
    }


def read_summary(ledger: Ledger, conversation: Conversation) -> SessionSummary:
    digest = conversation.digest
    memories, turns = ledger.memories.get(digest["memories"]), ledger.turns.get(digest.get("said", ()))
    return summary_of(as_shown(ledger, conversation), ledger.pair.ids, memories, turns)


def as_shown(ledger: Ledger, conversation: Conversation) -> Conversation:
    """Less its note and recap, while a withdrawal holds them."""
    held = ledger.pair.epoch and (conversation.note or conversation.recap) and ledger.holds.on([conversation.number])
    return replace(conversation, note="", recap="") if held else conversation


def summary_of(
    conversation: Conversation,
    ids: tuple[str, str],
    memories: Sequence[MemoryRecord],
    turns: Sequence[ConversationTurn],
    *,
    discreet: bool = False,
) -> SessionSummary:
    """`memories` and `turns` are those in the digest. A `discreet` one gives no topics, as one is off limits."""
    digest = conversation.digest
    facts = [memory for memory in memories if memory.status in (MemoryStatus.CURRENT, MemoryStatus.ARCHIVED)]
    # Topics and a recap are in the words of the day, which may since have stopped being true.
    reliable = not discreet and len(facts) == len(memories)
    return SessionSummary(
        *ids,
        session_id=conversation.session_id,
        summary=conversation.recap if conversation.recap and reliable else " ".join(_sentences(digest, facts, turns)),
        key_topics=digest.get("topics", []) if reliable else [],
        user_facts=[memory.text for memory in facts if memory.owner is Speaker.USER and memory.kind not in BOUNDARIES],
        emotion_trend=digest.get("trend", "neutral"),
        importance_score=digest.get("importance", 0.0),
        had_emotional_peak=digest.get("peak", False),
        turn_count=digest.get("turns", 0),
        created_at=conversation.last_at,
        unresolved=[memory.text for memory in facts if memory.kind in THREAD_KINDS and not memory.resolved_by],
        needs=f"They left feeling {feeling}, so a gentle check-in may help."
        if (feeling := digest.get("left_feeling"))
        else "",
        note="" if discreet else conversation.note,
    )


def refresh_summaries(ledger: Ledger, numbers: set[int], *, keep_recaps: bool = False) -> None:
    """Redo these conversations after their turns changed. A recap may tell what is gone, so by default it goes too."""
    for conversation in ledger.conversations.get(numbers):
        if not ledger.turns.last(conversation=conversation.number):
            ledger.conversations.delete([conversation.number])
        elif conversation.closed or conversation.recap:
            ledger.conversations.save(
                summarise(ledger, conversation if keep_recaps else replace(conversation, recap=""))
            )


def _ends_low(turns: Sequence[ConversationTurn], felt: Sequence[ConversationTurn]) -> bool:
    return bool(felt) and felt[-1].emotion.valence < 0 and felt[-1] in turns[-3:]


def _is_real(turn: ConversationTurn) -> bool:
    return turn.eligible and not turn.withdrawal_id and not turn.story


def _sentences(digest: dict[str, Any], facts: Sequence[MemoryRecord], turns: Sequence[ConversationTurn]) -> list[str]:
    told = [(memory.turn or 0, memory.attributed.rstrip(".") + "." * (not memory.is_quote)) for memory in facts]
    told += [(turn.number, attributed(shorten(conceal(turn.text[:2000]), _QUOTE_CHARS), "User")) for turn in turns]
    sentences = [sentence for _, sentence in sorted(told, key=lambda said: said[0])]
    if digest.get("story"):
        sentences.append("Played out a story together.")
    if feeling := digest.get("feeling"):
        sentences.append(f"At its strongest, the user seemed {feeling}.")
    return sentences


def _topics(turns: Sequence[ConversationTurn]) -> list[str]:
    counts = Counter(word for turn in turns for word in topic_words(mask(turn.text[:2000])))
    return sorted(counts, key=lambda word: (-counts[word], -len(word)))[:_TOPICS]
