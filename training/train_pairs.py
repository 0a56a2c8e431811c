"""Train the judge of two memories on the pairs in pairs/, and on pairs from real chat that both hold."""

import argparse
import random
import zlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

import markup
from examples import real_examples
from head import WEIGHTS, WIDTH, Sample, Trunk, export, fit, inputs, seed_everything
from zifamem.embedding.encoder import CLAIM_LAYER, Encoder
from zifamem.facts.judge import LATER, MARKS, judge_inputs
from zifamem.text.terms import term_set

Pair = tuple[str, str, str]


class PairHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.trunk = Trunk(CLAIM_LAYER, MARKS)
        self.out = nn.Linear(4 * WIDTH, len(markup.VERDICTS))
        self.temperature = 1.0

    def logits(self, states: Tensor, marks: Tensor, padding: Tensor | None) -> Tensor:
        states = self.trunk(states, marks, padding).float()
        sides = [(marks < LATER).float(), (marks >= LATER).float()]
        sides = [(side if padding is None else side * ~padding)[..., None] for side in sides]
        earlier, later = ((states * side).sum(1) / side.sum(1) for side in sides)
        return self.out(torch.cat([earlier, later, earlier * later, (earlier - later).abs()], 1)).float()

    def forward(self, states: Tensor, marks: Tensor) -> Tensor:
        return (self.logits(states[None], marks[None], None)[0] / self.temperature).softmax(-1)

    def loss(self, batch: Sequence[Sample]) -> Tensor:
        odds = self.logits(*inputs(batch)).log_softmax(-1)
        allowed = torch.tensor([sample["verdicts"] for sample in batch])
        return -(0.97 * odds.masked_fill(~allowed, -1e4).logsumexp(-1) + 0.03 * odds.mean(-1)).mean()


def sample_of(pair: Pair, encoder: Encoder) -> Sample:
    earlier, later, verdict = pair
    return {**judge_inputs(earlier, later, encoder), "verdicts": [name in verdict.split() for name in markup.VERDICTS]}


def real_pairs() -> list[Pair]:
    """Two claims on one subject by one person in one sitting, with no ending or correction near: both hold."""
    pairs, said = [], defaultdict(list)
    for example in real_examples():
        if not example.earlier or example.message.flags:
            said.clear()
        for label in example.message.labels:
            later, ours = example.quote(label)[1], said[example.message.speaker]
            keys = term_set(" ".join(example.message.text[start:end] for start, end, _ in label.parts))
            if label.kind not in ("ended", "exjob", "excity", "loss", "name", "age", "city", "status"):
                related = [text for text, kind in ours if keys & term_set(text) or kind == label.kind]
                pairs += [(earlier, later, "unrelated same") for earlier in related[-2:] if earlier != later]
            ours.append((later, label.kind))
    return pairs


def varied(pairs: list[Pair], encoder: Encoder) -> list[Pair]:
    """With strangers' words set side by side, so that no wording is a change or a denial by itself."""
    strangers = [(random.choice(pairs)[0], random.choice(pairs)[1], "unrelated") for _ in range(len(pairs) // 4)]
    far = [pair for pair in strangers if encoder.encode(pair[0]).vector @ encoder.encode(pair[1]).vector < 0.15]
    echoes = [(earlier, earlier, "same") for earlier, *_ in random.sample(pairs, len(pairs) // 40)]
    return [(_retyped(earlier), _retyped(later), verdict) for earlier, later, verdict in pairs + far + echoes]


def _retyped(text: str) -> str:
    style = random.random()
    if style < 0.15 and not text.startswith(("User", "(In")):
        return text.lower().replace("'", "").rstrip(".")
    return text + "." if style > 0.7 and text[-1].isalnum() else text


@torch.no_grad()
def held_out_logits(model: PairHead, samples: list[Sample]) -> tuple[Tensor, Tensor]:
    logits = torch.cat([model.logits(*inputs(samples[at : at + 64])) for at in range(0, len(samples), 64)])
    return logits, torch.tensor([sample["verdicts"].index(True) for sample in samples])


def report(model: PairHead, samples: list[Sample]) -> str:
    """Calibrates the model on the held-out pairs too."""
    logits, verdicts = held_out_logits(model, samples)
    model.temperature = float(min(np.arange(0.7, 3, 0.05), key=lambda heat: F.cross_entropy(logits / heat, verdicts)))
    odds = (logits / model.temperature).softmax(-1)
    lines = [f"accuracy {(odds.argmax(1) == verdicts).float().mean():.3f} on {len(samples)} held-out pairs"]
    for name, chance, true in (("same", odds[:, 1], verdicts == 1), ("untrue", odds[:, 2:].sum(1), verdicts >= 2)):
        lines += [
            f"  {name} over {floor}: precision {true[chance > floor].float().mean():.3f}, "
            f"recall {(chance[true] > floor).float().mean():.3f}"
            for floor in (0.5, 0.7, 0.9)
        ]
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=WEIGHTS / "pairs.onnx")
    parser.add_argument("--epochs", type=int, default=4)
    options = parser.parse_args()
    seed_everything(0)
    paths = sorted((Path(__file__).parent / "pairs").glob("*.txt"))
    pairs = [pair for path in paths for pair in markup.read_pairs(path)]
    held_out = {pair for pair in pairs if zlib.crc32(pair[0].encode()) % 20 == 0}
    pairs, encoder, model = [pair for pair in pairs if pair not in held_out], Encoder(recent_texts=None), PairHead()
    real = real_pairs()
    samples = [sample_of(pair, encoder) for pair in sorted(held_out)]
    fit(
        model,
        lambda: [sample_of(pair, encoder) for pair in [*varied(pairs, encoder), *random.sample(real, 1500)]],
        model.loss,
        epochs=options.epochs,
        rate=2.5e-4,
        batch_size=48,
        after_epoch=lambda: report(model, samples),
    )
    export(model, options.out, ["odds"], {"verdicts": markup.VERDICTS})


if __name__ == "__main__":
    main()
