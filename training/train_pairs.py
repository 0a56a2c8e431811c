"""Train the judge of two memories on pairs/, on mentions/, and on pairs from real chat."""

import argparse
import random
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

import markup
import wishes
from examples import line_examples, real_examples, written_examples
from head import WEIGHTS, WIDTH, Sample, Trunk, export, exported_weights, fit, inputs, seed_everything
from zifamem.embedding.encoder import CLAIM_LAYER, Encoder
from zifamem.facts.judge import LATER, MARKS, Asked, judge_inputs
from zifamem.text.segments import sentence_spans
from zifamem.text.terms import term_set

Pair = tuple[str, str, str]
PLAIN = 4000
WORDINGS = {"value": ("{}", "the {} thing", "the {}"), "relation": ("my {}",), "name": ("{}",)}
SORTS = {
    "allergy": ("my allergy",), "job": ("my job",), "city": ("where I live",), "age": ("my age",), "name": ("my name",),
    "health": ("my health",), "diet": ("my diet",), "pet": ("my pet",),
}  # fmt: skip


class PairHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.trunk = Trunk(CLAIM_LAYER, MARKS)
        self.out = nn.Linear(4 * WIDTH, len(markup.VERDICTS) + 1)  # the last is whether a sentence tells
        self.temperature = self.telling_temperature = 1.0

    def logits(self, states: Tensor, marks: Tensor, padding: Tensor | None) -> Tensor:
        states = self.trunk(states, marks, padding).float()
        sides = [(marks % (2 * LATER) < LATER).float(), (marks % (2 * LATER) >= LATER).float()]
        sides = [(side if padding is None else side * ~padding)[..., None] for side in sides]
        earlier, later = ((states * side).sum(1) / side.sum(1) for side in sides)
        return self.out(torch.cat([earlier, later, earlier * later, (earlier - later).abs()], 1)).float()

    def forward(self, states: Tensor, marks: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.logits(states[None], marks[None], None)[0]
        return (logits[:-1] / self.temperature).softmax(-1), (logits[-1] / self.telling_temperature).sigmoid()

    def loss(self, batch: Sequence[Sample]) -> Tensor:
        logits = self.logits(*inputs(batch))
        odds, allowed = logits[:, :-1].log_softmax(-1), torch.tensor([sample["verdicts"] for sample in batch])
        bearing = -(0.97 * odds.masked_fill(~allowed, -1e4).logsumexp(-1) + 0.03 * odds.mean(-1))
        tells = torch.tensor([0.01 + 0.98 * sample["tells"] for sample in batch])
        telling = F.binary_cross_entropy_with_logits(logits[:, -1], tells, reduction="none")
        return torch.where(allowed.any(1), bearing, telling).mean()


def sample_of(pair: Pair, encoder: Encoder) -> Sample:
    earlier, later, verdict = pair
    asked = Asked.BEARING if verdict not in "+-" else Asked.IS_ABOUT if earlier.startswith("? ") else Asked.GIVES_AWAY
    return {
        **judge_inputs(earlier.removeprefix("? "), later, encoder, asked),
        "verdicts": [name in verdict.split() for name in markup.VERDICTS],
        "tells": verdict == "+",
    }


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


def plain_topics() -> list[Pair]:
    """Labelled claims under their own words or sort, and under another's. Written examples are mostly oblique."""
    named = [
        (topic, example.quote(label)[1], label.kind)
        for example in (*written_examples("conversations"), *line_examples())
        if not example.by_agent
        for label in example.message.labels
        for start, end, role in label.parts[:1]
        for words in [example.message.text[start:end]]
        for topic in (random.choice(WORDINGS[role]).format(words), *SORTS.get(label.kind, ()))
        if label.kind not in ("forget", "avoid", "lift")
    ]
    pairs = []
    for topic, told, kind in random.sample(named, PLAIN):
        _, other, other_kind = random.choice(named)
        is_apart = other_kind != kind and not term_set(other) & term_set(f"{topic} {told}")
        pairs += [(f"? {topic}", told, "+"), *[(f"? {topic}", other, "-"), (f"? {told}", other, "-")] * is_apart]
    return pairs


def varied(pairs: list[Pair], encoder: Encoder) -> list[Pair]:
    """With strangers' words set side by side, so that no wording is a change or a denial by itself."""
    strangers = [(random.choice(pairs)[0], random.choice(pairs)[1], "unrelated") for _ in range(len(pairs) // 4)]
    far = [pair for pair in strangers if encoder.encode(pair[0]).vector @ encoder.encode(pair[1]).vector < 0.15]
    echoes = [(earlier, earlier, "same") for earlier, *_ in random.sample(pairs, len(pairs) // 40)]
    return [(_retyped(earlier), _retyped(later), verdict) for earlier, later, verdict in pairs + far + echoes]


def varied_mentions(mentions: list[Pair], pairs: list[Pair], idle: list[str], encoder: Encoder) -> list[Pair]:
    """With repeats from the pairs, and with strangers' chat, which shares a word by chance if at all."""
    repeats = [(earlier, later, "+") for earlier, later, verdict in pairs if verdict == "same"]
    echoes = [(subject, subject, "+") for subject, *_ in mentions if not subject.startswith("? ")]
    by_word = defaultdict(list)
    for sentence in idle:
        for stem in term_set(sentence):
            by_word[stem].append(sentence)
    strangers = []
    for subject, *_ in random.sample(mentions, len(mentions) // 3):
        sentence = random.choice(by_word[random.choice([*sorted(term_set(subject)), ""])] or idle)
        far = 0.15 if subject.startswith("? ") else 0.3
        if encoder.encode(subject.removeprefix("? ")).vector @ encoder.encode(sentence).vector < far:
            strangers.append((subject, sentence, "-"))
    chosen = [*mentions, *random.sample(repeats, 800), *random.sample(echoes, 200), *strangers]
    return [(_retyped(subject), _retyped(sentence), mark) for subject, sentence, mark in chosen]


def _retyped(text: str) -> str:
    style = random.random()
    if style < 0.15 and not text.startswith(("User", "(In")):
        return text.lower().replace("'", "").rstrip(".")
    return text + "." if style > 0.7 and text[-1].isalnum() else text


@torch.no_grad()
def held_out_logits(model: PairHead, samples: list[Sample]) -> Tensor:
    return torch.cat([model.logits(*inputs(samples[at : at + 64])) for at in range(0, len(samples), 64)])


def report(model: PairHead, samples: list[Sample]) -> str:
    """Calibrates the model on the held-out pairs too."""
    logits = held_out_logits(model, samples)[:, :-1]
    verdicts = torch.tensor([sample["verdicts"].index(True) for sample in samples])
    model.temperature = float(min(np.arange(0.7, 3, 0.05), key=lambda heat: F.cross_entropy(logits / heat, verdicts)))
    odds = (logits / model.temperature).softmax(-1)
    lines = [f"accuracy {(odds.argmax(1) == verdicts).float().mean():.3f} on {len(samples)} held-out pairs"]
    for name, chance, true in (("same", odds[:, 1], verdicts == 1), ("untrue", odds[:, 2:].sum(1), verdicts >= 2)):
        lines += _rates(name, chance, true)
    return "\n".join(lines)


def report_mentions(model: PairHead, samples: list[Sample]) -> str:
    logits, true = held_out_logits(model, samples)[:, -1], torch.tensor([sample["tells"] for sample in samples])
    model.telling_temperature = float(
        min(np.arange(0.7, 3, 0.05), key=lambda heat: F.binary_cross_entropy_with_logits(logits / heat, true.float()))
    )
    return "\n".join(_rates("tells", (logits / model.telling_temperature).sigmoid(), true))


def _rates(name: str, chance: Tensor, true: Tensor) -> list[str]:
    return [
        f"  {name} over {floor}: precision {true[chance > floor].float().mean():.3f}, "
        f"recall {(chance[true] > floor).float().mean():.3f}"
        for floor in (0.5, 0.7, 0.9)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=WEIGHTS / "pairs.onnx")
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--rate", type=float, default=2.5e-4)
    parser.add_argument("--start", type=Path, help="an exported judge to go on from")
    options = parser.parse_args()
    seed_everything(0)
    encoder, model = Encoder(recent_texts=None), PairHead()
    if options.start:
        model.load_state_dict(exported_weights(options.start))
    pairs, unseen_pairs = _split("pairs", markup.read_pairs, encoder)
    mentions, unseen_mentions = _split("mentions", markup.read_mentions, encoder)
    real = real_pairs()
    requests = [case for case in wishes.read_cases() if wishes.is_request(case) and not wishes.is_for_naming(case)]
    mentions += [mention for case in requests for mention in wishes.mentions_in(case)] + plain_topics()
    chat = (example.message.text for example in written_examples("conversations"))
    idle = [text[start:end] for text in chat for start, end in sentence_spans(text) if end - start < 160]

    def epoch_samples() -> list[Sample]:
        chosen = [*varied(pairs, encoder), *random.sample(real, 1500), *varied_mentions(mentions, pairs, idle, encoder)]
        return [sample_of(pair, encoder) for pair in chosen]

    fit(
        model,
        epoch_samples,
        model.loss,
        epochs=options.epochs,
        rate=options.rate,
        batch_size=48,
        after_epoch=lambda: f"{report(model, unseen_pairs)}\n{report_mentions(model, unseen_mentions)}",
    )
    export(model, options.out, ["odds", "tells"], {"verdicts": markup.VERDICTS})


def _split(folder: str, read: Callable[[Path], Iterable[Pair]], encoder: Encoder) -> tuple[list[Pair], list[Sample]]:
    """Those to train on, and one in twenty held out."""
    pairs = [pair for path in sorted((Path(__file__).parent / folder).glob("*.txt")) for pair in read(path)]
    held_out = {pair for pair in pairs if zlib.crc32(pair[0].encode()) % 20 == 0}
    return [pair for pair in pairs if pair not in held_out], [sample_of(pair, encoder) for pair in sorted(held_out)]


if __name__ == "__main__":
    main()
