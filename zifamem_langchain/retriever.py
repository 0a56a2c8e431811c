"""A retriever over one user's memories and turns."""

from datetime import datetime
from typing import Any, Self

from langchain_core.callbacks import AsyncCallbackManagerForRetrieverRun, CallbackManagerForRetrieverRun
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables.config import run_in_executor
from pydantic import Field, model_validator

from zifamem.integration.chat import Chat, OnError, describe_result
from zifamem.memory import ZifaMemory


class ZifaRetriever(BaseRetriever):
    """`k`, `category`, `since`, `until` and `where` can also be passed to `invoke`. Scores are in the metadata."""

    memory: ZifaMemory = Field(exclude=True)
    user_id: Any
    agent_id: Any = "default"
    k: int = 5
    category: Any = None
    since: datetime | None = None
    until: datetime | None = None
    where: dict[str, Any] | None = None
    strict: bool = False
    on_error: OnError | None = Field(None, exclude=True)

    @model_validator(mode="after")
    def _check_ids(self) -> Self:
        self._chat()
        return self

    def _chat(self) -> Chat:
        return Chat(self.memory, self.user_id, self.agent_id, strict=self.strict, on_error=self.on_error)

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        filters = {name: options.get(name, getattr(self, name)) for name in ("category", "since", "until", "where")}
        results = self._chat().recall(query, options.get("k", self.k), **filters)
        return [
            Document(found.text, id=(details := describe_result(found))["id"], metadata=details) for found in results
        ]

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        return await run_in_executor(
            None, self._get_relevant_documents, query, run_manager=run_manager.get_sync(), **options
        )
