"""What the heads share: a copy of MiniLM's upper layers, the training loop, and export to int8 ONNX."""

import json
import random
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import cache
from itertools import zip_longest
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
# Without hardware for it, half precision is a hundred times slower.
PRECISION = torch.bfloat16 if torch.ops.mkldnn._is_mkldnn_bf16_supported() else torch.float32
Sample = dict[str, Any]


def seed_everything(seed: int) -> None:
    random.seed(seed)
    torch.manual_seed(seed)


def half_precision() -> torch.autocast:
    return torch.autocast("cpu", torch.bfloat16, enabled=torch.bfloat16 == PRECISION)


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

        self.query = load(nn.Linear(WIDTH, WIDTH), "attention.self.query")
        self.key_value = load(nn.Linear(WIDTH, 2 * WIDTH), "attention.self.key", "attention.self.value")
        self.mix = load(nn.Linear(WIDTH, WIDTH), "attention.output.dense")
        self.mix_norm = load(nn.LayerNorm(WIDTH, eps=1e-12), "attention.output.LayerNorm")
        self.widen = load(nn.Linear(WIDTH, 4 * WIDTH), "intermediate.dense")
        self.narrow = load(nn.Linear(4 * WIDTH, WIDTH), "output.dense")
        self.out_norm = load(nn.LayerNorm(WIDTH, eps=1e-12), "output.LayerNorm")

    def forward(self, states: Tensor, padding: Tensor | None, context: Tensor | None = None) -> Tensor:
        """`context` is looked at but not updated, which costs a sixth as much. `padding` covers it too."""
        batch = states.shape[0] if padding is not None else 1
        query, looked_at = self.query(states), states if context is None else torch.cat([states, context], 1)
        query = query.reshape(batch, -1, HEADS, WIDTH // HEADS).transpose(1, 2)
        key, value = (
            self.key_value(looked_at).reshape(batch, -1, 2 * HEADS, WIDTH // HEADS).transpose(1, 2).split(HEADS, 1)
        )
        scores = query @ key.transpose(2, 3) * (WIDTH // HEADS) ** -0.5
        if padding is not None:
            scores = scores.masked_fill(padding[:, None, None, :], -1e4)
        attended = (scores.softmax(-1) @ value).transpose(1, 2).reshape(batch, -1, WIDTH)
        states = self.mix_norm(states + dropout(self.mix(attended), self.training))
        return self.out_norm(states + dropout(self.narrow(F.gelu(self.widen(states))), self.training))


class Trunk(nn.Module):
    """The encoder's layers above `below`, with a learned vector added for each token's mark."""

    def __init__(self, below: int, marks: int) -> None:
        super().__init__()
        pretrained = load_file(hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors"))
        self.layers = nn.ModuleList(Layer(pretrained, index) for index in range(below + 1, LAYERS))
        self.marks = mark_vectors(marks)

    def forward(self, states: Tensor, marks: Tensor, padding: Tensor | None, contexts: Sequence[Tensor] = ()) -> Tensor:
        """`contexts`, if given, has one for each layer."""
        states = dropout(states, self.training) + self.marks(marks)
        for layer, context in zip_longest(self.layers, contexts):
            states = layer(states, padding, context)
        return states


def mark_vectors(count: int) -> nn.Embedding:
    vectors = nn.Embedding(count, WIDTH)
    nn.init.zeros_(vectors.weight)
    return vectors


def dropout(states: Tensor, training: bool) -> Tensor:
    """Cut from one long mask: drawing each afresh takes a fifth of a step on a CPU."""
    if not training:
        return states
    mask = _long_mask()
    start = random.randrange(len(mask) - states.numel())
    return states * mask[start : start + states.numel()].view(states.shape)


@cache
def _long_mask() -> Tensor:
    return F.dropout(torch.ones(1 << 24), 0.1).to(PRECISION)


def stack(samples: Sequence[Sample], name: str, fill: float = 0, multiple: int = 4) -> Tensor:
    """Pad to a multiple of a few tokens: each new shape costs the CPU kernels a compilation."""
    rows = [np.asarray(sample[name]) for sample in samples]
    length = -(-max(map(len, rows)) // multiple) * multiple
    stacked = np.full((len(rows), length, *rows[0].shape[1:]), fill, rows[0].dtype)
    for padded, row in zip(stacked, rows, strict=True):
        padded[: len(row)] = row
    return torch.from_numpy(stacked)


def inputs(samples: Sequence[Sample]) -> tuple[Tensor, Tensor, Tensor]:
    marks = stack(samples, "marks", -1)
    return stack(samples, "states").float(), marks.clamp(min=0), marks < 0


def fit(
    model: nn.Module,
    epoch_samples: Callable[[], list[Any]],
    loss_of: Callable[[Sequence[Any]], Tensor],
    *,
    epochs: int,
    rate: float,
    batch_size: int,
    after_epoch: Callable[[], str] = str,
    length_of: Callable[[Any], float] = lambda sample: len(sample["marks"]),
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
        samples = sorted(epoch_samples(), key=lambda sample: length_of(sample) * random.uniform(0.9, 1.1))
        batches = [samples[at : at + batch_size] for at in range(0, len(samples), batch_size)]
        random.shuffle(batches)
        model.train()
        for step, batch in enumerate(batches):
            progress = (epoch + step / len(batches)) / epochs
            for group in optimiser.param_groups:
                group["lr"] = rate * group["scale"] * min(progress / 0.05 + 0.01, (1 - progress) / 0.95)
            with half_precision():
                loss = loss_of(batch)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
            optimiser.step()
            optimiser.zero_grad()
        model.eval()
        print(f"epoch {epoch + 1}: {time.monotonic() - started:.0f} s {after_epoch()}", flush=True)


def export(
    model: nn.Module, path: Path, outputs: list[str], metadata: dict[str, Any], context: dict[str, Tensor] | None = None
) -> None:
    """Write `model(states, marks, *context)` for one text. Seven-bit weights avoid overflow on CPUs without VNNI."""
    own, context = {"states": torch.zeros(9, WIDTH), "marks": torch.zeros(9, dtype=torch.long)}, context or {}
    with tempfile.TemporaryDirectory() as scratch:
        full = Path(scratch) / "full.onnx"
        torch.onnx.export(
            model.eval(),
            (*own.values(), *context.values()),
            full,
            input_names=[*own, *context],
            output_names=outputs,
            dynamic_axes={name: {0: "tokens" if name in own else "context"} for name in own | context},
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


def exported_weights(path: Path) -> dict[str, Tensor]:
    """What `export` wrote, as near as seven bits allow, so that training can go on from a shipped head."""
    graph = onnx.load(path).graph
    stored = {item.name: torch.tensor(onnx.numpy_helper.to_array(item)) for item in graph.initializer}
    weights = {name: value for name, value in stored.items() if name.endswith((".weight", ".bias"))}
    for node in graph.node:
        if node.op_type == "MatMulInteger":
            module, matrix = ".".join(node.name.split("/")[1:-1]), node.input[1]
            weights[f"{module}.weight"] = (stored[matrix] * stored[matrix.replace("_quantized", "_scale")]).T
    return weights


def annotate(path: Path, metadata: dict[str, Any]) -> None:
    graph = onnx.load(path)
    onnx.helper.set_model_props(graph, {key: json.dumps(value) for key, value in metadata.items()})
    onnx.save(graph, path)
