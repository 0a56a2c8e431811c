"""Who "him" is, in a request such as "don't bring him up"."""

import re

from zifamem.embedding.encoder import Encoder
from zifamem.extraction.passage import Passage, read_passage
from zifamem.records.turns import Speaker
from zifamem.text.dates import TIME_WORD
from zifamem.text.segments import Span, sentence_spans
from zifamem.text.terms import terms

# "Her" before a noun is only whose that is.
_SOMEONE = re.compile(r"\b(?:him|her(?! (?!up|again|or|any|ever|going|from)\w)|(?:his|her|th(?:at|is)) name)\b", re.I)
_NAME = re.compile(r"\b[A-Z][a-z]{2,}\b(?!['’]t)")


def person_meant(passage: Passage, request: Span, encoder: Encoder) -> str:
    """The one person in the nearest message that names any. It is "" if the request means no one, or there are two."""
    if not _SOMEONE.search(passage.text, *request):
        return ""
    for speaker, text in [(passage.speaker, passage.text[: request[0]]), *passage.earlier]:
        if people := _people_in(text, speaker, encoder):
            return people.pop() if len(people) == 1 else ""
    return ""


def _people_in(text: str, speaker: Speaker, encoder: Encoder) -> set[str]:
    openings = {start for start, _ in sentence_spans(text)}
    names = {
        name[0]
        for name in _NAME.finditer(text)
        if terms(name[0])
        and not TIME_WORD.match(name[0].lower())
        and not (name.start() in openings and encoder.is_common(name[0]))
    }
    claims = read_passage(text, speaker, [], encoder).tagging.claims if speaker is Speaker.USER and terms(text) else []
    named = {text[start:end].title() for claim in claims for start, end in claim.names}
    places = {text[start:end] for claim in claims for start, end in claim.values}
    return named or {text[start:end].lower() for claim in claims for start, end in claim.relations} or names - places
