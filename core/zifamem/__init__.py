"""Long-term memory for AI companions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from zifamem.records.emotion import EmotionSignal
from zifamem.records.errors import (
    ConfigError,
    CopyRemainsError,
    EmbeddingError,
    InvalidInputError,
    LLMProviderError,
    MissingExtraError,
    ModelUnavailableError,
    StoreError,
    ZifaMemError,
)
from zifamem.records.kinds import Kind, MemoryCategory, MemoryType
from zifamem.records.memories import (
    Claim,
    Entity,
    Evidence,
    MemoryRecord,
    MemoryStatus,
    Recollection,
    UserProfile,
)
from zifamem.records.turns import ConversationTurn, SessionSummary, Speaker
from zifamem.records.withdrawals import Consent, Withdrawal

if TYPE_CHECKING:
    from zifamem.affect.field import AffectState
    from zifamem.affect.relationship import Timeline
    from zifamem.background.vector_index import VectorIndex
    from zifamem.context.prompt import MemoryContext
    from zifamem.embedding.embedders import Embedder, OpenAIEmbedder
    from zifamem.extraction.llm import LLMMemoryExtractor
    from zifamem.extraction.local import HeuristicMemoryExtractor
    from zifamem.extraction.protocol import MemoryExtractor, Utterance
    from zifamem.extraction.providers import LLMProvider, OpenAICompatibleProvider
    from zifamem.memory import ZifaMemory
    from zifamem.storage.stores import InMemoryStore, JsonMemoryStore

# Imported on first use, so that `import zifamem` and `zifamem --help` stay quick.
_LAZY = {
    "AffectState": "affect.field",
    "Timeline": "affect.relationship",
    "Embedder": "embedding.embedders",
    "HeuristicMemoryExtractor": "extraction.local",
    "InMemoryStore": "storage.stores",
    "JsonMemoryStore": "storage.stores",
    "LLMMemoryExtractor": "extraction.llm",
    "LLMProvider": "extraction.providers",
    "MemoryContext": "context.prompt",
    "MemoryExtractor": "extraction.protocol",
    "OpenAICompatibleProvider": "extraction.providers",
    "OpenAIEmbedder": "embedding.embedders",
    "Utterance": "extraction.protocol",
    "VectorIndex": "background.vector_index",
    "ZifaMemory": "memory",
}

__all__ = [
    "AffectState",
    "Claim",
    "ConfigError",
    "Consent",
    "ConversationTurn",
    "CopyRemainsError",
    "Embedder",
    "EmbeddingError",
    "EmotionSignal",
    "Entity",
    "Evidence",
    "HeuristicMemoryExtractor",
    "InMemoryStore",
    "InvalidInputError",
    "JsonMemoryStore",
    "Kind",
    "LLMMemoryExtractor",
    "LLMProvider",
    "LLMProviderError",
    "MemoryCategory",
    "MemoryContext",
    "MemoryExtractor",
    "MemoryRecord",
    "MemoryStatus",
    "MemoryType",
    "MissingExtraError",
    "ModelUnavailableError",
    "OpenAICompatibleProvider",
    "OpenAIEmbedder",
    "Recollection",
    "SessionSummary",
    "Speaker",
    "StoreError",
    "Timeline",
    "UserProfile",
    "Utterance",
    "VectorIndex",
    "Withdrawal",
    "ZifaMemError",
    "ZifaMemory",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'zifamem' has no attribute {name!r}")
    return getattr(import_module(f"zifamem.{_LAZY[name]}"), name)
