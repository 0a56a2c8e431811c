"""Work out what a wish to forget, said in chat, refers to. It takes only what it names."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from itertools import takewhile
from uuid import uuid4

import numpy as np

from zifamem.embedding.encoder import Encoder, Floats, dots
from zifamem.privacy.naming import ASKING, Option, chances, holds_name
from zifamem.privacy.redaction import is_blank, with_joint
from zifamem.privacy.traces import Spans, Tracer, Traces, uncached_working_set
from zifamem.privacy.withdrawal import withdraw
from zifamem.recall.boundaries import mentions, topic_terms
from zifamem.records.kinds import BOUNDARIES
from zifamem.records.memories import Claim, MemoryRecord, Origin
from zifamem.records.turns import ConversationTurn, Speaker
from zifamem.records.withdrawals import Hold
from zifamem.storage.ledger import Ledger
from zifamem.storage.sharing import shared_with
from zifamem.storage.working_set import SPEAKERS, TURN, WorkingSet
from zifamem.text.grammar import THIRD_PERSON
from zifamem.text.secrets import mask
from zifamem.text.segments import Span, clause_spans, sentence_spans, without
from zifamem.text.terms import term_set, terms
from zifamem.text.topics import EVERYTHING, FIELDS, topic_words
from zifamem.text.traits import FIRST_PERSON

_NAMED, _HINTED = 0.3, 0.4  # how likely the likeliest thing must be, with a topic and with none
_ALSO = 0.85  # and any other, to go with it, unless it holds the name that is to go
_WHOLE_CONVERSATION = re.compile(r"\b(?:everything|all (?:of )?(?:that|this|it|i)|conversation|chat)\b", re.IGNORECASE)
_JUST_NOW = re.compile(r"\b(?:just (?:said|told|wrote|typed)|today|tonight|this (?:chat|conversation))", re.IGNORECASE)
_TELLS = 0.5  # how telling a message must be, to stand alone
_AROUND = 200  # characters of the request's own message, on either side of it
_LOOK_BACK, _NEAREST = 6, 12
_UNHEARD_AFTER = "unheard_after"
_CLOCK_SKEW = timedelta(hours=1)

Said = MemoryRecord | tuple[int, Span]  # or a span of a turn


@dataclass(slots=True)
class _Named:
    memories: list[MemoryRecord] = field(default_factory=list)
    said: dict[int, list[Span]] = field(default_factory=lambda: defaultdict(list))

    def __bool__(self) -> bool:
        return bool(self.memories or self.said)


def honour_request(
    ledger: Ledger, turn: ConversationTurn, request: Claim, vector: Floats | None, tracer: Tracer
) -> str:
    """Withdraw what was asked for, and the request too. `vector` is its topic's. Returns the withdrawal's id."""
    named = _named(ledger, turn, request, vector, tracer.encoder)
    return withdraw_asked(ledger, turn, (request.start, request.end), named.memories, named.said, tracer)


def withdraw_asked(
    ledger: Ledger, turn: ConversationTurn, request: Span, memories: Sequence[MemoryRecord], said: Spans, tracer: Tracer
) -> str:
    """Withdraw these memories and words, with the request and any reply to it, which may tell the fact too."""
    asked, withdrawal_id = with_joint(turn.text, request), uuid4().hex
    memories = [memory for memory in memories if memory.kind not in BOUNDARIES]
    traces = tracer.trace(ledger, memories, said, spare={turn.number: [asked]}) if memories or said else Traces()
    holds = [Hold(turn.number, withdrawal_id, *asked, asks=True)]
    for reply in ledger.turns.after(turn.number, limit=1, conversation=turn.conversation):
        holds += [Hold(reply.number, withdrawal_id, 0, len(reply.text), asks=True)] * (reply.speaker is Speaker.AGENT)
    withdraw(ledger, traces, withdrawal_id, holds)
    return withdrawal_id


def note_unheard(ledger: Ledger, turn: ConversationTurn) -> None:
    """After a paused message, "that" no longer points at what was said before the pause."""
    if turn.speaker is Speaker.USER and terms(turn.text[:200]):
        for conversation in ledger.conversations.find(session_id=turn.session_id, closed=False):
            ledger.conversations.save(replace(conversation, digest={_UNHEARD_AFTER: conversation.last_turn}))


def last_said(ledger: Ledger, turn: ConversationTurn) -> ConversationTurn | None:
    """What "that" points at: the user's last turn of any substance in this conversation."""
    for earlier in ledger.turns.before(turn, limit=_LOOK_BACK):
        if earlier.speaker is Speaker.USER and earlier.redacted and is_blank(earlier.text):
            return None  # what was last said is gone already
        if (
            earlier.speaker is Speaker.USER
            and earlier.eligible
            and (terms(earlier.text) or ledger.memories.citing([earlier.number]))
        ):
            if earlier.withdrawal_id or earlier.conversation != turn.conversation:
                return None
            return earlier if earlier.number > _unheard_after(ledger, turn) else None
    return None


def _unheard_after(ledger: Ledger, turn: ConversationTurn) -> int:
    (conversation,) = ledger.conversations.get([turn.conversation])
    return int(conversation.digest.get(_UNHEARD_AFTER, 0))


def _named(ledger: Ledger, turn: ConversationTurn, request: Claim, vector: Floats | None, encoder: Encoder) -> _Named:
    topic, span = request.value, (request.start, request.end)
    asked = turn.text[slice(*span)]
    if re.search(EVERYTHING, topic.lower()) and not _JUST_NOW.search(asked):
        return _whole(ledger.turns.find(), [*ledger.memories.find(), *shared_with(ledger)])
    if term_set(topic) - ASKING or topic.istitle():
        return _about_topic(ledger, turn, span, topic, vector, encoder)
    # The tagger may have missed the topic, and then neither the last message nor all of them will do in its place.
    names_a_thing = bool(term_set(" ".join(topic_words(asked))) - ASKING or THIRD_PERSON.search(asked))
    if _WHOLE_CONVERSATION.search(asked) and not names_a_thing:
        turns = ledger.turns.find(conversation=turn.conversation)
        cited = ledger.memories.with_evidence(ledger.memories.citing([said.number for said in turns]))
        here = [memory for memory in cited if all(item.conversation == turn.conversation for item in memory.evidence)]
        return _whole(turns, here)
    return _pointed_at(ledger, turn, span, encoder, names_a_thing=names_a_thing)


def _pointed_at(
    ledger: Ledger, turn: ConversationTurn, asked: Span, encoder: Encoder, *, names_a_thing: bool
) -> _Named:
    """What "that" means: what its own message told, or else what it hints at, or else what was just said."""
    own = ledger.memories.citing([turn.number])
    told, before = [memory for memory in own if memory.kind not in BOUNDARIES], turn.text[: asked[0]].rstrip()
    if told and not names_a_thing:
        return _Named(told)
    if not (own or names_a_thing) and terms(before) and (turn.telling >= _TELLS or mask(before) != before):
        return _Named(said={turn.number: [(0, len(before))]})
    hinted = _about_topic(ledger, turn, asked, "", None, encoder) if term_set(turn.text) - ASKING else _Named()
    return hinted or (_Named(told) if own or names_a_thing else _just_said(ledger, turn))


def _whole(turns: Sequence[ConversationTurn], memories: list[MemoryRecord]) -> _Named:
    return _Named(memories, {turn.number: [(0, len(turn.text))] for turn in turns if turn.text})


def _just_said(ledger: Ledger, turn: ConversationTurn) -> _Named:
    if not (said := last_said(ledger, turn)):
        return _Named()
    # A thought may run over several short messages. Those before it are part of it, up to one that stands alone.
    turns, before = [said], ledger.turns.before(said, limit=_LOOK_BACK)
    for earlier in takewhile(lambda one: one.speaker is Speaker.USER and one.conversation == said.conversation, before):
        memories = ledger.memories.citing([turns[-1].number])
        if memories and not any(memory.lead_in and memory.lead_in in earlier.text for memory in memories):
            break
        stands_alone = turns[-1].telling >= _TELLS or FIRST_PERSON.match(turns[-1].text.lower())
        if (not memories and stands_alone) or earlier.story != said.story:
            break
        turns.append(earlier)
    return _whole(turns, ledger.memories.citing([one.number for one in turns]))


def _about_topic(
    ledger: Ledger, turn: ConversationTurn, asked: Span, topic: str, vector: Floats | None, encoder: Encoder
) -> _Named:
    """All that the request surely names, or else the one likeliest thing, if that is likely enough."""
    kinds = [kind for pattern, kinds in FIELDS.items() if re.fullmatch(pattern, topic.lower()) for kind in kinds]
    fields = ledger.memories.of_kinds(kinds, owner=Speaker.USER, story=turn.story) if kinds else []
    fields += [memory for memory in shared_with(ledger) if memory.kind in kinds]
    named = _Named([memory for memory in fields if memory.created_at <= turn.created_at + _CLOCK_SKEW])
    wordings, options = options_for(ledger, turn, asked, topic, vector)
    if not options:
        return named
    start, end = _around(asked)
    odds = chances(
        mask(turn.text)[start : end if topic else asked[1]], wordings, [option for option, _ in options], encoder
    )
    least = max(_NAMED if topic else _HINTED, _ALSO if named else min(float(odds.max()), _ALSO))
    for chance, (option, found) in zip(odds.tolist(), options, strict=True):
        if chance < (_NAMED if holds_name(topic, option) else least):
            continue
        if isinstance(found, MemoryRecord):
            named.memories.append(found)
        else:
            named.said[found[0]].append(found[1])
    return named


def options_for(
    ledger: Ledger, request: ConversationTurn, asked: Span, topic: str, vector: Floats | None
) -> tuple[list[str], list[tuple[Option, Said]]]:
    """Ways to put the topic, and the words of all that it may name: memories, and clauses that made none."""
    working_set = uncached_working_set(ledger)
    memories, turns = _candidates(ledger, working_set, request, topic_terms(topic or request.text) - ASKING, vector)
    table = working_set.rows[working_set.turn_rows]
    spoken = np.unique(table["number"][table["speaker"] == SPEAKERS["user"]])

    unheard_after = _unheard_after(ledger, request)

    def option(words: str, turn: int, start: int) -> Option:
        is_here = working_set.rows["conversation"][working_set.row_of(turn)] == request.conversation
        back = int(spoken.searchsorted(request.number) - spoken.searchsorted(turn))
        texts = [said.text for said in working_set.turns(ledger, [turn])]
        sentence = sum(end <= start for text in texts for _, end in sentence_spans(text))
        question = "" if start else _question_before(ledger, working_set, turn)
        return Option(words, bool(is_here) and turn > unheard_after, abs(back), sentence, question)

    latest, cited = request.created_at + _CLOCK_SKEW, defaultdict[int, list[Span]](list)
    cited[request.number] += [asked, *without((0, len(request.text)), [_around(asked)])]
    for memory in ledger.memories.with_evidence(ledger.memories.citing([said.number for said in turns])):
        for item in memory.evidence:
            cited[item.turn].append((item.start, item.end))
    options: list[tuple[Option, Said]] = [
        (option(memory.text, memory.turn or 0, min((item.start for item in memory.evidence), default=1)), memory)
        for memory in memories
        if memory.kind not in BOUNDARIES and memory.origin is not Origin.CONSOLIDATION and memory.created_at <= latest
    ]
    options += [
        (option(mask(said.text)[slice(*span)], said.number, span[0]), (said.number, span))
        for said in turns
        if said.created_at <= latest
        for span in _clauses(said.text, cited[said.number])
    ]
    return [topic, *_other_wordings(topic, memories)] if topic else [], options


def _around(asked: Span) -> Span:
    return max(0, asked[0] - _AROUND), asked[1] + _AROUND


def _question_before(ledger: Ledger, working_set: WorkingSet, turn: int) -> str:
    own = working_set.rows[working_set.row_of(turn)]
    before = working_set.rows[own["previous"]]
    if before["speaker"] != SPEAKERS["agent"] or before["conversation"] != own["conversation"] or not before["present"]:
        return ""
    text = mask(working_set.turns(ledger, [int(before["number"])])[0].text)
    return text[sentence_spans(text)[-1][0] :] if text.endswith("?") else ""


def _candidates(
    ledger: Ledger, working_set: WorkingSet, request: ConversationTurn, stems: frozenset[str], vector: Floats | None
) -> tuple[list[MemoryRecord], list[ConversationTurn]]:
    """The user's words that share the topic's, and the nearest in meaning. What a block holds may be asked for too."""
    table, vectors = working_set.rows, working_set.vectors
    is_turn = table["kind"] == TURN
    own = (table["speaker"] == SPEAKERS["user"]) & (table["number"] > 0)
    cosines = dots(vectors, vectors[working_set.row_of(request.number)])
    if vector is not None and vectors.shape[1] == len(vector):
        cosines = np.maximum(cosines, dots(vectors, vector))
    found = mentions(working_set, stems) if stems else np.zeros(len(table), bool)
    found &= ~is_turn | (table["speaker"] != SPEAKERS["agent"])  # its words go with those that they answer
    for rows in (np.flatnonzero(is_turn & own), np.flatnonzero(~is_turn & own)):
        found[rows[np.argsort(-cosines[rows])[:_NEAREST]]] = True
    just_now = np.flatnonzero(is_turn & own & (table["conversation"] == request.conversation))[-_LOOK_BACK:]
    found[just_now] = True
    found |= np.isin(table["source"], just_now)
    memories, turns = (set(table["number"][found & which].tolist()) for which in (~is_turn, is_turn))
    return working_set.memories(ledger, sorted(memories)), ledger.turns.get(turns)


def _other_wordings(topic: str, memories: Sequence[MemoryRecord]) -> Iterator[str]:
    """With "Ana" for "my sister", and the other way round."""
    people = {(who.relation, who.name) for memory in memories for who in memory.entities if who.relation != "place"}
    for relation, name in sorted(people):
        if relation and name and sum(other == relation and bool(named) for other, named in people) == 1:
            for old, new in ((f"my {relation}", name), (name, f"my {relation}")):
                if (
                    wording := re.sub(rf"\b{re.escape(old)}\b", new.replace("\\", ""), topic, flags=re.IGNORECASE)
                ) != topic:
                    yield wording


def _clauses(text: str, cited: Sequence[Span]) -> Iterator[Span]:
    for sentence in sentence_spans(text):
        for part in without(sentence, cited):
            for start, end in clause_spans(text, part) if part[1] - part[0] > 120 else [part]:
                if term_set(text[start:end]):
                    yield start, end
