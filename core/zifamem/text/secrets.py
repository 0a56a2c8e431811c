"""Find passwords, card numbers and keys, so that they are never learned, indexed, sent out or recalled."""

import re

from zifamem.text.segments import Span

MASK = "•"

_CARD = re.compile(r"(?<![\d.])\d(?:[ -]?\d){12,18}(?!\d)")
_BY_SHAPE = re.compile(
    r"\b(?:[sprk]k[-_][\w-]{12,}|gh[pousr]_\w{16,}|github_pat_\w{16,}|glpat-[\w-]{12,}|xox[a-z]-[\w-]{10,}"
    r"|hf_\w{16,}|A[KS]IA[A-Z0-9]{12,}|AIza[\w-]{20,}|eyJ[\w-]{8,}(?:\.[\w-]+){0,2}|\d{3}-\d\d-\d{4}\b|\d{3}\.\d{3}\.\d{3}-\d\d\b"
    r"|[A-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D]\b|[A-Z]{2}\d\d(?: ?[A-Z\d]{4}){3,7}(?: ?\d{1,3})?\b)"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[A-Za-z0-9+/=\s]*"
    r"|(?<=:)(?<!mailto:)[^\s:/@]{3,64}(?=@[\w-]+[.:/])"
)
_RANDOM_LOOKING = re.compile(r"(?<![\w/.=+-])[A-Za-z0-9_+=-]{28,}")
_LABEL = re.compile(
    r"\b(?:(?P<word>pass ?words?|pass ?phrase|passwd|pwd?|contraseña|passwort|mot de passe|senha|wi-?fi pass"
    r"|(?P<phrase>(?:seed|recovery) (?:phrase|words)))"
    r"|pass|pass ?code|pin|cvv|cvc|otp|2fa|ssn|social security|log ?in|credentials|token|secret|combination|combo"
    r"|(?:api|access|secret|private|licen[sc]e|recovery|wi-?fi|ssh)[ _-]?key"
    r"|(?:security|door|alarm|gate|access|verification|backup|safe|garage|lock|unlock|entry|sort) code|code (?:to|for)"
    r"|(?:card|account|routing|passport|insurance) (?:number|no|num)|(?:credit |debit )?card(?= is|:))(?![a-z])",
    re.IGNORECASE,
)
_LINK = re.compile(
    r"(?:['’]s\b|\b(?:is|was|to|its|it['’]s|es|ist|est|é)\b|[:=])[\s:]*(?:(?:now|just|still|literally) )?"
)
_ODD_WORD = re.compile(r"\d(?:[ -]?\d){2,}\b|(?<!\S)(?=\S{0,64}(?:\d|[a-z][A-Z]|\w[_@#$%*!&]\w))\S{4,128}")
_QUOTED = re.compile(r"""["“'‘`][^"”'’`\n]{2,100}["”'’`]""")
_PLAIN = re.compile(
    r"[^\s,;]+(?: [a-z]+){0,5}?(?=\s*(?:$|[,.;!?\n(]| (?:and|but|so|btw|lol|if|in|for|pls|please)\b))|\S+"
)
_DESCRIBES = re.compile(
    r"(?:too|so|not|really|very|a|an|the|my|in|on|at|be|get|log|wrong|weak|strong|long|short|safe|secure|expired|saved"
    r"|stored|incorrect|invalid|required|easy|hard|bad|terrible|being|always|never|something|what|reset|changed)\b",
    re.IGNORECASE,
)
_STATED_FIRST = re.compile(r"(\S{4,64}) (?:is|as) (?:my|the|our) (?:\w+ ){0,2}$", re.IGNORECASE)
_SENTENCE_REST = re.compile(r"(?:[^.!?\n]|[.!?](?=\S)){0,160}[!?]?")
_MASKED = re.compile(f"{MASK}{{3,}}")


def secret_spans(text: str) -> list[Span]:
    spans = [match.span() for match in _BY_SHAPE.finditer(text)]
    spans += [match.span() for match in _CARD.finditer(text) if _is_card(match[0])]
    spans += [match.span() for match in _RANDOM_LOOKING.finditer(text) if _is_random(match[0])]
    for label in _LABEL.finditer(text):
        spans += _labelled(text, label)
    return spans


def is_masked(text: str) -> bool:
    """Whether the text holds a masked secret, as against a bullet that someone typed."""
    return MASK * 2 in text


def mask(text: str) -> str:
    """Cover secrets without moving any other character."""
    spans = secret_spans(text)
    if not spans:
        return text
    characters = list(text)
    for start, end in spans:
        characters[start:end] = MASK * (end - start)
    return "".join(characters)


def conceal(text: str) -> str:
    """Cover secrets and their length, for showing."""
    return shortened_masks(mask(text))


def shortened_masks(masked: str) -> str:
    return _MASKED.sub(MASK * 4, masked)


def _labelled(text: str, label: re.Match[str]) -> list[Span]:
    rest = _SENTENCE_REST.match(text, label.end())
    start, end = rest.span() if rest else (label.end(), label.end())
    link = _LINK.search(text, start, min(end, start + 50))
    if link and label["phrase"]:
        return [(link.end(), end)]
    if link and (quoted := _QUOTED.match(text, link.end())):
        return [quoted.span()]
    # An ambiguous label ("pass", "secret") counts only when the value follows it, or its "is", directly.
    odd = _ODD_WORD.search(text, link.end() if link and link.start() <= start + 1 else start, end)
    if odd and (
        label["word"] or " " in label[0] or odd.start() <= start + 2 or (link and 0 <= odd.start() - link.end() <= 1)
    ):
        return [(odd.start(), odd.start() + len(odd[0].rstrip(",.;")))]
    if link and label["word"] and not _DESCRIBES.match(text, link.end()):
        plain = _PLAIN.match(text, link.end(), end)
        return [plain.span()] if plain else []
    before = _STATED_FIRST.search(text, max(0, label.start() - 100), label.start())
    return [before.span(1)] if before and _ODD_WORD.match(before[1]) else []


def _is_card(candidate: str) -> bool:
    digits = [int(digit) for digit in candidate if digit.isdigit()][::-1]
    checksum = sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])
    return checksum % 10 == 0 or re.fullmatch(r"(?:\d{4}[ -]){3}\d{4}", candidate) is not None


def _is_random(word: str) -> bool:
    return len(re.findall(r"[A-Za-z]\d|\d[A-Za-z]", word)) >= 4
