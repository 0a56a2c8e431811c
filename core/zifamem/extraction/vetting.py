"""Second thoughts on what the tagger found. A wrong fact is worse than a missed one."""

import re
from collections.abc import Sequence
from dataclasses import replace

from zifamem.affect.emotion_head import read_emotion
from zifamem.extraction.protocol import Utterance
from zifamem.extraction.tagger import Tagged
from zifamem.extraction.values import DANGLING
from zifamem.records.kinds import AGENT_KINDS, BOUNDARIES, REQUESTS, ClaimKind, Kind, Request
from zifamem.records.turns import Speaker
from zifamem.text.dates import TIME_WORD
from zifamem.text.grammar import is_past
from zifamem.text.secrets import MASK
from zifamem.text.segments import sentence_spans
from zifamem.text.traits import FIRST_PERSON, SECOND_PERSON

_MIN_CONFIDENCE = 0.6
# These kinds overwrite, withdraw or silence something, or put words in someone's mouth, so a mistake costs more.
_MIN_ODDS: dict[ClaimKind, float] = {
    Request.FORGET: 0.6,
    Request.PLAY: 0.6,
    Request.LIFT: 0.6,
    Kind.NAME: 0.45,
    Kind.AGE: 0.5,
    Kind.JOB: 0.4,
    Kind.CITY: 0.45,
    Kind.PROMISE: 0.7,
    Kind.RITUAL: 0.6,
    Kind.RULE: 0.5,
}
# A word on its own is a name, age, job or city only if the message or the agent's question says so.
_CUES: dict[ClaimKind, re.Pattern[str]] = {
    Kind.NAME: re.compile(r"name|call|\bwho\b|go(?:es)? by|\bhere\b|this is|it['’]?s\b|\bmine\b|intro|address"),
    Kind.AGE: re.compile(r"\bold\b|\bage|turn|birthday|\d ?(?:yo|y/o)|young|years"),
    Kind.JOB: re.compile(r"\?|guess|work|job|living|career|\bhere\b|by trade|\bas an?\b|being|been|promot|years|start"),
    Kind.CITY: re.compile(r"\?|guess|liv(?:e|ing)|home|mov|based|settled|\bhere\b|relocat|resident|local"),
}
# These end, silence or hide things, so the tagger's word alone is not enough: the sentence must have some wording for
# it.
_ASKS: dict[ClaimKind, re.Pattern[str]] = {
    Kind.REPAIR: re.compile(
        r"sorry|apolog|forgiv|\b(?:good|ok(?:ay)?|cool|fine|square|even)\b|ma[kd]e (?:it )?up|truce"
        r"|hard feelings|my (?:bad|fault)"
        r"|overreact|mean (?:it|to|that)|friends|start (?:over|again)|fresh|mad\b|angry|bridge|behind us|unfair|shouldn"
    ),
    Kind.EXJOB: re.compile(
        r"job|work|quit|fired|laid|lay.?off|resign|retir|sack|redundan|let (?:me )?go|notice|employ|used to"
        r"|former|career"
        r"|last (?:day|shift)|contract|company|firm|any ?more|no longer|\bex\b|was an?\b|years|canned"
        r"|walked out|g[ia]ve.? up"
    ),
    Kind.EXCITY: re.compile(r"liv(?:e|ing)|mov|home|used to|any ?more|no longer|for good|years|behind|goodbye|sold"),
    Request.FORGET: re.compile(
        r"forg[eo]t|delet|eras|remov|wip(?:e|ing)|scr(?:ap|atch|ub)|strike|purg|\bclear|\bdrop|discard|disregard|expunge"
        r"|\bun-?(?:say|remember|know|learn|hear|see|do)|(?:never|n['’]?t|not) (?:just )?(?:sa(?:y|id)"
        r"|t[eo]l[dl]|mention|hear|see)"
        r"|(?:n['’]?t|not|never|stop|no need).{0,40}(?:sav|stor|keep|kept|remember|record|log|hold|retain|know)"
        r"|record|memory"
        r"|take .{0,30}(?:back|out)|\b(?:lose|bin|ditch|nuke|rid|reset|toss|trash|redact|retract|chuck|gone)\b|slate"
    ),
    Kind.AVOID: re.compile(
        r"talk|bring|brought|mention|ask|discuss|topic|subject|rais|speak|hear|chat|conversation|limits|table|remind"
        r"|comment|question|go there|alone|drop|enough|zone|no.go|no more|avoid|steer|stay (?:away|off|out)|skip|spare"
        r"|lay off|leave|\bout of|\bword|\bsay|\bban|closed|rest\b|stop|quit|come up|taboo|business|nothing|get into"
    ),
    Request.PLAY: re.compile(
        r"role.?play|\brp\b|pretend|story|character|scen(?:e|ario)|\bact\b|imagine|you(?:['’]?re| are|['’]ll)"
        r"|\b(?:you|u) (?:be|play|r)\b"
        r"|\bbe (?:my|an?|the)\b|i['’]?ll (?:be|play)|campaign|narrat|dungeon|d&d|dnd|let['’]?s play|quest\b"
        r"|make.believe|improv\b|\*"
    ),
}
_NOT_ASKING = re.compile(r"\b(?:never|n['’]?t|always|i|we|(?:easy|tend|hard) to(?: \w+){0,3}) forget", re.IGNORECASE)
_LONG = 140
_ONLY_ENGLISH = frozenset(
    ["i", "im", "my", "the", "and", "you", "with", "it", "that", "for", "this", "our", "ive", "have", "of"]
)
_CLAUSE_START = re.compile(r"(?:^|[^\w\s]|\b(?:and|but|so|also|lol|btw|anyway|just|oh|now))\s*$", re.IGNORECASE)
_JOINER = re.compile(r"(?<=\w),? (?:and|but|so)$")
_CLAUSE_REST = re.compile(r"(?: [\w'’-]+){1,8}?(?=\s*(?:$|[^\w\s'’-])| (?:but|so|because|lol)\b)")
_PASTED = re.compile(r'"[^"]{12,2000}"|“[^“”]{12,2000}”|```.*?(?:```|\Z)|^>.*?$', re.DOTALL | re.MULTILINE)
_SIDE_JOB = re.compile(r"\b(?:also|on the side|side (?:job|gig)|second job|volunteer)", re.IGNORECASE)
_SOMEONE_ELSE = re.compile(r"(?:(?:he|she|they) |(?:lives|works|loves|likes|hates|adores|enjoys) )", re.IGNORECASE)
_ERRAND = re.compile(
    r"(?:i(?:['’]?m)? )?(?:just )?(?:(?:stopp|popp|dropp)ed (?:by|in(?:to)?)|walked past|left|(?:heading|off"
    r"|on my way) to|back from)"
    r" (?:the \w+(?: \w+)?|work)(?: earlier| now| in a bit)?\W*",
    re.IGNORECASE,
)
_LOST_JOB = re.compile(
    r"(?:i(?:['’]?ve)? )?(?:just |finally )?(?:(?:got|was|been) (?:fired|sacked|laid off|let go|made redundant)"
    r"|(?:quit|lost|left) my job)\b",
    re.IGNORECASE,
)
_WORKS_AT = re.compile(r"i work (?:at|for) (?:an? |the )?([\w&'’ -]{2,40})", re.IGNORECASE)
_OWN_DOING = re.compile(r"i (?!(?:have|am|work|got|live|do)\b)[a-z]+ \w+$", re.IGNORECASE)
_PASSING = re.compile(r"\b(?:rang|phoned|texted|spoke to|i (?:feel|felt))\b", re.IGNORECASE)
_RESCHEDULED = re.compile(r"\b(?:moved|rescheduled|pushed(?: back)?|postponed) (?:to|until|for) (?:next |this |the )?")


def vetted(found: Sequence[Tagged], utterance: Utterance) -> list[Tagged]:
    text, by_agent = utterance.text, utterance.speaker is Speaker.AGENT
    if not found or _is_foreign(utterance):
        return []
    pasted = [match.span() for match in _PASTED.finditer(text) if match.end() - match.start() < len(text.strip())]
    introduces = sum(tagged.kind in _CUES for tagged in found) > 1 or FIRST_PERSON.search(text.lower())
    kept = []
    for tagged in found:
        (start, end), kind = tagged.span, tagged.kind
        sure = tagged.confidence >= _MIN_CONFIDENCE and tagged.confidence * tagged.certainty >= _MIN_ODDS.get(kind, 0)
        quoted = kind != Kind.NOTE and any(low <= start and end <= high + 1 for low, high in pasted)
        cued = kind not in _CUES or introduces or _CUES[kind].search(f"{utterance.question} {text}".lower())
        cued = cued and (kind not in _ASKS or _ASKS[kind].search(_sentences(text, tagged).lower()))
        theirs = kind in AGENT_KINDS if by_agent else kind != Kind.SELF
        if (
            sure
            and cued
            and theirs
            and not quoted
            and MASK not in text[start:end]
            and _is_personal(tagged, utterance)
            and _is_worth_keeping(tagged, utterance)
        ):
            kept.append(_reclassified(_completed(tagged, text), text))
    return kept


def _sentences(text: str, tagged: Tagged) -> str:
    """The sentences that the claim is in, less any "forget" that only reports or denies forgetting."""
    spans = [(start, end) for start, end in sentence_spans(text) if start < tagged.span[1] and tagged.span[0] < end]
    return _NOT_ASKING.sub("", " ".join(text[start:end] for start, end in spans))


def _is_foreign(utterance: Utterance) -> bool:
    words = re.findall(r"[^\W\d_]+", utterance.text[:400].lower())
    if len(words) < 3 or not _ONLY_ENGLISH.isdisjoint(words):
        return False
    known = sum(utterance.encoder.is_common(word) for word in words if len(word) > 3)
    return known < 0.4 * sum(len(word) > 3 for word in words) and not (utterance.question and len(words) < 6)


def _is_personal(tagged: Tagged, utterance: Utterance) -> bool:
    """People drop "I" in a short message. In a long one, words without it are mostly pasted, general or a fragment."""
    text, (start, end) = utterance.text, tagged.span
    if tagged.kind in REQUESTS | BOUNDARIES | {Kind.NOTE}:
        return len(text) < 2 * _LONG or tagged.confidence * tagged.certainty > 0.95
    if tagged.relations or FIRST_PERSON.search(text[start:end].lower()):
        return True
    speaks = FIRST_PERSON.search(text[max(0, start - _LONG) : end + _LONG].lower())
    if len(text) < _LONG:
        return tagged.confidence >= 0.8 or bool(utterance.question or speaks)
    return bool(speaks and _CLAUSE_START.search(text, max(0, start - 12), start)) and tagged.confidence >= 0.95


def _is_worth_keeping(tagged: Tagged, utterance: Utterance) -> bool:
    said = utterance.text[slice(*tagged.span)]
    if tagged.kind == Kind.CONFLICT:  # "you mean so much to me" has the shape of a complaint
        return read_emotion([said], utterance.encoder).valence < 0
    if tagged.kind in (Kind.EVENT, Kind.PLAN, Kind.FACT, Kind.HABIT, Kind.ENDED):
        asked = "?" in utterance.question and SECOND_PERSON.search(utterance.question.lower())
        scrap = len(said.split()) <= 3 and not (
            asked or FIRST_PERSON.search(said.lower()) or any(map(is_past, said.lower().split()))
        )
        return not scrap and not _ERRAND.fullmatch(_sentences(utterance.text, tagged))
    return True


def _completed(tagged: Tagged, text: str) -> Tagged:
    """A claim that stops short of its clause's end on a word like "that" runs on."""
    start, end = tagged.span
    if joiner := _JOINER.search(text, start, end):
        return replace(tagged, span=(start, joiner.start()))
    if not (DANGLING.search(text, start, end) and (rest := _CLAUSE_REST.match(text, end))):
        return tagged
    return replace(tagged, span=(start, rest.end()))


def _reclassified(tagged: Tagged, text: str) -> Tagged:
    start, end = tagged.span
    if tagged.kind in (Kind.JOB, Kind.CITY, Kind.LIKE, Kind.DISLIKE, Kind.AGE) and _SOMEONE_ELSE.match(
        text, start, end
    ):
        return replace(tagged, kind=Kind.PERSON, values=[])
    if tagged.kind in (Kind.EVENT, Kind.ENDED, Kind.MILESTONE) and _LOST_JOB.match(text, start, end):
        return replace(tagged, kind=Kind.EXJOB, values=[])
    if tagged.kind == Kind.FACT and (workplace := _WORKS_AT.fullmatch(text, start, end)):
        tagged = replace(tagged, kind=Kind.JOB, values=[workplace.span(1)])
    own_doing = _OWN_DOING.match(text, start, end) and not (tagged.relations or tagged.names)
    if own_doing and tagged.kind in (Kind.JOB, Kind.PERSON, Kind.PET) and tagged.certainty < 0.7:
        return replace(tagged, kind=Kind.HABIT, values=[])
    if tagged.kind == Kind.PERSON and _PASSING.search(text, start, end):
        return replace(tagged, kind=Kind.EVENT)
    if tagged.kind == Kind.JOB and _SIDE_JOB.search(text, max(0, start - 8), end + 12):
        return replace(tagged, kind=Kind.HABIT)
    if (
        tagged.kind == Kind.EVENT
        and (moved := _RESCHEDULED.search(text, start, end))
        and TIME_WORD.match(text[moved.end() : end].lower())
    ):
        return replace(tagged, kind=Kind.PLAN)
    return tagged
