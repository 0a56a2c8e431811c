"""Plain searches over whole turns, which share nothing with recall but its embedder and its stemmer."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from zifamem.config import Settings, build_space
from zifamem.embedding.encoder import shared_encoder
from zifamem.text.terms import terms


def baselines(turns: Sequence[dict[str, Any]], settings: Settings) -> dict[str, Callable[[str], list[str]]]:
    """Each gives every turn's id, best first."""
    space = build_space(settings, shared_encoder(settings.model_dir))
    vectors = space.documents([turn["text"] for turn in turns])
    bags = [Counter(terms(turn["text"])) for turn in turns]
    holders = Counter(term for bag in bags for term in bag)
    lengths = np.array([bag.total() for bag in bags])
    damping = 1.2 * (0.25 + 0.75 * lengths / max(lengths.mean(), 1))

    def bm25(query: str) -> Any:
        scores = np.zeros(len(turns))
        for term in set(terms(query)) & holders.keys():
            counts = np.array([bag[term] for bag in bags])
            scores += (
                math.log(1 + (len(turns) - holders[term] + 0.5) / (holders[term] + 0.5)) * counts / (counts + damping)
            )
        return scores

    def ranked(scores: Any) -> list[str]:
        return [turns[at]["turn_id"] for at in np.argsort(-scores, kind="stable")]

    return {
        "dense only": lambda query: ranked(vectors @ space.query(query)),
        "BM25 only": lambda query: ranked(bm25(query)),
    }
