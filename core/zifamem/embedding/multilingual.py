"""A local embedder for about 50 languages. It runs on NumPy, so that one setting doesn't bring in torch."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from zifamem.embedding.encoder import Floats, open_tokenizer
from zifamem.embedding.model_files import multilingual_files
from zifamem.records.errors import needs_extra

_LAYERS, _HEADS, _MAX_TOKENS = 12, 12, 256
_START, _END = 0, 2


class MultilingualEmbedder:
    model = "paraphrase-multilingual-MiniLM-L12-v2"

    def __init__(self, folder: Path | None) -> None:
        with needs_extra("multilingual"):
            from safetensors import safe_open
        weights, tokenizer = multilingual_files(folder)
        self._tokenizer = open_tokenizer(tokenizer)
        file: Any = safe_open(weights, "numpy")
        # The vocabulary is four fifths of the file, and stays on disk.
        self._words = file.get_slice("embeddings.word_embeddings.weight")
        self._weights = {name: file.get_tensor(name) for name in file.keys() if "word_embeddings" not in name}  # noqa: SIM118

    def embed_documents(self, texts: list[str]) -> list[Floats]:
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text: str) -> Floats:
        tokens = [_START, *self._tokenizer.encode(text, add_special_tokens=False).ids[: _MAX_TOKENS - 2], _END]
        states = np.concatenate([self._words[token : token + 1] for token in tokens])
        states += self._weights["embeddings.position_embeddings.weight"][: len(tokens)]
        states = self._norm("embeddings", states + self._weights["embeddings.token_type_embeddings.weight"][0])
        for layer in range(_LAYERS):
            states = self._layer(f"encoder.layer.{layer}", states)
        vector: Floats = states.mean(axis=0)
        return vector

    def _layer(self, name: str, states: Floats) -> Floats:
        query, key, value = (
            self._dense(f"{name}.attention.self.{part}", states).reshape(len(states), _HEADS, -1).swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        scores = query @ key.swapaxes(1, 2) * query.shape[2] ** -0.5
        shares = np.exp(scores - scores.max(axis=2, keepdims=True))
        attended = (shares @ value / shares.sum(axis=2, keepdims=True)).swapaxes(0, 1).reshape(states.shape)
        states = self._norm(
            f"{name}.attention.output", states + self._dense(f"{name}.attention.output.dense", attended)
        )
        wide = self._dense(f"{name}.intermediate.dense", states)
        wide *= 0.5 + 0.5 * np.tanh(0.7978846 * wide * (1 + 0.044715 * wide * wide))  # GELU
        return self._norm(f"{name}.output", states + self._dense(f"{name}.output.dense", wide))

    def _dense(self, name: str, states: Floats) -> Floats:
        result: Floats = (self._weights[f"{name}.weight"] @ states.T).T + self._weights[f"{name}.bias"]
        return result

    def _norm(self, name: str, states: Floats) -> Floats:
        states = (states - states.mean(axis=1, keepdims=True)) / np.sqrt(states.var(axis=1, keepdims=True) + 1e-12)
        result: Floats = states * self._weights[f"{name}.LayerNorm.weight"] + self._weights[f"{name}.LayerNorm.bias"]
        return result


@cache
def shared_multilingual(folder: Path | None) -> MultilingualEmbedder:
    return MultilingualEmbedder(folder)
