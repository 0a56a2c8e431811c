"""A memory block, for a stock `Memory` or for `ZifaAgentMemory`."""

import asyncio
from typing import Any, Self

from llama_index.core.base.llms.types import ChatMessage
from llama_index.core.memory import BaseMemoryBlock
from llama_index.core.utils import get_tokenizer
from pydantic import Field, model_validator

from zifamem.context.prompt import MemoryContext
from zifamem.integration.chat import Chat, OnError
from zifamem.memory import ZifaMemory
from zifamem.records.inputs import DEFAULT_TOKENS
from zifamem.records.turns import Speaker
from zifamem_llamaindex.messages import from_llamaindex
from zifamem_llamaindex.tool_calls import is_inside_tool

_CONVERTED = 24  # no more of a long chat is needed to find the current message


class _Prompt(str):
    """The block's text, which keeps its context so that it can be cut by whole items."""

    context: MemoryContext


class ZifaMemoryBlock(BaseMemoryBlock[str]):
    """Gives the context for the latest user message.

    A stock `Memory` hands a block its messages only when they overflow, so this one also learns from the chat that it
    is shown whenever it is read. With `read_only`, it only recalls.
    """

    memory: ZifaMemory = Field(exclude=True)
    user_id: Any
    agent_id: Any = "default"
    session_id: Any = None  # by default, the `Memory`'s own
    name: str = "zifamem"
    priority: int = 1
    max_tokens: int = DEFAULT_TOKENS
    timezone: str | None = None
    read_only: bool = False
    user_name: str | None = None
    story: bool = False
    strict: bool = False
    on_error: OnError | None = Field(None, exclude=True)
    used: list[str] = Field(default_factory=list, exclude=True)  # the memories in the latest context

    @model_validator(mode="after")
    def _check_ids(self) -> Self:
        self.chat()
        return self

    def chat(self, session_id: str | None = None) -> Chat:
        session = next(value for value in (self.session_id, session_id, "default") if value is not None)
        return Chat(
            self.memory,
            self.user_id,
            self.agent_id,
            session,
            self.timezone,
            self.max_tokens,
            self.strict,
            self.on_error,
            self.read_only or is_inside_tool(),
            self.user_name,
            self.story,
        )

    async def _aget(self, messages: list[ChatMessage] | None = None, **block_kwargs: Any) -> str:
        return await asyncio.to_thread(self._read, list(messages or ()), block_kwargs.get("session_id"))

    async def _aput(self, messages: list[ChatMessage]) -> None:
        if messages:
            await asyncio.to_thread(self._learn, messages, messages[0].additional_kwargs.get("session_id"))

    async def atruncate(self, content: str, tokens_to_truncate: int) -> str | None:
        if not isinstance(content, _Prompt):
            return None
        tokenize = get_tokenizer()
        kept = content.context.within(len(tokenize(content)) - tokens_to_truncate, lambda text: len(tokenize(text)))
        return kept.to_prompt() or None

    def _read(self, messages: list[ChatMessage], session_id: str | None) -> str:
        # After a tool call or a handoff, agents pass the user's message a second time.
        spoken = [(said.speaker, said.text) for said in from_llamaindex(messages[-_CONVERTED:]) if said.speaker]
        if len(spoken) > 1 and spoken[-1] == spoken[-2] and messages[-1].role == "user":
            messages.pop()
        if self.accept_short_term_memory:
            self._learn(messages, session_id)
        query = next(
            (
                message.text
                for message in reversed(from_llamaindex(messages[-_CONVERTED:]))
                if message.speaker is Speaker.USER
            ),
            "",
        )
        context = self.chat(session_id).context(query, [message.content or "" for message in messages])
        self.used = context.memory_ids
        prompt = _Prompt(context.to_prompt())
        prompt.context = context
        return prompt

    def _learn(self, messages: list[ChatMessage], session_id: str | None) -> None:
        chat = self.chat(session_id)
        with chat.tolerant("Recording"):
            chat.transcript.observe(from_llamaindex(messages))
