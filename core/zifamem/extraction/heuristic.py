"""The default extractor. The trained tagger makes the judgements, and rules settle the exact values."""

import re
from dataclasses import replace
from itertools import pairwise

from zifamem.extraction.protocol import Utterance
from zifamem.extraction.reactions import reactions
from zifamem.extraction.tagger import Tagged, tag
from zifamem.extraction.values import entities_of, values_of, when_of
from zifamem.extraction.vetting import vetted
from zifamem.extraction.wording import with_antecedent, word_claim, word_entity, word_when
from zifamem.records.kinds import REQUESTS, Kind, Request
from zifamem.records.memories import Claim, Entity
from zifamem.records.turns import Speaker
from zifamem.text.grammar import NEGATION
from zifamem.text.segments import Span, passage_spans
from zifamem.text.terms import term_set, terms

_BETWEEN_ITEMS = re.compile(r"(?:[\s,/&+]|\b(?:and|or|nor|n|plus|also|an?|the|of|my|to)\b)*", re.IGNORECASE)
# The agent only ever claims promises and facts about itself, so most replies need not be read.
_AGENT_CLAIM = re.compile(
    r"\bi(?:['’]ll| will| won['’]t| shall|['’]m going to)\b|promise|\bmy (?:\w+ )?(?:fav|name|birthday)"
    r"|\bi(?:['’]m| am) (?:an?|from)\b"
    r"|\bi(?:['’]ve| have)? (?:\w+ )?(?:lov|like|prefer|enjoy|hate|ador|always|never|live|grew|collect|can['’]t stand)",
    re.IGNORECASE,
)
_NEED_VALUE = frozenset({Kind.NAME, Kind.AGE, Kind.JOB, Kind.CITY, Kind.LIKE, Kind.DISLIKE, Request.LIFT})
_TERSE_WORDS = 8
_MAX_PASSAGES = 24

_REQUESTED = re.compile(
    r"(?<!\bi )(?<!you )\b(?:remember|don['’]?t forget)\b(?! when)|can you remember|keep in mind|make a note|note that",
    re.IGNORECASE,
)
_NAME_THEN_VERB = re.compile(
    r"(?:^|(?<=[.!?] ))([^\W\d]{2,20})(?:['’]s| (?:just|finally|[a-z]+(?:s|ed)|got|had|won|lost|left|broke|quit))\b"
)
_ASKING_TO_KEEP = term_set(
    "remember keep note make save hang hold onto jot write file away mind future reference store log put pin tuck "
    "bear memory memorize commit let forget lose later last bit one safe somewhere record add need want detail"
)


class HeuristicMemoryExtractor:
    """Finds claims in English with no LLM."""

    def extract(self, utterance: Utterance) -> list[Claim]:
        claims: list[Claim] = []
        for tagged in vetted(_tagged(utterance) or _about_someone_known(utterance), utterance):
            antecedent = next(
                (claim.entities[-1] for claim in reversed(claims) if claim.kind != Kind.CITY and claim.entities), None
            )
            claims += _claims(tagged, utterance, antecedent)
        if utterance.speaker is Speaker.USER:
            claims += reactions(utterance, claims)
        if claims and _REQUESTED.search(utterance.text):
            return [replace(claim, requested=True) for claim in claims]
        return claims


def names_to_look_up(text: str) -> list[str]:
    """The names in a user's turn whose relation to them, if it is known, belongs in `Utterance.relations`."""
    return [match[1]] if (match := _named_subject(text)) else []


def _named_subject(text: str) -> re.Match[str] | None:
    match = _NAME_THEN_VERB.search(text) if len(text) < 400 else None
    return match if match and terms(match[1]) else None


def _tagged(utterance: Utterance) -> list[Tagged]:
    question = utterance.question
    # Reading the agent's words too doubles the cost, and only a question or a terse reply calls for it.
    leans = question and ("?" in question or len(utterance.text.split()) <= _TERSE_WORDS)
    asked = utterance.encoder.encode(question[slice(*passage_spans(question)[-1])]) if leans else None
    passages = passage_spans(utterance.text)
    if len(passages) > _MAX_PASSAGES:  # pasted: the user's own words are at the ends, if anywhere
        passages = [passages[0], passages[-1]]
    if utterance.speaker is Speaker.AGENT:
        passages = [span for span in passages if _AGENT_CLAIM.search(utterance.text, *span)]
    return [
        found
        for start, end in passages
        for found in tag(
            utterance.text[start:end],
            utterance.encoder,
            asked,
            by_agent=utterance.speaker is Speaker.AGENT,
            offset=start,
        )
    ]


def _about_someone_known(utterance: Utterance) -> list[Tagged]:
    """A bare "Ana moved" could be about anyone. If she is the user's sister, read it as "my sister Ana moved"."""
    text = utterance.text
    match = _named_subject(text) if utterance.speaker is Speaker.USER else None
    if not (match and (relation := utterance.relations.get(match[1]))):
        return []
    at, added = match.start(), f"my {relation} "

    def back(spans: list[Span]) -> list[Span]:
        moved = [
            (max(at, start - len(added)) if start > at else start, max(at, end - len(added)) if end > at else end)
            for start, end in spans
        ]
        return [(start, end) for start, end in moved if start < end]

    found = tag(text[:at] + added + text[at:], utterance.encoder, None, by_agent=False, offset=0)
    return [
        replace(
            tagged, span=span, values=back(tagged.values), relations=back(tagged.relations), names=back(tagged.names)
        )
        for tagged in found
        for span in back([tagged.span])
        if span[1] > match.end()
    ]


def _claims(tagged: Tagged, utterance: Utterance, antecedent: Entity | None) -> list[Claim]:
    text, kind = utterance.text, tagged.kind
    said = " ".join(text[slice(*tagged.span)].split()).strip(" ,.;:!-")
    entities = entities_of(tagged, text, utterance.question)
    if kind in (Kind.PERSON, Kind.PET) and antecedent and not tagged.relations:
        if not entities:
            said, entities = with_antecedent(said, antecedent), (antecedent,)
        elif not antecedent.name and len(entities) == 1:
            entities = (Entity(antecedent.relation, entities[0].name),)
    if kind == Kind.NOTE and term_set(said) <= _ASKING_TO_KEEP:
        return [Claim(Request.KEEP, said, *tagged.span)]
    values = values_of(tagged, utterance)
    if kind in (Kind.LIKE, Kind.DISLIKE) and not all(
        _BETWEEN_ITEMS.fullmatch(text, first[0][1], second[0][0]) for first, second in pairwise(values)
    ):
        values = values[:1]  # not a plain list, so the claim is kept whole
    if (kind in _NEED_VALUE and not values) or not (terms(said) or values or kind in REQUESTS or len(said) > 8):
        return []
    when = when_of(tagged, utterance)
    claims = []
    for span, value in values or [(tagged.span, "")]:
        alone = len(values) <= 1
        if kind in REQUESTS:
            wording = said
        elif kind in (Kind.PERSON, Kind.PET) and _only_introduces(said, entities):
            wording = word_entity(entities[0])
        else:
            by_agent = utterance.speaker is Speaker.AGENT
            wording = word_claim(kind, said, value, alone=alone, question=utterance.question, by_agent=by_agent)
        claims.append(
            Claim(
                kind,
                wording + (f" ({word_when(when)})" if when and word_when(when) not in wording else ""),
                *(tagged.span if alone or kind == Kind.ENDED else span),
                value=value,
                confidence=round(tagged.confidence, 3),
                entities=entities,
                event_date=when.first if when and (when.last - when.first).days < 7 else None,
                requested=kind == Kind.NOTE,
            )
        )
    return claims


def _only_introduces(said: str, entities: tuple[Entity, ...]) -> bool:
    if len(entities) != 1 or not entities[0].relation:
        return False
    return term_set(said) <= term_set(
        f"{entities[0].relation} {entities[0].name} called named"
    ) and not NEGATION.search(said)
