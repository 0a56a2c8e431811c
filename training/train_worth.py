"""Train the judge of a whole memory or message on verdicts/ and scenes/, starting from the claim tagger's layers."""

import argparse
import json
import random
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import chitchat_dataset
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from examples import POINTS_BACK, SPEAKS_OF_SELF, Example, line_examples, written_examples
from head import WEIGHTS, WIDTH, Sample, Trunk, export, exported_weights, fit, inputs, seed_everything
from real_chat import messages_of
from zifamem.embedding.encoder import CLAIM_LAYER, Encoder
from zifamem.extraction.phrasing import phrasing_odds
from zifamem.extraction.tagger import SUPPORT_KINDS
from zifamem.extraction.worth import Verdict, worth_inputs
from zifamem.records.kinds import Kind, Request
from zifamem.records.quotes import with_lead_in

HERE = Path(__file__).parent
VERDICTS = Verdict._fields
KINDS = [kind.value for kind in (*Kind, Request.FORGET)]
UNFINISHED = {"a", "an", "the", "my", "and", "but", "because", "cuz", "cause", "so", "or", "if", "when", "i", "another"}

Judged = tuple[str, str, str]  # text, kind and verdict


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
        verdicts = torch.tensor([sample["verdict"] for sample in batch])
        return F.cross_entropy(self.logits(*inputs(batch)), verdicts, label_smoothing=0.02)


def judged_memories() -> Iterator[Judged]:
    paths = sorted((HERE / "verdicts").glob("*.txt"))
    for line in (line for path in paths for line in path.read_text(encoding="utf-8").splitlines()):
        head, _, text = line.partition(" | ")
        verdict, kind = head.split()
        yield text, kind, verdict
    source = chitchat_dataset.Dataset()
    for line in (HERE / "verdicts/real.jsonl").read_text(encoding="utf-8").splitlines():
        item = json.loads(line)
        messages = messages_of(source[item["chat"]])
        (by, words), (lead_by, lead_in) = (
            (messages[at][0], messages[at][1][start:end])
            for at, start, end in (item["at"], item["lead_in"] or (0, 0, 0))
        )
        yield with_lead_in(words, lead_in, by_other=by != lead_by), item["kind"], item["verdict"]


def labelled_memories(example: Example) -> Iterator[Judged]:
    """A labelled claim's sentence is good with its lead-in, and garbled without."""
    for label in example.message.labels:
        kind = _kind_of(label.kind)
        words, whole = example.quote(label)
        if kind not in KINDS or kind == Request.FORGET or example.by_agent or len(words) > 200:
            continue
        if whole != words or (label.lead_in == () and label.tier != "may"):
            yield whole, kind, "good"
        if whole != words and (POINTS_BACK.search(words) or not SPEAKS_OF_SELF.search(words)):
            yield words, kind, "garbled"


def requests_and_near_misses(talk: list[Example]) -> Iterator[Judged]:
    """Whole messages that ask to forget, those written to sound so, and the other talk that is phrased most like it."""
    asks = {
        example.message.text: any(label.kind == Request.FORGET for label in example.message.labels)
        for example in talk
        if len(example.message.text) <= 400
    }
    near = {example.message.text for example in written_examples("scenes", "forgetting-*")}
    others = (text for text in asks if not asks[text] and text not in near)
    alike = set(sorted(others, key=lambda text: phrasing_odds(Request.FORGET, text, ""))[-1500:])
    for text, asked in asks.items():
        if asked or text in near or text in alike:
            yield text, Request.FORGET, "good" if asked else "wrong"


def cut_off(judged: list[Judged]) -> Iterator[Judged]:
    """Good memories, as if sent before they were finished."""
    for text, kind, verdict in judged:
        words = text.split()
        ends = [at for at in range(3, len(words)) if words[at - 1].lower() in UNFINISHED]
        if verdict == "good" and ends and text[-1] != '"':
            yield " ".join(words[: random.choice(ends[-3:])]), kind, "garbled"


def _kind_of(name: str) -> str:
    return "health" if name == "allergy" else "support" if name in SUPPORT_KINDS else name


def sample_of(judged: Judged, encoder: Encoder) -> Sample:
    text, kind, verdict = judged
    return {**worth_inputs(encoder.encode(text), KINDS.index(kind)), "verdict": VERDICTS.index(verdict)}


@torch.no_grad()
def report(model: WorthHead, samples: list[Sample]) -> str:
    odds = torch.cat([model.logits(*inputs(samples[at : at + 64])) for at in range(0, len(samples), 64)]).softmax(-1)
    good = torch.tensor([sample["verdict"] == 0 for sample in samples])
    lines = [f"{good.float().mean():.3f} of {len(samples)} held-out memories are good"]
    for floor in (0.3, 0.5, 0.7):
        kept = odds[:, 0] > floor
        lines.append(
            f"  over {floor}: precision {good[kept].float().mean():.3f}, recall {kept[good].float().mean():.3f}"
        )
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=WEIGHTS / "worth.onnx")
    parser.add_argument("--epochs", type=int, default=3)
    options = parser.parse_args()
    seed_everything(0)
    encoder, model, judged = Encoder(recent_texts=None), WorthHead(), list(judged_memories())
    held_out = [sample_of(item, encoder) for item in judged if zlib.crc32(item[0].encode()) % 16 == 0]
    judged = [item for item in judged if zlib.crc32(item[0].encode()) % 16]
    written = [one for folder in ("scenes", "conversations") for one in written_examples(folder) if not one.by_agent]
    labelled = [item for example in (*written, *line_examples()) for item in labelled_memories(example)]
    requests = list(requests_and_near_misses(written))
    fit(
        model,
        lambda: [
            sample_of(item, encoder)
            for item in [*judged, *requests, *random.sample(labelled, 6000), *cut_off(random.sample(judged, 1500))]
        ],
        model.loss,
        epochs=options.epochs,
        rate=1.5e-4,
        batch_size=32,
        after_epoch=lambda: report(model, held_out),
    )
    export(model, options.out, ["odds"], {"kinds": KINDS})


if __name__ == "__main__":
    main()
