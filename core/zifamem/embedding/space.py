"""An embedder's vector space: checked, normalised vectors, and cosines on one scale for every embedder."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from zifamem.embedding.embedders import Embedder
from zifamem.embedding.encoder import Floats
from zifamem.records.errors import EmbeddingError, describe

# Each query is related to its own statement and unrelated to the rest.
_PROBES = [
    ("What should I cook tonight?", "I can't eat anything with gluten in it."),
    ("How is my dog doing?", "The vet says our puppy's paw is healing."),
    ("Where do I work?", "I started a new job at the library."),
    ("Recommend some music", "I listen to old jazz records all the time."),
    ("Any ideas for a holiday?", "We had a lovely trip to the mountains."),
    ("What did I say about my sister?", "My sister is getting married in June."),
    ("Help me get fit", "I go running three times a week."),
    ("I can't sleep again", "Lately I lie awake worrying until dawn."),
    ("Which laptop should I buy?", "My computer keeps crashing when I code."),
    ("How do I save money?", "The rent went up and I'm in debt."),
    ("What grows well in shade?", "I planted ferns in the back garden."),
    ("When is my exam?", "I'm revising chemistry for a test on Monday."),
]
# The local model's mean cosine over the unrelated and the related probes. Every threshold is set on this scale.
_UNRELATED, _RELATED = 0.05, 0.36
_BATCH, _LEAST_BATCH = 64, 8
_SHORT_ENOUGH = 120  # characters


@dataclass(frozen=True, slots=True)
class Calibration:
    name: str
    fingerprint: list[float]  # the first probe's vector: it tells two embedders apart whatever they are called
    scale: float = 1.0
    shift: float = 0.0

    def matches(self, other: "Calibration") -> bool:
        if len(self.fingerprint) != len(other.fingerprint):
            return False
        return float(np.dot(self.fingerprint, other.fingerprint)) > 0.97

    def similarity(self, cosines: Floats) -> Floats:
        return cosines * np.float32(self.scale) + np.float32(self.shift)


class VectorSpace:
    def __init__(self, embedder: Embedder, name: str, *, local: bool) -> None:
        self._embedder = embedder
        self.name = name
        self.local = local
        self._batch = _BATCH

    def documents(self, texts: list[str]) -> Floats:
        texts, vectors = [text.strip() or "." for text in texts], []  # servers refuse an empty input
        while texts:
            vectors.append(self._first_few(texts))
            texts = texts[len(vectors[-1]) :]
        return np.concatenate(vectors)

    def query(self, text: str) -> Floats:
        if self.local:
            vector: Floats = self._embedder.embed_query(text)
        else:
            vector = _as_much_as_fits(lambda texts: [self._embedder.embed_query(texts[0])], text)[0]
        return vector

    def _first_few(self, texts: list[str]) -> Floats:
        """Servers limit a call's inputs, and an input's length, without saying to what."""
        size = min(self._batch, len(texts))
        while size > 1:
            try:
                vectors = _unit_vectors(self._embedder.embed_documents, texts[:size])
            except EmbeddingError as error:
                if not _is_too_much(error):
                    raise
                size //= 2
            else:
                self._batch = max(size, _LEAST_BATCH) if size < min(self._batch, len(texts)) else self._batch
                return vectors
        return _as_much_as_fits(self._embedder.embed_documents, texts[0])

    def identify(self) -> Calibration:
        return Calibration(self.name, self.documents([_PROBES[0][1]])[0].round(4).tolist())

    def calibrate(self) -> Calibration:
        identity = self.identify()
        if self.local:
            return identity
        queries = np.array([self.query(query) for query, _ in _PROBES])
        cosines = queries @ self.documents([statement for _, statement in _PROBES]).T
        related, unrelated = cosines.diagonal().mean(), cosines[~np.eye(len(_PROBES), dtype=bool)].mean()
        # An embedder that can't tell the probes apart gets a scale from their spread, so its noise stays noise.
        scale = (_RELATED - _UNRELATED) / max(related - unrelated, 2 * cosines.std(), 1e-3)
        return Calibration(self.name, identity.fingerprint, float(scale), float(_UNRELATED - scale * unrelated))


def _as_much_as_fits(embed: Any, text: str) -> Floats:
    while True:
        try:
            return _unit_vectors(embed, [text])
        except EmbeddingError as error:
            if not _is_too_much(error) or len(text) <= _SHORT_ENOUGH:
                raise
            text = text[: len(text) * 2 // 3]


def _is_too_much(error: EmbeddingError) -> bool:
    """llama.cpp answers a long input with a server error."""
    status = getattr(error.__cause__, "status_code", None)
    return status in (400, 413, 422) or (status == 500 and "too large" in str(error.__cause__))


def _unit_vectors(embed: Any, texts: list[str]) -> Floats:
    try:
        vectors = np.asarray(embed(texts), dtype=np.float32)
    except Exception as error:  # the app's embedder can raise anything
        raise EmbeddingError(f"The embedder failed ({describe(error)}).") from error
    if vectors.ndim != 2 or len(vectors) != len(texts) or not vectors.size or not np.isfinite(vectors).all():
        raise EmbeddingError("The embedder did not return one finite vector for each text.")
    normalised: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return normalised
