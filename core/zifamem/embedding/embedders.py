"""The embedders that search can use, behind one small protocol."""

import os
from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable
from urllib.parse import urlsplit

from zifamem.embedding.encoder import Encoder
from zifamem.records.errors import ConfigError, needs_extra
from zifamem.records.per_process import PerProcess

LOCAL_IDENTITY = "all-MiniLM-L6-v2-int8"


@runtime_checkable
class Embedder(Protocol):
    """The shape of LangChain's `Embeddings`, so any of those fits as it is."""

    def embed_documents(self, texts: list[str]) -> Any: ...

    def embed_query(self, text: str) -> Any: ...


class LocalEmbedder:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder

    def embed_documents(self, texts: list[str]) -> Any:
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text: str) -> Any:
        return self._encoder.encode(text).vector


class OpenAIEmbedder:
    """Any server with OpenAI's embeddings endpoint. Without `api_key`, only OpenAI itself is sent `OPENAI_API_KEY`."""

    def __init__(
        self, *, model: str, api_key: str | None = None, base_url: str | None = None, timeout: float = 10
    ) -> None:
        self.model = model
        self._client = openai_client(api_key, base_url, timeout)

    def embed_documents(self, texts: list[str]) -> list[Sequence[float]]:
        reply = self._client().embeddings.create(model=self.model, input=texts, encoding_format="float")
        # Gemini leaves out an index of 0.
        return [item.embedding for item in sorted(reply.data, key=lambda item: item.index or 0)]

    def embed_query(self, text: str) -> Sequence[float]:
        return self.embed_documents([text])[0]


class _LlamaIndexEmbedder:
    def __init__(self, embedding: Any) -> None:
        self._embedding = embedding

    def embed_documents(self, texts: list[str]) -> Any:
        return self._embedding.get_text_embedding_batch(texts)

    def embed_query(self, text: str) -> Any:
        return self._embedding.get_query_embedding(text)


def adapt(embedder: object) -> tuple[Embedder, str]:
    """The embedder behind our protocol, and a name for it."""
    names = (getattr(embedder, field, None) for field in ("model", "model_name"))
    name = next((name for name in names if isinstance(name, str)), type(embedder).__name__)
    if isinstance(embedder, Embedder):
        return embedder, name
    if hasattr(embedder, "get_text_embedding_batch"):
        return _LlamaIndexEmbedder(embedder), name
    raise ConfigError(
        "embedder must be 'local', 'multilingual', 'openai:MODEL', a LangChain or LlamaIndex embedder, "
        "or an object with embed_documents(texts) and embed_query(text)."
    )


def openai_client(api_key: str | None, base_url: str | None, timeout: float) -> PerProcess[Any]:
    """A client that never retries: failed work is kept and retried later, without holding up a reply."""
    with needs_extra("openai"):
        import openai
    base_url, headers = base_url or os.environ.get("OPENAI_BASE_URL") or None, {}
    if base_url and not f".{urlsplit(base_url).hostname}".endswith(".api.openai.com"):
        # Another server must not be sent what the environment holds for OpenAI. A keyless one needs a placeholder.
        ambient = (line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines())
        api_key = api_key or "none"
        headers = {
            name: f"Bearer {api_key}" if name.lower() == "authorization" else openai.omit
            for name in filter(None, ("OpenAI-Organization", "OpenAI-Project", *ambient))
        }
    options: dict[str, Any] = {"timeout": timeout, "max_retries": 0, "default_headers": headers}
    client = PerProcess(lambda: openai.OpenAI(api_key=api_key, base_url=base_url, **options))
    try:
        client()
    except openai.OpenAIError:
        raise ConfigError("OpenAI needs a key. Pass api_key, set OPENAI_API_KEY, or give a base_url.") from None
    return client
