"""Check a model's claim against the user's own words."""

import re

from zifamem.text.grammar import NEGATION, is_english
from zifamem.text.numbers import NUMBER, number_of
from zifamem.text.segments import Span, sentence_spans
from zifamem.text.terms import fold, term_set

# Words that a claim may add in retelling, since they frame a fact and state none.
_FRAMING = term_set(
    "name named called lives works job occupation years old aged plans planning wants asked asks mention bring "
    "promised agent assistant topic currently recently person owns usuario usuaria utilisateur nutzer benutzer 用户"
)
_MID_SENTENCE = re.compile(r"(?<=[^.!?:] )[^\W\d_]{2,}")
_UNNAMED = re.compile(
    r"User|Agent|AI|English|\w+days?|January|February|March|April|May|June|July|August|September|October|November|December"
)
_GERMAN = re.compile(r"\b(?:Nutzer|Benutzer|User|der|die|das|und|ist|hat|nicht)", re.IGNORECASE)
_LIKING = term_set("like love enjoy adore prefer favorite fan")
_DISLIKING = term_set("dislike hate detest loathe stand")
_HYPOTHETICAL = re.compile(r"^\W*(?:what if|if|imagine|suppose|pretend|i wish)\b", re.IGNORECASE)


def find_quote(text: str, quote: str) -> Span | None:
    """Where the quote stands in the text, allowing for letter case, spacing and the style of apostrophes."""
    words = quote.strip(' \n"“”.!').split()
    pattern = r"\s+".join(re.sub("['’]", "['’]", re.escape(word)) for word in words)
    match = re.search(pattern, text, re.IGNORECASE) if words else None
    return match.span() if match else None


def is_supported(claim: str, text: str, span: Span, known: str = "") -> bool:
    """Whether the claim says no more than the quoted sentences do.

    `known` is other text that it may draw words from.
    """
    said = " ".join(text[start:end] for start, end in sentence_spans(text) if start < span[1] and span[0] < end)
    quote, stated = term_set(text[slice(*span)]), term_set(claim)
    if _HYPOTHETICAL.search(said) or (
        said.endswith("?") and span[1] >= len(text.rstrip(" ?")) and not re.search("remember|note", said)
    ):
        return False
    content = stated - _FRAMING - _LIKING - _DISLIKING
    unsupported = content - term_set(said) - term_set(known)
    if not is_english(claim):  # the stemmer can't join other languages' verb forms
        unsupported = frozenset(stem for stem in unsupported if not any(stem[:4] == other[:4] for other in quote))
    if not content & quote or len(unsupported) > len(content) // 4:
        return False
    negative = _is_negative(text[slice(*span)])
    return _is_negative(claim) == negative or (_is_negative(said) and not negative and _is_negative(claim))


def is_grounded(text: str, source: str) -> bool:
    """Whether each name and number in the text occurs in the source, and its other words are not all new."""
    plain = fold(source)
    numbers = {*map(int, re.findall(r"\d{1,18}", plain)), *map(number_of, re.findall(rf"\b{NUMBER}", plain))}
    if not {*map(int, re.findall(r"\d{1,18}", text))} <= numbers | {number % 12 for number in numbers if number < 24}:
        return False
    names = (word for word in _MID_SENTENCE.findall(text) if word[0].isupper() and not _UNNAMED.fullmatch(word))
    # The start of a name is enough, since "Brazilian" is grounded by "brazil". German capitalises every noun.
    new = [name for name in names if not re.search(rf"(?<![a-z]){re.escape(fold(name)[:4])}", plain)]
    if new and (is_english(text) or not _GERMAN.search(text)):
        return False
    content = term_set(text) - _FRAMING
    return not (content and is_english(text) and is_english(source)) or any(stem[:4] in plain for stem in content)


def _is_negative(text: str) -> bool:
    return bool(
        NEGATION.search(text) or term_set(text) & _DISLIKING or re.search("allerg|stop|quit|avoid", text, re.IGNORECASE)
    )
