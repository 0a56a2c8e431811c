"""Find the local model's two files: in a named folder, in the Hugging Face cache, or by downloading them once."""

import hashlib
import os
from pathlib import Path

from zifamem.records.errors import ModelUnavailableError

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
WEIGHTS = "onnx/model_quantized.onnx"
TOKENIZER = "tokenizer.json"
_WEIGHTS_SHA256 = "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1"

_ADVICE = (
    f"Run once with access to huggingface.co, or copy {WEIGHTS} and {TOKENIZER} from "
    f"https://huggingface.co/{REPOSITORY}/tree/{REVISION} into a folder, and name that folder with "
    "model_dir= or ZIFAMEM_MODEL_DIR."
)


def read_model(folder: Path | None) -> tuple[bytes, Path]:
    """The encoder's weights, and the path of its tokenizer."""
    weights_path, tokenizer_path = (_find(folder, name) if folder else _fetch(name) for name in (WEIGHTS, TOKENIZER))
    weights = weights_path.read_bytes()
    # The heads were trained on this file's inner layers. Any other would give wrong facts, silently.
    if hashlib.sha256(weights).hexdigest() != _WEIGHTS_SHA256:
        raise ModelUnavailableError(f"{weights_path} is damaged or is another model. Delete it. {_ADVICE}")
    return weights, tokenizer_path


def _find(folder: Path, name: str) -> Path:
    for path in (folder / name, folder / Path(name).name):
        if path.is_file():
            return path
    raise ModelUnavailableError(f"The model folder {folder} has no {name}. {_ADVICE}")


def _fetch(name: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(REPOSITORY, name, revision=REVISION)
    if isinstance(cached, str):
        return Path(cached)
    try:
        return Path(hf_hub_download(REPOSITORY, name, revision=REVISION, token=False))
    except Exception as error:  # The hub client raises its HTTP library's errors, which change between releases.
        raise ModelUnavailableError(
            f"The local model (23 MB) is not on this machine and could not be downloaded "
            f"({type(error).__name__}). {_ADVICE}"
        ) from error
