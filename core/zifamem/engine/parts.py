"""Build the pluggable parts from their settings."""

from pydantic import SecretStr

from zifamem.embedding.embedders import LOCAL_IDENTITY, LocalEmbedder, OpenAIEmbedder, adapt
from zifamem.embedding.encoder import Encoder
from zifamem.embedding.space import VectorSpace
from zifamem.engine.config import Settings
from zifamem.extraction.heuristic import HeuristicMemoryExtractor
from zifamem.extraction.llm import LLMMemoryExtractor
from zifamem.extraction.protocol import MemoryExtractor
from zifamem.extraction.providers import OpenAICompatibleProvider
from zifamem.records.errors import ConfigError
from zifamem.storage.index import VectorIndex, open_index


def build_space(settings: Settings, encoder: Encoder) -> VectorSpace:
    embedder = settings.embedder
    if isinstance(embedder, str):
        if embedder == "local":
            return VectorSpace(LocalEmbedder(encoder), LOCAL_IDENTITY, local=True)
        model = _openai_model(embedder, "embedder")
        embedder = OpenAIEmbedder(
            model=model, api_key=_revealed(settings.embedder_api_key), base_url=settings.embedder_base_url
        )
    return VectorSpace(*adapt(embedder), local=False)


def build_extractor(settings: Settings) -> MemoryExtractor:
    extractor = settings.extractor
    if isinstance(extractor, MemoryExtractor):
        return extractor
    if not isinstance(extractor, str):
        raise ConfigError("extractor must be 'local', 'openai:MODEL', LLMMemoryExtractor(model) or a MemoryExtractor.")
    if extractor == "local":
        return HeuristicMemoryExtractor()
    model = _openai_model(extractor, "extractor")
    return LLMMemoryExtractor(
        OpenAICompatibleProvider(model=model, api_key=_revealed(settings.llm_api_key), base_url=settings.llm_base_url)
    )


def build_index(settings: Settings) -> VectorIndex | None:
    vectors = settings.vectors
    if isinstance(vectors, VectorIndex):
        return vectors
    return open_index(str(vectors), api_key=_revealed(settings.vectors_api_key), timeout=settings.vectors_timeout)


def _openai_model(setting: str, name: str) -> str:
    scheme, _, model = setting.partition(":")
    if scheme != "openai" or not model:
        raise ConfigError(f"Unknown {name} {scheme[:40]!r}. Use 'local', 'openai:MODEL', or pass an object.")
    return model


def _revealed(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None
