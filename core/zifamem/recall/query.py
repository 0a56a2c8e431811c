"""Read a query: what it is about, what kind of answer it wants, whom it asks about, and when."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from enum import Enum

from zifamem.text.dates import find_when
from zifamem.text.secrets import mask
from zifamem.text.terms import term_ids, term_set, terms
from zifamem.text.traits import FIRST_PERSON

_EPOCH = date(1970, 1, 1).toordinal()
_ADVICE = re.compile(
    r"\b(?:recommend(?:ations?)?|suggest(?:ions?)?|advi[cs]e|ideas?|tips?|help me|should (?:i|we)|(?:i"
    r"|we) should|can you"
    r"|could you|would you|(?:can|could|do) i\b|looking (?:for|to)|the best|a good|any good|some good|give me|show me"
    r"|i (?:need|want)|i['’]?d like|thinking (?:of|about)|planning|what are (?:some|the)|would be|ways? to"
    r"|options|how to"
    r"|must.\w+|worth \w+ing|for me|what (?:\w+ )?to)\b"
)
_RECOLLECTION = re.compile(
    r"\b(?:remember|recall|remind me|did (?:i|we|you)|have i|told you|(?:i|you) (?:said|say|mention\w*)|know about)\b"
    r"|^\W*(?:what|which|where|when|who)(?: \w+){0,3} (?:do|am) i\b(?! need)"
)
_QUESTION = re.compile(r"[?？]\W*$|^\W*(?:what|which|where|when|who|why|how|tell me)\b")
_WHEN = re.compile(r"\b(?:when|how long|what (?:date|day|month|year|time)|which (?:day|week|month|year))\b")
_FOLLOW_UP = re.compile(
    r"^\W*(?:and|but|so|what about|how about|why|also)\b|\b(?:he|she|it|they|him|her|them|his|that|there|those)\b"
)
_ABOUT_PAST = re.compile(r"\b(?:used to|use to|before|previous\w*|former\w*|old|did|was|were|ever|have (?:i|we))\b")
_ABOUT_AGENT = re.compile(r"\b(?:did you|have you|you (?:said|told|mentioned|suggested|recommended|promised)|your)\b")
_ABOUT_STORY = re.compile(r"\b(?:story|role.?play\w*|rp|campaign|adventure|character)\b")
_GREETING = re.compile(
    r"(?:\W*\b(?:hi+|hey+|hello|yo|good|morning|afternoon|evening|night|there|again|back|bye|brb|thanks?|thx|you|ok(?:ay)?|lol|so)\b)+\W*"
)
_MAX_EARLIER = 7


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
    return len(text) < 40 and _GREETING.fullmatch(text.lower()) is not None


def is_follow_up(text: str) -> bool:
    """Whether the message is too thin to stand alone, like "and her?"."""
    if len(text) > 120:
        return False
    count = len(terms(text))
    return count == 0 or (count <= 3 and _FOLLOW_UP.search(text.lower()) is not None)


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
    intent = _intent(
        lowered,
        about_someone=bool(names and _QUESTION.search(lowered) and not FIRST_PERSON.search(lowered)),
        in_passing=len(texts) > 1 and not is_follow_up(text),
    )
    when = find_when(text, at.date(), future=False if _ABOUT_PAST.search(lowered) else None)
    return Query(
        text=text,
        keywords=keywords,
        intent=intent,
        names=[name for name in names if not _addresses(lowered, name)],
        speaker="agent" if _ABOUT_AGENT.search(lowered) else "user" if FIRST_PERSON.search(lowered) else None,
        days=(when.first.toordinal() - _EPOCH, when.last.toordinal() - _EPOCH)
        if when and intent is Intent.FACT
        else None,
        asks_when=_WHEN.search(lowered) is not None,
        asks_past=_ABOUT_PAST.search(lowered) is not None,
        leaning=leaning,
        asks_story=_ABOUT_STORY.search(lowered) is not None,
    )


def _addresses(lowered: str, name: str) -> bool:
    first = re.escape(name.split()[0].lower())
    return re.search(rf"^\W*(?:(?:hey|hi|ok|so) {first}\b|{first}[,!:])|, {first}\W*$", lowered) is not None


def _intent(lowered: str, *, about_someone: bool, in_passing: bool) -> Intent:
    if about_someone or _RECOLLECTION.search(lowered):
        return Intent.FACT
    if _ADVICE.search(lowered):
        return Intent.ADVICE
    return Intent.FACT if _QUESTION.search(lowered) and not in_passing else Intent.CHAT


def _gist(message: str) -> str:
    """A long message's opening and close, where the request usually is. Secrets never reach an embedder."""
    if len(message) > 1200:
        message = f"{message[:600].rpartition(' ')[0] or message[:600]} {message[-600:].partition(' ')[2]}"
    return mask(message)
