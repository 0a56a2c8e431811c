"""A fitted network of one hidden layer, which weighs a row of signals."""

import json
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from zifamem.embedding.encoder import Floats, dots


class Network(NamedTuple):
    hidden: Floats  # a row of weights for each unit
    bases: Floats
    weights: Floats
    base: Floats

    def odds(self, rows: Floats) -> Floats:
        units = np.tanh(dots(rows[:, None], self.hidden) + self.bases)
        odds: Floats = 1 / (1 + np.exp(-dots(units, self.weights) - self.base))
        return odds


@cache
def shipped_networks(name: str) -> list[Network]:
    networks = json.loads(files("zifamem").joinpath(f"weights/{name}.json").read_text())
    return [Network(*(np.array(part, np.float32) for part in network)) for network in networks]
