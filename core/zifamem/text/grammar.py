"""Just enough English grammar to tell a past tense, and to read the note "User keeps bees" as "I keep bees"."""

import re

NEGATION = re.compile(r"\b(?:no|not|never|cannot|without|\w+n['’]t|dont|doesnt|cant|wont|isnt|arent)\b", re.IGNORECASE)
THIRD_PERSON = re.compile(r"\b(?:s?hes?|him|her|his)\b", re.IGNORECASE)
IRREGULAR_PAST = frozenset(
    """ate became began bent bit blew bought broke brought built came caught chose dealt did drank dreamt drew drove dug
    fed fell felt flew forgave forgot fought found froze gave got grew had heard held hid hit hung hurt kept knew laid
    learnt led left lent lit lost made meant met paid put quit ran rang rode rose said sang sat saw sent set shook shot
    slept sold spent split spoke stole stood stuck swam swore taught thought threw told took tore understood was went
    were woke won wore wrote""".split()  # noqa: SIM905
)
_FIRST_OF = {"is": "am", "has": "have", "does": "do", "goes": "go"}
_ENGLISH = re.compile(r"\b(?:[Uu]ser|[Tt]he|and|I|[Mm]y|with|their|they|that|have|this|you)\b")


def first_person(text: str) -> str:
    """A note such as "User likes figs" or "Allergic to figs", as the user might have said it."""
    text = re.sub(r"^(?=(?:name|age|favou?rite [\w ]+|birthday) is )", "my ", text, flags=re.IGNORECASE)
    text = re.sub(r"^(?=allergic )", "is ", text, flags=re.IGNORECASE)
    text = re.sub(r"^(?:the )?user(?:['’]s)? (?=name|age|job)|^(?:the )?user['’]s ", "my ", text, flags=re.IGNORECASE)
    match = re.match(
        r"(?:(?:the )?user )?(is|has|does|(?:(?:dis)?like|love|hate|enjoy|prefer|live|work|take|play|own|want)s"
        r"|(?<=user )\w+[^\Ws]s(?<!was)(?<!always))\b",
        text,
        re.IGNORECASE,
    )
    if not match:
        return re.sub(r"^(?:the )?user\b", "I", text, flags=re.IGNORECASE)
    verb = match[1].lower()
    return f"I {plain_verb(verb)}{text[match.end() :]}"


def plain_verb(verb: str) -> str:
    """The form that goes with "I": "keeps" becomes "keep". A past tense is left as it is."""
    return _FIRST_OF.get(verb) or re.sub("(?<=[cs]h)es$|(?<=ss)es$|s$", "", re.sub("ies$", "y", verb))


def is_english(text: str) -> bool:
    return _ENGLISH.search(text) is not None


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def is_past(word: str) -> bool:
    return word in IRREGULAR_PAST or (word.endswith("ed") and not word.endswith("eed") and len(word) > 3)
