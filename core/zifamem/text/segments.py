"""Cut text into words, sentences and passages, keeping their offsets."""

import re
from collections.abc import Iterable

from zifamem.text.recent import recent

Span = tuple[int, int]

# Scripts written without spaces: Thai, Lao, Myanmar, Khmer, kana and Han.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
PASSAGE_WORDS = 120

_WORD = re.compile(rf"[^\W_{UNSPACED}]{{1,40}}|\S")
_SENTENCE_END = re.compile(r"(?<=[.!?…])(?<!\b[DM]r\.)(?<!\b[MS][st]\.)(?<!Mrs\.)\s+|(?<=[。！？])\s*|\n\s*")
BETWEEN_CLAUSES = re.compile(
    r"(?:\s{0,4}(?:[;–—]|,(?= (?:and|but|so|or|then|also|i|im|ive|my|we|he|she|they|it|its)\b)|(?<= )-+ )"
    r"\s*(?:(?:and|but|so|also) )*"
    r"| (?:and|but|so|anyway|also)(?: then| also)? (?=(?:i|im|ive|my|we|our|he|hes|she|shes|they|it|its|now)\b))",
    re.IGNORECASE,
)


def word_spans(text: str) -> list[Span]:
    """Each run of letters or digits, and each other visible character."""
    return [match.span() for match in _WORD.finditer(text)]


@recent
def sentence_spans(text: str) -> tuple[Span, ...]:
    spans, start = [], 0
    for gap in _SENTENCE_END.finditer(text):
        spans.append((start, gap.start()))
        start = gap.end()
    spans.append((start, len(text)))
    return tuple((start, end) for start, end in spans if start < end)


def sentences_around(text: str, start: int, end: int) -> Span:
    """The span widened to the whole sentences that it touches."""
    touched = [span for span in sentence_spans(text) if span[0] < end and start < span[1]]
    return (touched[0][0], touched[-1][1]) if touched else (start, end)


def clause_spans(text: str, sentence: Span) -> list[Span]:
    return without(sentence, [joint.span() for joint in BETWEEN_CLAUSES.finditer(text, *sentence)])


def passage_spans(text: str) -> list[Span]:
    """Pieces short enough for one encoder pass, cut between sentences where possible."""
    if len(text) <= PASSAGE_WORDS or len(words := word_spans(text)) <= PASSAGE_WORDS:
        return [(0, len(text))]
    sentence_starts = {start for start, _ in sentence_spans(text)}
    spans, first = [], 0
    while len(words) - first > PASSAGE_WORDS:
        limit = first + PASSAGE_WORDS * 2 // 3
        cut = next((at for at in range(limit, first + 20, -1) if words[at][0] in sentence_starts), limit)
        spans.append((words[first][0], words[cut - 1][1]))
        first = cut
    return [*spans, (words[first][0], len(text))]


def without(span: Span, holes: Iterable[Span]) -> list[Span]:
    pieces, (start, end) = [], span
    for low, high in sorted(holes):
        if low < high and start < high and low < end:
            pieces.append((start, low))
            start = high
    return [(low, high) for low, high in (*pieces, (start, end)) if low < high]


def shorten(text: str, limit: int) -> str:
    """The text, cut at a word to about `limit` characters."""
    return text if len(text) <= limit else text[:limit].rsplit(" ", 1)[0] + "…"
