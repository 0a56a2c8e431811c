"""The default extractor. The trained tagger chooses the user's words, and rules settle only exact values."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from zifamem.extraction.choosing import choose
from zifamem.extraction.passage import Passage, read_passage, read_passages
from zifamem.extraction.protocol import Utterance
from zifamem.extraction.quoting import ABOUT_SOMEONE, Quote, quotes_of
from zifamem.extraction.referents import person_meant
from zifamem.extraction.sincerity import with_sincere_requests
from zifamem.extraction.values import entities_of, is_list, last_day, values_of, when_of
from zifamem.extraction.wording import has_fixed_wording, word_item, word_quote, word_value
from zifamem.extraction.worth import worth_keeping
from zifamem.records.kinds import Kind, Request
from zifamem.records.memories import Claim, Entity
from zifamem.records.turns import Speaker
from zifamem.text.secrets import is_masked
from zifamem.text.segments import Span

_ASKS_TO_KEEP = -2.5  # log-odds
_STORY_STARTS, _STORY_STOPS, _CORRECTS = 0.6, 0.35, 0.4
# Each of these is replaced, lifted or forgotten apart from the others in its list.
_ONE_A_VALUE = frozenset({"allergy", "avoid", "lift", "forget"})
_NAME_A_SUBJECT = frozenset({Kind.AVOID, Kind.RULE, Request.LIFT})
_NEED_VALUE = frozenset({Kind.NAME, Kind.PRONOUNS, Kind.AGE, Kind.CITY})


class HeuristicMemoryExtractor:
    """Finds claims in English with no LLM."""

    def extract(self, utterance: Utterance) -> list[Claim]:
        claims: list[Claim] = []
        for passage in read_passages(utterance):
            choices = with_sincere_requests(choose(passage), passage, utterance.encoder)
            quotes = (worth_keeping(quote, passage, utterance.encoder) for quote in quotes_of(passage, choices))
            found = [claim for quote in quotes if quote for claim in _claims(quote, passage, utterance)]
            if utterance.speaker is Speaker.USER:
                # A turn of the story comes before what is said in it, and a correction after what it puts right.
                found = sorted([*_story_turns(passage, found), *found], key=lambda claim: claim.start)
                found += _corrections(passage)
                if found and any(
                    passage.phrasing(Request.KEEP, span) > _ASKS_TO_KEEP for span, _ in passage.sentences()
                ):
                    found = [replace(claim, requested=True) for claim in found]
            by = passage.offset
            claims += [replace(claim, start=claim.start + by, end=claim.end + by) for claim in found]
        return claims


def _claims(quote: Quote, passage: Passage, utterance: Utterance) -> Iterator[Claim]:
    text, kind, tagged = passage.text, quote.choice.kind, quote.choice.tagged
    lead_in = quote.lead_in.words if quote.lead_in else ""
    if is_masked(text[slice(*quote.span)]):
        quote = replace(quote, span=tagged.span)
    values = values_of(kind, tagged, text, lead_in)
    if kind in _NEED_VALUE and not values:
        kind = Kind.FACT
    when = when_of(kind, text[slice(*tagged.span)], text[slice(*quote.span)], utterance.said_at.date())
    claim = Claim(
        kind,
        word_quote(quote, text, passage.speaker),
        quote.span[0],
        quote.span[0] + len(text[slice(*quote.span)].rstrip(".")),
        value=", ".join(dict.fromkeys(value for _, value in values)),
        confidence=round(quote.choice.confidence, 3),
        entities=entities_of(kind, tagged, text) or _entities_led_in(quote, utterance),
        event_date=when.first if when and (when.last - when.first).days < 7 else None,
        requested=kind == Kind.NOTE,
        last_day=last_day(kind, text[slice(*quote.span)], utterance.said_at.date()),
        may_be=quote.choice.may_be if len(values) < 2 else None,
    )
    if kind in _NAME_A_SUBJECT and len(values) < 2 and (who := person_meant(passage, quote.span, utterance.encoder)):
        claim = replace(claim, value=who if kind == Kind.RULE else ", ".join(filter(None, [who, claim.value])))
    if len(values) < 2 or tagged.kind not in _ONE_A_VALUE:
        yield replace(claim, text=word_value(quote, text, claim.value, alone=True) or claim.text)
        return
    if tagged.kind == "allergy" and not (
        has_fixed_wording(quote, text) and is_list(text, [span for span, _ in values])
    ):
        yield claim  # in "I'm from Cork and allergic to bees", one of the two is no allergen
        return
    for (start, end), value in values:
        wording = word_value(quote, text, value, alone=False) or word_item(quote, text, (start, end))
        item = replace(claim, text=wording, value=value)
        yield item if kind == Request.FORGET else replace(item, start=start, end=end)  # a request goes whole


def _entities_led_in(quote: Quote, utterance: Utterance) -> tuple[Entity, ...]:
    """Who "she" is, if the user's own lead-in names just one."""
    lead_in = quote.lead_in
    if quote.choice.kind not in ABOUT_SOMEONE or not lead_in or lead_in.speaker is not Speaker.USER:
        return ()
    tagging = read_passage(lead_in.words, Speaker.USER, [], utterance.encoder).tagging
    named = [entity for tagged in tagging.claims for entity in entities_of(Kind.PERSON, tagged, lead_in.words)]
    return tuple(named) if len(named) == 1 else ()


def _story_turns(passage: Passage, claims: list[Claim]) -> Iterator[Claim]:
    """Where the user slips into make-believe or out of it without saying so. A doubtful sentence changes nothing."""
    announced = min((claim.start for claim in claims if claim.kind in (Request.PLAY, Request.UNPLAY)), default=None)

    def turn(sentence: tuple[Span, slice]) -> Request | None:
        (_, end), words = sentence
        if announced is not None and end > announced:
            return None
        if passage.tagging.sign("story", words) >= _STORY_STARTS:
            return Request.PLAY
        return Request.UNPLAY if passage.tagging.sign("story goes on", words) <= _STORY_STOPS else None

    for request, sentences in groupby(passage.sentences(), key=turn):
        if request:
            (start, _), _ = next(sentences)
            yield Claim(request, "", start, start + 1)


def _corrections(passage: Passage) -> Iterator[Claim]:
    """The words from the first sentence that takes something back."""
    odds = [(span, passage.tagging.sign("correction", words)) for span, words in passage.sentences()]
    if starts := [start for (start, _), chance in odds if chance >= _CORRECTS]:
        yield Claim(Request.DISPUTE, passage.text[starts[0] :], starts[0], len(passage.text))
