"""A retriever over one user's memories and turns."""

import asyncio
from datetime import datetime
from typing import Any

from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, QueryBundle, TextNode

from zifamem.integration.chat import Chat, OnError, describe_result
from zifamem.memory import ZifaMemory
from zifamem.records.inputs import Id

_SHOWN_TO_THE_MODEL = ("said_at", "speaker")


class ZifaRetriever(BaseRetriever):
    def __init__(
        self,
        *,
        memory: ZifaMemory,
        user_id: Id,
        agent_id: Id = "default",
        similarity_top_k: int = 5,
        category: Any = None,
        since: datetime | None = None,
        until: datetime | None = None,
        where: dict[str, Any] | None = None,
        strict: bool = False,
        on_error: OnError | None = None,
    ) -> None:
        super().__init__()
        self._chat = Chat(memory, user_id, agent_id, strict=strict, on_error=on_error)
        self._top_k, self._filters = (
            similarity_top_k,
            {"category": category, "since": since, "until": until, "where": where},
        )

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        nodes = []
        for found in self._chat.recall(query_bundle.query_str, self._top_k, **self._filters):
            details = describe_result(found)
            hidden = [key for key in details if key not in _SHOWN_TO_THE_MODEL]
            node = TextNode(
                id_=details["id"],
                text=found.text,
                metadata=details,
                excluded_llm_metadata_keys=hidden,
                excluded_embed_metadata_keys=list(details),
            )
            nodes.append(NodeWithScore(node=node, score=found.score))
        return nodes

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return await asyncio.to_thread(self._retrieve, query_bundle)
