"""The default extractor. The trained tagger makes the judgements, and rules settle the exact values."""

import re
from dataclasses import replace

from zifamem.extraction.protocol import Utterance
from zifamem.extraction.tagger import Tagged, tag
from zifamem.extraction.values import entities_of, values_of, when_of
from zifamem.extraction.wording import with_antecedent, word_claim, word_entity, word_when
from zifamem.records.kinds import AGENT_KINDS, REQUESTS
from zifamem.records.memories import Claim, Entity
from zifamem.records.turns import Speaker
from zifamem.text.grammar import NEGATION
from zifamem.text.secrets import MASK
from zifamem.text.segments import passage_spans
from zifamem.text.terms import term_set, terms
from zifamem.text.traits import FIRST_PERSON

_MIN_CONFIDENCE = 0.65
# These kinds overwrite, withdraw or silence something, so a mistake costs more.
_MIN_CERTAINTY = {"forget": 0.7, "play": 0.7, "lift": 0.7, "name": 0.55, "age": 0.55, "job": 0.5, "city": 0.55}
_NEED_VALUE = frozenset({"name", "age", "job", "city", "like", "dislike", "lift"})
_MAX_PASSAGES = 24

_PASTED = re.compile(r'"[^"]{12,2000}"|“[^“”]{12,2000}”|```.*?(?:```|\Z)|^>.*?$', re.DOTALL | re.MULTILINE)
_REQUESTED = re.compile(
    r"(?<!\bi )(?<!you )\b(?:remember|don['’]?t forget)\b(?! when)|can you remember|keep in mind|make a note|note that",
    re.IGNORECASE,
)
_SIDE_JOB = re.compile(r"\b(?:also|on the side|side (?:job|gig)|second job|volunteer)", re.IGNORECASE)
_ASKING_TO_KEEP = term_set(
    "remember keep note make save hang hold onto jot write file away mind future reference store log put pin tuck "
    "bear memory memorize commit let forget lose later last bit one safe somewhere record add need want detail"
)


class HeuristicMemoryExtractor:
    """Finds claims in English with no LLM."""

    def extract(self, utterance: Utterance) -> list[Claim]:
        text, by_agent = utterance.text, utterance.speaker is Speaker.AGENT
        pasted = [match.span() for match in _PASTED.finditer(text) if match.end() - match.start() < len(text.strip())]
        claims: list[Claim] = []
        for tagged in _tagged(utterance):
            start, end = tagged.span
            quoted = any(low <= start and end <= high + 1 for low, high in pasted) and tagged.kind != "note"
            if _is_sure(tagged) and not quoted and MASK not in text[start:end] and _may_claim(tagged.kind, by_agent):
                antecedent = next((claim.entities[-1] for claim in reversed(claims) if claim.entities), None)
                claims += _claims(tagged, utterance, antecedent)
        if claims and _REQUESTED.search(text):
            return [replace(claim, requested=True) for claim in claims]
        return claims


def _tagged(utterance: Utterance) -> list[Tagged]:
    question = utterance.question
    asked = utterance.encoder.encode(question[slice(*passage_spans(question)[-1])]) if question else None
    passages = passage_spans(utterance.text)
    if len(passages) > _MAX_PASSAGES:  # pasted: the user's own words are at the ends, if anywhere
        passages = [passages[0], passages[-1]]
    if utterance.speaker is Speaker.AGENT:
        passages = [span for span in passages if FIRST_PERSON.search(utterance.text[slice(*span)].lower())]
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


def _is_sure(tagged: Tagged) -> bool:
    return tagged.confidence >= _MIN_CONFIDENCE and tagged.certainty >= _MIN_CERTAINTY.get(tagged.kind, 0)


def _may_claim(kind: str, by_agent: bool) -> bool:
    return kind in AGENT_KINDS if by_agent else kind != "self"


def _claims(tagged: Tagged, utterance: Utterance, antecedent: Entity | None) -> list[Claim]:
    text, kind = utterance.text, tagged.kind
    said = " ".join(text[slice(*tagged.span)].split()).strip(" ,.;:!-")
    if kind == "job" and _SIDE_JOB.search(text, max(0, tagged.span[0] - 8), tagged.span[1] + 12):
        kind = "habit"
    entities = entities_of(tagged, text, utterance.question)
    if kind in ("person", "pet") and antecedent and not tagged.relations:
        if not entities:
            said, entities = with_antecedent(said, antecedent), (antecedent,)
        elif not antecedent.name and len(entities) == 1:
            entities = (Entity(antecedent.relation, entities[0].name),)
    if kind == "note" and term_set(said) <= _ASKING_TO_KEEP:
        return [Claim("keep", said, *tagged.span)]
    values = values_of(tagged, kind, utterance)
    if (kind in _NEED_VALUE and not values) or not (terms(said) or values or kind in REQUESTS or len(said) > 8):
        return []
    when = when_of(tagged, utterance)
    claims = []
    for span, value in values or [(tagged.span, "")]:
        alone = len(values) <= 1
        if kind in REQUESTS:
            wording = said
        elif kind in ("person", "pet") and _only_introduces(said, entities):
            wording = word_entity(entities[0])
        else:
            by_agent = utterance.speaker is Speaker.AGENT
            wording = word_claim(kind, said, value, alone=alone, question=utterance.question, by_agent=by_agent)
        claims.append(
            Claim(
                kind,
                wording + (f" ({word_when(when)})" if when and word_when(when) not in wording else ""),
                *(tagged.span if alone or kind == "ended" else span),
                value=value,
                confidence=round(tagged.confidence, 3),
                entities=entities,
                event_date=when.first if when and (when.last - when.first).days < 7 else None,
                requested=kind == "note",
            )
        )
    return claims


def _only_introduces(said: str, entities: tuple[Entity, ...]) -> bool:
    if len(entities) != 1 or not entities[0].relation:
        return False
    return term_set(said) <= term_set(
        f"{entities[0].relation} {entities[0].name} called named"
    ) and not NEGATION.search(said)
