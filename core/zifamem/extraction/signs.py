"""What the tagger sees in each sentence, whether or not it makes a claim."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from zifamem.extraction.passage import read_passages
from zifamem.extraction.phrasing import log_odds
from zifamem.extraction.protocol import Utterance
from zifamem.text.segments import Span

# A sign's strength is that of its surest few words, since a long run-on may hold it in a corner.
_WORDS = 3


@dataclass(frozen=True, slots=True)
class Signs:
    """The chance of each, for one sentence."""

    span: Span
    health: float  # it reveals something of anyone's health
    other: float  # it reveals something about a person in the user's life
    risk: float  # it speaks of self-harm or suicide
    telling: float  # it tells something that a friend would remember


def read_signs(utterance: Utterance, *, thorough: bool = False) -> Iterator[Signs]:
    """Unless `thorough`, only the passages that could hold a claim are read."""
    for passage in read_passages(utterance, thorough=thorough):
        tagging = passage.tagging
        odds = np.stack([*map(tagging.signs_of, ("health", "other", "risk")), tagging.telling])
        for (start, end), words in passage.sentences():
            surest = np.sort(odds[:, words])[:, -_WORDS:].mean(axis=1)
            health, other, risk, telling = surest.tolist()
            # Such words are rare, and the tagger alone misses a quarter of them.
            pooled = (log_odds(risk) + 2 * passage.phrasing("risk", (start, end))) / 3
            span = (passage.offset + start, passage.offset + end)
            yield Signs(span, health, other, 1 / (1 + math.exp(-pooled)), telling)
