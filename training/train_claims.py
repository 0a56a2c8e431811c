"""Train the claim tagger on the marked-up sentences in claims/."""

import argparse
import random
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

import markup
from head import WEIGHTS, WIDTH, Sample, Trunk, export, fit, inputs, seed_everything, stack
from zifamem.embedding.encoder import CLAIM_LAYER, Encoder
from zifamem.extraction.tagger import ROLES, decode, tagger_inputs

KINDS = ["none", *sorted(markup.KINDS)]
IGNORED = -100
SWAPPABLE = re.compile(r"(\[(name|city|like|dislike|avoid)\|[^\]{]*\{)([^}]+)(\}[^\]{]*\])")


class ClaimHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.trunk = Trunk(CLAIM_LAYER, marks=9)
        self.out = nn.Linear(WIDTH, len(KINDS) + 1 + len(ROLES))

    def logits(self, states: Tensor, marks: Tensor, padding: Tensor | None) -> tuple[Tensor, ...]:
        return self.out(self.trunk(states, marks, padding)).float().split([len(KINDS), 1, len(ROLES)], -1)

    def forward(self, states: Tensor, marks: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        kinds, begins, roles = self.logits(states[None], marks[None], None)
        return kinds[0].softmax(-1), begins[0, :, 0].sigmoid(), roles[0].softmax(-1)

    def loss(self, batch: Sequence[Sample]) -> Tensor:
        kinds, begins, roles = self.logits(*inputs(batch))
        true_kinds, true_begins, true_roles = (stack(batch, name, IGNORED) for name in ("kinds", "begins", "roles"))
        word = true_kinds != IGNORED
        # A short message counts for more than its few words, since short answers are where facts often come.
        weights = (word.sum(1, keepdim=True).clamp(min=1) ** -0.5).expand_as(word)[word]
        losses = (
            F.cross_entropy(kinds[word], true_kinds[word], reduction="none", label_smoothing=0.02)
            + F.binary_cross_entropy_with_logits(begins[word][:, 0], true_begins[word].float(), reduction="none")
            + F.cross_entropy(roles[word], true_roles[word], reduction="none")
        )
        return (losses * weights).sum() / len(batch) / 4


class Augmenter:
    """Rewrites a line a little differently each epoch, so that the tagger learns structure and not vocabulary."""

    def __init__(self, lines: list[str]) -> None:
        standalone = [line for line in lines if " >> " not in line and not line.startswith("@agent")]
        self.short = [line for line in standalone if len(line) < 70 and line.isascii() and "play|" not in line]
        self.agent_lines = [markup.parse(line).text for line in lines if line.startswith("@agent")]
        self.agent_lines += [line.partition(" >> ")[0] for line in lines if " >> " in line and len(line) > 110]
        self.values: dict[str, list[str]] = {}
        for match in SWAPPABLE.finditer("\n".join(lines)):
            self.values.setdefault(match[2], []).append(match[3])

    def __call__(self, line: str) -> str:
        question, arrow, message = line.rpartition(" >> ")
        if message.startswith("@agent"):
            return line
        if random.random() < 0.35:
            message = SWAPPABLE.sub(lambda match: match[1] + random.choice(self.values[match[2]]) + match[4], message)
        if random.random() < 0.2 and len(message) < 160:
            parts = [message, random.choice(self.short)]
            first, second = parts if arrow or random.random() < 0.5 else parts[::-1]
            message = first + (" " if first[-1] in ".!?" else random.choice([". ", ". ", ", ", ", also "])) + second
        style = random.random()
        if style < 0.2:
            message = message.lower().replace("'", "").rstrip(".")
        elif style < 0.35:
            message = tidy(message)
        if not arrow and len(message) > 25 and random.random() < 0.25:
            question, arrow = random.choice(self.agent_lines), " >> "
        return question + arrow + message


def tidy(message: str) -> str:
    message = re.sub(
        r"\b(i)(m|ve)\b|\b(don|can|didn|doesn|isn|won)(t)\b", lambda m: "'".join(filter(None, m.groups())), message
    )
    message = re.sub(r"\bi\b", "I", message)
    message = re.sub(r"(^|[.!?] )((?:\[\w+\|)?[{<^]?)([a-z])", lambda m: m[1] + m[2] + m[3].upper(), message)
    return message if message[-1] in ".!?" else message + "."


def sample_of(line: str, encoder: Encoder) -> Sample:
    example = markup.parse(line)
    message = encoder.encode(example.text)
    sample = tagger_inputs(message, encoder.encode(example.question) if example.question else None, example.by_agent)
    kinds, begins, roles = np.full((3, len(sample["marks"])), IGNORED)
    for (start, _), token in zip(message.words, message.first_tokens, strict=True):
        kinds[token] = next((KINDS.index(kind) for low, high, kind in example.claims if low <= start < high), 0)
        begins[token] = any(low == start for low, _, _ in example.claims)
        roles[token] = next((ROLES.index(role) for low, high, role in example.parts if low <= start < high), 0)
    return {**sample, "kinds": kinds, "begins": begins, "roles": roles}


@torch.no_grad()
def report(model: ClaimHead, lines: list[str], encoder: Encoder) -> str:
    """A claim is right when it overlaps a labelled one of the same kind."""
    counts: Counter[str] = Counter()
    for line in lines:
        example, sample = markup.parse(line), sample_of(line, encoder)
        message = encoder.encode(example.text)
        outputs = model(torch.from_numpy(sample["states"]), torch.from_numpy(sample["marks"]))
        tagged = decode(message.words, KINDS, *(output.numpy()[message.first_tokens] for output in outputs))
        found = [(*claim.span, claim.kind) for claim in tagged if claim.confidence > 0.6]
        for name, these, those in (("precision", found, example.claims), ("recall", example.claims, found)):
            for start, end, kind in these:
                overlapping = [other for low, high, other in those if low < end and start < high]
                counts.update({name: 1, f"{name} of spans": bool(overlapping), f"{name} of kinds": kind in overlapping})
    return ", ".join(f"{name} {hits / counts[name.split()[0]]:.3f}" for name, hits in counts.items() if " " in name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=WEIGHTS / "claims.onnx")
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--held-out", type=int, default=500, help="lines kept out of training, to report on")
    options = parser.parse_args()
    seed_everything(0)
    paths = sorted((Path(__file__).parent / "claims").glob("*.txt"))
    lines = sorted({line for path in paths for line in path.read_text(encoding="utf-8").splitlines() if line.strip()})
    random.shuffle(lines)
    held_out, lines = lines[: options.held_out], lines[options.held_out :]
    encoder, augment, model = Encoder(), Augmenter(lines), ClaimHead()
    fit(
        model,
        lambda: [sample_of(augment(line), encoder) for line in lines],
        model.loss,
        epochs=options.epochs,
        rate=4e-4,
        batch_size=32,
        after_epoch=lambda: report(model, held_out, encoder),
    )
    export(model, options.out, ["kinds", "begins", "roles"], {"kinds": KINDS})


if __name__ == "__main__":
    main()
