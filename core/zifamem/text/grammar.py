"""Just enough English grammar to retell "I keep bees" as "User keeps bees", and back."""

import re

NEGATION = re.compile(r"\b(?:no|not|never|cannot|without|\w+n['’]t|dont|doesnt|cant|wont|isnt|arent)\b", re.IGNORECASE)
IRREGULAR_PAST = frozenset(
    """ate became began bent bit blew bought broke brought built came caught chose dealt did drank dreamt drew drove dug
    fed fell felt flew forgave forgot fought found froze gave got grew had heard held hid hit hung hurt kept knew laid
    learnt led left lent lit lost made meant met paid put quit ran rang rode rose said sang sat saw sent set shook shot
    slept sold spent split spoke stole stood stuck swam swore taught thought threw told took tore understood was went
    were woke won wore wrote""".split()  # noqa: SIM905
)
_UNCHANGED = IRREGULAR_PAST | frozenset(
    """can cannot cant could couldnt will wont would wouldnt shall should shouldnt may might must didnt wasnt hadnt been
    gotta gonna wanna better cut let the a an and is has""".split()  # noqa: SIM905
)
_THIRD = {
    "am": "is", "have": "has", "havent": "hasn't", "do": "does", "dont": "doesn't", "go": "goes", "are": "is",
}  # fmt: skip
_FIRST_OF = {"is": "am", "has": "have", "does": "do", "goes": "go"}
_CONTRACTED = {"m": "am", "ve": "have", "ll": "will", "d": "would"}
_ADVERBS = (
    r"(?:(?!(?:apply|rely|fly|reply|supply)\b)\w+ly|also|just|always|never|still|often|sometimes|only|even|now|kinda"
    r"|kind of|sort of|much|quite|rather|very|so|too|once|almost|already|mostly|seldom|lowkey|\w+ing"
    r"|straight up|no longer)"
)
_SUBJECT = re.compile(
    rf"\b(?:i['’]?(?P<short>m|ve)\b|i['’](?P<modal>ll|d)\b|^i(?P<bare>ll|d)\b|i\b(?![-.]\w))"
    rf"(?P<adverbs>(?: {_ADVERBS}\b)*)(?P<verb> [a-z'’]+)?",
    re.IGNORECASE,
)
_PRONOUN = re.compile(r"\b(?:my|our|me|myself|mine|us|we['’]?ve|we['’]re|we['’]ll|we)\b", re.IGNORECASE)
_ENGLISH = re.compile(r"\b(?:[Uu]ser|[Tt]he|and|I|[Mm]y|with|their|they|that|have|this|you)\b")
_NEXT_VERB = re.compile(rf"(?: {_ADVERBS}\b)* (?!were\b)(\w+)")
_LATER = {"my": "their", "our": "their", "me": "them", "us": "them", "myself": "themselves", "mine": "theirs"}
_FIRST = {"my": "user's", "our": "user's", "me": "the user", "mine": "the user's"}


def third_person(text: str) -> str:
    """The first mention of the speaker becomes "user", and later ones "they"."""
    first = min((match.start() for match in (_SUBJECT.search(text), _PRONOUN.search(text)) if match), default=None)

    def subject(match: re.Match[str]) -> str:
        contraction = match["short"] or match["modal"] or match["bare"]
        verb, tail = match["verb"] or "", ""
        if contraction:
            verb, tail = f" {_CONTRACTED[contraction.lower()]}", match["adverbs"] + verb
        adverbs = "" if contraction else match["adverbs"]
        if match.start() == first:
            return f"user{adverbs}{verb and ' ' + _agree(verb[1:])}{tail}"
        return f"they{adverbs}{ {' am': ' are', ' was': ' were'}.get(verb.lower(), verb) }{tail}"

    def pronoun(match: re.Match[str]) -> str:
        word = match[0].lower()
        if match[0] == "US" or (word == "mine" and text[: match.start()].endswith(("a ", "the "))):
            return match[0]
        if (
            word == "we"
            and match.start() == first
            and is_past(_NEXT_VERB.findall(text[match.end() :] + " x")[0].lower())
        ):
            return "user"
        if word.startswith("we"):
            return "they" + word[2:]
        return _FIRST[word] if match.start() == first and word in _FIRST else _LATER[word]

    return capitalised(_PRONOUN.sub(pronoun, _SUBJECT.sub(subject, text)))


def first_person(text: str) -> str:
    """A note such as "User likes figs" or "Allergic to figs", as the user might have said it."""
    text = re.sub(r"^(?:the )?user(?:['’]s)? (?=name|age|job)|^(?:the )?user['’]s ", "my ", text, flags=re.IGNORECASE)
    match = re.match(
        r"(?:(?:the )?user )?(is|has|does|(?:(?:dis)?like|love|hate|enjoy|prefer|live|work|take)s"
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


def _agree(verb: str) -> str:
    plain = re.sub("['’]", "", verb.lower())
    if plain in _THIRD:
        return _THIRD[plain]
    if plain in _UNCHANGED or is_past(plain):
        return verb
    if re.search("(?:s|sh|ch|x|z)$", plain):
        return plain + "es"
    return plain[:-1] + "ies" if re.search("[^aeiou]y$", plain) else plain + "s"
