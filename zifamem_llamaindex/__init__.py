"""ZifaMem for LlamaIndex."""

from zifamem.records.errors import needs_extra

with needs_extra("llamaindex"):
    from zifamem_llamaindex.block import ZifaMemoryBlock
    from zifamem_llamaindex.memory import ZifaAgentMemory
    from zifamem_llamaindex.retriever import ZifaRetriever
    from zifamem_llamaindex.tools import memory_tools

__all__ = ["ZifaAgentMemory", "ZifaMemoryBlock", "ZifaRetriever", "memory_tools"]
