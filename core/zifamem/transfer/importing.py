"""Tell which format a file is in, and import it: all of it, or nothing."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zifamem.ingest.recording import Recorder
from zifamem.privacy.consent import refuse_if_paused
from zifamem.records.clock import Clock
from zifamem.records.errors import InvalidInputError
from zifamem.records.inputs import Id, check_pair
from zifamem.storage.ledgers import Ledgers
from zifamem.text.files import read_json_values
from zifamem.transfer.chat_log import read_chat_log
from zifamem.transfer.export import FORMAT

# Takes a document, its file's name and the user to import it as. Returns how many turns and memories it added.
ImportDocument = Callable[[dict[str, Any], str, str | None], tuple[int, int]]


@dataclass(frozen=True, slots=True)
class Imported:
    """What an import added. Both are 0 when the store already had everything."""

    turns: int
    memories: int


class Importer:
    def __init__(
        self, ledgers: Ledgers, recorder: Recorder, clock: Clock, *, export: ImportDocument, sdk_store: ImportDocument
    ) -> None:
        self._ledgers = ledgers
        self._recorder = recorder
        self._clock = clock
        self._export = export
        self._sdk_store = sdk_store

    def import_file(self, path: str | os.PathLike[str], user: str | None, agent_id: Id) -> Imported:
        """Only a chat log uses `agent_id`."""
        values = read_json_values(Path(path).expanduser())
        first = values[0][1]
        if len(values) == 1 and isinstance(first, dict):
            if first.get("format") == FORMAT:
                return Imported(*self._export(first, str(path), user))
            if "memories" in first or "turns" in first:
                return Imported(*self._sdk_store(first, str(path), user))
        turns = read_chat_log(self._clock, self._ledgers.store_id, values, str(path), check_pair(user or "?", agent_id))
        if user is None:
            raise InvalidInputError(f"{path} is a chat log, which doesn't say whose it is. Give a user_id.")
        ids = check_pair(user, agent_id)
        with self._ledgers.read(ids) as ledger:
            refuse_if_paused(ledger.pair)
            before = ledger.turns.count(), ledger.memories.count()
        self._recorder.record(turns)
        with self._ledgers.read(ids) as ledger:
            return Imported(ledger.turns.count() - before[0], ledger.memories.count() - before[1])
