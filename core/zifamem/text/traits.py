"""Surface features of a text that ranking uses. They are stored as bits, so that ranking needs no text."""

import re
from enum import IntFlag

from zifamem.text.dates import TIME_WORD

FIRST_PERSON = re.compile(r"\b(?:i|im|ive|my|me|we|our)\b")
SECOND_PERSON = re.compile(r"\b(?:you|youre|your|u|ur)\b")
_PROPER_NOUN = re.compile(r'[a-z] ["“]?[A-Z][a-z]|["“]\w')


class Trait(IntFlag):
    ASKS = 1
    ENDS_ASKING = 2
    TIME = 4
    NAMES = 8
    IMPERSONAL = 16
    RISK = 32  # from the turn's emotion


def traits_of(text: str) -> int:
    lowered = text.lower()
    found = (
        "?" in text or "？" in text,
        text.rstrip().endswith(("?", "？")),
        TIME_WORD.search(lowered),
        _PROPER_NOUN.search(text),
        not FIRST_PERSON.search(lowered),
    )
    return sum(1 << bit for bit, present in enumerate(found) if present)
