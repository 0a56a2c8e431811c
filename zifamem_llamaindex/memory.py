"""A `Memory` that learns from the first message, and brings its chat back after a restart."""

import logging
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NoReturn, Self

from llama_index.core.base.llms.types import ChatMessage
from llama_index.core.memory import BaseMemoryBlock, InsertMethod, Memory
from llama_index.core.storage.chat_store.base_db import MessageStatus
from llama_index.core.utils import get_tokenizer
from pydantic import PrivateAttr

from zifamem.integration.chat import OnError
from zifamem.memory import ZifaMemory
from zifamem.records.errors import NotPicklableError
from zifamem.records.inputs import DEFAULT_TOKENS, Id
from zifamem_llamaindex.block import ZifaMemoryBlock
from zifamem_llamaindex.chat_store import TranscriptStore


class ZifaAgentMemory(Memory):
    """Make it with `from_zifamem`, and pass it as `memory=` on every run. `reset` leaves long-term memory alone."""

    # The size of the chat window, once known. It saves reading the whole window back after every message.
    _window_tokens: int | None = PrivateAttr(None)

    @classmethod
    def from_zifamem(
        cls,
        memory: ZifaMemory,
        *,
        user_id: Id,
        session_id: Id = "default",
        agent_id: Id = "default",
        max_tokens: int = DEFAULT_TOKENS,
        timezone: str | None = None,
        read_only: bool = False,
        user_name: str | None = None,
        story: bool = False,
        strict: bool = False,
        on_error: OnError | None = None,
        memory_blocks: Sequence[BaseMemoryBlock[Any]] = (),
        **options: Any,
    ) -> Self:
        """`max_tokens` is the context's budget.

        `memory_blocks` and `options`, such as `token_limit`, are `Memory`'s.
        """
        block = ZifaMemoryBlock(
            memory=memory,
            user_id=user_id,
            agent_id=agent_id,
            session_id=session_id,
            max_tokens=max_tokens,
            timezone=timezone,
            read_only=read_only,
            user_name=user_name,
            story=story,
            strict=strict,
            on_error=on_error,
            accept_short_term_memory=False,  # the transcript learns instead
        )
        # A ReActAgent with no system prompt drops memory that is put in a system message.
        defaults = {"token_limit": cls.model_fields["token_limit"].default, "insert_method": InsertMethod.USER}
        # The whole window is counted again on every read.
        tokenizer = lru_cache(4096)(options.pop("tokenizer_fn", None) or get_tokenizer())
        return cls(
            session_id=str(session_id),
            sql_store=TranscriptStore(block=block),
            memory_blocks=[block, *memory_blocks],
            tokenizer_fn=tokenizer,
            **defaults | options,
        )

    @classmethod
    def class_name(cls) -> str:
        return "ZifaAgentMemory"

    def __getstate__(self) -> NoReturn:
        # The base class would instead strip this very object of its store and its blocks. `Context` hides the error.
        logging.getLogger("zifamem").warning("%s", error := NotPicklableError())
        raise error

    async def aput(self, message: ChatMessage) -> None:
        await self.aput_messages([message])

    async def aput_messages(self, messages: list[ChatMessage]) -> None:
        await self.sql_store.add_messages(self.session_id, messages)
        if self._window_tokens is not None:
            self._window_tokens += self._estimate_token_count(messages)
        if self._window_tokens is None or self._window_tokens > self.token_limit * self.chat_history_token_ratio:
            await self._manage_queue()
            self._window_tokens = self._estimate_token_count(await self.aget_all(MessageStatus.ACTIVE))

    async def aset(self, messages: list[ChatMessage]) -> None:
        self._window_tokens = None
        await super().aset(messages)
