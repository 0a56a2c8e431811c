"""Word a claim so that it reads well alone, and stays close to what was said."""

import re
from datetime import date

from zifamem.records.kinds import ClaimKind, Kind
from zifamem.records.memories import Entity
from zifamem.text.dates import When
from zifamem.text.grammar import capitalised, is_past, third_person
from zifamem.text.segments import sentence_spans, shorten
from zifamem.text.terms import term_set
from zifamem.text.traits import FIRST_PERSON

# What passes between the two is quoted, since retelling it would have to guess who "you" and "we" are.
_QUOTED: dict[ClaimKind, str] = {
    Kind.AVOID: "User asked",
    Kind.RULE: "User asked",
    Kind.PROMISE: "User promised",
    Kind.CONFLICT: "User was upset with the agent",
    Kind.REPAIR: "User made up with the agent",
    Kind.RITUAL: "Shared with the agent",
}
_BY_AGENT: dict[ClaimKind, str] = {Kind.PROMISE: "The agent promised", Kind.SELF: "The agent said of itself"}
_TEMPLATES: dict[ClaimKind, str] = {
    Kind.NAME: "User's name is {}",
    Kind.AGE: "User is {} years old",
    Kind.JOB: "User's occupation is {}",
    Kind.CITY: "User lives in {}",
    Kind.STATUS: "User's relationship status: {}",
    Kind.LIKE: "User likes {}",
    Kind.DISLIKE: "User dislikes {}",
    Kind.HEALTH: "User's health: {}",
    Kind.DIET: "User's diet: {}",
}
# With these words, the user's own phrasing already says what kind of claim it is.
_PLAIN: dict[ClaimKind, re.Pattern[str]] = {
    Kind.JOB: re.compile(r"^i(?:['’]?m| am|['’]?ve been| have been| work| also| teach| run| own| started)\b"),
    Kind.CITY: re.compile(r"^(?:i|we)(?:['’]?ve| have)?(?: just| finally| now)? (?:live|moved)\b"),
    Kind.LIKE: re.compile(r"\b(?:lov|lik|enjoy|ador|prefer|favou?rite|fan\b|into\b|obsess|only\b|always\b|best\b)"),
    Kind.DISLIKE: re.compile(
        r"\b(?:hat[ei]|dislike|stand\b|avoid|refuse|aversion|n['’]?t (?:like|enjoy)|not\b|scared|afraid)"
    ),
}
_SUBJECTLESS = re.compile(r"(?:just )?\w+ (?:an?|the|my|our|to|up|in|into|at|for|with|off|out|from|\w+ing)\b")
_THEM = re.compile(r"^(?:(she|he|they)|her|his|their)\b(?=.)", re.IGNORECASE)


def word_claim(kind: ClaimKind, said: str, value: str, *, alone: bool, question: str, by_agent: bool) -> str:
    """`alone` is false when the same words also hold other values, which this memory must not repeat."""
    if by_agent:
        return f'{_BY_AGENT[kind]}: "{said}"'
    if kind == Kind.AVOID and not alone:
        return f"User asked not to bring up {_retold(value)}"
    if kind in _QUOTED:
        return f'{_QUOTED[kind]}: "{said}"'
    personal = FIRST_PERSON.search(said.lower())
    if kind in _TEMPLATES:
        plain = _PLAIN.get(kind)
        if alone and personal and kind not in (Kind.NAME, Kind.AGE) and (not plain or plain.search(said.lower())):
            return third_person(said)
        if alone and kind not in (Kind.NAME, Kind.AGE, Kind.JOB, Kind.CITY) and term_set(said) - term_set(value):
            return f'{_TEMPLATES[kind].format(value)} ("{said}")'
        if not (kind == Kind.HEALTH and alone and len(said) > len(value)):
            if kind == Kind.HEALTH and "allerg" in (said + question).lower() and "allerg" not in value.lower():
                return f"User is allergic to {value}"
            return _TEMPLATES[kind].format(_retold(value))
    if _SUBJECTLESS.match(said) and is_past(said.removeprefix("just ").split()[0].lower()):
        return third_person(f"I {said[0].lower()}{said[1:]}")
    if "?" in question and not personal and len(said.split()) <= 3:
        return f'Asked "{_last_question(question)}", user said "{said}"'
    return third_person(said)


def word_entity(entity: Entity) -> str:
    relation = entity.relation.lower()
    article = "" if relation.endswith("s") and relation != "boss" else "an " if relation[0] in "aeiou" else "a "
    return f"User has {article}{relation}" + (f" called {entity.name}" if entity.name else "")


def with_antecedent(said: str, entity: Entity) -> str:
    """Name who "she" is, or whose doing a claim with no subject is."""
    label = entity.name or f"my {entity.relation}"
    if pronoun := _THEM.match(said):
        return label + ("" if pronoun[1] else "'s") + said[pronoun.end() :]
    return said if FIRST_PERSON.search(said.lower()) else f"{label}: {said}"


def word_when(when: When) -> str:
    days = (when.last - when.first).days
    if days > 31:
        return str(when.first.year)
    if days > 7 or when.rough:
        return f"{when.first:%B %Y}"
    return ("week of " if days > 1 else "") + word_day(when.first)


def word_day(day: date) -> str:
    return f"{day.day} {day:%B %Y}"


def _retold(value: str) -> str:
    return re.sub(r"\b(?:my|our)\b", "their", value, flags=re.IGNORECASE)


def _last_question(question: str) -> str:
    sentences = [question[start:end] for start, end in sentence_spans(question)]
    return capitalised(shorten(next((text for text in reversed(sentences) if "?" in text), sentences[-1]), 120))
