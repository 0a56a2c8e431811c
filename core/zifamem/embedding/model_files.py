"""Find a local model's two files: in a named folder, in the Hugging Face cache, or by downloading them once."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from zifamem.records.errors import ModelUnavailableError

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
WEIGHTS = "onnx/model_quantized.onnx"
TOKENIZER = "tokenizer.json"
_WEIGHTS_SHA256 = "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1"


@dataclass(frozen=True, slots=True)
class _Model:
    repository: str
    revision: str
    weights: str
    megabytes: int
    subfolder: str = ""  # of `model_dir`

    @property
    def advice(self) -> str:
        inside = f"a folder called {self.subfolder} inside " * bool(self.subfolder)
        return (
            f"Run once with access to huggingface.co, or copy {self.weights} and {TOKENIZER} from "
            f"https://huggingface.co/{self.repository}/tree/{self.revision} into {inside}a folder, and name that "
            "folder with model_dir= or ZIFAMEM_MODEL_DIR."
        )

    def files(self, folder: Path | None) -> tuple[Path, Path]:
        weights, tokenizer = (
            _find(self, folder / self.subfolder, name) if folder else _fetch(self, name)
            for name in (self.weights, TOKENIZER)
        )
        return weights, tokenizer


_ENCODER = _Model(REPOSITORY, REVISION, WEIGHTS, 23)
_MULTILINGUAL = _Model(
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    "model.safetensors",
    480,
    "multilingual",
)
multilingual_files = _MULTILINGUAL.files


def read_model(folder: Path | None) -> tuple[bytes, Path]:
    """The encoder's weights, and the path of its tokenizer."""
    weights_path, tokenizer_path = _ENCODER.files(folder)
    weights = weights_path.read_bytes()
    # The heads were trained on this file's inner layers. Any other would give wrong facts, silently.
    if hashlib.sha256(weights).hexdigest() != _WEIGHTS_SHA256:
        raise ModelUnavailableError(f"{weights_path} is damaged or is another model. Delete it. {_ENCODER.advice}")
    return weights, tokenizer_path


def _find(model: _Model, folder: Path, name: str) -> Path:
    for path in (folder / name, folder / Path(name).name):
        if path.is_file():
            return path
    raise ModelUnavailableError(f"The model folder {folder} has no {name}. {model.advice}")


def _fetch(model: _Model, name: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(model.repository, name, revision=model.revision)
    if isinstance(cached, str):
        return Path(cached)
    try:
        return Path(hf_hub_download(model.repository, name, revision=model.revision, token=False))
    except Exception as error:  # The hub client raises its HTTP library's errors, which change between releases.
        raise ModelUnavailableError(
            f"The local model ({model.megabytes} MB) is not on this machine and could not be downloaded "
            f"({type(error).__name__}). {model.advice}"
        ) from error
