"""A second opinion on costly readings, from a linear model of how people phrase them.

The tagger goes by meaning, and can be sure that any town in a sentence is home. This goes by the exact words, so the
two seldom make the same mistake.
"""

import math

from zifamem.text.phrases import phrases_of, shipped_model

AGENTS_CLAIM = "agent's claim"  # the one group that is of the agent's sentences


def phrasings_of(sentence: str, before: str = "") -> dict[str, float]:
    """The log-odds that the sentence makes a claim of each group. `before` is what the other speaker just said."""
    return shipped_model("phrasing").log_odds(phrases_of(sentence, before))


def log_odds(chance: float) -> float:
    """Of the tagger's chance, to add to ours. It is never as sure as it sounds."""
    return math.log(max(chance, 1e-9) / max(1 - chance, 0.002))
