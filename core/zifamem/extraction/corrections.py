"""Read a correction to one memory: a whole new sentence, a bare value, or a phrase such as "Bristol not Leeds"."""

import re
from dataclasses import replace
from datetime import datetime
from difflib import get_close_matches

from zifamem.embedding.encoder import Encoder
from zifamem.extraction.notes import read_note
from zifamem.extraction.values import ONE_VALUE, clean_value
from zifamem.extraction.wording import fixed_wording
from zifamem.records.errors import InvalidInputError
from zifamem.records.kinds import DEFAULT_KIND, Kind
from zifamem.records.memories import Claim, Entity, MemoryRecord
from zifamem.text.grammar import NEGATION

_OPENING = re.compile(
    r"(?:(?:no|nope|sorry|oops|actually|it['’]?s|it is|it was|that['’]s|(?:it )?should (?:be|say)"
    r"|make that|i meant?|now)\b[\s,:]*)*",
    re.IGNORECASE,
)
_CONTRASTS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"not (?P<wrong>.+?)(?:,| but|;) (?:but |it['’]?s )?(?P<right>.+)",
        r"(?P<right>.+?),? \(?(?:not|instead of|rather than) (?P<wrong>.+?)\)?",
    )
]
_SENTENCE = re.compile(
    r"(?:i|im|ive|my|we|our|(?:the )?user|s?he|they|call me|please|don['’]?t|never)\b(?!/)", re.IGNORECASE
)
_VAGUE = re.compile(
    r"wrong|false|untrue|incorrect|no|none|nothing|nowhere|unknown|delete|remove|idk|n/a", re.IGNORECASE
)
_SAID_BY_VALUE = frozenset({Kind.LIKE, Kind.DISLIKE, Kind.HEALTH, Kind.DIET, Kind.AVOID, Kind.PET, Kind.PERSON})
_PHRASE_WORDS, _LONGEST_VALUE = 3, 60


def read_correction(old: MemoryRecord, text: str, at: datetime, encoder: Encoder) -> Claim:
    """The claim that takes the memory's place, which is of the same sort. Raises if it can't tell what was meant."""
    before, found, after = old.text.partition(old.value or "\0")
    if (
        found
        and (before or after)
        and (edit := re.fullmatch(f"{re.escape(before)}(.{{1,60}}?){re.escape(after)}\\.?", text))
    ):
        return replace(_swapped(old, old.value, edit[1]), text=text)
    right, wrong = _contrast(text)
    is_field = old.kind in ONE_VALUE and bool(old.value)
    is_long = len(right.split()) > (_PHRASE_WORDS if not is_field else 6) or len(right) > _LONGEST_VALUE
    if (
        _SENTENCE.match(right)
        or is_long
        or (not is_field and " " in right and right.split()[0] == old.words.split()[0])  # it starts as the memory does
        or (not right.isascii() and " " not in right and len(right) > 6 and not right[0].isupper())
    ):
        return _restated(old, text, at, encoder, is_field=is_field)
    if not right or _VAGUE.fullmatch(right) or NEGATION.search(right):
        raise _unclear(old)
    if is_field:
        whole = read_note(text, old.category, at, encoder) if len(right.split()) > 2 else None
        return _swapped(old, old.value, whole.value if whole and whole.kind == old.kind and whole.value else right)
    if wrong and (said := re.search(rf"(?<!\w){re.escape(wrong)}(?!\w)", old.text, re.IGNORECASE)):
        return _swapped(old, said[0], right)
    if (
        not wrong
        and len(right.split()) > 1
        and (whole := read_note(text, old.category, at, encoder)).value
        and whole.kind == old.kind
    ):
        return whole  # a note such as "Has asthma"
    return _swapped(old, _replaced_by(old, right), right)


def _contrast(text: str) -> tuple[str, str]:
    """The right words, and the wrong ones if it names them."""
    phrase = text[_OPENING.match(text).end() :].rstrip(" .!")  # type: ignore[union-attr]
    phrase = re.sub(r",? (?:now|actually)$", "", phrase)
    found = next(filter(None, (pattern.fullmatch(phrase) for pattern in _CONTRASTS)), None)
    return (found["right"], found["wrong"]) if found else (phrase, "")


def _restated(old: MemoryRecord, text: str, at: datetime, encoder: Encoder, *, is_field: bool) -> Claim:
    claim = read_note(text, old.category, at, encoder)
    if is_field and not (claim.kind == old.kind and claim.value):
        raise _unclear(old)
    if claim.kind == old.kind or (claim.kind not in ONE_VALUE and claim.kind != DEFAULT_KIND[old.category]):
        return claim
    entities = tuple(who for who in old.entities if (who.name or who.relation).casefold() in text.casefold())
    return Claim(old.kind, text, 0, 0, entities=claim.entities or entities)


def _replaced_by(old: MemoryRecord, right: str) -> str:
    """Which of the memory's words a bare value is meant for: a misspelling of it, or the one thing of its shape."""
    words: list[str] = re.findall(r"[^\W_][\w'’-]*", old.words)
    if close := get_close_matches(right, [word for word in words if word != right], 1, 0.75):
        return close[0]
    values = [value for value in old.value.split(", ") if value and value in old.text]
    names = [who.name for who in old.entities if who.name and who.name in old.text]
    fitting = [
        value
        for value in values or names
        if _shape(value) == _shape(right) or (old.words.islower() and _shape(right) != "number")
    ]
    if len(fitting) != 1 or (not old.entities and old.kind not in _SAID_BY_VALUE and _shape(right) == "words"):
        raise _unclear(old)
    return fitting[0]


def _shape(value: str) -> str:
    return "number" if any(map(str.isdigit, value)) else "name" if value[0].isupper() else "words"


def _swapped(old: MemoryRecord, wrong: str, right: str) -> Claim:
    if old.kind in ONE_VALUE and wrong == old.value:
        if not (value := clean_value(old.kind, right)):
            raise _unclear(old)
        text = fixed_wording("workplace" if old.slot == "workplace" else old.kind, value)
        return Claim(old.kind, text, 0, 0, value, entities=(Entity("place", value),) * (old.kind == Kind.CITY))

    def swap(text: str) -> str:
        return re.sub(rf"(?<!\w){re.escape(wrong)}(?!\w)", lambda _: right, text, flags=re.IGNORECASE)

    entities = tuple(Entity(swap(who.relation), swap(who.name)) for who in old.entities)
    return Claim(old.kind, swap(old.text), 0, 0, swap(old.value), entities=entities, event_date=old.event_date)


def _unclear(old: MemoryRecord) -> InvalidInputError:
    if old.kind in ONE_VALUE and old.value:
        what = "relationship status" if old.kind == Kind.STATUS else old.kind
        return InvalidInputError(
            f"Nothing was changed, since it isn't clear what the {what} should be. Give that alone."
        )
    return InvalidInputError(
        "Nothing was changed, since it isn't clear which part is wrong. Write out the whole sentence."
    )
