"""Average taggers that went on from one another. Each run wavers on other sentences, so their mean is steadier."""

import argparse
from pathlib import Path

import torch

from head import WEIGHTS, exported_weights
from train_claims import ClaimHead, export_tagger

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("taggers", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, default=WEIGHTS / "claims.onnx")
    options = parser.parse_args()
    every, model = [exported_weights(path) for path in options.taggers], ClaimHead()
    model.load_state_dict({name: torch.stack([weights[name] for weights in every]).mean(0) for name in every[0]})
    export_tagger(model, options.out)
