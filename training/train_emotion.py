"""Train the emotion head: GoEmotions labels, valence, arousal and dominance, and the relationship flags."""

import argparse
import csv
import random
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from head import WEIGHTS, WIDTH, Sample, Trunk, annotate, export, fit, inputs, seed_everything
from zifamem.embedding.encoder import EMOTION_LAYER, Encoder, open_session

# The outputs, in order. The last two groups only help training.
LABELS, AFFECT, FLAGS, INTENSITIES, PLUTCHIK = slice(0, 28), slice(28, 31), slice(31, 34), slice(34, 39), slice(39, 47)
OUTPUTS = 47

# Model-labelled valence and arousal (-1 to 1) of each public label, used as weak targets.
GOEMOTIONS_AFFECT = {
    "admiration": (0.6, 0.2), "amusement": (0.5, 0.3), "anger": (-0.6, 0.6), "annoyance": (-0.4, 0.25),
    "approval": (0.25, 0), "caring": (0.3, 0), "confusion": (-0.1, 0.05), "curiosity": (0.05, 0.1),
    "desire": (0.15, 0.15), "disappointment": (-0.45, 0), "disapproval": (-0.3, 0.1), "disgust": (-0.6, 0.35),
    "embarrassment": (-0.4, 0.2), "excitement": (0.65, 0.65), "fear": (-0.55, 0.5), "gratitude": (0.6, 0.1),
    "grief": (-0.7, 0.1), "joy": (0.7, 0.35), "love": (0.7, 0.3), "nervousness": (-0.4, 0.4), "optimism": (0.4, 0.1),
    "pride": (0.65, 0.3), "realization": (0, 0), "relief": (0.45, 0), "remorse": (-0.3, 0), "sadness": (-0.6, 0.05),
    "surprise": (0.1, 0.45), "neutral": (0, -0.05),
}  # fmt: skip
INTENSITY_AFFECT = {
    "anger": (-0.45, 0.5), "fear": (-0.35, 0.45), "joy": (0.8, 0.3), "sadness": (-0.45, 0), "surprise": (0, 0.35),
}  # fmt: skip

Labelled = tuple[str, np.ndarray, np.ndarray]  # text, targets, and the weight of each target


class EmotionHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.trunk = Trunk(EMOTION_LAYER, marks=3)
        self.out = nn.Linear(2 * WIDTH, OUTPUTS)
        nn.init.constant_(self.out.bias[LABELS], -3)

    def logits(self, states: Tensor, marks: Tensor, padding: Tensor | None) -> Tensor:
        states = self.trunk(states, marks, padding)
        if padding is None:
            return self.out(torch.cat([states.mean(1), states.amax(1)], 1))
        kept = ~padding[..., None]
        return self.out(torch.cat([(states * kept).sum(1) / kept.sum(1), states.masked_fill(~kept, -9).amax(1)], 1))

    def forward(self, states: Tensor, marks: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logits = self.logits(states[None], marks[None], None)[0]
        return logits[LABELS].sigmoid(), logits[AFFECT].clamp(-1, 1), logits[FLAGS].sigmoid()

    def loss(self, batch: Sequence[Sample]) -> Tensor:
        logits = self.logits(*inputs(batch)).float()
        targets, weights = (torch.from_numpy(np.stack([row[name] for row in batch])) for name in ("targets", "weights"))
        losses = F.binary_cross_entropy_with_logits(logits, targets.clamp(0, 1), reduction="none")
        rated = torch.zeros(OUTPUTS, dtype=torch.bool)
        rated[AFFECT] = True
        return (torch.where(rated, (logits - targets) ** 2, losses) * weights).sum() / len(batch)


def labelled(text: str, *groups: tuple[slice, object, object]) -> Labelled:
    targets, weights = np.zeros(OUTPUTS, np.float32), np.zeros(OUTPUTS, np.float32)
    for place, values, weight in groups:
        targets[place], weights[place] = values, weight
    return text, targets, weights


def rows(path: Path) -> list[list[str]]:
    return [line.split("\t") for line in path.read_text(encoding="utf-8").splitlines()]


def goemotions(path: Path) -> Iterator[Labelled]:
    affect = np.array([(*pair, 0) for pair in GOEMOTIONS_AFFECT.values()])
    table = [(text, np.isin(range(28), [int(label) for label in labels.split(",")])) for text, labels, _ in rows(path)]
    counts = np.sum([labels for _, labels in table], axis=0)
    rarity = np.clip((2000 / counts) ** 0.5, 1, 5)
    for text, labels in table:
        weak = (AFFECT, affect[labels].mean(0), (1, 0.5, 0))
        yield labelled(text, (LABELS, labels, np.where(labels, rarity, 1)), weak)


def brighter(path: Path) -> Iterator[Labelled]:
    affect = np.array([(*pair, 0) for pair in INTENSITY_AFFECT.values()])
    with path.open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            levels = np.array([int(row[name]) / 3 for name in INTENSITY_AFFECT])
            yield labelled(row["text"], (INTENSITIES, levels, 0.5), (AFFECT, (levels @ affect).clip(-1, 1), (2, 2, 0)))


def xed(path: Path) -> Iterator[Labelled]:
    for text, labels in rows(path):
        yield labelled(text, (PLUTCHIK, np.isin(range(1, 9), [int(label) for label in labels.split(",")]), 0.3))


def own_ratings() -> Iterator[Labelled]:
    for path in sorted((Path(__file__).parent / "affect").glob("*.tsv")):
        for *ratings, flags, text in rows(path):
            affect = [(float(rating) - 3) / 2 for rating in ratings]
            yield labelled(text, (AFFECT, affect, (8, 8, 3)), (FLAGS, [flag in flags for flag in "cva"], 1))


def thresholds(odds: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each label's best cut, pulled towards a common one when it has few examples."""
    cuts = np.linspace(0.1, 0.7, 25)
    scores = np.array([f1(odds >= cut, truth) for cut in cuts])
    common = cuts[scores.mean(1).argmax()]
    trust = truth.sum(0) / (truth.sum(0) + 60)
    return trust * cuts[scores.argmax(0)] + (1 - trust) * common


def f1(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return 2 * (found & truth).sum(0) / np.maximum(found.sum(0) + truth.sum(0), 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with goemotions/, brighter/ and xed/")
    parser.add_argument("--out", type=Path, default=WEIGHTS / "emotion.onnx")
    parser.add_argument("--epochs", type=int, default=3)
    options = parser.parse_args()
    seed_everything(0)
    encoder = Encoder()

    def encode(items: Iterator[Labelled]) -> list[Sample]:
        return [
            {
                "states": text.emotion_states.astype(np.float16),
                "marks": text.shapes,
                "targets": targets,
                "weights": weights,
            }
            for text, targets, weights in ((encoder.encode(text), *rest) for text, *rest in items)
        ]

    always = encode(goemotions(options.data / "goemotions/train.tsv")) + 2 * encode(own_ratings())
    always += encode(brighter(options.data / "brighter/eng-intensity.csv"))
    subtitles = encode(xed(options.data / "xed/en-annotated.tsv"))
    model = EmotionHead()
    fit(
        model,
        lambda: always + random.sample(subtitles, 4000),
        model.loss,
        epochs=options.epochs,
        rate=3e-4,
        batch_size=64,
    )
    export(model, options.out, ["labels", "affect", "flags"], {})

    session = open_session(options.out.read_bytes())
    dev = encode(goemotions(options.data / "goemotions/dev.tsv"))
    odds = np.array([session.run(None, {"states": np.float32(row["states"]), "marks": row["marks"]})[0] for row in dev])
    truth = np.array([row["targets"][LABELS] > 0 for row in dev])
    folds = np.arange(len(dev)) % 5
    cuts = np.array([thresholds(odds[folds != fold], truth[folds != fold]) for fold in range(5)])
    print(f"GoEmotions dev macro-F1, thresholds cross-validated: {f1(odds >= cuts[folds], truth).mean():.3f}")
    annotate(options.out, {"thresholds": dict(zip(GOEMOTIONS_AFFECT, thresholds(odds, truth).round(3), strict=True))})


if __name__ == "__main__":
    main()
