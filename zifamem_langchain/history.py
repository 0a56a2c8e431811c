"""A chat history for `RunnableWithMessageHistory`. LangChain 2.0 removes its base class."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from langchain_core.chat_history import BaseChatMessageHistory
from langchain_core.messages import BaseMessage
from langchain_core.runnables import ConfigurableFieldSpec

from zifamem.integration.chat import Chat, OnError
from zifamem.memory import ZifaMemory
from zifamem.records.inputs import Id, check_count
from zifamem.text.content import whole_exchanges
from zifamem_langchain.identity import is_inside_tool
from zifamem_langchain.messages import from_langchain, to_langchain


class ZifaChatMessageHistory(BaseChatMessageHistory):
    """One session's transcript. Memory learns from each message as it is added; `ZifaContext` brings that back.

    `window` is how many of the latest messages `messages` gives. LangChain swallows a failed write, so each one is
    also logged and passed to `on_error`. If `read_only`, the messages are kept and nothing is learned from them.
    """

    def __init__(
        self,
        *,
        memory: ZifaMemory,
        user_id: Id,
        session_id: Id,
        agent_id: Id = "default",
        window: int | None = None,
        timezone: str | None = None,
        read_only: bool = False,
        user_name: str | None = None,
        story: bool = False,
        on_error: OnError | None = None,
    ) -> None:
        self._chat = Chat(
            memory,
            user_id,
            agent_id,
            session_id,
            timezone,
            on_error=on_error,
            read_only=read_only,
            user_name=user_name,
            story=story,
        )
        self.window = None if window is None else check_count(window, "window")
        self.used: Sequence[str] = ()  # the memories that the next reply is written with

    @property
    def chat(self) -> Chat:
        return replace(self._chat, read_only=True) if is_inside_tool() else self._chat

    @property
    def messages(self) -> list[BaseMessage]:
        stored = self.chat.transcript.read(limit=self.window)
        return to_langchain(stored if self.window is None else whole_exchanges(stored))

    @messages.setter
    def messages(self, messages: Sequence[BaseMessage]) -> None:
        with self.chat.reported("Saving messages"):
            self.chat.transcript.replace(from_langchain(messages, replayable=True))

    def add_messages(self, messages: Sequence[BaseMessage]) -> None:
        used, self.used = self.used, ()
        with self.chat.reported("Saving messages"):
            self.chat.transcript.append(from_langchain(messages, replayable=True), used=used)

    def clear(self) -> None:
        """Empty the transcript. Its turns, and what was learned from them, stay in long-term memory: see `erase`."""
        self.chat.clear()

    def erase(self) -> None:
        """Erase the session for good: its transcript, its turns, and what was learned from them."""
        self.chat.memory.erase_session(**self.chat.ids, session_id=self.chat.session_id)

    async def aerase(self) -> None:
        await asyncio.to_thread(self.erase)


def history_factory(memory: ZifaMemory, **options: Any) -> dict[str, Any]:
    """Arguments for `RunnableWithMessageHistory` that take `user_id` and `session_id` from each call's config."""

    def get_session_history(user_id: Id, session_id: Id) -> ZifaChatMessageHistory:
        return ZifaChatMessageHistory(memory=memory, user_id=user_id, session_id=session_id, **options)

    fields = [ConfigurableFieldSpec(id=name, annotation=str, is_shared=True) for name in ("user_id", "session_id")]
    return {"get_session_history": get_session_history, "history_factory_config": fields}
