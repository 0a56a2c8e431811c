"""What search needs of a turn or memory, and its packed form in the record."""

from dataclasses import dataclass
from typing import Any
from zlib import crc32

import numpy as np

from zifamem.embedding.encoder import Floats
from zifamem.records.emotion import EmotionSignal
from zifamem.records.kinds import Kind
from zifamem.records.memories import MemoryRecord
from zifamem.records.turns import ConversationTurn
from zifamem.text.secrets import mask
from zifamem.text.segments import Span, passage_spans
from zifamem.text.terms import term_ids, terms
from zifamem.text.traits import Trait, traits_of

# Feeling (in hundredths) and a checksum of the whole text are here so that a working set loads no JSON and no text.
PASSAGE = np.dtype(
    [
        ("start", "<i4"),
        ("end", "<i4"),
        ("length", "<i4"),
        ("traits", "<i2"),
        ("valence", "i1"),
        ("arousal", "i1"),
        ("checksum", "<u4"),
    ]
)
# "Moved to Porto" must answer "where do I live?" at least as well as the "lives in Oslo" that it replaced.
_ASKED_AS = {Kind.CITY: "lives in", Kind.JOB: "works as"}
TERM = np.dtype("<u4")


@dataclass(frozen=True, slots=True, repr=False)
class SearchData:
    """`vectors` has a row for each span, and is None while the embedder is failing."""

    text: str
    spans: list[Span]
    vectors: Floats | None

    @property
    def texts(self) -> list[str]:
        return [self.text[start:end] for start, end in self.spans]

    def columns(self, original: str, emotion: EmotionSignal) -> dict[str, Any]:
        texts = self.texts
        keywords = [term_ids(terms(text)) for text in texts]
        shared = round(emotion.valence * 100), round(emotion.arousal * 100), checksum(original)
        passages = [
            (*span, len(ids), traits_of(text) | Trait.RISK.value * emotion.risk, *shared)
            for span, ids, text in zip(self.spans, keywords, texts, strict=True)
        ]
        return {
            "passages": np.array(passages, PASSAGE).tobytes(),
            "terms": np.array([term for ids in keywords for term in ids], TERM).tobytes(),
            "vectors": b"" if not self.spans else None if self.vectors is None else pack_vectors(self.vectors),
        }


UNSEARCHABLE = SearchData("", [], None)


def searchable_turn(turn: ConversationTurn) -> SearchData:
    """With secrets masked, and no vectors yet."""
    if not turn.eligible or not turn.text.strip():
        return UNSEARCHABLE
    text = mask(turn.text)
    return SearchData(text, passage_spans(text), None)


def searchable_memory(memory: MemoryRecord) -> SearchData:
    """One passage. A topic boundary is indexed by its topic alone, so that other rows can be compared with it."""
    text = memory.value if memory.kind == Kind.AVOID and memory.value else memory.text
    if memory.kind in _ASKED_AS and memory.value and _ASKED_AS[memory.kind].split()[0] not in text:
        text = f"User {_ASKED_AS[memory.kind]} {memory.value}. {text}"
    return SearchData(text, [(0, len(text))], None)


def checksum(text: str) -> int:
    return crc32(text.strip().encode(errors="replace"))


def vector_type(size: int) -> np.dtype[np.void]:
    return np.dtype([("scale", "<f4"), ("values", "i1", (size,))])


def pack_vectors(vectors: Floats) -> bytes:
    """A byte a dimension: a quarter of the space, and cosines move by about 0.001."""
    packed = np.empty(len(vectors), vector_type(vectors.shape[1]))
    packed["scale"] = np.maximum(np.abs(vectors).max(axis=1), 1e-12) / 127
    packed["values"] = np.rint(vectors / packed["scale"][:, None])
    return packed.tobytes()


def unpack_vectors(blob: bytes, count: int) -> Floats:
    packed = np.frombuffer(blob, vector_type(len(blob) // count - 4))
    vectors: Floats = packed["values"].astype(np.float32)
    vectors *= packed["scale"][:, None]
    return vectors
