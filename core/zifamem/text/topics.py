"""Words that could name what a message is about."""

import re

from zifamem.records.kinds import Kind
from zifamem.text.dates import TIME_WORD
from zifamem.text.grammar import is_past
from zifamem.text.terms import STOP_WORDS, term_set

# What follows an article, a possessive or "about" is usually a noun phrase, and its last word is the noun.
_PHRASE = re.compile(r"\b(my|our|the|an?|this|his|her|their|about|some)((?: [^\W\d_]{2,30}){1,3})")
_BARE = re.compile(
    r"\b(work|school|money|mum|mom|dad|uni|church|therapy|(?:runn|swimm|bak|paint|garden|climb|cook)ing)\b"
)
_EMPTY = frozenset(
    """thing things stuff time times lot bit way kind sort one while moment minute minutes hour hours point idea part
    rest end best worst whole little good great new old last next first right wrong today way people like got get gets
    keeps makes made went said says called came left looks feels seems wants told well back later earlier""".split()  # noqa: SIM905
)
# Relations that people have many of, so that "my friend" may be a different one each time.
MANY = term_set("friend mate buddy colleague coworker cousin neighbour classmate client student")

# Ways to name a part of the profile without saying what is in it, and the kinds of memory that each covers.
FIELDS = {
    r"\b(?:where (?:i|we) (?:live|stay)|(?:my|our) (?:city|town|location|address|home ?town))": (
        Kind.CITY,
        Kind.EXCITY,
    ),
    r"\bmy (?:real |full |first |last )?name\b|^name$": (Kind.NAME,),
    r"\bmy age\b|\bhow old i|^age$": (Kind.AGE,),
    r"\bwhere i work|\bwhat i do\b|(?:\bmy |^)(?:job|work|occupation|employer|career|profession)\b": (
        Kind.JOB,
        Kind.EXJOB,
    ),
    r"\bmy (?:health|medical)\b|^(?:health|medical)": (Kind.HEALTH,),
    r"\bmy diet\b": (Kind.DIET,),
    r"\bmy pets?\b": (Kind.PET,),
}
EVERYTHING = r"\b(?:everything|all)(?: [\w']+){0,4} (?:about|abt|on) me\b|^everything$"
FIELD_NAME = re.compile("|".join([EVERYTHING, *FIELDS]), re.IGNORECASE)


def topic_words(text: str) -> list[str]:
    return list(dict.fromkeys(noun for _, noun in _noun_phrases(text)))


def named_topics(text: str) -> list[str]:
    """Topics as we would speak of them: "their father", "the allotment", "work"."""
    articles = {"my": "their ", "our": "their ", "the": "the "}
    bare = [match[1] for match in _BARE.finditer(text.lower())]
    return [*bare, *(articles[before] + noun for before, noun in _noun_phrases(text) if before in articles)]


def is_part_of_any_life(topic: str) -> bool:
    return _BARE.fullmatch(topic) is not None or (topic.startswith("their ") and topic.count(" ") == 1)


def _noun_phrases(text: str) -> list[tuple[str, str]]:
    found = []
    for match in _PHRASE.finditer(text.lower()):
        noun = ""
        for word in match[2].split():
            if word in STOP_WORDS or (
                noun and (word in _EMPTY or is_past(word) or word.endswith(("ly", "ing")) or TIME_WORD.match(word))
            ):
                break
            if word not in _EMPTY and not TIME_WORD.match(word):
                noun = f"{noun} {word}".strip()
        if len(noun) > 2 and noun.count(" ") < 2:
            found.append((match[1], noun))
    return found
