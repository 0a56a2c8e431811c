"""Read a query: what it is about, what kind of answer it wants, whom it asks about, and when."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from enum import Enum

from zifamem.recall.cues import cues_of
from zifamem.text.dates import find_when
from zifamem.text.secrets import mask
from zifamem.text.terms import term_ids, term_set, terms
from zifamem.text.traits import FIRST_PERSON

_EPOCH = date(1970, 1, 1).toordinal()
_MAX_EARLIER = 7
_ASKS, _ONLY_GREETS = -0.5, 1.0  # log-odds. A greeting is not searched for, so that must be surer.


class Intent(Enum):
    FACT = "fact"  # asks what was said or is so
    ADVICE = "advice"  # asks for help, where standing preferences matter more than shared words
    CHAT = "chat"


@dataclass(frozen=True, slots=True)
class Leaning:
    """The feeling that recall should favour. Only the congruent setting gives more than `mood`."""

    mood: float = 0
    affect: tuple[float, float] | None = None  # valence and arousal
    momentum: float = 0


@dataclass(frozen=True, slots=True, repr=False)
class Query:
    text: str
    keywords: dict[int, float]  # each term's hash, and its weight
    intent: Intent
    names: list[str]  # the speakers that it names
    speaker: str | None  # "user" or "agent", if it says "I" or "you"
    days: tuple[int, int] | None
    asks_when: bool
    asks_past: bool
    asks_story: bool
    leaning: Leaning


def is_greeting(text: str) -> bool:
    return len(text) < 40 and cues_of(text).greeting > _ONLY_GREETS


def is_follow_up(text: str) -> bool:
    """Whether the message is too thin to stand alone, like "and her?"."""
    if len(text) > 120:
        return False
    count = len(terms(text))
    return count == 0 or (count <= 3 and cues_of(text).leans > 0)


def weighted_texts(messages: Sequence[str]) -> list[tuple[str, float]]:
    """The current message, which is the last, and then what led up to it, each with its weight."""
    if len(messages) == 1 and len(lines := _gist(messages[0]).strip().splitlines()) > 2:
        messages = lines  # a pasted dialogue, or a long message whose point comes last
    text = _gist(messages[-1])
    earlier = _gist(" ".join(map(_gist, messages[-1 - _MAX_EARLIER : -1])).strip())
    return [(text, 1.0), (earlier, 1.5 if is_follow_up(text) else 1.0)] if earlier else [(text, 1.0)]


def without_names(text: str, speakers: Collection[str]) -> str:
    """People rarely say their own name, so it would only draw a search to the turns of everyone else."""
    for name in speakers:
        first = re.escape(name.split()[0])
        text = (
            re.sub(rf"\b(?:{re.escape(name)}|{first})\b(?:['’]s)?", "", text, flags=re.IGNORECASE)
            if name.split()[0].lower() in text.lower()
            else text
        )
    return text


def read_query(texts: Sequence[tuple[str, float]], at: datetime, speakers: Collection[str], leaning: Leaning) -> Query:
    """`texts` are from `weighted_texts`. `speakers` are the display names in this pair's turns."""
    text = texts[0][0]
    lowered, stems = text.lower(), terms(text)
    names = [name for name in speakers if (first := terms(name)[:1]) and first[0] in stems]
    unnamed = set(stems) - term_set(" ".join(names))
    keywords = dict.fromkeys(term_ids(sorted(unnamed or stems)), 1.0)
    for earlier, weight in texts[1:]:
        keywords = dict.fromkeys(term_ids(terms(earlier)), weight / 2) | keywords
    cues = cues_of(text)
    intent = (
        Intent.CHAT
        if max(cues.fact, cues.advice) < _ASKS
        else Intent.FACT
        if cues.fact > cues.advice
        else Intent.ADVICE
    )
    is_fact = intent is Intent.FACT
    when = find_when(text, at.date(), future=False if cues.past > 0 else None) if is_fact else None
    return Query(
        text=text,
        keywords=keywords,
        intent=intent,
        names=[name for name in names if not _addresses(lowered, name)],
        speaker="agent" if is_fact and cues.agent > 0 else "user" if FIRST_PERSON.search(lowered) else None,
        days=(when.first.toordinal() - _EPOCH, when.last.toordinal() - _EPOCH) if when else None,
        asks_when=is_fact and cues.when > 0,
        asks_past=is_fact and cues.past > 0,
        leaning=leaning,
        asks_story=cues.story > 0,
    )


def _addresses(lowered: str, name: str) -> bool:
    first = re.escape(name.split()[0].lower())
    return re.search(rf"^\W*(?:(?:hey|hi|ok|so) {first}\b|{first}[,!:])|, {first}\W*$", lowered) is not None


def _gist(message: str) -> str:
    """A long message's opening and close, where the request usually is. Secrets never reach an embedder."""
    if len(message) > 1200:
        message = f"{message[:600].rpartition(' ')[0] or message[:600]} {message[-600:].partition(' ')[2]}"
    return mask(message)
