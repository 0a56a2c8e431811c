"""Record a batch of turns: check them, read them, then store them all in one transaction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4
from zoneinfo import ZoneInfo

from zifamem.consolidation.redaction import GAP
from zifamem.engine.forgetting import erasing, replay_mark
from zifamem.engine.learning import rewrite_turn, store_turn
from zifamem.engine.reading import Incoming, read_turns
from zifamem.engine.runtime import Ids, Runtime
from zifamem.engine.tracing import span
from zifamem.records.emotion import EmotionSignal
from zifamem.records.errors import InvalidInputError
from zifamem.records.inputs import (
    MAX_ID_CHARS,
    Id,
    check_id,
    check_json,
    check_pair,
    check_speaker,
    check_strings,
    check_text,
    check_zone,
)
from zifamem.records.turns import ConversationTurn
from zifamem.storage.ledger import Ledger, erased_marks, update_user


@dataclass(frozen=True, slots=True)
class NewTurn:
    turn: ConversationTurn  # with no id if the caller gave none, and its time in the zone it was given in
    emotion: EmotionSignal | None = None
    timezone: str | None = None
    overwrite: bool = False  # other words under the same id are an edit, not an error

    @property
    def ids(self) -> Ids:
        return self.turn.user_id, self.turn.agent_id


def new_turn(
    runtime: Runtime,
    *,
    user_id: Id | None = None,
    agent_id: Id = "default",
    session_id: Id | None = None,
    speaker: str | None = None,
    text: str | None = None,
    name: str | None = None,
    at: datetime | None = None,
    turn_id: Id | None = None,
    used: Sequence[str] = (),
    metadata: dict[str, Any] | None = None,
    emotion: EmotionSignal | None = None,
    timezone: str | None = None,
    overwrite: bool = False,
    **unknown: Any,
) -> NewTurn:
    if unknown:
        valid = ", ".join(new_turn.__kwdefaults__ or ())
        raise InvalidInputError(f"Unknown field: {min(unknown)}. Valid ones: {valid}.")
    if emotion is not None and not isinstance(emotion, EmotionSignal):
        raise InvalidInputError("emotion must be an EmotionSignal.")
    turn = ConversationTurn(
        *check_pair(user_id, agent_id),
        check_id(session_id, "session_id"),
        check_speaker(speaker),
        check_text(text),
        runtime.time(at),
        check_json(metadata),
        "" if turn_id is None else check_id(turn_id, "turn_id"),
        None if name is None else check_text(name, "name", limit=MAX_ID_CHARS),
        used=tuple(dict.fromkeys(check_strings(used, "used"))),
    )
    return NewTurn(turn, emotion, None if timezone is None else check_zone(timezone), bool(overwrite))


class Batch:
    """Turns that have been read, and can now be stored one by one in the caller's transaction."""

    def __init__(self, runtime: Runtime, turns: Sequence[NewTurn]) -> None:
        self._runtime, self._turns = runtime, turns
        self._previous: dict[tuple[Ids, str], ConversationTurn | None] = {}
        self._incoming: dict[int, Incoming] = {}
        self._known: dict[int, ConversationTurn] = {}
        by_pair: dict[Ids, list[int]] = {}
        for at, new in enumerate(turns):
            by_pair.setdefault(new.ids, []).append(at)
        for ids, places in by_pair.items():
            with runtime.read(ids) as ledger:
                self._survey(ledger, places)
        self._readings = dict(zip(self._incoming, read_turns(runtime, list(self._incoming.values())), strict=True))

    @property
    def is_known(self) -> bool:
        """Whether the store already holds every turn, so that there is nothing to write."""
        return not self._readings

    def known(self) -> list[ConversationTurn]:
        return [self._known[at] for at in range(len(self._turns))]

    def store(self, ledger: Ledger, at: int) -> ConversationTurn:
        if at in self._known:
            return self._known[at]
        new, reading = self._turns[at], self._readings[at]
        if new.timezone and new.timezone != ledger.pair.timezone:
            update_user(ledger.pair.connection, ledger.pair.user_id, timezone=new.timezone)
            ledger.pair.timezone = new.timezone
        if ledger.pair.paused:
            return reading.turn
        if new.turn.turn_id and (old := ledger.turns.last(turn_id=new.turn.turn_id)):
            return old if _is_same(old, new) else rewrite_turn(self._runtime, ledger, old, reading)
        key = (new.ids, new.turn.session_id)
        self._previous[key] = turn = store_turn(self._runtime, ledger, reading, self._previous[key])
        return turn

    def knows(self, at: int) -> bool:
        return at in self._known

    def was_erased(self, at: int, stored: ConversationTurn) -> bool:
        """Whether the turn's words were erased, as against cut short by a blocked category."""
        return stored.redacted and (at in self._known or stored.text != self._readings[at].turn.text)

    def _survey(self, ledger: Ledger, places: list[int]) -> None:
        runtime, pair = self._runtime, ledger.pair
        marks = {
            at: replay_mark(runtime, new.ids, new.turn.text, new.turn.turn_id)
            for at in places
            if (new := self._turns[at]).turn.turn_id
        }
        erased = erased_marks(pair.connection, marks.values())
        latest: dict[str, ConversationTurn | None] = {}
        for at in places:
            new = self._turns[at]
            turn = _localised(runtime, ledger, new)
            if turn.session_id not in latest:
                latest[turn.session_id] = self._previous[new.ids, turn.session_id] = ledger.turns.last(
                    session_id=turn.session_id
                )
            old = ledger.turns.last(turn_id=turn.turn_id) if new.turn.turn_id else None
            if marks.get(at) in erased:
                self._known[at] = old or replace(turn, text=GAP, redacted=True)
            elif old and _is_same(old, new):
                self._known[at] = old
            elif pair.paused:
                self._known[at] = turn
            else:
                previous = next(iter(ledger.turns.before(old)), None) if old else latest[turn.session_id]
                turn = replace(turn, created_at=old.created_at, utc_offset=old.utc_offset) if old else turn
                blocked = runtime.blocked(pair)
                self._incoming[at] = Incoming(turn, previous, blocked, new.emotion)
                if not old:
                    latest[turn.session_id] = turn


def record(runtime: Runtime, turns: Sequence[NewTurn]) -> list[ConversationTurn]:
    with span("record") as counts:
        counts["turns"] = len(turns)
        batch = Batch(runtime, turns)
        if batch.is_known:
            return batch.known()
        with erasing(runtime, [new.ids for new in turns], create=True) as ledgers:
            return [batch.store(ledgers[new.ids], at) for at, new in enumerate(turns)]


def _localised(runtime: Runtime, ledger: Ledger, new: NewTurn) -> ConversationTurn:
    at = new.turn.created_at
    local = at.astimezone(ZoneInfo(new.timezone) if new.timezone else runtime.zone(ledger.pair, at))
    offset = int((local.replace(tzinfo=UTC) - local).total_seconds())
    return replace(new.turn, turn_id=new.turn.turn_id or uuid4().hex, created_at=at.astimezone(UTC), utc_offset=offset)


def _is_same(old: ConversationTurn, new: NewTurn) -> bool:
    """Whether the turn is already stored. Raises if its id is taken by another."""
    same_place = (old.session_id, old.speaker) == (new.turn.session_id, new.turn.speaker)
    unchanged = old.text == new.turn.text and (not new.overwrite or new.turn.metadata in ({}, old.metadata))
    if same_place and (unchanged or (old.redacted and not new.overwrite)):
        return True
    if same_place and new.overwrite:
        return False
    raise InvalidInputError(
        f"turn_id {old.turn_id!r} is already used by another turn. To edit that one, call replace_turn."
    )
