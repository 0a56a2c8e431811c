"""ZifaMem and its peers behind one interface, all with the same model."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

import common  # noqa: F401  (turns telemetry off before the peers are imported)

# isort: split
import chromadb
import mem0
from emotional_memory import EmotionalMemory, KeywordAppraisalEngine
from emotional_memory.stores.qdrant import QdrantStore
from langchain_core.embeddings import Embeddings
from langgraph.store.memory import InMemoryStore
from llama_index.core.base.llms.types import ChatMessage
from llama_index.core.embeddings import BaseEmbedding
from llama_index.core.memory import VectorMemoryBlock
from llama_index.vector_stores.chroma import ChromaVectorStore

from zifamem import ZifaMemory
from zifamem.embedding.encoder import Encoder, shared_encoder

Turn = dict[str, Any]
_ENCODER = Encoder(recent_texts=0)


@dataclass(frozen=True)
class System:
    fill: Callable[[Sequence[Turn]], object]
    search: Callable[[str], object]
    chat: Callable[[str, str], object]  # record the user, get the context, record the reply
    settle: Callable[[], object] = bool  # wait for what a call left for later


def embed(text: str) -> list[float]:
    return _ENCODER.encode(text).vector.tolist()


class _Embedder(Embeddings):
    embed_query = embed = staticmethod(embed)

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [embed(text) for text in texts]

    embed_batch = embed_documents


class _LlamaEmbedder(BaseEmbedding):
    def _get_query_embedding(self, query: str) -> list[float]:
        return embed(query)

    _get_text_embedding = _get_query_embedding

    async def _aget_query_embedding(self, query: str) -> list[float]:
        return embed(query)


def _peer(
    write: Callable[[str], object], search: Callable[[str], object], fill: Callable[[list[str]], object]
) -> System:
    return System(
        lambda turns: fill([turn["text"] for turn in turns]),
        search,
        lambda said, reply: (write(said), search(said), write(reply)),
    )


def zifamem(folder: Path, backend: str = "builtin") -> System:
    shared_encoder.cache_clear()  # each has an encoder of its own, so that none gains by another's cache
    memory = ZifaMemory(
        store=folder / "memory.db", vectors=backend if backend == "builtin" else f"{backend}:///{folder}/index"
    )
    ids: dict[str, Any] = {"user_id": "u", "session_id": "now"}

    def chat(said: str, reply: str) -> None:
        memory.record_turn(**ids, speaker="user", text=said)
        context = memory.get_context(**ids, query=said)
        context.to_prompt()
        memory.record_turn(**ids, speaker="agent", text=reply, used=context.memory_ids)

    return System(
        lambda turns: (memory.record_turns(turns), memory.flush()),
        lambda query: memory.recall(user_id="u", query=query),
        chat,
        memory.flush,
    )


def mem0_on(folder: Path, backend: str) -> System:
    options = {"path": str(folder / "index")} | (
        {"embedding_model_dims": 384, "on_disk": True} if backend == "qdrant" else {}
    )
    memory = mem0.Memory.from_config(
        {
            "vector_store": {"provider": backend, "config": options},
            "embedder": {"provider": "langchain", "config": {"model": _Embedder()}},
            "llm": {"provider": "openai", "config": {"api_key": "unused"}},
            "history_db_path": str(folder / "history.db"),
        }
    )

    def add(texts: list[str]) -> object:
        return memory.add([{"role": "user", "content": text} for text in texts], user_id="u", infer=False)

    return _peer(lambda text: add([text]), lambda query: memory.search(query, top_k=10, filters={"user_id": "u"}), add)


def langgraph(folder: Path) -> System:
    store = InMemoryStore(index={"dims": 384, "embed": _Embedder(), "fields": ["text"]})

    def add(texts: list[str]) -> object:
        return [store.put(("u",), uuid4().hex, {"text": text}) for text in texts]

    return _peer(lambda text: add([text]), lambda query: store.search(("u",), query=query, limit=10), add)


def llamaindex(folder: Path) -> System:
    client = chromadb.PersistentClient(folder, chromadb.Settings(anonymized_telemetry=False))
    store = ChromaVectorStore(client.create_collection("chat", embedding_function=None))
    block, run = (
        VectorMemoryBlock(vector_store=store, embed_model=_LlamaEmbedder(), similarity_top_k=10),
        asyncio.Runner().run,
    )

    def write(text: str) -> None:
        run(block.aput([ChatMessage(text)], session_id="u"))

    # Given several messages at once, the block would store them as one.
    return _peer(
        write,
        lambda query: run(block.aget([ChatMessage(query)], session_id="u")),
        lambda texts: list(map(write, texts)),
    )


def emotional(folder: Path) -> System:
    memory = EmotionalMemory(QdrantStore(path=str(folder)), _Embedder(), KeywordAppraisalEngine())
    return _peer(memory.encode, lambda query: memory.retrieve(query, top_k=10), memory.encode_batch)


SYSTEMS: dict[str, Callable[[Path], System]] = {
    "ZifaMem": zifamem,
    "ZifaMem, Chroma": lambda folder: zifamem(folder, "chroma"),
    "ZifaMem, Qdrant": lambda folder: zifamem(folder, "qdrant"),
    "Mem0, Chroma": lambda folder: mem0_on(folder, "chroma"),
    "Mem0, Qdrant": lambda folder: mem0_on(folder, "qdrant"),
    "LangGraph InMemoryStore (keeps nothing)": langgraph,
    "LlamaIndex VectorMemoryBlock, Chroma": llamaindex,
    "emotional-memory, Qdrant": emotional,
}
