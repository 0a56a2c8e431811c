"""Salted hashes of a pair's erased texts, so that a replay of one is recognised and ignored."""

import hashlib
from collections.abc import Iterable

from sqlalchemy import select

from zifamem.records.memories import MemoryRecord
from zifamem.records.turns import ConversationTurn, Message
from zifamem.storage import schema
from zifamem.storage.database import put
from zifamem.storage.prepared import AMONG, Prepared
from zifamem.storage.rows import Pair, batches

_AMONG_ERASED = Prepared(select(schema.erased).where(schema.erased.c.mark.in_(AMONG)))


class ErasedTexts:
    def __init__(self, pair: Pair, salt: str) -> None:
        self._pair, self._salt = pair, salt.encode()

    def add(self, originals: Iterable[ConversationTurn | Message | MemoryRecord]) -> None:
        """A turn is then recognised with or without its id."""
        self.mark(
            (record.text, turn_id)
            for record in originals
            for turn_id in {"", record.turn_id if isinstance(record, ConversationTurn) else ""}
            if record.text
        )

    def mark(self, said: Iterable[tuple[str, str]]) -> None:
        put(self._pair.connection, schema.erased, *({"mark": mark} for mark in {self._mark(*item) for item in said}))

    def holds(self, text: str, turn_id: str = "") -> bool:
        return bool(self.among([(text, turn_id)]))

    def among(self, said: Iterable[tuple[str, str]]) -> set[tuple[str, str]]:
        """Those of these (text, turn id) that were erased."""
        marks = {item: self._mark(*item) for item in said}
        found = {
            row.mark for batch in batches(set(marks.values())) for row in self._pair.ask(_AMONG_ERASED, among=batch)
        }
        return {item for item, mark in marks.items() if mark in found}

    def _mark(self, text: str, turn_id: str) -> int:
        digest = hashlib.blake2b("\0".join([*self._pair.ids, turn_id, text]).encode(), key=self._salt, digest_size=6)
        return int.from_bytes(digest.digest())
