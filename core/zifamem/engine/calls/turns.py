"""Calls that record, list and edit turns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from zifamem.consolidation.reconcile import remove_turns
from zifamem.engine.calls.base import Calls, in_thread
from zifamem.engine.forgetting import SCRUB
from zifamem.engine.learning import rewrite_turn
from zifamem.engine.reading import Incoming, read_turns
from zifamem.engine.recording import NewTurn, new_turn, record
from zifamem.engine.transcript import Transcript
from zifamem.records.emotion import EmotionSignal
from zifamem.records.errors import InvalidInputError
from zifamem.records.inputs import MISSING, Id, check_count, check_id, check_json, check_pair, check_text, check_zone
from zifamem.records.turns import ConversationTurn
from zifamem.storage.ledger import update_user


class TurnCalls(Calls):
    def record_turn(
        self,
        *,
        user_id: Id = MISSING,
        agent_id: Id = "default",
        session_id: Id,
        speaker: str,
        text: str,
        name: str | None = None,
        at: datetime | None = None,
        turn_id: Id | None = None,
        used: Sequence[str] = (),
        metadata: dict[str, Any] | None = None,
        emotion: EmotionSignal | None = None,
        timezone: str | None = None,
        overwrite: bool = False,
    ) -> ConversationTurn:
        """Store one message and learn from it. Once this returns, any process can recall it.

        `speaker` is "user", "agent" or "other". The same `turn_id` and text twice make one turn; other text under
        that id is an error, or with `overwrite` an edit. `used` takes the `memory_ids` of the context that a reply was
        written with. `emotion` replaces our own reading of the turn.
        """
        turn = new_turn(
            self._runtime,
            user_id=user_id,
            agent_id=agent_id,
            session_id=session_id,
            speaker=speaker,
            text=text,
            name=name,
            at=at,
            turn_id=turn_id,
            used=used,
            metadata=metadata,
            emotion=emotion,
            timezone=timezone,
            overwrite=overwrite,
        )
        return record(self._runtime, [turn])[0]

    def record_turns(self, turns: Iterable[Mapping[str, Any]]) -> list[ConversationTurn]:
        """Store many turns, each a dict of `record_turn`'s arguments: all of them, or none."""
        if isinstance(turns, Mapping | str) or not isinstance(turns, Iterable):
            raise InvalidInputError("turns must be a list of dicts.")
        checked = []
        for place, fields in enumerate(turns):
            try:
                if not isinstance(fields, Mapping):
                    raise InvalidInputError("Each turn must be a dict.")
                checked.append(new_turn(self._runtime, **{str(key): value for key, value in fields.items()}))
            except InvalidInputError as error:
                raise InvalidInputError(f"turns[{place}]: {error}") from None
        return record(self._runtime, checked)

    def list_turns(
        self, *, user_id: Id = MISSING, agent_id: Id = "default", session_id: Id | None = None, limit: int | None = None
    ) -> list[ConversationTurn]:
        """Turns as they were said, in arrival order; with `limit`, the last so many."""
        session = {} if session_id is None else {"session_id": check_id(session_id, "session_id")}
        with self._runtime.read(check_pair(user_id, agent_id)) as ledger:
            return ledger.turns.find(limit=None if limit is None else check_count(limit, "limit"), **session)

    def replace_turn(
        self,
        *,
        user_id: Id = MISSING,
        agent_id: Id = "default",
        turn_id: Id,
        text: str,
        metadata: dict[str, Any] | None = None,
    ) -> ConversationTurn:
        """Edit a turn, or swap in a regenerated reply. What was learned from the old words goes."""
        with self._runtime.read(check_pair(user_id, agent_id)) as ledger:
            old = ledger.turns.last(turn_id=check_id(turn_id, "turn_id"))
        if old is None:
            raise InvalidInputError(f"This user and agent have no turn {str(turn_id)!r}.")
        edited = replace(
            old, text=check_text(text), metadata=old.metadata if metadata is None else check_json(metadata)
        )
        return record(self._runtime, [NewTurn(replace(edited, redacted=False), overwrite=True)])[0]

    def delete_turn(self, *, user_id: Id = MISSING, agent_id: Id = "default", turn_id: Id) -> bool:
        """Remove a turn as if it had never been said. Returns False if there is none with this id."""
        with self._runtime.write(check_pair(user_id, agent_id), create=False) as ledger:
            turns = ledger.turns.find(turn_id=check_id(turn_id, "turn_id"))
            remove_turns(ledger, turns)
            if turns:
                ledger.request(SCRUB, self._runtime.now())
        return bool(turns)

    def mark_story(self, *, user_id: Id = MISSING, agent_id: Id = "default", session_id: Id) -> None:
        """Treat a whole session as role-play, including what it already holds."""
        runtime, ids, session = self._runtime, check_pair(user_id, agent_id), check_id(session_id, "session_id")
        with runtime.write(ids) as ledger:
            ledger.conversations.mark_story(session)
            said = ledger.turns.find(session_id=session)
            blocked = runtime.blocked(ledger.pair)
        real = [
            Incoming(turn, before, blocked, turn.emotion)
            for before, turn in zip([None, *said], said, strict=False)
            if not turn.story
        ]
        readings = read_turns(runtime, real)
        with runtime.write(ids) as ledger:
            for reading in readings:
                for old in ledger.turns.get([reading.turn.number]):
                    if old.text == reading.turn.text and not old.withdrawal_id:
                        rewrite_turn(runtime, ledger, replace(old, story=True), reading)

    def set_timezone(self, *, user_id: Id = MISSING, timezone: str) -> None:
        """The zone in which this user's "tomorrow" is read, such as "Europe/Lisbon"."""
        with self._runtime.database.transaction(write=True) as connection:
            update_user(connection, check_id(user_id, "user_id"), timezone=check_zone(timezone))

    def transcript(
        self, *, user_id: Id = MISSING, agent_id: Id = "default", session_id: Id, timezone: str | None = None
    ) -> Transcript:
        """A session's framework messages, for writing a wrapper."""
        zone = None if timezone is None else check_zone(timezone)
        return Transcript(self._runtime, check_pair(user_id, agent_id), check_id(session_id, "session_id"), zone)

    arecord_turn = in_thread(record_turn)
    arecord_turns = in_thread(record_turns)
    alist_turns = in_thread(list_turns)
    areplace_turn = in_thread(replace_turn)
    adelete_turn = in_thread(delete_turn)
    amark_story = in_thread(mark_story)
    aset_timezone = in_thread(set_timezone)
