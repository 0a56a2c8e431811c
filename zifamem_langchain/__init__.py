"""ZifaMem for LangChain and LangGraph."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from zifamem.records.errors import needs_extra

with needs_extra("langchain"):
    from zifamem_langchain.retriever import ZifaRetriever
    from zifamem_langchain.runnable import ZifaContext
    from zifamem_langchain.tools import memory_tools

if TYPE_CHECKING:
    from zifamem_langchain.classic import ZifaChainMemory
    from zifamem_langchain.history import ZifaChatMessageHistory, history_factory
    from zifamem_langchain.middleware import ZifaMemoryMiddleware

# The history and the classic memory rest on classes that LangChain 2.0 removes, so they load only when asked for.
_LAZY = {
    "ZifaChainMemory": "classic",
    "ZifaChatMessageHistory": "history",
    "ZifaMemoryMiddleware": "middleware",
    "history_factory": "history",
}

__all__ = [
    "ZifaChainMemory",
    "ZifaChatMessageHistory",
    "ZifaContext",
    "ZifaMemoryMiddleware",
    "ZifaRetriever",
    "history_factory",
    "memory_tools",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'zifamem_langchain' has no attribute {name!r}")
    with needs_extra("langchain"):
        return getattr(import_module(f"zifamem_langchain.{_LAZY[name]}"), name)
