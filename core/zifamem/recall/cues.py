"""What a query's wording says of the answer that it wants, by a linear model. It takes no pass of the encoder."""

from typing import NamedTuple

from zifamem.text.phrases import phrases_of, shipped_model
from zifamem.text.recent import recent


class Cues(NamedTuple):
    """Log-odds."""

    fact: float  # it asks what was said or is so
    advice: float
    past: float  # this and the next two are given that it asks for a fact
    when: float
    agent: float
    story: float
    leans: float  # on the messages before it
    greeting: float
    low: float


@recent
def cues_of(text: str) -> Cues:
    return Cues(**shipped_model("cues").log_odds(phrases_of(text)))
