"""Tell which format a file is in, and import it: all of it, or nothing."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path
from typing import Any

from zifamem.ingest.reading import Progress
from zifamem.ingest.recording import Recorder
from zifamem.ingest.remembering import Notes
from zifamem.privacy.consent import refuse_if_paused
from zifamem.records.clock import Clock
from zifamem.records.errors import InvalidInputError
from zifamem.records.inputs import Ids, check_id
from zifamem.storage.ledgers import Ledgers
from zifamem.text.files import NotJsonError, read_json_values
from zifamem.transfer.chat_formats import LoggedChat, read_chats, top_items
from zifamem.transfer.chat_log import turns_of
from zifamem.transfer.export import FORMAT
from zifamem.transfer.file_errors import UnknownFormatError
from zifamem.transfer.mem0 import import_results, read_results

# Takes a document, its file's name and the user to import it as. Returns how many turns and memories it added.
ImportDocument = Callable[[dict[str, Any], str, str | None], tuple[int, int]]

_FORMATS = (
    "ZifaMem reads its own exports, ChatGPT's conversations.json, SillyTavern's chats, the results of Mem0's get_all, "
    "LangChain's messages_to_dict, the published ZifaMem SDK's store, and JSON logs of role and content."
)


@dataclass(frozen=True, slots=True)
class Imported:
    """What an import added. Both are 0 when the store already had everything."""

    turns: int
    memories: int


class Importer:
    def __init__(
        self,
        ledgers: Ledgers,
        recorder: Recorder,
        notes: Notes,
        clock: Clock,
        *,
        export: ImportDocument,
        sdk_store: ImportDocument,
    ) -> None:
        self._ledgers, self._recorder, self._notes, self._clock = ledgers, recorder, notes, clock
        self._export, self._sdk_store = export, sdk_store

    def import_file(
        self, path: str | os.PathLike[str], user: str | None, agent_id: str, progress: Progress
    ) -> Imported:
        try:
            return self._import(read_json_values(Path(path).expanduser()), str(path), user, agent_id, progress)
        except (UnknownFormatError, NotJsonError) as error:
            raise InvalidInputError(f"{error} {_FORMATS}") from None

    def _import(
        self, values: list[tuple[int, Any]], file: str, user: str | None, agent_id: str, progress: Progress
    ) -> Imported:
        whole = values[0][1] if len(values) == 1 and isinstance(values[0][1], dict) else {}
        if whole.get("format") == FORMAT:
            return Imported(*self._export(whole, file, user))
        if whole.keys() & {"memories", "turns"} and "messages" not in whole:
            return Imported(*self._sdk_store(whole, file, user))
        listed = next((whole[key] for key in ("results", "conversations") if isinstance(whole.get(key), list)), None)
        values = values if listed is None else [(1, listed)]
        items = list(top_items(values, file))
        if any(isinstance(item, dict) and "memory" in item and "content" not in item for _, item in items[:1]):
            results = read_results(items)
            user = _owner(file, user, (result.user_id for _, result in results))
            zone = self._zone((user, agent_id))
            return Imported(0, import_results(self._ledgers, self._notes, results, user, agent_id, zone, progress))
        chats = _spoken_chats(values, file, self._zone((user or "", agent_id)))
        named = (owner for chat in chats for owner in (chat.user, *(said.user for said in chat.said)))
        ids = _owner(file, user, named), agent_id
        return self._record(chats if user else _spoken_chats(values, file, self._zone(ids)), ids, progress)

    def _record(self, chats: list[LoggedChat], ids: Ids, progress: Progress) -> Imported:
        with self._ledgers.read(ids) as ledger:
            refuse_if_paused(ledger.pair)
            before = ledger.turns.count(), ledger.memories.count()
            turns = turns_of(self._clock, ledger, self._ledgers.store_id, chats)
        self._recorder.record(turns, progress)
        with self._ledgers.read(ids) as ledger:
            return Imported(ledger.turns.count() - before[0], ledger.memories.count() - before[1])

    def _zone(self, ids: Ids) -> tzinfo:
        with self._ledgers.read(ids) as ledger:
            return self._clock.zone(ledger.pair.timezone, self._clock.now())


def _spoken_chats(values: list[tuple[int, Any]], file: str, zone: tzinfo) -> list[LoggedChat]:
    if chats := [chat for chat in read_chats(values, file, zone) if chat.said]:
        return chats
    raise UnknownFormatError(f"{file} holds no message of a user's or an assistant's, and no memory.")


def _owner(file: str, given: str | None, named: Iterable[object]) -> str:
    users = {str(user) for user in named if user not in (None, "")}
    if len(users) > 1:
        raise UnknownFormatError(f"{file} mixes {len(users)} users' rows. Split it by user_id, and import each part.")
    if not (given or users):
        raise InvalidInputError(f"{file} doesn't say whose it is. Give a user_id.")
    return given or check_id(users.pop(), "user_id")
