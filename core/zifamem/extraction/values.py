"""The exact parts of a claim: its value, who is in it, and its date."""

import re

from zifamem.extraction.protocol import Utterance
from zifamem.extraction.tagger import Tagged
from zifamem.records.kinds import ClaimKind, Kind, Request
from zifamem.records.memories import Entity
from zifamem.text.dates import When, find_when
from zifamem.text.grammar import is_past
from zifamem.text.numbers import NUMBER, number_of
from zifamem.text.segments import Span, sentence_spans
from zifamem.text.terms import term_set
from zifamem.text.topics import EVERYTHING, FIELD_NAME

_DATED = frozenset({Kind.EVENT, Kind.MILESTONE, Kind.PLAN, Kind.PROMISE, Kind.EXJOB})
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
_AHEAD = re.compile(r"\b(?:will|going to|gonna|coming|due|starts?|is|are|have(?! been)|has(?! been))\b|['’]ll\b")
_LISTS = frozenset(
    {Kind.LIKE, Kind.DISLIKE, Kind.HEALTH, Kind.DIET, Kind.AVOID, Request.FORGET, Request.LIFT, Kind.ENDED}
)
_LIST_GAP = re.compile(r"\s*(?:,|/|&|\+|\b(?:and|or|nor|n|plus)\b)", re.IGNORECASE)
_TWO_THINGS = re.compile(r"([\w-]+(?: [\w-]+)?) and ([\w-]+)")
_ONE_THING = re.compile(
    r"and (?:chips|cheese|roll|blues|white|tonic|vinegar|dragons|jelly|bass|crafts|breakfast)\b", re.I
)
_ROLE = re.compile(r"\b(?:as|being|i['’]?m) an? ((?:(?!(?:at|in|for|and|so|but|now)\b)[\w-]+ ?){1,3})", re.IGNORECASE)
DANGLING = re.compile(r"\b(?:that|which|and|or|with|to|of|for|in|on|at|the|an?|over|than|from|my|are|is)$")
_PLACEHOLDERS = term_set("thing stuff one em")
_IT = re.compile(r"\b(?:it|them|em|those|that)\b", re.IGNORECASE)
_ASKED_TASTE = re.compile(
    r"\b(?:you (?:like|enjoy|love|into|tried)|fan of|(?:feel|think) (?:about|of)) ([\w' -]{2,40})\?"
)
_ASKED_ABOUT = re.compile(r"\byour (?:new |little |best )?(\w+)(?:['’]s name| called| named)", re.IGNORECASE)


def clean_value(kind: ClaimKind, value: str) -> str:
    """The value as the profile shows it, or "" if it cannot be one."""
    value = re.sub(r"^(?:an?|the) ", "", " ".join(value.split()).strip(" ,.;:!?-\"'“”()"))
    if kind == Kind.AGE:
        number = re.search(NUMBER, value.lower())
        return str(number_of(number[0])) if number and 4 < number_of(number[0]) < 115 else ""
    if kind in (Kind.NAME, Kind.CITY):
        return _proper(value) if len(value.split()) <= 5 and any(map(str.isalpha, value)) else ""
    return value if term_set(value) - _PLACEHOLDERS else ""


def values_of(tagged: Tagged, utterance: Utterance) -> list[tuple[Span, str]]:
    text, kind = utterance.text, tagged.kind
    spans = _value_spans(tagged, text)
    if kind == Kind.AGE:  # the tagger can cut "twenty six" in two
        numbers = [
            match.span()
            for match in re.compile(
                rf"\b{NUMBER}(?! ?(?:thousand|hundred|million|grand|k\b|%))", re.IGNORECASE
            ).finditer(text, *tagged.span)
        ]
        spans = [
            number for number in numbers if any(number[0] < end and start < number[1] for start, end in spans)
        ] or numbers[:1]
    elif kind == Kind.JOB and not spans and (role := _ROLE.search(text, *tagged.span)):
        spans = [role.span(1)]
    elif kind in (Kind.LIKE, Kind.DISLIKE):
        spans = [part for span in spans for part in _listed(text, span)]
    spans = [(start, _phrase_end(text, start, end, tagged.span[1])) for start, end in spans]
    values = [(span, value) for span in spans if (value := clean_value(kind, text[slice(*span)]))]
    if values and not (kind == Request.FORGET and re.search(EVERYTHING, text[slice(*tagged.span)].lower())):
        return values
    if kind == Request.FORGET and (field := FIELD_NAME.search(text)):
        return [(tagged.span, field[0])]
    # "Do you like opera?" "Can't stand it."
    asked = (
        _ASKED_TASTE.search(utterance.question)
        if kind in (Kind.LIKE, Kind.DISLIKE) and _IT.search(text, *tagged.span)
        else None
    )
    return [(tagged.span, value)] if asked and (value := clean_value(kind, asked[1])) else []


def entities_of(tagged: Tagged, text: str, question: str) -> tuple[Entity, ...]:
    relations = [text[start:end].lower() for start, end in tagged.relations]
    if tagged.kind in (Kind.CITY, Kind.EXCITY):
        return tuple(Entity("place", _proper(text[start:end])) for start, end in tagged.values[:1])
    if not relations and tagged.names and (asked := _ASKED_ABOUT.search(question)):
        return tuple(Entity(asked[1].lower(), _proper(text[start:end])) for start, end in tagged.names)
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


def when_of(tagged: Tagged, utterance: Utterance) -> When | None:
    if tagged.kind not in _DATED | _SOMETIMES_DATED:
        return None
    text, today = utterance.text, utterance.said_at.date()
    said = text[slice(*tagged.span)]
    future = _is_ahead(tagged.kind, said.lower())
    when = find_when(said, today, future=future)
    if when or tagged.kind not in _DATED:
        return when
    # The date may sit just outside the claim, in the same clause.
    low, high = next((span for span in sentence_spans(text) if span[1] > tagged.span[0]), tagged.span)
    before = re.split(r"[;]|\b(?:but|and|so)\b", text[low : tagged.span[0]])[-1].split()[-4:]
    after = re.split(r"[;]|\b(?:but|and|so)\b", text[tagged.span[1] : high])[0].split()[:5]
    when = find_when(" ".join([*before, said, *after]), today, future=future)
    return when if when and (future is None or when.first == today or (when.first > today) == future) else None


def _phrase_end(text: str, start: int, end: int, limit: int) -> int:
    """A value can't end on "that" or "with", so it takes in the rest of its claim."""
    return limit if DANGLING.search(text, start, end) else end


def _listed(text: str, span: Span) -> list[Span]:
    """Two things that the tagger ran together."""
    match = _TWO_THINGS.fullmatch(text, *span)
    return [match.span(1), match.span(2)] if match and not _ONE_THING.search(text, *span) else [span]


def _value_spans(tagged: Tagged, text: str) -> list[Span]:
    """Values are a list only where "and" or a comma parts them. Otherwise the tagger missed a word in between."""
    spans: list[Span] = []
    for start, end in tagged.values:
        gap = text[spans[-1][1] : start] if spans else ""
        if not spans or (_LIST_GAP.search(gap) and tagged.kind in _LISTS):
            spans.append((start, end))
        elif len(gap.split()) <= 2 and not _LIST_GAP.search(gap):
            spans[-1] = (spans[-1][0], end)
    return spans


def _is_ahead(kind: ClaimKind, said: str) -> bool | None:
    if kind in (Kind.PLAN, Kind.PROMISE, Kind.GOAL):
        return True
    if any(is_past(word) for word in re.findall(r"[a-z]+", said)):
        return None if kind != Kind.EVENT and re.search(r"\b(?:getting|being|is|are|for)\b", said) else False
    return True if _AHEAD.search(said) else False if kind == Kind.EVENT else None


def _introduces(between: str, *, name_first: bool) -> bool:
    pattern = r"[\s,(]*(?:is |['’]s )?(?:my|our)(?: \w+){0,2} " if name_first else r"[\s,(:-]*|.{0,12}\b(?:call|name).*"
    return re.fullmatch(pattern, between, re.IGNORECASE) is not None or between.strip() in ("is", "are")


def _proper(name: str) -> str:
    return name.title() if name.islower() else name
