"""Words that could name what a message is about."""

import re

from zifamem.text.dates import TIME_WORD
from zifamem.text.terms import STOP_WORDS, term_set

# What follows an article, a possessive or "about" is usually a noun phrase, and its last word is the noun.
_PHRASE = re.compile(r"\b(?:my|our|the|an?|this|his|her|their|about|some)((?: [^\W\d_]{2,30}){1,3})")
_EMPTY = frozenset(
    """thing things stuff time times lot bit way kind sort one while moment minute minutes hour hours point idea part
    rest end best worst whole little good great new old last next first right wrong today way people like got get gets
    keeps makes made went said says called came left looks feels seems wants told well back later""".split()  # noqa: SIM905
)
# Relations that people have many of, so that "my friend" may be a different one each time.
MANY = term_set("friend mate buddy colleague coworker cousin neighbour classmate client student")

# Ways to name a part of the profile without saying what is in it, and the kinds of memory that each covers.
FIELDS = {
    r"\b(?:where (?:i|we) (?:live|stay)|(?:my|our) (?:city|town|location|address|home ?town))": ("city", "excity"),
    r"\bmy (?:real |full |first |last )?name\b|^name$": ("name",),
    r"\bmy age\b|\bhow old i|^age$": ("age",),
    r"\bwhere i work|\bwhat i do\b|(?:\bmy |^)(?:job|work|occupation|employer|career|profession)\b": ("job", "exjob"),
    r"\bmy (?:health|medical)\b|^(?:health|medical)": ("health",),
    r"\bmy diet\b": ("diet",),
    r"\bmy pets?\b": ("pet",),
}
EVERYTHING = r"\b(?:everything|all)(?: [\w']+){0,4} (?:about|abt|on) me\b|^everything$"
FIELD_NAME = re.compile("|".join([EVERYTHING, *FIELDS]), re.IGNORECASE)


def topic_words(text: str) -> list[str]:
    found = []
    for match in _PHRASE.finditer(text.lower()):
        noun = ""
        for word in match[1].split():
            if word in STOP_WORDS or (
                noun and (word in _EMPTY or word.endswith(("ed", "ly", "ing")) or TIME_WORD.match(word))
            ):
                break
            if word not in _EMPTY and not TIME_WORD.match(word):
                noun = f"{noun} {word}".strip()
        if len(noun) > 2 and noun.count(" ") < 2:
            found.append(noun)
    return list(dict.fromkeys(found))
