"""Train the claim tagger on real chat, companion conversations, scenes and single lines."""

import argparse
import random
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

import markup
from examples import Augmenter, Example, harmless_openings, line_examples, real_examples, thinned, written_examples
from head import (
    PRECISION,
    WEIGHTS,
    WIDTH,
    Sample,
    Trunk,
    dropout,
    export,
    exported_weights,
    fit,
    inputs,
    mark_vectors,
    seed_everything,
    stack,
)
from zifamem.embedding.encoder import CLAIM_LAYER, Encoded, Encoder
from zifamem.extraction.tagger import CONTEXT_MARKS, MARKS, ROLES, SIGNS, Earlier, tagger_inputs, word_places
from zifamem.text.segments import sentences_around

KINDS = ["none", *sorted(markup.KINDS)]
IGNORED = -100
POINTER = 64
SIGN_WEIGHTS = {
    "begins": 1,
    "must": 0.5,
    "story": 1,
    "story goes on": 1,
    "correction": 1,
    "health": 0.8,
    "other": 0.4,
    "risk": 1,
    "key": 1,
}


class ClaimHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.trunk = Trunk(CLAIM_LAYER, MARKS)
        self.lower_marks, self.upper_marks = mark_vectors(CONTEXT_MARKS), mark_vectors(CONTEXT_MARKS)
        self.out = nn.Linear(WIDTH, len(KINDS) + len(ROLES) + len(SIGNS) + 2 * POINTER)
        self.context_keys = nn.Linear(WIDTH, POINTER)

    def logits(
        self, states: Tensor, marks: Tensor, lower: Tensor, upper: Tensor, context_marks: Tensor, padding: Tensor | None
    ) -> tuple[Tensor, ...]:
        """The last is where each token points: at a token of the message or its context, or at the first for none."""
        lower = dropout(lower, self.training) + self.lower_marks(context_marks).to(lower.dtype)
        upper = dropout(upper, self.training) + self.upper_marks(context_marks).to(upper.dtype)
        read = self.out(self.trunk(states, marks, padding, [lower, lower, upper, upper]))
        kinds, roles, signs, queries, keys = read.split([len(KINDS), len(ROLES), len(SIGNS), POINTER, POINTER], -1)
        leans = queries @ torch.cat([keys, self.context_keys(upper)], 1).transpose(1, 2) * POINTER**-0.5
        return kinds.float(), roles.float(), signs.float(), leans.float()

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        kinds, roles, signs, leans = self.logits(*(tensor[None] for tensor in tensors), None)
        return kinds[0].softmax(-1), roles[0].softmax(-1), signs[0].sigmoid(), leans[0].softmax(-1)

    def loss(self, batch: Sequence[Sample]) -> Tensor:
        states, marks, padding = inputs(batch)
        lower, upper = (stack(batch, name, multiple=16).to(PRECISION) for name in ("lower", "upper"))
        context_marks = stack(batch, "context_marks", -1, 16)
        padding = torch.cat([padding, context_marks < 0], 1)
        kinds, roles, signs, leans = self.logits(states, marks, lower, upper, context_marks.clamp(min=0), padding)
        true_kinds, true_roles, true_signs = (stack(batch, name, IGNORED) for name in ("kinds", "roles", "signs"))
        word = true_kinds != IGNORED
        # A short message counts for more than its few words, since short answers are where facts often come.
        weights = word.sum(1).clamp(min=1) ** -0.5 * torch.tensor([sample["weight"] for sample in batch])
        known = true_signs[word] != IGNORED
        sign_losses = F.binary_cross_entropy_with_logits(signs[word], true_signs[word].clamp(min=0), reduction="none")
        losses = (
            F.cross_entropy(kinds[word], true_kinds[word], reduction="none", label_smoothing=0.005)
            + 0.7 * F.cross_entropy(roles[word], true_roles[word], reduction="none")
            + (sign_losses * known * torch.tensor([SIGN_WEIGHTS[name] for name in SIGNS])).sum(1)
        )
        total = (losses * weights[:, None].expand_as(word)[word]).sum()
        return (
            (total + _lean_loss(batch, leans.masked_fill(padding[:, None, :], -1e4), marks.shape[1])) / len(batch) / 4
        )


def _lean_loss(batch: Sequence[Sample], leans: Tensor, width: int) -> Tensor:
    """A claim's words should point at any word of its lead-in."""
    rows, tokens, weights, targets = [], [], [], []
    for row, sample in enumerate(batch):
        length = len(sample["marks"])
        for own, columns in sample["leans"]:
            target = np.zeros(leans.shape[2], bool)
            target[[column + (width - length) * (column >= length) for column in columns]] = True
            rows, tokens, targets = rows + [row] * len(own), tokens + own, targets + [target] * len(own)
            weights += [1.5 / len(own)] * len(own)
    if not rows:
        return leans.sum() * 0
    odds = leans[rows, tokens].log_softmax(-1).masked_fill(~torch.from_numpy(np.stack(targets)), -1e4)
    return -(odds.logsumexp(-1) * torch.tensor(weights)).sum()


class Encodings:
    """Texts' token states, kept in half precision while they are in use."""

    def __init__(self) -> None:
        self.encoder = Encoder()
        self.known: dict[str, Encoded] = {}

    def prepare(self, examples: Sequence[Example], lasting: set[str]) -> None:
        texts = {message.text for example in examples for message in (example.message, *example.earlier)}
        self.known = {text: encoded for text, encoded in self.known.items() if text in texts or text in lasting}
        missing = sorted(texts - self.known.keys())
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            self.known |= zip(missing, pool.map(self._encode, missing), strict=True)

    def _encode(self, text: str) -> Encoded:
        full = self.encoder.encode(text)
        halves = full.claim_states.astype(np.float16), full.emotion_states.astype(np.float16)
        return Encoded(full.vector, full.words, full.first_tokens, full.shapes, *halves)


def sample_of(example: Example, known: dict[str, Encoded]) -> Sample:
    message, encoded = example.message, known[example.message.text]
    earlier = [Earlier(known[said.text], said.speaker == message.speaker) for said in example.earlier]
    sample = tagger_inputs(message.text, encoded, earlier, by_agent=example.by_agent)
    tokens, starts = np.array(encoded.first_tokens, int), np.array([start for start, _ in encoded.words], int)

    def within(low: int, high: int) -> np.ndarray:
        return tokens[(low <= starts) & (starts < high)]

    kinds, roles = np.full((2, len(sample["marks"])), IGNORED)
    signs = np.full((len(kinds), len(SIGNS)), IGNORED, np.float32)
    kinds[tokens] = roles[tokens] = 0
    flags = [*example.flags, *["story goes on"] * example.in_story]
    signs[np.ix_(tokens, [SIGNS.index(name) for name in ["begins", *flags]])] = 0
    for start, end, flag in message.flags:
        low, high = sentences_around(message.text, start, end)
        if flag == "story" and not example.in_story:  # what is said before a story is announced is real
            low = max([low, *(label.end for label in message.labels if label.kind == "play")])
        for name in [flag, *["story goes on"] * (flag == "story" and example.in_story)]:
            signs[within(low, high), SIGNS.index(name)] = 1
    leans = []
    for label in message.labels:
        own = within(label.start, label.end)
        kinds[own], signs[own[:1], SIGNS.index("begins")] = KINDS.index(label.kind), 1
        if label.tier in ("must", "may"):
            signs[own, SIGNS.index("must")] = label.tier == "must"
        if label.tier == "ref":  # these have no marks
            roles[own] = IGNORED
        for start, end, role in label.parts:
            roles[within(start, end)] = ROLES.index(role)
        if len(own) and (columns := _lead_in_columns(label, example, encoded, earlier)):
            leans.append((own.tolist(), columns))
    return {**sample, "kinds": kinds, "roles": roles, "signs": signs, "leans": leans, "weight": example.weight}


def _lead_in_columns(label: markup.Label, example: Example, encoded: Encoded, earlier: list[Earlier]) -> list[int]:
    if not label.lead_in:
        return [] if label.lead_in is None else [0]
    back, start, end = label.lead_in
    if back > len(earlier):
        return []
    low, high = sentences_around([example.message, *example.earlier][back].text, start, end)
    high = high if back else min(high, label.start)
    columns, places = word_places(encoded, earlier)
    return [
        column for column, place in zip(columns, places, strict=True) if place[0] == back and low <= place[1] < high
    ]


def export_tagger(model: ClaimHead, path: Path) -> None:
    context = {"lower": torch.zeros(5, WIDTH), "upper": torch.zeros(5, WIDTH), "context_marks": torch.zeros(5).long()}
    export(model, path, ["kinds", "roles", "signs", "leans"], {"kinds": KINDS}, context)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=WEIGHTS / "claims.onnx")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rate", type=float, default=4e-4)
    parser.add_argument("--start", type=Path, help="an exported tagger to go on from")
    parser.add_argument("--new", nargs="*", default=[], help="files to see in every epoch, such as 'scenes/risk-*'")
    parser.add_argument("--share", type=float, default=1, help="how much of the usual epoch to see beside them")
    options = parser.parse_args()
    seed_everything(options.seed)
    real, doubted, lines = list(real_examples()), list(real_examples("doubted")), list(line_examples())
    talk, scenes = list(written_examples("conversations")), list(written_examples("scenes"))
    augment, encodings, model = Augmenter(lines, talk + scenes), Encodings(), ClaimHead()
    if options.start:
        model.load_state_dict(exported_weights(options.start))
    new = [example for names in options.new for example in written_examples(*names.split("/"))]
    new += harmless_openings()
    own = [example for example in scenes if not example.by_agent]
    lasting = {example.message.text for example in real + doubted + lines + talk + scenes}

    def epoch_examples() -> list[Example]:
        placed = map(augment.placed, [*random.sample(lines, len(lines) * 3 // 5), *random.sample(own, len(own) // 3)])
        written = [*thinned(talk, 0.5), *thinned(scenes, 1, 0.5), *placed]
        usual = [*thinned(random.sample(real, len(real) * 2 // 3), 0.3), *doubted * 2, *map(augment, written)]
        examples = [*random.sample(usual, int(len(usual) * options.share)), *map(augment, thinned(new, 0.8, 0.8))]
        encodings.prepare(examples, lasting)
        return examples

    fit(
        model,
        epoch_examples,
        lambda batch: model.loss([sample_of(example, encodings.known) for example in batch]),
        epochs=options.epochs,
        rate=options.rate,
        batch_size=48,
        length_of=lambda example: len(encodings.known[example.message.text].shapes),
    )
    export_tagger(model, options.out)


if __name__ == "__main__":
    main()
