"""LlamaIndex's chat store interface, over one session's transcript."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from llama_index.core.base.llms.types import ChatMessage
from llama_index.core.storage.chat_store.base_db import AsyncDBChatStore, MessageStatus
from pydantic import Field

from zifamem.ingest.transcript import Transcript
from zifamem.records.turns import Message
from zifamem.text.content import is_replayable
from zifamem_llamaindex.block import ZifaMemoryBlock
from zifamem_llamaindex.messages import FORMAT, from_llamaindex, to_llamaindex

_Result = TypeVar("_Result")
_ACTIVE = MessageStatus.ACTIVE


class TranscriptStore(AsyncDBChatStore):
    """It holds the block's one session, whatever key it is given."""

    block: ZifaMemoryBlock = Field(exclude=True)

    async def get_messages(
        self, key: str, status: MessageStatus | None = _ACTIVE, limit: int | None = None, offset: int | None = None
    ) -> list[ChatMessage]:
        return await asyncio.to_thread(lambda: to_llamaindex(self._stored(status)[offset:][:limit]))

    async def count_messages(self, key: str, status: MessageStatus | None = _ACTIVE) -> int:
        return len(await self.get_messages(key, status))

    async def add_message(self, key: str, message: ChatMessage, status: MessageStatus = _ACTIVE) -> None:
        await self.add_messages(key, [message], status)

    async def add_messages(self, key: str, messages: list[ChatMessage], status: MessageStatus = _ACTIVE) -> None:
        await self._write(
            lambda transcript: transcript.append(from_llamaindex(messages, replayable=True), used=self.block.used)
        )

    async def set_messages(self, key: str, messages: list[ChatMessage], status: MessageStatus = _ACTIVE) -> None:
        await self._write(lambda transcript: transcript.replace(from_llamaindex(messages, replayable=True)))

    async def delete_message(self, key: str, idx: int) -> ChatMessage | None:
        return next(iter(await self._move(Transcript.remove, None, slice(idx, idx + 1 or None))), None)

    async def delete_messages(self, key: str, status: MessageStatus | None = None) -> None:
        if status is MessageStatus.ARCHIVED:
            await self._write(lambda transcript: transcript.remove(self._stored(status)))
        else:
            await self._write(lambda _: self.block.chat().clear(self._stored(status) if status else None))

    async def delete_oldest_messages(self, key: str, n: int) -> list[ChatMessage]:
        return await self._move(Transcript.remove, _ACTIVE, slice(n))

    async def archive_oldest_messages(self, key: str, n: int) -> list[ChatMessage]:
        return await self._move(Transcript.archive, _ACTIVE, slice(n))

    async def get_keys(self) -> list[str]:
        return [str(self.block.session_id)]

    def _stored(self, status: MessageStatus | None) -> list[Message]:
        messages = self.block.chat().transcript.read(archived=status is MessageStatus.ARCHIVED if status else None)
        return [message for message in messages if is_replayable(message, FORMAT)]

    async def _move(
        self, action: Callable[[Transcript, list[Message]], None], status: MessageStatus | None, which: slice
    ) -> list[ChatMessage]:
        def move(transcript: Transcript) -> list[ChatMessage]:
            messages = self._stored(status)[which]
            action(transcript, messages)
            return to_llamaindex(messages)

        return await self._write(move)

    async def _write(self, action: Callable[[Transcript], _Result]) -> _Result:
        chat = self.block.chat()
        with chat.reported("Saving messages"):
            return await asyncio.to_thread(action, chat.transcript)
