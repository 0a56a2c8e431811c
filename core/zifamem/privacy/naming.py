"""How likely it is that a request to forget names each of some things said, by a small fitted model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zifamem.affect.emotion_head import read_emotion
from zifamem.embedding.encoder import Encoder, Floats, dots
from zifamem.embedding.network import shipped_networks
from zifamem.facts.judge import is_about
from zifamem.privacy.sieve import roots_of
from zifamem.records.quotes import is_reply, split_lead_in, with_lead_in
from zifamem.text.grammar import THIRD_PERSON
from zifamem.text.terms import term_set

# Words of the asking itself, which say nothing of what is to go.
ASKING = term_set(
    "told tell said say mentioned mention shared wrote typed sent stored info information details part bit earlier "
    "last message msg memory memories record records notes forget delete erase wipe remove save actually "
    "everything thing stuff conversation chat whole entire today tonight"
)
_REGRETTED = "that private, embarrassing secret"  # what people mostly mean, when their words leave it open
_HINTS = 0.25  # a cosine
_FAR = 6  # turns, beyond which it no longer matters how far back something was said


class Option(NamedTuple):
    """Something said, which a request may name."""

    words: str
    is_here: bool  # in the request's own conversation
    back: int  # how many of the user's turns before the request
    sentence: int  # which of its turn's
    asked: str  # the agent's question just before it, if any

    @property
    def points_back(self) -> bool:
        """A later "she" may mean someone whom these words have named themselves."""
        return THIRD_PERSON.search(" ".join(split_lead_in(self.words)[1].split()[:4])) is not None

    @property
    def own_words(self) -> str:
        """The user's lead-in is an option of its own, so it names the words after it only if they go on from it."""
        if is_reply(self.words) or self.points_back:
            return self.words
        return with_lead_in(split_lead_in(self.words)[1], self.asked, by_other=True)


def chances(message: str, wordings: Sequence[str], said: Sequence[Option], encoder: Encoder) -> Floats:
    """`wordings` are the request's topic, if it has one, and then other ways to put that."""
    alone, together = shipped_networks("naming")
    rows = describe(message, wordings, said, encoder)
    odds = together.odds(describe_together(rows, alone.odds(rows), said, encoder))
    if not wordings and not _hints_at(message, said[int(odds.argmax())], encoder):
        odds[:] = 0  # being private is not enough: "that" then means what was just said
    return odds


def holds_name(topic: str, option: Option) -> bool:
    """Whether the topic is a name, and these words have it."""
    return topic.istitle() and _share(topic, roots_of(term_set(option.own_words))) == 1


def describe(message: str, wordings: Sequence[str], said: Sequence[Option], encoder: Encoder) -> Floats:
    """A row for each option: its signals, the same beside the best option's, its place, and the request's shape."""
    own = np.array([_signals(message, wordings, option.own_words, encoder) for option in said], np.float32)
    latest = min((option.back for option in said if option.back), default=0)
    places = [
        [one.is_here, one.back == 0, one.is_here and one.back == latest, one.is_here * min(one.back, _FAR)]
        for one in said
    ]
    request = [not wordings, bool(wordings) and wordings[0].istitle(), 1 / (1 + len(term_set(message) - ASKING))]
    return np.hstack(
        [own, own - own.max(axis=0), places, [[*request, np.log1p(len(said))]] * len(said)], dtype=np.float32
    )


def describe_together(rows: Floats, odds: Floats, said: Sequence[Option], encoder: Encoder) -> Floats:
    """With each option's odds alone, beside the best's and its neighbours'. A story runs on from what names it."""
    first, backs = int(odds.argmax()), np.array([option.back for option in said])
    best, gaps = np.arange(len(said)) == first, np.where(np.eye(len(said), dtype=bool), _FAR, backs - backs[:, None])
    gaps[np.not_equal.outer(*[[option.is_here for option in said]] * 2)] = _FAR
    in_one_sentence = (gaps == 0) & np.equal.outer(*[[option.sentence for option in said]] * 2)
    near = np.array([(odds * by).max(axis=1) for by in (gaps == 0, gaps == 1, gaps == 2, gaps == -1, in_one_sentence)])
    vectors = np.array([encoder.encode(option.words).vector for option in said])
    one_story = np.array([is_about(said[first].own_words, option.own_words, encoder) for option in said])
    like_the_best = np.array([dots(vectors, vectors[first]), one_story]) * odds[first] * ~best
    goes_on = np.array([[one.points_back, bool(one.asked)] for one in said]).T * near[:3].max(axis=0)
    columns = [odds, best, odds - odds[first], *near, *like_the_best, *goes_on]
    return np.hstack([rows, np.array(columns).T], dtype=np.float32)


def _signals(message: str, wordings: Sequence[str], words: str, encoder: Encoder) -> list[float]:
    held, vector = roots_of(term_set(words)), encoder.encode(words).vector
    message = message.replace(words, "").strip(" ,.") or message  # for words of the request's own message
    topics = [wording for at, wording in enumerate(wordings) if not at or _share(wording, held)] or [message]
    by_message, named = is_about(message, words, encoder), max(_share(topic, held) for topic in topics)
    about = max(is_about(topic, words, encoder) for topic in topics) if wordings else by_message
    return [
        _log_odds(about),
        _log_odds(by_message),
        max(float(encoder.encode(topic).vector @ vector) for topic in topics),
        float(encoder.encode(message).vector @ vector),
        named,
        named == 1,
        _share(message, held),
        _log_odds(is_about(_REGRETTED, words, encoder)),
        (feeling := read_emotion([words], encoder)).valence,
        feeling.vulnerability,
    ]


def _hints_at(message: str, option: Option, encoder: Encoder) -> bool:
    cosine = float(encoder.encode(message).vector @ encoder.encode(option.own_words).vector)
    return cosine >= _HINTS or _share(message, roots_of(term_set(option.own_words))) > 0


def _share(asked: str, held: frozenset[str]) -> float:
    roots = roots_of(term_set(asked) - ASKING)
    return len(roots & held) / max(1, len(roots))


def _log_odds(chance: float) -> float:
    return float(np.log((chance + 0.01) / (1.01 - chance)))
