"""How likely it is that a request to forget names each of some things said, by a small fitted model."""

import json
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

import numpy as np

from zifamem.embedding.encoder import Encoder, Floats
from zifamem.facts.judge import is_about
from zifamem.privacy.sieve import roots_of
from zifamem.records.quotes import is_reply, split_lead_in
from zifamem.text.grammar import THIRD_PERSON
from zifamem.text.terms import term_set

# Words of the asking itself, which say nothing of what is to go.
ASKING = term_set(
    "told tell said say mentioned mention shared wrote typed sent stored info information details part bit earlier "
    "last message msg memory memories record records notes forget delete erase wipe remove "
    "everything thing stuff conversation chat whole entire today tonight"
)
SIGNALS = (
    "topic", "message", "topic cosine", "message cosine", "topic words", "all topic words", "message words",
    "topic, without the lead-in", "topic words, without the lead-in", "points back",
)  # fmt: skip


def chances(message: str, wordings: Sequence[str], said: Sequence[str], encoder: Encoder) -> Floats:
    """`wordings` are the request's topic, if it has one, and then other ways to put that."""
    odds: Floats = 1 / (1 + np.exp(-describe(message, wordings, said, encoder) @ _weights()))
    return odds


def describe(message: str, wordings: Sequence[str], said: Sequence[str], encoder: Encoder) -> Floats:
    """A row for each thing said: its signals, how far each is behind the best, how many rivals it has, and a one."""
    own = np.array([_signals(message, wordings, words, encoder) for words in said], np.float32)
    own = own.reshape(len(said), len(SIGNALS))
    shared = np.array([[np.log1p(len(said)), 1]] * len(said), np.float32).reshape(len(said), 2)
    return np.hstack([own, own - own.max(axis=0, initial=-9), shared])


def _signals(message: str, wordings: Sequence[str], words: str, encoder: Encoder) -> list[float]:
    held, vector = roots_of(term_set(words)), encoder.encode(words).vector
    topics = [wording for at, wording in enumerate(wordings) if not at or _share(wording, held)] or [message]
    by_message, named = is_about(message, words, encoder), max(_share(topic, held) for topic in topics)
    about = max(is_about(topic, words, encoder) for topic in topics) if wordings else by_message
    # A lead-in of the user's is an option of its own, so it names the words after it only if they go on from it.
    own = words if is_reply(words) else split_lead_in(words)[1]
    return [
        _log_odds(about),
        _log_odds(by_message),
        max(float(encoder.encode(topic).vector @ vector) for topic in topics),
        float(encoder.encode(message).vector @ vector),
        named,
        named == 1,
        _share(message, held),
        _log_odds(about if own == words else max(is_about(topic, own, encoder) for topic in topics)),
        max(_share(topic, roots_of(term_set(own))) for topic in topics),
        _log_odds(about) * (own != words and THIRD_PERSON.search(own) is not None),
    ]


def _share(asked: str, held: frozenset[str]) -> float:
    roots = roots_of(term_set(asked) - ASKING)
    return len(roots & held) / max(1, len(roots))


def _log_odds(chance: float) -> float:
    return float(np.log((chance + 0.01) / (1.01 - chance)))


@cache
def _weights() -> Floats:
    return np.array([*json.loads(files("zifamem").joinpath("weights/naming.json").read_text()).values()], np.float32)
