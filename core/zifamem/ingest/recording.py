"""Record turns: look at their surroundings, read them with no lock held, then store them all in one transaction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from itertools import pairwise, takewhile
from typing import Any

from zifamem.ingest.incoming import NewTurn, in_context, localised
from zifamem.ingest.learning import Learner
from zifamem.ingest.reading import Progress, Reader, Reading, unwatched
from zifamem.privacy.consent import Gate, Limits
from zifamem.privacy.redaction import GAP
from zifamem.privacy.requests import note_unheard
from zifamem.records.clock import Clock
from zifamem.records.errors import InvalidInputError
from zifamem.records.inputs import Ids
from zifamem.records.turns import LEAD_IN_TURNS, ConversationTurn, Speaker
from zifamem.storage.ledger import Ledger, update_user
from zifamem.storage.ledgers import Ledgers
from zifamem.storage.rows import Pair
from zifamem.tracing import span

Defer = Callable[[Pair], None]


class Recorder:
    def __init__(
        self,
        ledgers: Ledgers,
        reader: Reader,
        learner: Learner,
        gate: Gate,
        clock: Clock,
        idle_gap: timedelta,
        defer: Defer | None,
    ) -> None:
        """With `defer`, a lone reply is only skimmed, and it is told of the pair that then has one to read."""
        self._ledgers, self._reader, self._learner, self._gate = ledgers, reader, learner, gate
        self._clock, self._idle_gap, self._defer = clock, idle_gap, defer

    def record(self, turns: Sequence[NewTurn], progress: Progress = unwatched) -> list[ConversationTurn]:
        with span("record") as counts:
            counts["turns"] = len(turns)
            batch = self.prepare(turns, progress)
            if batch.is_known:
                return batch.known()
            # A turn can ask for something to be erased.
            with self._ledgers.write_many([new.ids for new in turns], wait_for_scrub=True) as ledgers:
                return [batch.store(ledgers[new.ids], at) for at, new in enumerate(turns)]

    def prepare(self, turns: Sequence[NewTurn], progress: Progress = unwatched) -> "Batch":
        """All the slow work, for a caller that stores the turns in a transaction of its own."""
        survey = _Survey()
        by_pair: dict[Ids, dict[int, NewTurn]] = {}
        for at, new in enumerate(turns):
            by_pair.setdefault(new.ids, {})[at] = new
        for ids, theirs in by_pair.items():
            with self._ledgers.read(ids) as ledger:
                self._survey(ledger, theirs, survey)
        unread = list(survey.unread.values())
        skimmed = self._defer and len(unread) == 1 and self._reader.skim(unread[0])
        readings = dict(zip(survey.unread, [skimmed] if skimmed else self._reader.read(unread, progress), strict=True))
        return Batch(self._reader, self._learner, self._gate, self._defer, turns, survey, readings)

    def edit(self, ids: Ids, turn_id: str, text: str, metadata: dict[str, Any] | None) -> ConversationTurn:
        with self._ledgers.read(ids) as ledger:
            old = ledger.turns.last(turn_id=turn_id)
        if old is None:
            raise InvalidInputError(f"This user and agent have no turn {turn_id!r}.")
        edited = replace(old, text=text, metadata=old.metadata if metadata is None else metadata, redacted=False)
        return self.record([NewTurn(edited, overwrite=True)])[0]

    def mark_story(self, ids: Ids, session_id: str) -> None:
        """What the session already holds is read again, as role-play."""
        with self._ledgers.write(ids) as ledger:
            ledger.conversations.mark_story(session_id)
            said = ledger.turns.find(session_id=session_id)
            real = [new for new in in_context(said) if not new.turn.story]
        readings = self._reader.read(real)
        with self._ledgers.write(ids) as ledger:
            for reading in readings:
                for old in ledger.turns.get([reading.turn.number]):
                    if old.text == reading.turn.text and not old.withdrawal_id:
                        self._learner.rewrite_turn(ledger, replace(old, story=True), reading)

    def _survey(self, ledger: Ledger, turns: dict[int, NewTurn], survey: "_Survey") -> None:
        erased = ledger.erased.among((new.turn.text, new.turn.turn_id) for new in turns.values() if new.turn.turn_id)
        latest: dict[str, list[ConversationTurn]] = {}  # each session's last few turns, nearest first
        limits = self._gate.limits(ledger.pair)
        for at, new in turns.items():
            turn = localised(self._clock, ledger, new)
            if turn.session_id not in latest:
                latest[turn.session_id] = ledger.turns.find(session_id=turn.session_id, limit=LEAD_IN_TURNS)[::-1]
                survey.previous[new.ids, turn.session_id] = next(iter(latest[turn.session_id]), None)
            old = ledger.turns.last(turn_id=turn.turn_id) if new.turn.turn_id else None
            if (new.turn.text, new.turn.turn_id) in erased:
                survey.known[at] = old or replace(turn, text=GAP, redacted=True)
            elif old and _is_same(old, new):
                survey.known[at] = old
            else:
                before = ledger.turns.before(old, limit=LEAD_IN_TURNS) if old else latest[turn.session_id]
                turn = replace(turn, created_at=old.created_at, utc_offset=old.utc_offset) if old else turn
                survey.unread[at] = replace(new, turn=turn, earlier=self._leading_up(turn, before), limits=limits)
                if not old:
                    latest[turn.session_id] = [turn, *before][:LEAD_IN_TURNS]

    def _leading_up(self, turn: ConversationTurn, before: list[ConversationTurn]) -> list[ConversationTurn]:
        """Those since the last long silence, and a question of the agent's however long it has waited."""
        times = [turn.created_at, *(said.created_at for said in before)]
        unbroken = list(takewhile(lambda pair: abs(pair[0] - pair[1]) <= self._idle_gap, pairwise(times)))
        return before[: len(unbroken)] or [said for said in before[:1] if said.speaker is Speaker.AGENT]


@dataclass(frozen=True, slots=True)
class _Survey:
    """What the store says of a batch's turns, by their place in it."""

    known: dict[int, ConversationTurn] = field(default_factory=dict)  # already stored, or not to be
    unread: dict[int, NewTurn] = field(default_factory=dict)
    previous: dict[tuple[Ids, str], ConversationTurn | None] = field(default_factory=dict)  # each session's last turn


class Batch:
    """Turns that have been read, and can now be stored one by one in the caller's transaction."""

    def __init__(
        self,
        reader: Reader,
        learner: Learner,
        gate: Gate,
        defer: Defer | None,
        turns: Sequence[NewTurn],
        survey: _Survey,
        readings: dict[int, Reading],
    ) -> None:
        self._reader, self._learner, self._gate, self._turns, self._readings = reader, learner, gate, turns, readings
        self._known, self._unread, self._previous = survey.known, survey.unread, survey.previous
        self._defer = defer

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
        if (limits := self._gate.limits(ledger.pair)) != self._unread[at].limits:  # changed since it was read
            reading = self._readings[at] = self._reader.read_one(replace(self._unread[at], limits=limits))
        if reading.dropped:
            note_unheard(ledger, reading.turn)
            return reading.turn
        if new.turn.turn_id and (old := ledger.turns.last(turn_id=new.turn.turn_id)):
            return old if _is_same(old, new) else self._learner.rewrite_turn(ledger, old, reading)
        key = (new.ids, new.turn.session_id)
        self._previous[key] = turn = self._learner.store_turn(ledger, reading, self._previous[key])
        if not (self._defer and reading.later) or turn.redacted:
            return turn
        self._defer(ledger.pair)
        return replace(turn, emotion=reading.later)

    def limits(self, ledger: Ledger) -> Limits:
        return self._gate.limits(ledger.pair)

    def knows(self, at: int) -> bool:
        return at in self._known

    def withheld(self, at: int) -> bool:
        """Whether some of the turn's words were paused, blocked or secret. Ask after storing it."""
        return at in self._readings and self._readings[at].withheld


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
