"""What both heads share: a copy of MiniLM's upper layers, the training loop, and export to int8 ONNX."""

import json
import random
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import QuantType, quantize_dynamic
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

WIDTH, HEADS, LAYERS = 384, 12, 6
WEIGHTS = Path(__file__).parent.parent / "core/zifamem/weights"
Sample = dict[str, Any]


def seed_everything(seed: int) -> None:
    random.seed(seed)
    torch.manual_seed(seed)


class Layer(nn.Module):
    def __init__(self, pretrained: dict[str, Tensor], index: int) -> None:
        super().__init__()

        def load(module: nn.Module, *names: str) -> nn.Module:
            prefix = f"encoder.layer.{index}"
            module.load_state_dict(
                {
                    part: torch.cat([pretrained[f"{prefix}.{name}.{part}"] for name in names])
                    for part in ("weight", "bias")
                }
            )
            return module

        self.qkv = load(nn.Linear(WIDTH, 3 * WIDTH), *(f"attention.self.{part}" for part in ("query", "key", "value")))
        self.mix = load(nn.Linear(WIDTH, WIDTH), "attention.output.dense")
        self.mix_norm = load(nn.LayerNorm(WIDTH, eps=1e-12), "attention.output.LayerNorm")
        self.widen = load(nn.Linear(WIDTH, 4 * WIDTH), "intermediate.dense")
        self.narrow = load(nn.Linear(4 * WIDTH, WIDTH), "output.dense")
        self.out_norm = load(nn.LayerNorm(WIDTH, eps=1e-12), "output.LayerNorm")

    def forward(self, states: Tensor, padding: Tensor | None) -> Tensor:
        batch = states.shape[0] if padding is not None else 1
        query, key, value = (
            self.qkv(states).reshape(batch, -1, 3 * HEADS, WIDTH // HEADS).transpose(1, 2).split(HEADS, 1)
        )
        scores = query @ key.transpose(2, 3) * (WIDTH // HEADS) ** -0.5
        if padding is not None:
            scores = scores.masked_fill(padding[:, None, None, :], -1e4)
        attended = (scores.softmax(-1) @ value).transpose(1, 2).reshape(batch, -1, WIDTH)
        states = self.mix_norm(states + F.dropout(self.mix(attended), 0.1, self.training))
        return self.out_norm(states + F.dropout(self.narrow(F.gelu(self.widen(states))), 0.1, self.training))


class Trunk(nn.Module):
    """The encoder's layers above `below`, with a learned vector added for each token's mark."""

    def __init__(self, below: int, marks: int) -> None:
        super().__init__()
        pretrained = load_file(hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors"))
        self.layers = nn.ModuleList(Layer(pretrained, index) for index in range(below + 1, LAYERS))
        self.marks = nn.Embedding(marks, WIDTH)
        nn.init.zeros_(self.marks.weight)

    def forward(self, states: Tensor, marks: Tensor, padding: Tensor | None) -> Tensor:
        states = F.dropout(states, 0.05, self.training) + self.marks(marks)
        for layer in self.layers:
            states = layer(states, padding)
        return states


def stack(samples: Sequence[Sample], name: str, fill: float = 0) -> Tensor:
    """Pad to a multiple of four tokens: each new shape costs the CPU kernels a compilation."""
    rows = [torch.from_numpy(np.asarray(sample[name])) for sample in samples]
    stacked = nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=fill)
    return F.pad(stacked, (0, 0) * (stacked.dim() - 2) + (0, -stacked.shape[1] % 4), value=fill)


def inputs(samples: Sequence[Sample]) -> tuple[Tensor, Tensor, Tensor]:
    marks = stack(samples, "marks", -1)
    return stack(samples, "states").float(), marks.clamp(min=0), marks < 0


def fit(
    model: nn.Module,
    epoch_samples: Callable[[], list[Sample]],
    loss_of: Callable[[Sequence[Sample]], Tensor],
    *,
    epochs: int,
    rate: float,
    batch_size: int,
    after_epoch: Callable[[], str] = str,
) -> None:
    groups = [
        {
            "params": [value for name, value in model.named_parameters() if ("layers" in name) == pretrained],
            "scale": scale,
        }
        for pretrained, scale in ((True, 1), (False, 8))
    ]
    optimiser = torch.optim.AdamW(groups, weight_decay=0.01, fused=True)
    for epoch in range(epochs):
        started = time.monotonic()
        samples = sorted(epoch_samples(), key=lambda sample: len(sample["marks"]) * random.uniform(0.85, 1.15))
        batches = [samples[at : at + batch_size] for at in range(0, len(samples), batch_size)]
        random.shuffle(batches)
        model.train()
        for step, batch in enumerate(batches):
            progress = (epoch + step / len(batches)) / epochs
            for group in optimiser.param_groups:
                group["lr"] = rate * group["scale"] * min(progress / 0.05 + 0.01, (1 - progress) / 0.95)
            with torch.autocast("cpu", torch.bfloat16):
                loss = loss_of(batch)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
            optimiser.step()
            optimiser.zero_grad()
        model.eval()
        print(f"epoch {epoch + 1}: {time.monotonic() - started:.0f} s {after_epoch()}", flush=True)


def export(model: nn.Module, path: Path, outputs: list[str], metadata: dict[str, Any]) -> None:
    """Write `model(states, marks)` for one text. Seven-bit weights avoid overflow on CPUs without VNNI."""
    with tempfile.TemporaryDirectory() as scratch:
        full = Path(scratch) / "full.onnx"
        torch.onnx.export(
            model.eval(),
            (torch.zeros(9, WIDTH), torch.zeros(9, dtype=torch.long)),
            full,
            input_names=["states", "marks"],
            output_names=outputs,
            dynamic_axes={"states": {0: "tokens"}, "marks": {0: "tokens"}},
            opset_version=17,
            dynamo=False,
        )
        quantize_dynamic(
            full,
            path,
            op_types_to_quantize=["MatMul"],
            per_channel=True,
            reduce_range=True,
            weight_type=QuantType.QInt8,
        )
    annotate(path, metadata)


def annotate(path: Path, metadata: dict[str, Any]) -> None:
    graph = onnx.load(path)
    onnx.helper.set_model_props(graph, {key: json.dumps(value) for key, value in metadata.items()})
    onnx.save(graph, path)
