"""The exact parts of a claim: its value, who is in it, and its date."""

import re
from datetime import date
from itertools import pairwise

from zifamem.extraction.tagger import Tagged
from zifamem.records.kinds import ClaimKind, Kind, Request
from zifamem.records.memories import Entity
from zifamem.text.dates import When, find_when
from zifamem.text.grammar import is_past
from zifamem.text.numbers import NUMBER, number_of
from zifamem.text.segments import Span
from zifamem.text.terms import term_set
from zifamem.text.topics import EVERYTHING, FIELD_NAME

_DATED = frozenset({Kind.EVENT, Kind.MILESTONE, Kind.PLAN, Kind.PROMISE, Kind.EXJOB, Kind.LOSS})
_SOMETIMES_DATED = frozenset(
    {
        Kind.ENDED,
        Kind.EXCITY,
        Kind.NOTE,
        Kind.VULNERABLE,
        Kind.PERSON,
        Kind.PET,
        Kind.GOAL,
        Kind.STATUS,
        Kind.HEALTH,
        Kind.FACT,
    }
)
_MAY_LAPSE = frozenset({Kind.HEALTH, Kind.DIET, Kind.HABIT, Kind.FACT})
ONE_VALUE = frozenset({Kind.NAME, Kind.PRONOUNS, Kind.AGE, Kind.JOB, Kind.CITY, Kind.STATUS})
_UNTIL = re.compile(r"\b(?:until|till?|thru|through)\b", re.IGNORECASE)
_AHEAD = re.compile(r"\b(?:will|going to|gonna|coming|due|starts?|is|are|have(?! been)|has(?! been))\b|['’]ll\b")
_LIST_GAP = re.compile(r"\s*(?:,|/|&|\+|\b(?:and|or|nor|n|plus)\b)", re.IGNORECASE)
_AGE = re.compile(rf"\b{NUMBER}(?! ?(?:thousand|hundred|million|grand|k\b|%))", re.IGNORECASE)
_PARTNERSHIP = re.compile(
    r"single|marri|engag|dating|divorc|separat|widow|relationship|partner|taken|seeing|wife|husband|fianc|spouse|newlywed"
    r"|(?:boy|girl)friend|\b[bg]f\b",
    re.IGNORECASE,
)
_PLACEHOLDERS = term_set("thing stuff one em")
_ASKED_TASTE = re.compile(
    r"\b(?:you (?:like|enjoy|love|into|tried)|fan of|(?:feel|think) (?:about|of)) ([\w' -]{2,40})\?"
)


def clean_value(kind: ClaimKind, value: str) -> str:
    """The value as the profile shows it, or "" if it cannot be one."""
    value = re.sub(r"^(?:an?|the) ", "", " ".join(value.split()).strip(" ,.;:!?-\"'“”()*"))
    if kind == Kind.AGE:
        number = re.search(NUMBER, value.lower().replace("-0", "0"))
        return str(number_of(number[0])) if number and 4 < number_of(number[0]) < 115 else ""
    if kind in (Kind.NAME, Kind.CITY):
        return _proper(value) if len(value.split()) <= 5 and any(map(str.isalpha, value)) else ""
    return value if kind == Kind.PRONOUNS or term_set(value) - _PLACEHOLDERS else ""


def values_of(kind: ClaimKind, tagged: Tagged, text: str, lead_in: str) -> list[tuple[Span, str]]:
    if kind == Kind.SUPPORT:
        return [(tagged.span, tagged.kind)]
    if kind == Kind.PREFERENCE:  # with no direction, the thing alone would mislead
        return []
    spans = _value_spans(kind, tagged, text)
    if kind == Kind.STATUS:
        spans = [span for span in spans if _PARTNERSHIP.search(text, *span)]
    if kind == Kind.AGE:  # the tagger can cut "twenty six" in two
        numbers = [match.span() for match in _AGE.finditer(text, tagged.span[0]) if match.start() < tagged.span[1]]
        whole = [
            (min(low, start), max(high, end))
            for low, high in numbers
            for start, end in spans
            if low < end and start < high
        ]
        spans = (whole or numbers)[:1]
    values = [(span, value) for span in spans if (value := clean_value(kind, text[slice(*span)]))]
    if values and not (kind == Request.FORGET and re.search(EVERYTHING, text[slice(*tagged.span)].lower())):
        return values
    if kind == Request.FORGET and (field := FIELD_NAME.search(text)):
        return [(tagged.span, field[0])]
    # "Do you like opera?" "Can't stand it."
    asked = _ASKED_TASTE.search(lead_in) if kind in (Kind.LIKE, Kind.DISLIKE) else None
    return [(tagged.span, value)] if asked and (value := clean_value(kind, asked[1])) else []


def is_list(text: str, values: list[Span]) -> bool:
    return not any(term_set(_LIST_GAP.sub(" ", text[end:start])) for (_, end), (start, _) in pairwise(values))


def entities_of(kind: ClaimKind, tagged: Tagged, text: str) -> tuple[Entity, ...]:
    relations = [text[start:end].lower() for start, end in tagged.relations]
    if kind in (Kind.CITY, Kind.EXCITY):
        return tuple(Entity("place", _proper(text[start:end])) for start, end in tagged.values[:1])
    entities, named = [], set()
    for start, end in tagged.names:
        name = _proper(text[start:end])
        # A name takes a relation right beside it, or one that introduces it: "my sister and Tom" is two people.
        for at, (low, high) in enumerate(tagged.relations):
            between = text[high:start] if high <= start else text[end:low]
            if _introduces(between, name_first=end <= low):
                entities.append(Entity(relations[at], name))
                named.add(at)
                break
        else:
            entities.append(Entity(name=name))
    return (*entities, *(Entity(relation) for at, relation in enumerate(relations) if at not in named))


def when_of(kind: ClaimKind, said: str, clause: str, today: date) -> When | None:
    """`said` are the claim's own words, and `clause` is the quote around them."""
    if kind not in _DATED | _SOMETIMES_DATED:
        return None
    future = True if _UNTIL.search(said) and kind in _MAY_LAPSE else _is_ahead(kind, said.lower())
    when = find_when(said, today, future=future)
    if when or kind not in _DATED:
        return when
    when = find_when(clause, today, future=future)
    return when if when and (future is None or when.first == today or (when.first > today) == future) else None


def last_day(kind: ClaimKind, clause: str, today: date) -> date | None:
    """The day after which a present state, such as a course of pills, is over."""
    until = _UNTIL.search(clause) if kind in _MAY_LAPSE else None
    if not until or _is_ahead(kind, clause[: until.start()].lower()) is False:
        return None
    when = find_when("in " + " ".join(clause[until.end() :].split()[:4]), today, future=True)
    return when.last if when and when.last >= today else None


def _value_spans(kind: ClaimKind, tagged: Tagged, text: str) -> list[Span]:
    """Values are a list only where "and" or a comma parts them. Otherwise the tagger missed a word in between."""
    spans: list[Span] = []
    for start, end in (span for span in tagged.values if any(map(str.isalnum, text[slice(*span)]))):
        gap = text[spans[-1][1] : start] if spans else ""
        parted = _LIST_GAP.search(gap) or (kind == Kind.JOB and gap.strip(" -"))
        if spans and len(gap.split()) <= 2 and (kind == Kind.PRONOUNS or not parted):
            spans[-1] = (spans[-1][0], end)
        elif not spans or kind not in ONE_VALUE:
            spans.append((start, end))
    return spans


def _is_ahead(kind: ClaimKind, said: str) -> bool | None:
    if kind in (Kind.PLAN, Kind.PROMISE, Kind.GOAL):
        return True
    if any(is_past(word) for word in re.findall(r"[a-z]+", said)):
        return None if kind != Kind.EVENT and re.search(r"\b(?:getting|being|is|are|for)\b", said) else False
    return True if _AHEAD.search(said) else False if kind in (Kind.EVENT, Kind.LOSS) else None


def _introduces(between: str, *, name_first: bool) -> bool:
    pattern = r"[\s,(]*(?:is |['’]s )?(?:my|our)(?: \w+){0,2} " if name_first else r"[\s,(:-]*|.{0,12}\b(?:call|name).*"
    return re.fullmatch(pattern, between, re.IGNORECASE) is not None or between.strip() in ("is", "are")


def _proper(name: str) -> str:
    return name.title() if name.islower() else name
