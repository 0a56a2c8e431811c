"""Find passwords, card numbers and keys, so that they are never learned, indexed, sent out or recalled."""

import re
from collections.abc import Sequence

from zifamem.text.recent import recent
from zifamem.text.segments import BETWEEN_CLAUSES, Span, sentence_spans, without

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
    r"(?<![a-z\d])(?:(?P<word>pass ?words?|pass ?phrase|passwd|pwd?|contraseña|passwort|mot de passe|senha|wi-?fi pass"
    r"|(?P<phrase>(?:seed|recovery) (?:phrase|words)))"
    r"|pass|pass ?code|pin|cvv|cvc|otp|2fa|ssn|social security|log ?in|credentials|token|secret|combination|combo"
    r"|(?:api|access|secret|private|licen[sc]e|recovery|wi-?fi|ssh)[ _-]?key"
    r"|(?:security|door|alarm|gate|access|verification|backup|safe|garage|lock|unlock|entry|sort) code|code (?:to|for)"
    r"|(?:card|account|routing|passport|insurance) (?:number|no|num)|(?:credit |debit )?card(?= is|:))(?![a-z])",
    re.IGNORECASE,
)
_ASSIGNED = re.compile(
    r"(?:_(?i:pass(?:word|wd)?|pwd|secret|token|key)|[a-z](?:Password|Secret|Token|Key))"
    r"\w{0,20}[\"']? ?[=:] ?(\S{4,200})"
)
_ASKS = re.compile(
    r"\b(?:what|which|tell|give|enter|type|send|share|need|confirm|provide)\b|^.{0,24}[?:]$", re.IGNORECASE
)
_LINK = re.compile(
    r"(?:['’]s\b|\b(?:is|was|to|its|it['’]s|es|ist|est|é)\b|[:=])[\s:]*(?:(?:now|just|still|literally) )?"
)
_ODD_WORD = re.compile(r"\d(?:[ -]?\d){2,}\b|(?<!\S)(?=\S{0,64}(?:\d|[a-z][A-Z]|\w[_@#$%*!&]\w))\S{4,128}")
_CHANGE = re.compile(r"\bfrom (\S{4,128}) to (\S{4,128})")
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
# A value may stand on the line after its label.
_SENTENCE_REST = re.compile(r"(?:(?:[^.!?\n]{0,40}(?:[:=]|\bis))? *\n\s*)?(?:[^.!?\n]|[.!?](?=\S)){0,160}[!?]?")
_CROWD, _CROWD_CHARS = 20, 400  # so many labels so close together are a dump, which is covered whole
_MASKED = re.compile(f"{MASK}{{3,}}")


@recent
def secret_spans(text: str) -> tuple[Span, ...]:
    spans = [match.span() for match in _BY_SHAPE.finditer(text)]
    spans += [match.span() for match in _CARD.finditer(text) if _is_card(match[0])]
    spans += [match.span() for match in _RANDOM_LOOKING.finditer(text) if _is_random(match[0])]
    spans += [match.span(1) for match in _ASSIGNED.finditer(text)]
    labels = list(_LABEL.finditer(text))
    for at, label in enumerate(labels):
        following = labels[at + 1 : at + _CROWD]
        if len(following) == _CROWD - 1 and following[-1].start() - label.start() < _CROWD_CHARS:
            spans.append((label.end(), following[0].start()))
        else:
            spans += _labelled(text, label)
    return tuple(spans)


def implied_secrets(text: str, earlier: Sequence[tuple[bool, str]]) -> list[Span]:
    """Those that only the turns before reveal: an answer to a request for one, or a repeat of one.

    `earlier` is nearest first, each with whether it is the same speaker's.
    """
    found: list[Span] = []
    for back, (own, whole) in enumerate(earlier if len(text) <= 4000 else ()):
        said = whole[-600:]
        for secret in {said[start:end].strip("\"'“”‘’`") for start, end in secret_spans(said)}:
            if len(secret) >= 4 and not is_masked(secret):
                found += [match.span() for match in re.finditer(rf"(?<!\w){re.escape(secret)}(?!\w)", text)]
        lengths = {len(run) for run in _MASKED.findall(said)}
        odd = [_trimmed(word) for word in _ODD_WORD.finditer(text)] if lengths or not back else []
        found += [(start, end) for start, end in odd if end - start in lengths]
        if not back and len(text.split()) <= 12 and (label := _awaited(said, own=own)):
            found += odd or (_bare_answer(text) if label["word"] else [])
    stated = secret_spans(text) if found else ()
    return [span for span in found if without(span, stated)]


def is_masked(text: str) -> bool:
    """Whether the text holds a masked secret, as against a bullet that someone typed."""
    return MASK * 2 in text


def mask(text: str) -> str:
    """Cover secrets without moving any other character."""
    return covered(text, secret_spans(text))


def covered(text: str, spans: Sequence[Span]) -> str:
    if not spans:
        return text
    characters = list(text)
    for start, end in spans:
        characters[start:end] = MASK * (end - start)
    return "".join(characters)


@recent
def conceal(text: str) -> str:
    """Cover secrets and their length, for showing."""
    return shortened_masks(mask(text))


def shortened_masks(masked: str) -> str:
    return _MASKED.sub(MASK * 4, masked)


def _labelled(text: str, label: re.Match[str]) -> list[Span]:
    rest = _SENTENCE_REST.match(text, label.end())
    start, end = rest.span() if rest else (label.end(), label.end())
    joint = BETWEEN_CLAUSES.search(text, start, end)
    if joint and not re.match("it", text[joint.end() : end], re.IGNORECASE):  # the next clause is of something else
        end = joint.start()
    link = _LINK.search(text, start, min(end, start + 50))
    if label["word"] and (change := _CHANGE.search(text, start, end)):
        return [change.span(1), (change.start(2), change.start(2) + len(change[2].rstrip(",.;")))]
    if link and label["phrase"]:
        return [(link.end(), end)]
    if link and (quoted := _QUOTED.match(text, link.end())):
        return [quoted.span()]
    # An ambiguous label ("pass", "secret") counts only when the value follows it, or its "is", directly.
    odd = _ODD_WORD.search(text, link.end() if link and link.start() <= start + 1 else start, end)
    if odd and (
        label["word"] or " " in label[0] or odd.start() <= start + 2 or (link and 0 <= odd.start() - link.end() <= 1)
    ):
        return [_trimmed(odd)]
    if link and label["word"] and not _DESCRIBES.match(text, link.end()):
        plain = _PLAIN.match(text, link.end(), end)
        return [plain.span()] if plain else []
    before = _STATED_FIRST.search(text, max(0, label.start() - 100), label.start())
    return [before.span(1)] if before and _ODD_WORD.match(before[1]) else []


def _awaited(said: str, *, own: bool) -> re.Match[str] | None:
    """The label of a secret that this message asks for, or announces and leaves to the next."""
    last = said[slice(*sentence_spans(said)[-1])] if said.strip() else ""
    label = _LABEL.search(last)
    if not label or not (label["word"] or " " in label[0] or label[0].lower() in ("pin", "passcode", "cvv", "ssn")):
        return None
    if own:
        return label if re.search(r"(?:\bis|:)\W*$", last[label.end() :]) else None
    return label if _ASKS.search(last) and not secret_spans(last) else None


def _bare_answer(text: str) -> list[Span]:
    answer = re.fullmatch(r"\W*(?:it['’]?s |it is )?(\S{5,128}?)[.!]*\s*", text, re.IGNORECASE)
    return [answer.span(1)] if answer and not _DESCRIBES.match(answer[1]) else []


def _trimmed(word: re.Match[str]) -> Span:
    return word.start(), word.start() + len(word[0].rstrip(",.;?"))


def _is_card(candidate: str) -> bool:
    digits = [int(digit) for digit in candidate if digit.isdigit()][::-1]
    checksum = sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])
    return checksum % 10 == 0 or re.fullmatch(r"(?:\d{4}[ -]){3}\d{4}", candidate) is not None


def _is_random(word: str) -> bool:
    return len(re.findall(r"[A-Za-z]\d|\d[A-Za-z]", word)) >= 4
