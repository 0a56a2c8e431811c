"""The fixed MiniLM encoder. One pass gives a text's vector and the token states that the heads read."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from zifamem.embedding.model_files import read_model
from zifamem.text.segments import Span, word_spans

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
IsCommon = Callable[[str], bool]  # `Encoder.is_common`, for code that needs no more of the encoder

# Each head continues from the output of one of the encoder's six layers, counted from zero.
CLAIM_LAYER = 1
EMOTION_LAYER = 4
_MAX_TOKENS = 384
_START, _END = 101, 102
_RECENT_TEXTS = 256
_FREQUENT = 12_000  # the vocabulary is in order of frequency


@dataclass(frozen=True, slots=True, repr=False)
class Encoded:
    vector: Floats
    words: list[Span]
    first_tokens: list[int]  # the position of each word's first token
    shapes: Ints  # each token's letter case, which the tokenizer discards
    claim_states: Floats
    emotion_states: Floats
    readings: dict[str, Any] = field(default_factory=dict)  # heads' outputs, kept for as long as this is cached


def open_session(model: bytes) -> Any:
    """An ONNX session on one thread, so that it survives a fork and callers' threads scale instead."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class Encoder:
    def __init__(self, folder: Path | None = None, recent_texts: int | None = _RECENT_TEXTS) -> None:
        weights, tokenizer_path = read_model(folder)
        self._session = open_session(weights + _expose(CLAIM_LAYER) + _expose(EMOTION_LAYER))
        self._tokenizer = open_tokenizer(tokenizer_path)
        vocabulary = json.loads(tokenizer_path.read_bytes())["model"]["vocab"]
        self.frequent_words = frozenset(word for word, rank in vocabulary.items() if rank < _FREQUENT)
        # A message is recorded, used as a query, and read again as the context of the next few.
        self.encode = lru_cache(recent_texts)(self._encode)

    def is_common(self, word: str) -> bool:
        """Whether the word is frequent enough in English to have a token of its own."""
        return len(self._tokenizer.encode(word, add_special_tokens=False).ids) == 1

    def _encode(self, text: str) -> Encoded:
        # One text a pass: with int8 weights, a vector would otherwise depend on the rest of its batch.
        tokens, shapes, words, first_tokens = [_START], [0], [], []
        for start, end in word_spans(text):
            word = text[start:end]
            pieces = self._tokenizer.encode(word, add_special_tokens=False).ids
            if len(tokens) + len(pieces) >= _MAX_TOKENS:
                break
            if pieces:
                words.append((start, end))
                first_tokens.append(len(tokens))
                tokens += pieces
                shapes += [2 if len(word) > 1 and word.isupper() else int(word[0].isupper())] * len(pieces)
        ids = np.array([[*tokens, _END]], dtype=np.int64)
        final, claim_states, emotion_states = self._session.run(
            None, {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        )
        vector = final[0].sum(axis=0)
        vector /= np.sqrt(vector @ vector)
        return Encoded(
            vector, words, first_tokens, np.array([*shapes, 0], np.int64), claim_states[0], emotion_states[0]
        )


@cache
def shared_encoder(folder: Path | None) -> Encoder:
    """One copy of the model a process, however many stores are open."""
    return Encoder(folder)


def open_tokenizer(path: Path) -> Any:
    tokenizer: Any = Tokenizer.from_file(str(path))
    if not hasattr(tokenizer, "compile"):  # tokenizers 0.x, to which transformers can hold an app
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer
    tokenizer.padding = tokenizer.truncation = None
    return tokenizer.compile()


def _expose(layer: int) -> bytes:
    """Bytes that, appended to the model, add a layer to its outputs: protobuf merges concatenated messages."""
    message = f"/encoder/layer.{layer}/output/LayerNorm/Add_1_output_0".encode()
    for number in (1, 12, 7):  # ValueInfoProto.name, in GraphProto.output, in ModelProto.graph
        message = bytes([number << 3 | 2, len(message)]) + message
    return message


def dots(vectors: Floats, other: Floats) -> Floats:
    """Unlike `@`, this wakes no BLAS threads, which would go on spinning and slow all that follows."""
    products: Floats = np.vecdot(vectors, other)
    return products
