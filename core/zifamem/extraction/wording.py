"""A memory's text: the user's own words, or fixed wording for the few values that the tagger is sure of."""

import re

from zifamem.extraction.quoting import Quote
from zifamem.records.kinds import Kind
from zifamem.records.memories import SURE
from zifamem.records.quotes import with_lead_in
from zifamem.records.turns import Speaker
from zifamem.text.segments import Span
from zifamem.text.terms import term_set, terms

_FIXED = {
    "name": "User's name is {}",
    "pronouns": "User's pronouns are {}",
    "age": "User is {} years old",
    "job": "User's occupation is {}",
    "city": "User lives in {}",
    "allergy": "User is allergic to {}",
}
# What people say around these values, which the fixed wording says too.
_FRAME = term_set(
    "name call called go everyone people friends use pronouns year years old turned age work job living live "
    "based moved allergic allergy btw way actually haha well sorry typo hello good morning evening nice meet"
)
_YEARS_OF_STUDY = term_set("freshman sophomore junior senior major")
_ROLE_FOLLOWS = re.compile(r"\b(?:as|am|i['’]?m|been|being|now|also|and)(?: an?)? $", re.IGNORECASE)


def fixed_wording(field: str, value: str) -> str:
    """For a profile value that the app or the user has set."""
    return {**_FIXED, "workplace": "User works at {}", "status": "User is {}"}[field].format(value)


def word_quote(quote: Quote, text: str, speaker: Speaker) -> str:
    lead_in = quote.lead_in
    words = text[slice(*quote.span)]
    return with_lead_in(words, lead_in.words, by_other=lead_in.speaker is not speaker) if lead_in else words


def word_item(quote: Quote, text: str, item: Span) -> str:
    """The quote with the rest of its list left out, so that one item can be lifted or forgotten and leave no trace."""
    values = quote.choice.tagged.values
    before, after = text[quote.span[0] : values[0][0]], text[values[-1][1] : quote.span[1]]
    return f"{before}{'... ' * (item[0] > values[0][0])}{text[slice(*item)]}{' ...' * (item[1] < values[-1][1])}{after}"


def has_fixed_wording(quote: Quote, text: str) -> bool:
    tagged = quote.choice.tagged
    if tagged.kind not in _FIXED or not tagged.values or min(tagged.odds[tagged.kind], quote.choice.confidence) < SURE:
        return False
    if quote.choice.kind == Kind.FACT:  # its phrasing spoke against the tagger's kind
        return False
    # "I work at Lidl", "I'm a law major" and "I'm a junior" name no occupation.
    start, end = tagged.values[0]
    around_its_end = [*terms(text[start:end])[-1:], *terms(text[end : quote.span[1]])[:1]]
    is_role = _ROLE_FOLLOWS.search(text, 0, start) and _YEARS_OF_STUDY.isdisjoint(around_its_end)
    return quote.choice.kind != Kind.JOB or bool(is_role)


def word_value(quote: Quote, text: str, value: str, *, alone: bool) -> str:
    """The fixed wording, or "" if it isn't safe. `alone` is false when the same words hold other values too."""
    if not (value and has_fixed_wording(quote, text)):
        return ""
    tagged = quote.choice.tagged
    fixed, said = _FIXED[tagged.kind].format(value), text[slice(*quote.span)]
    valued = term_set(f"{value} {text[slice(*tagged.values[0])]}")
    return f'{fixed} ("{said.rstrip(".")}")' if alone and term_set(said) - valued - _FRAME else fixed
