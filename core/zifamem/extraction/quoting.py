"""Widen each claim to the whole sentence or clause that holds it, and find the earlier words that it leans on."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from zifamem.extraction.choosing import Choice
from zifamem.extraction.passage import Passage
from zifamem.extraction.tagger import Tagged
from zifamem.extraction.values import ONE_VALUE
from zifamem.records.kinds import BOUNDARIES, Kind, Request
from zifamem.records.memories import SURE
from zifamem.records.turns import Speaker
from zifamem.text.secrets import is_masked
from zifamem.text.segments import BETWEEN_CLAUSES, Span, sentence_spans, sentences_around
from zifamem.text.terms import term_set
from zifamem.text.traits import FIRST_PERSON

_LONGEST_SENTENCE, _LONGEST_LEAD_IN, _LONGEST_RUN_ON = 200, 120, 400
_BARE_NAME_WORDS = 3
_LEANS, _MAY_LEAN = 0.4, 0.15
ABOUT_SOMEONE = frozenset({Kind.PERSON, Kind.PET, Kind.LOSS})
_BETWEEN_CLAIMS = re.compile(
    r"\s*(?:[,;:–—]|(?<= )-+ |\b(?:and|but|so|also|plus)\b)(?:\s*\b(?:and|but|so|also)\b)*\s*", re.IGNORECASE
)
_TRAILING_OFF = re.compile(r" (?:and|but|because|cause|or)$", re.IGNORECASE)  # sent before the next clause was typed
_NEW_SUBJECT = re.compile(r"(?:i|im|ive|we)\b")
# Neighbours in a sentence that are all of these kinds can share one memory, since nothing hangs on their values.
_PLAIN = frozenset({Kind.FACT, Kind.HABIT, Kind.GOAL, Kind.EVENT, Kind.VULNERABLE, Kind.PERSON, Kind.PET})


@dataclass(frozen=True, slots=True, repr=False)
class LeadIn:
    words: str
    speaker: Speaker


@dataclass(frozen=True, slots=True)
class Quote:
    choice: Choice
    span: Span
    lead_in: LeadIn | None
    fuller_lead_ins: Sequence[LeadIn] = ()  # to try if it is not clear as it is


def quotes_of(passage: Passage, choices: Sequence[Choice]) -> list[Quote]:
    text, sentences = passage.text, sentence_spans(passage.text)
    choices = _joined(choices, text)
    quotes: list[Quote] = []
    for at, choice in enumerate(choices):
        start, end = choice.tagged.span
        first, last = sentences_around(text, start, end)
        low, high = first, last
        if at and (before := choices[at - 1].tagged.span[1]) > first:
            low = _cut(text, before, start)[1]
        if at + 1 < len(choices) and (after := choices[at + 1].tagged.span[0]) < last:
            high = _cut(text, end, after)[0]
        high = low + len(_TRAILING_OFF.sub("", text[low:high]).rstrip(" ,;") or text[low:high])
        span = _clauses(text, (low, high), (start, min(end, high)), _LONGEST_SENTENCE)
        leaning, lead_ins = _lead_ins(passage, choice, span[0])
        # Words that name who they are about are first tried alone, and need nothing from the user's other messages.
        named = choice.tagged.names and choice.kind == Kind.PERSON
        if named and len(text[slice(*span)].split()) > _BARE_NAME_WORDS:
            lead_ins = [
                lead_in for lead_in in lead_ins if lead_in.words in text or lead_in.speaker is not passage.speaker
            ]
        lead_in = lead_ins.pop(0) if lead_ins and leaning >= _LEANS and not named else None
        if not lead_in and low > first and quotes and _goes_on_about_someone(choice, text):
            lead_in = LeadIn(text[slice(*quotes[-1].span)], passage.speaker)
        if previous := [sentence for sentence in sentences if sentence[1] <= first][-1:]:
            words = text[slice(*_clauses(text, previous[0], (previous[0][1] - 1, previous[0][1]), _LONGEST_LEAD_IN))]
            lead_ins += [LeadIn(words, passage.speaker)] * (not (lead_in or lead_ins or is_masked(words)))
        quotes.append(Quote(choice, span, lead_in, lead_ins))
    return quotes


def _joined(choices: Sequence[Choice], text: str) -> list[Choice]:
    joined: list[Choice] = []
    for choice in choices:
        shares_sentence = joined and choice.tagged.span[0] < sentences_around(text, *joined[-1].tagged.span)[1]
        if shares_sentence and _carries_on(joined[-1], choice, text):
            joined[-1] = _as_one(joined[-1], choice)
        else:
            joined.append(choice)
    return joined


def _carries_on(first: Choice, second: Choice, text: str) -> bool:
    """Whether the second claim in a sentence is only more of the first, and so belongs in the same memory."""
    alike, later = first.kind == second.kind, text[slice(*second.tagged.span)].lower()
    if isinstance(first.kind, Request) or isinstance(second.kind, Request):
        return alike and not (first.tagged.values and second.tagged.values)
    runs_on = _NEW_SUBJECT.match(later) and FIRST_PERSON.search(text[slice(*first.tagged.span)].lower())
    if not (runs_on or _BETWEEN_CLAIMS.search(text, first.tagged.span[1] - 1, second.tagged.span[0])):
        # One clause is never cut in two, unless it holds two values that need no quote: "a 34 year old nurse".
        return alike or not all(one.kind in ONE_VALUE and one.confidence >= SURE for one in (first, second))
    known, added = (term_set(" ".join(text[slice(*span)] for span in one.tagged.values)) for one in (first, second))
    if alike and (added <= known or not known) and not second.tagged.relations:
        return True
    plain = (alike and first.kind not in BOUNDARIES | ONE_VALUE) or {first.kind, second.kind} <= _PLAIN
    return plain and not FIRST_PERSON.search(later)


def _as_one(first: Choice, second: Choice) -> Choice:
    """The one that matters more gives the kind."""
    one, two = first.tagged, second.tagged
    main = max(first, second, key=lambda choice: choice.confidence * (1 + (choice.kind not in _PLAIN)))
    values = one.values + two.values if first.kind == second.kind and main.kind not in ONE_VALUE else main.tagged.values
    parts = values, one.relations + two.relations, one.names + two.names
    return replace(main, tagged=Tagged(main.tagged.words, (one.span[0], two.span[1]), main.tagged.odds, *parts))


def _goes_on_about_someone(choice: Choice, text: str) -> bool:
    tagged = choice.tagged
    has_subject = tagged.relations or tagged.names or _NEW_SUBJECT.match(text[slice(*tagged.span)].lower())
    return choice.kind in ABOUT_SOMEONE and not has_subject


def _cut(text: str, end: int, start: int) -> Span:
    """Where one claim's clause stops and the next one's starts, given where the claims themselves do."""
    joints = [*BETWEEN_CLAUSES.finditer(text, end, start + 6)] or [*_BETWEEN_CLAIMS.finditer(text, end, start)]
    if joints := [joint for joint in joints if joint.end() <= start]:
        return joints[-1].span()
    return len(text[:start].rstrip()), start


def _clauses(text: str, sentence: Span, core: Span, longest: int) -> Span:
    """The sentence, less as many of its outer clauses as must go for it to be short enough."""
    low, high = sentence
    before = [joint.end() for joint in BETWEEN_CLAUSES.finditer(text, low, high) if joint.end() <= core[0]]
    after = [joint.start() for joint in BETWEEN_CLAUSES.finditer(text, core[1], high)]
    while high - low > longest and (before or after):
        if before and (not after or core[0] - low >= high - core[1]):
            low = before.pop(0)
        else:
            high = after.pop()
    return low, high


def _lead_ins(passage: Passage, choice: Choice, before: int) -> tuple[float, list[LeadIn]]:
    """How much the claim's words point back, and where most: that sentence, then the same with the one before it."""
    tagging = passage.tagging
    said = [(passage.speaker, passage.text[:before].rstrip(" ,;-")), *passage.earlier]
    pointing = tagging.leans[choice.tagged.words].mean(axis=0)
    sentences = cache(lambda back: sentence_spans(said[back][1]))
    words: dict[tuple[int, int], list[tuple[float, int]]] = defaultdict(list)
    for column in np.flatnonzero(pointing > 0.001).tolist():
        back, start = tagging.places[column]
        if start < len(said[back][1]):
            sentence = sum(end <= start for _, end in sentences(back))
            words[back, sentence].append((float(pointing[column]), start))
    totals = {place: sum(odds for odds, _ in found) for place, found in words.items()}
    if (leaning := sum(totals.values())) < _MAY_LEAN:
        return leaning, []
    back, sentence = max(totals, key=totals.__getitem__)
    (speaker, text), peak = said[back], max(words[back, sentence])[1]
    spans = [_clauses(text, sentences(back)[sentence], (peak, peak + 1), _LONGEST_LEAD_IN)]
    if sentence and spans[0][1] - (start := sentences(back)[sentence - 1][0]) <= _LONGEST_SENTENCE:
        spans.append((start, spans[0][1]))
    quoted = (text[start:end] for start, end in spans if end - start <= _LONGEST_RUN_ON)
    return leaning, [LeadIn(lead_in, speaker) for lead_in in quoted if not is_masked(lead_in)]
