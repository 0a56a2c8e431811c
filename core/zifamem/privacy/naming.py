"""How likely it is that a request to forget names each of some things said, by a small fitted model."""

import json
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from zifamem.embedding.encoder import Encoder, Floats, dots
from zifamem.facts.judge import is_about
from zifamem.privacy.sieve import roots_of
from zifamem.records.quotes import is_reply, split_lead_in
from zifamem.text.grammar import THIRD_PERSON
from zifamem.text.terms import term_set

# Words of the asking itself, which say nothing of what is to go.
ASKING = term_set(
    "told tell said say mentioned mention shared wrote typed sent stored info information details part bit earlier "
    "last message msg memory memories record records notes forget delete erase wipe remove save actually "
    "everything thing stuff conversation chat whole entire today tonight"
)
_HINTS = 0.25  # a cosine


class Option(NamedTuple):
    """Something said, which a request may name."""

    words: str
    is_here: bool  # in the request's own conversation
    turn: int  # its place among all of the user's turns

    @property
    def points_back(self) -> bool:
        """A later "she" may mean someone whom these words have named themselves."""
        return THIRD_PERSON.search(" ".join(split_lead_in(self.words)[1].split()[:4])) is not None

    @property
    def own_words(self) -> str:
        """The user's lead-in is an option of its own, so it names the words after it only if they go on from it."""
        return self.words if is_reply(self.words) or self.points_back else split_lead_in(self.words)[1]


def chances(message: str, wordings: Sequence[str], said: Sequence[Option], encoder: Encoder) -> Floats:
    """`wordings` are the request's topic, if it has one, and then other ways to put that."""
    alone, together = _weights()
    log_odds = describe(message, wordings, said, encoder) @ alone
    odds: Floats = 1 / (1 + np.exp(-describe_together(log_odds, wordings, said, encoder) @ together))
    # The likeliest thing needs no more proof, if it holds each of the topic's words.
    best = int(odds.argmax())
    if wordings and _share(wordings[0], roots_of(term_set(said[best].own_words))) == 1:
        odds[best] = max(odds[best], 0.5)
    elif not wordings and not _hints_at(message, said[best].own_words, encoder):
        odds[:] = 0  # being private is not enough: "that" then means what was just said
    return odds


def describe(message: str, wordings: Sequence[str], said: Sequence[Option], encoder: Encoder) -> Floats:
    """A row for each option: its vector, from which what people regret is learned, then its signals and a one."""
    own = np.array([_signals(message, wordings, option.own_words, encoder) for option in said], np.float32)
    # Not how far back: invented chats put the secret before a decoy, where people mostly mean what they said last.
    here, unnamed = np.array([[option.is_here] for option in said]), not wordings
    shared = np.array([[unnamed, 1 / (1 + len(term_set(message) - ASKING)), np.log1p(len(said)), 1]] * len(said))
    vectors = [encoder.encode(option.words).vector for option in said]
    return np.hstack([vectors, own, own - own.max(axis=0), here, here * unnamed, shared], dtype=np.float32)


def describe_together(log_odds: Floats, wordings: Sequence[str], said: Sequence[Option], encoder: Encoder) -> Floats:
    """Each option's odds alone, beside the best's and its neighbours'. A story runs on from the words that name it."""
    odds, turns = 1 / (1 + np.exp(-log_odds)), np.array([option.turn for option in said])
    best = odds == odds.max()
    gaps = np.where(np.eye(len(said), dtype=bool), 9, turns[:, None] - turns)
    near = np.array([(odds * (gaps == gap)).max(axis=1) * ~best for gap in (0, 1, 2, -1)])
    vectors = np.array([encoder.encode(option.words).vector for option in said])
    like_the_best = dots(vectors, vectors[odds.argmax()]) * odds.max() * ~best
    points_back = np.array([option.points_back for option in said]) * near[:3].max(axis=0)
    of_someone = bool(wordings) and wordings[0].istitle()
    columns = [log_odds, best, log_odds - log_odds.max(), *near, like_the_best, points_back, points_back * of_someone]
    return np.array([*columns, np.ones(len(said))], np.float32).T


def _signals(message: str, wordings: Sequence[str], words: str, encoder: Encoder) -> list[float]:
    held, vector = roots_of(term_set(words)), encoder.encode(words).vector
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
    ]


def _hints_at(message: str, words: str, encoder: Encoder) -> bool:
    cosine = float(encoder.encode(message).vector @ encoder.encode(words).vector)
    return cosine >= _HINTS or _share(message, roots_of(term_set(words))) > 0


def _share(asked: str, held: frozenset[str]) -> float:
    roots = roots_of(term_set(asked) - ASKING)
    return len(roots & held) / max(1, len(roots))


def _log_odds(chance: float) -> float:
    return float(np.log((chance + 0.01) / (1.01 - chance)))


@cache
def _weights() -> list[Floats]:
    stages = json.loads(files("zifamem").joinpath("weights/naming.json").read_text())
    return [np.array(stages[name], np.float32) for name in ("alone", "together")]
