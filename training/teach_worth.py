"""Train a far larger judge of memories, and have it judge many more for train_worth.py to learn from."""

import argparse
import json
import random
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import judged
from examples import written_examples
from head import fit, half_precision, seed_everything
from zifamem.embedding.encoder import Encoder
from zifamem.extraction.worth import Verdict

BASE, FROZEN_LAYERS, BATCH = "FacebookAI/roberta-base", 4, 32
Item = Sequence[str]  # a text, its kind, and its verdict if it has one


class Teacher(nn.Module):
    def __init__(self, start: str) -> None:
        super().__init__()
        self.tokenizer = AutoTokenizer.from_pretrained(BASE)
        plain = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}  # it is slow on a CPU
        self.layers = AutoModelForSequenceClassification.from_pretrained(
            start, num_labels=len(Verdict._fields), **plain
        )
        for part in (self.layers.roberta.embeddings, *self.layers.roberta.encoder.layer[:FROZEN_LAYERS]):
            part.requires_grad_(False)

    def logits(self, items: Sequence[Item]) -> Tensor:
        texts = [f"{kind}: {text}" for text, kind, *_ in items]
        shape: dict[str, Any] = {"padding": True, "pad_to_multiple_of": 4, "truncation": True, "max_length": 64}
        return self.layers(**self.tokenizer(texts, return_tensors="pt", **shape)).logits.float()

    def loss(self, items: Sequence[Item]) -> Tensor:
        return F.cross_entropy(self.logits(items), torch.tensor([Verdict._fields.index(item[2]) for item in items]))

    @torch.no_grad()
    def odds(self, items: Sequence[Item]) -> Tensor:
        """Quickest if they are in order of length."""
        with half_precision():
            return torch.cat([self.logits(items[at : at + 64]) for at in range(0, len(items), 64)]).softmax(-1)


def unjudged(known: set[tuple[str, str]], most: int) -> list[tuple[str, str]]:
    written = [one for folder in ("scenes", "conversations") for one in written_examples(folder) if not one.by_agent]
    talk = [*judged.real_talk(), *(judged.said_in(one) for one in written if one.message.labels and not one.in_story)]
    with ThreadPoolExecutor(2) as pool:
        found = {item for items in pool.map(partial(judged.proposals, encoder=Encoder()), talk) for item in items}
    fresh = sorted(item for item in found - known if not judged.is_held_out(item[0]))
    return random.sample(fresh, min(most, len(fresh)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the teacher and its verdicts")
    parser.add_argument("--start", default=BASE, help="a saved teacher to go on from")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--most", type=int, default=40_000, help="how many more memories it judges")
    options = parser.parse_args()
    seed_everything(0)
    teacher, every = Teacher(options.start), sorted(judged.judged_memories(), key=lambda item: len(item[0]))
    held_out = [item for item in every if judged.is_held_out(item[0])]
    known = [item for item in every if not judged.is_held_out(item[0])]
    fit(
        teacher,
        lambda: known,
        teacher.loss,
        epochs=options.epochs,
        rate=4e-5,
        batch_size=BATCH,
        after_epoch=lambda: (
            f"AUC {roc_auc_score([v == 'good' for *_, v in held_out], teacher.odds(held_out)[:, 0]):.3f}"
        ),
        length_of=lambda item: len(item[0]),
    )
    teacher.layers.save_pretrained(options.work / "teacher")
    items = sorted(unjudged({item[:2] for item in every}, options.most), key=lambda item: len(item[0]))
    with (options.work / "verdicts.jsonl").open("w", encoding="utf-8") as file:
        for item, odds in zip(items, teacher.odds(items).tolist(), strict=True):
            print(json.dumps([*item, odds]), file=file)


if __name__ == "__main__":
    main()
