"""Calls that move data in and out."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zifamem.engine.calls.base import Calls, in_thread
from zifamem.engine.recording import record
from zifamem.engine.transfer.chat_log import read_chat_log
from zifamem.engine.transfer.export import FORMAT, export_user
from zifamem.engine.transfer.restore import restore
from zifamem.engine.transfer.sdk_store import import_sdk_store
from zifamem.records.errors import InvalidInputError
from zifamem.records.inputs import MISSING, Id, check_id, check_pair
from zifamem.storage.ledger import list_pairs
from zifamem.text.files import read_json_values


@dataclass(frozen=True, slots=True)
class Imported:
    """What an import added. Both are 0 when the store already had everything."""

    turns: int
    memories: int


class TransferCalls(Calls):
    def list_users(self, *, user_id: Id | None = None) -> dict[str, list[str]]:
        """Each user in the store, or just this one, with their agents."""
        users: dict[str, list[str]] = {}
        with self._runtime.database.transaction() as connection:
            for user, agent_id in list_pairs(
                connection, **({} if user_id is None else {"user_id": check_id(user_id, "user_id")})
            ):
                users.setdefault(user, []).append(agent_id)
        return users

    def export_user(self, user_id: Id = MISSING) -> dict[str, Any]:
        """All that is held about a user, as versioned, JSON-ready data that `import_file` reads back."""
        return export_user(self._runtime, check_id(user_id, "user_id"))

    def import_file(
        self, path: str | os.PathLike[str], user_id: Id | None = None, *, agent_id: Id = "default"
    ) -> Imported:
        """Import an export, a store of the published ZifaMem SDK, or a chat log: all of it, or nothing.

        `user_id` overrides the file's own. A chat log needs it, and goes to `agent_id`.
        """
        runtime, user = self._runtime, None if user_id is None else check_id(user_id, "user_id")
        values = read_json_values(Path(path).expanduser())
        first = values[0][1]
        if len(values) == 1 and isinstance(first, dict):
            if first.get("format") == FORMAT:
                return Imported(*restore(runtime, first, str(path), user))
            if "memories" in first or "turns" in first:
                return Imported(*import_sdk_store(runtime, first, str(path), user))
        turns = read_chat_log(runtime, values, str(path), check_pair(user or "?", agent_id))
        if user is None:
            raise InvalidInputError(f"{path} is a chat log, which doesn't say whose it is. Give a user_id.")
        ids = check_pair(user, agent_id)
        with runtime.read(ids) as ledger:
            before, paused = (ledger.turns.count(), ledger.memories.count()), ledger.pair.paused
        if paused:
            raise InvalidInputError("Memory is paused for this user. Call resume first.")
        record(runtime, turns)
        with runtime.read(ids) as ledger:
            return Imported(ledger.turns.count() - before[0], ledger.memories.count() - before[1])

    alist_users = in_thread(list_users)
    aexport_user = in_thread(export_user)
    aimport_file = in_thread(import_file)
