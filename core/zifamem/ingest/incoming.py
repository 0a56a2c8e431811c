"""A turn on its way in: check what the caller gave, then add what the store knows of its surroundings."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4
from zoneinfo import ZoneInfo

from zifamem.privacy.consent import NO_LIMITS, Limits
from zifamem.records.clock import Clock
from zifamem.records.emotion import EmotionSignal
from zifamem.records.errors import InvalidInputError
from zifamem.records.inputs import (
    MAX_ID_CHARS,
    Id,
    Ids,
    check_emotion,
    check_id,
    check_json,
    check_pair,
    check_speaker,
    check_strings,
    check_text,
    check_zone,
)
from zifamem.records.turns import ConversationTurn, with_earlier
from zifamem.storage.ledger import Ledger


@dataclass(frozen=True, slots=True)
class NewTurn:
    turn: ConversationTurn  # with no id if the caller gave none, and its time in the zone it was given in
    emotion: EmotionSignal | None = None  # the app's own reading
    timezone: str | None = None
    overwrite: bool = False  # other words under the same id are an edit, not an error
    # Set from the store, so that reading the turn needs none.
    earlier: Sequence[ConversationTurn] = ()  # the few turns before it in its conversation, nearest first
    limits: Limits = NO_LIMITS

    @property
    def ids(self) -> Ids:
        return self.turn.user_id, self.turn.agent_id


def new_turn(
    clock: Clock,
    /,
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
    emotion = check_emotion(emotion)
    turn = ConversationTurn(
        *check_pair(user_id, agent_id),
        check_id(session_id, "session_id"),
        check_speaker(speaker),
        check_text(text),
        clock.time(at),
        check_json(metadata),
        "" if turn_id is None else check_id(turn_id, "turn_id"),
        None if name is None else check_text(name, "name", limit=MAX_ID_CHARS),
        used=tuple(dict.fromkeys(check_strings(used, "used"))),
    )
    return NewTurn(turn, emotion, None if timezone is None else check_zone(timezone), bool(overwrite))


def new_turns(clock: Clock, turns: Iterable[Mapping[str, Any]]) -> list[NewTurn]:
    if isinstance(turns, Mapping | str) or not isinstance(turns, Iterable):
        raise InvalidInputError("turns must be a list of dicts.")
    valid = []
    for place, fields in enumerate(turns):
        try:
            if not isinstance(fields, Mapping):
                raise InvalidInputError("Each turn must be a dict.")
            valid.append(new_turn(clock, **{str(key): value for key, value in fields.items()}))
        except InvalidInputError as error:
            raise InvalidInputError(f"turns[{place}]: {error}") from None
    return valid


def localised(clock: Clock, ledger: Ledger, new: NewTurn) -> ConversationTurn:
    """The turn with an id, its time in UTC, and the offset of where it was said."""
    at = new.turn.created_at
    local = at.astimezone(ZoneInfo(new.timezone) if new.timezone else clock.zone(ledger.pair.timezone, at))
    offset = int((local.replace(tzinfo=UTC) - local).total_seconds())
    return replace(new.turn, turn_id=new.turn.turn_id or uuid4().hex, created_at=at.astimezone(UTC), utc_offset=offset)


def in_context(turns: Sequence[ConversationTurn], limits: Limits = NO_LIMITS) -> Iterator[NewTurn]:
    """Stored turns, ready to be read again: each with those before it in its conversation, and its stored emotion."""
    return (NewTurn(turn, turn.emotion, earlier=before, limits=limits) for turn, before in with_earlier(turns))
