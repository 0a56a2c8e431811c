"""Whole numbers below a thousand, in digits, or below a hundred, in words."""

import re

_SMALL = [
    "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve",
    "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen",
]  # fmt: skip
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_VALUES = {word: value for value, word in enumerate(_SMALL)} | {word: 20 + 10 * at for at, word in enumerate(_TENS)}

NUMBER = rf"(?:\d{{1,3}}(?!\d)|(?:{'|'.join(_TENS)})(?:[ -]?(?:{'|'.join(_SMALL[1:10])})\b)?|(?:{'|'.join(_SMALL)})\b)"
_WORDS = re.compile("|".join(sorted(_VALUES, key=len, reverse=True)))


def number_of(text: str) -> int:
    """The value of a match of `NUMBER`."""
    return int(text) if text.isdigit() else sum(_VALUES[word] for word in _WORDS.findall(text))
