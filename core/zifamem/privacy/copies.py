"""Where else a fact's words stand: names, metadata, notes, recaps and transcripts. Each comes back without them."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from zifamem.privacy.redaction import GAP, Cut, rewritten
from zifamem.privacy.sieve import Sieve
from zifamem.records.memories import MemoryRecord
from zifamem.records.turns import UNDATED, Conversation, ConversationTurn, Message
from zifamem.text.segments import Span
from zifamem.text.terms import term_set

_OUR_KEYS = frozenset({"story", "kind", "memory_eligible", UNDATED})
_FINGERPRINT = 8  # characters


class Copies:
    """`names` are those of the user's that are being forgotten."""

    def __init__(self, sieve: Sieve, names: Iterable[str]) -> None:
        self._sieve, self._names = sieve, term_set(" ".join(names))

    def in_turns(self, turns: Iterable[ConversationTurn]) -> Iterator[ConversationTurn]:
        for turn in turns:
            metadata, name = self._metadata(turn.metadata), self._name(turn.name)
            if (metadata, name) != (turn.metadata, turn.name):
                yield replace(turn, metadata=metadata, name=name)

    def in_memories(self, memories: Iterable[MemoryRecord]) -> Iterator[MemoryRecord]:
        for memory in memories:
            if (metadata := self._metadata(memory.metadata)) != memory.metadata:
                yield replace(memory, metadata=metadata)

    def in_conversations(self, conversations: Iterable[Conversation]) -> Iterator[Conversation]:
        for conversation in conversations:
            note, recap = self._cleared(conversation.note), self._cleared(conversation.recap)
            if (note, recap) != (conversation.note, conversation.recap):
                yield replace(conversation, note=note, recap=recap)

    def in_messages(
        self,
        messages: Iterable[Message],
        turns: Mapping[int, ConversationTurn],
        spans: Mapping[int, Sequence[Span]],
        told: Collection[int],
    ) -> Iterator[Message]:
        """Messages keep their ids and their count. `told` are the turns that stated the fact."""
        replying: dict[str, bool] = {}  # tool calls and results count as replies to the user's message before them
        for message in messages:
            if message.role == "user":
                replying[message.session_id] = message.turn in told
            turn = turns.get(message.turn or 0)
            close = replying.get(message.session_id, False)
            rewrite = partial(self._as_its_turn, turn.text if turn else "", spans.get(message.turn or 0, ()), close)
            text, payload = rewritten(message.text, rewrite), rewritten(message.payload, rewrite)
            if (text, payload, name := self._name(message.name)) != (message.text, message.payload, message.name):
                yield replace(message, text=text, payload=payload, name=name, redacted=True)

    def _as_its_turn(self, said: str, spans: Sequence[Span], close: bool, text: str) -> str:
        if text == said:
            return Cut(text, spans).text if spans else text
        if text in said and not spans:  # one of the turn's content blocks
            return text
        for start, end in spans:
            text = text.replace(said[start:end], GAP) if end - start >= _FINGERPRINT else text
        return self._cleared(text, close=close)

    def _cleared(self, text: str, *, close: bool = True) -> str:
        if close and self._sieve.is_value(text):
            return GAP
        return Cut(text, spans).text if (spans := self._sieve.spans(text, soon_after=close)) else text

    def _metadata(self, metadata: dict[str, Any]) -> dict[str, Any]:
        return {
            key: value if key in _OUR_KEYS else rewritten(value, self._cleared, structured=False)
            for key, value in metadata.items()
            if key in _OUR_KEYS or not self._sieve.is_value(key)
        }

    def _name(self, name: str | None) -> str | None:
        return None if name and self._names and self._names & term_set(name) else name
