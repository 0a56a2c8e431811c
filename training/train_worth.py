"""Train the judge of a whole memory or message, on verdicts/, on scenes/ and on what teach_worth.py has judged."""

import argparse
import json
import random
from collections.abc import Sequence
from pathlib import Path

import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn
from torch.nn import functional as F

import judged
from examples import line_examples, written_examples
from head import WEIGHTS, WIDTH, Sample, Trunk, export, exported_weights, fit, inputs, seed_everything
from judged import KINDS
from zifamem.embedding.encoder import CLAIM_LAYER, Encoder
from zifamem.extraction.worth import Verdict, worth_inputs

VERDICTS = Verdict._fields


class WorthHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.trunk = Trunk(CLAIM_LAYER, 3 + len(KINDS))
        learned = exported_weights(WEIGHTS / "claims.onnx")
        self.trunk.layers.load_state_dict(
            {name.removeprefix("trunk.layers."): value for name, value in learned.items() if "layers" in name}
        )
        self.trunk.marks.weight.data[:3] = learned["trunk.marks.weight"][:3]
        self.out = nn.Linear(2 * WIDTH, len(VERDICTS))

    def logits(self, states: Tensor, marks: Tensor, padding: Tensor | None) -> Tensor:
        states = self.trunk(states, marks, padding).float()
        kept = torch.ones_like(marks) if padding is None else ~padding
        mean = (states * kept[..., None]).sum(1) / kept.sum(1, keepdim=True)
        return self.out(torch.cat([states[:, 0], mean], 1)).float()

    def forward(self, states: Tensor, marks: Tensor) -> Tensor:
        return self.logits(states[None], marks[None], None)[0].softmax(-1)

    def loss(self, batch: Sequence[Sample]) -> Tensor:
        return F.cross_entropy(self.logits(*inputs(batch)), torch.tensor([sample["odds"] for sample in batch]))


def sample_of(text: str, kind: str, verdict: str | list[float], encoder: Encoder) -> Sample:
    """The teacher gives odds. Any other verdict is taken as nearly sure."""
    odds = [0.985 if name == verdict else 0.005 for name in VERDICTS] if isinstance(verdict, str) else verdict
    return {**worth_inputs(encoder.encode(text), KINDS.index(kind)), "odds": odds}


@torch.no_grad()
def report(model: WorthHead, samples: list[Sample]) -> str:
    odds = torch.cat([model.logits(*inputs(samples[at : at + 64])) for at in range(0, len(samples), 64)]).softmax(-1)
    good = [sample["odds"][0] > 0.5 for sample in samples]
    return f"AUC {roc_auc_score(good, odds[:, 0]):.3f} on {len(samples)} held-out memories"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="the folder that teach_worth.py wrote to")
    parser.add_argument("--out", type=Path, default=WEIGHTS / "worth.onnx")
    parser.add_argument("--epochs", type=int, default=2)
    options = parser.parse_args()
    seed_everything(0)
    encoder, model, every = Encoder(recent_texts=None), WorthHead(), list(judged.judged_memories())
    held_out = [sample_of(*item, encoder) for item in every if judged.is_held_out(item[0])]
    known = [item for item in every if not judged.is_held_out(item[0])]
    taught = [json.loads(line) for line in (options.work / "verdicts.jsonl").read_text("utf-8").splitlines()]
    written = [one for folder in ("scenes", "conversations") for one in written_examples(folder) if not one.by_agent]
    labelled = [item for example in (*written, *line_examples()) for item in judged.labelled_memories(example)]
    always = [*known, *taught, *judged.requests_and_near_misses(written), *judged.misread(written)]
    fit(
        model,
        lambda: [
            sample_of(*item, encoder)
            for item in [*always, *random.sample(labelled, 6000), *judged.cut_off(random.sample(known, 1500))]
        ],
        model.loss,
        epochs=options.epochs,
        rate=2e-4,
        batch_size=48,
        after_epoch=lambda: report(model, held_out),
    )
    export(model, options.out, ["odds"], {"kinds": KINDS})


if __name__ == "__main__":
    main()
