"""Word a claim so that it reads well alone, and stays close to what was said."""

import re
from datetime import date

from zifamem.records.memories import Entity
from zifamem.text.dates import When
from zifamem.text.grammar import capitalised, is_past, third_person
from zifamem.text.segments import sentence_spans, shorten
from zifamem.text.terms import term_set
from zifamem.text.traits import FIRST_PERSON

# What passes between the two is quoted, since retelling it would have to guess who "you" and "we" are.
_QUOTED = {
    "avoid": "User asked",
    "rule": "User asked",
    "promise": "User promised",
    "conflict": "User was upset with the agent",
    "repair": "User made up with the agent",
    "ritual": "Shared with the agent",
}
_BY_AGENT = {"promise": "The agent promised", "self": "The agent said of itself"}
_TEMPLATES = {
    "name": "User's name is {}",
    "age": "User is {} years old",
    "job": "User's occupation is {}",
    "city": "User lives in {}",
    "status": "User's relationship status: {}",
    "like": "User likes {}",
    "dislike": "User dislikes {}",
    "health": "User's health: {}",
    "diet": "User's diet: {}",
}
# With these words, the user's own phrasing already says what kind of claim it is.
_PLAIN = {
    "job": re.compile(r"^i(?:['’]?m| am|['’]?ve been| have been| work| also| teach| run| own| started)\b"),
    "city": re.compile(r"^(?:i|we)(?:['’]?ve| have)?(?: just| finally| now)? (?:live|moved)\b"),
    "like": re.compile(r"\b(?:lov|lik|enjoy|ador|prefer|favou?rite|fan\b|into\b|obsess|only\b|always\b|best\b)"),
    "dislike": re.compile(
        r"\b(?:hat[ei]|dislike|stand\b|avoid|refuse|aversion|n['’]?t (?:like|enjoy)|not\b|scared|afraid)"
    ),
}
_SUBJECTLESS = re.compile(r"(?:just )?\w+ (?:an?|the|my|our|to|up|in|into|at|for|with|off|out|from|\w+ing)\b")
_THEM = re.compile(r"^(?:(she|he|they)|her|his|their)\b(?=.)", re.IGNORECASE)


def word_claim(kind: str, said: str, value: str, *, alone: bool, question: str, by_agent: bool) -> str:
    """`alone` is false when the same words also hold other values, which this memory must not repeat."""
    if by_agent:
        return f'{_BY_AGENT[kind]}: "{said}"'
    if kind == "avoid" and not alone:
        return f"User asked not to bring up {_retold(value)}"
    if kind in _QUOTED:
        return f'{_QUOTED[kind]}: "{said}"'
    personal = FIRST_PERSON.search(said.lower())
    if kind in _TEMPLATES:
        plain = _PLAIN.get(kind)
        if alone and personal and kind not in ("name", "age") and (not plain or plain.search(said.lower())):
            return third_person(said)
        if alone and kind not in ("name", "age", "job", "city") and term_set(said) - term_set(value):
            return f'{_TEMPLATES[kind].format(value)} ("{said}")'
        if not (kind == "health" and alone and len(said) > len(value)):
            if kind == "health" and "allerg" in (said + question).lower() and "allerg" not in value.lower():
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
