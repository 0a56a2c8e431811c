"""Keep remembered text as text in a prompt, and count what it costs there."""

import re
from collections.abc import Callable, Container
from functools import cache, partial

from zifamem.text.recent import recent

# Brackets would let it forge a heading, close a tag or act in a template. Control and invisible characters could hide
# it.
_REPLACEMENTS = {
    **str.maketrans("[]［］{}<>＜＞", "()()()‹›‹›"),
    **dict.fromkeys([*range(0x9), *range(0xE, 0x1C), *range(0x7F, 0x85), *range(0x86, 0xA0), 0x200B, 0x2060, 0xFEFF]),
    **dict.fromkeys([*range(0x202A, 0x202F), *range(0x2066, 0x206A), *range(0xE0000, 0xE0080)]),
}
_LONG_WORD = re.compile(r" ([a-z]{6,})")
_PIECE = re.compile(r"[A-Z]?[a-z]{1,5}|[A-Z]{1,2}|\d{1,2}|[^ ]| (?=\d)")


@recent
def inert(text: str) -> str:
    """The text on one line, with nothing that a prompt's reader would take for structure."""
    return " ".join(text.translate(_REPLACEMENTS).split())


def estimate_tokens(text: str, frequent: Container[str] = ()) -> int:
    """A little more than common LLM tokenizers count, so that a budget holds for any of them.

    They all have one token for a `frequent` word.
    """
    saved = sum((len(word) - 1) // 5 for word in _LONG_WORD.findall(text) if word in frequent)
    return len(_PIECE.findall(text)) - saved + (len(text.encode()) - len(text)) * 2 // 3


@cache
def token_estimator(frequent: frozenset[str]) -> Callable[[str], int]:
    """`estimate_tokens` a line at a time, since most lines of a prompt were in the last one."""
    of_line = recent(partial(estimate_tokens, frequent=frequent))
    return lambda text: sum(map(of_line, lines := text.split("\n"))) + len(lines) - 1 if "\n" in text else of_line(text)
