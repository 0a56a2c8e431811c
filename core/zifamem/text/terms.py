"""Keywords: stemmed words, and character pairs for scripts without spaces."""

import re
import threading
import unicodedata
from collections.abc import Iterable
from zlib import crc32

import Stemmer

from zifamem.text.recent import recent
from zifamem.text.segments import UNSPACED

STOP_WORDS = frozenset(
    """a about above after again all also am an and any anything are arent as at be because been before being below
    between both but by can cannot cant could couldnt d did didnt do does doesnt doing don dont down during each even
    ever few for from further had hadnt has hasnt have havent having he her here hers herself hes hey hi him himself
    his how i id if ill im in into is isnt it its itself ive just ll lol m me might mine more most much must my myself
    no nor not now of off oh ok okay on once only or other our ours ourselves out over own please pls re really s same
    she shes should so some something such t than that thats the their theirs them themselves then there theres these
    they theyre this those through to too u under until up ur us user ve very was wasnt we were what whats when where
    which while who whom whose why will with wont would wouldnt yeah yes you youll your youre yours yourself youve
    didn doesn isn wasn aren couldn wouldn shouldn haven hasn""".split()  # noqa: SIM905
)

# Irregular forms and family names that a suffix stemmer cannot join.
_BASE_FORMS = dict(
    pair.split(":")
    for pair in """ate:eat eaten:eat became:become began:begin begun:begin bought:buy broke:break broken:break
    brought:bring built:build came:come caught:catch children:child chose:choose chosen:choose drank:drink drew:draw
    drawn:draw drove:drive driven:drive fell:fall felt:feel flew:fly flown:fly fought:fight found:find gave:give
    given:give goes:go gone:go went:go got:get gotten:get grew:grow grown:grow heard:hear held:hold kept:keep
    knew:know known:know learnt:learn lost:lose made:make met:meet paid:pay ran:run rode:ride said:say sang:sing
    saw:see seen:see sent:send slept:sleep sold:sell spent:spend spoke:speak swam:swim taught:teach thought:think
    told:tell took:take taken:take threw:throw won:win wore:wear wrote:write written:write kid:child kids:child
    mom:mother mum:mother mama:mother moms:mother mums:mother dad:father dads:father papa:father
    grandma:grandmother granny:grandmother gran:grandmother nan:grandmother grandpa:grandfather
    grandad:grandfather sis:sister hubby:husband bf:boyfriend gf:girlfriend favourite:favorite fav:favorite
    fave:favorite colour:color neighbour:neighbor neighbours:neighbor allergic:allergy meds:medication
    religious:religion""".split()  # noqa: SIM905
)

_MARKS = "\u0900-\u0dff"  # Indic vowel signs are part of their word, though \w leaves them out
TERM = re.compile(rf"[{UNSPACED}]+|(?:[^\W_{UNSPACED}]|[{_MARKS}]){{1,60}}")
IS_UNSPACED = re.compile(f"[{UNSPACED}]")
_ACCENTS = re.compile("[\u0300-\u036f]")
_local = threading.local()


def fold(text: str) -> str:
    """Lower case, without accents or full-width forms."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold())))


def holds_words(text: str, query: str) -> bool:
    """Whether each of the query's words begins a word of the text or, in a script with no spaces, is anywhere in it."""
    plain = fold(text)
    return all(word in plain and re.search(_start_of(word), plain) for word in fold(query).split())


def _start_of(word: str) -> str:
    return (r"(?<![a-z])" if "a" <= word[0] <= "z" else "") + re.escape(word)


@recent
def terms(text: str) -> tuple[str, ...]:
    words = [_BASE_FORMS.get(word, word) for word in TERM.findall(fold(text)) if word not in STOP_WORDS]
    if not text.isascii():
        words = [piece for word in words for piece in _pieces(word)]
    if not hasattr(_local, "stemmer"):
        _local.stemmer = Stemmer.Stemmer("english", 0)  # not thread-safe; no cache, which would keep users' words
    return tuple(_local.stemmer.stemWords(words))


@recent
def term_set(text: str) -> frozenset[str]:
    return frozenset(terms(text))


def term_ids(stems: Iterable[str]) -> list[int]:
    return [crc32(stem.encode()) for stem in stems]


@recent
def keywords_of(text: str) -> tuple[int, ...]:
    return tuple(term_ids(terms(text)))


def overlap(first: frozenset[str], second: frozenset[str]) -> float:
    """The share of all their terms that both have."""
    return len(first & second) / len(first | second) if first and second else 0.0


def _pieces(word: str) -> list[str]:
    if not IS_UNSPACED.match(word):
        return [word]
    return [*word, *(word[at : at + 2] for at in range(len(word) - 1))]
