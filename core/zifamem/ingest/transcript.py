"""A session's framework messages, kept for exact replay and linked to the turns that memory learns from."""

import hashlib
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from uuid import uuid4

from zifamem.ingest.incoming import NewTurn, new_turn
from zifamem.ingest.recording import Recorder
from zifamem.privacy.redaction import GAP, reduced_to
from zifamem.privacy.transcripts import shown_texts, without_withdrawn
from zifamem.records.clock import Clock
from zifamem.records.inputs import (
    MAX_ID_CHARS,
    MAX_MESSAGE_CHARS,
    MAX_TEXT_CHARS,
    Ids,
    check_count,
    check_id,
    check_json,
    check_text,
)
from zifamem.records.turns import ConversationTurn, Message, Speaker
from zifamem.storage.ledger import Ledger
from zifamem.storage.ledgers import Ledgers
from zifamem.storage.work import Job
from zifamem.tracing import span

# A message, and the id of the turn that it is or becomes, if memory learns from it.
_Planned = tuple[Message, str | None]
_WITHHELD = "\0withheld"  # in place of a turn's id


def turn_id_of(session_id: str, message_id: str) -> str:
    """Message ids are only unique within a session."""
    joined = f"{session_id}:{message_id}"
    return joined if len(joined) <= MAX_ID_CHARS else hashlib.sha256(joined.encode()).hexdigest()


class Transcript:
    def __init__(
        self, ledgers: Ledgers, recorder: Recorder, clock: Clock, ids: Ids, session_id: str, timezone: str | None
    ) -> None:
        self._ledgers, self._recorder, self._clock = ledgers, recorder, clock
        self._ids, self._session, self._timezone = ids, session_id, timezone

    def read(self, *, limit: int | None = None, archived: bool | None = None) -> list[Message]:
        """The messages in order, less any withdrawn words; with `limit`, the last so many."""
        state = {} if archived is None else {"archived": archived}
        with self._ledgers.read(self._ids) as ledger:
            limit = None if limit is None else check_count(limit, "limit")
            return without_withdrawn(ledger, ledger.messages.find(session_id=self._session, limit=limit, **state))

    def shown(self, messages: Sequence[Message]) -> dict[int, str]:
        """For a chat that the framework keeps: by place, the messages that hold forgotten words, without those."""
        with self._ledgers.read(self._ids) as ledger:
            return shown_texts(ledger, self._session, messages)

    def append(self, messages: Sequence[Message], *, used: Sequence[str] = ()) -> None:
        """Add messages and learn from them, atomically. One whose id is already here is a repeat, or else an edit."""
        messages = [self._valid_message(message) for message in messages]
        with self._ledgers.read(self._ids) as ledger:
            dropped = self._dropped_turns(ledger)
        self._write([(message, self._turn_id(message, dropped)) for message in messages], used=used)

    def replace(self, messages: Sequence[Message]) -> None:
        """Make these the whole transcript.

        Only what was never said before is learned, and no memory is lost by a cut.
        """
        messages = [self._valid_message(message) for message in messages]
        with self._ledgers.read(self._ids) as ledger:
            stored = ledger.messages.find(session_id=self._session)
            shown = without_withdrawn(ledger, stored)
            turns = ledger.turns.find(session_id=self._session)
            erased = {text for text, _ in ledger.erased.among((message.text, "") for message in messages)}
        same = 0
        for *versions, message in zip(stored, shown, messages, strict=False):
            if not any(_is_same(version, message, message.text in erased) for version in versions):
                break
            same += 1
        if same == len(stored) > 0 and len(messages) - same <= 2:  # the next exchange, and so no replay
            erased.clear()
        # These come back as they were stored: what is handed in has lost words, or has some that must not be learned.
        carried = {
            (old.role, seen.text): old
            for old, seen in zip(stored[same:], shown[same:], strict=True)
            if old.fleeting_since or (old.speaker and GAP in seen.text)
        }
        linked = {message.turn for message in stored[:same]}
        said: dict[tuple[Speaker | None, str], deque[str]] = defaultdict(deque)
        for turn in turns:
            if turn.number not in linked:
                said[turn.speaker, turn.text].append(turn.turn_id)
        edited = _edited_turn(stored, messages, same, turns)
        planned: list[_Planned] = []
        for at, message in list(enumerate(messages))[same:]:
            if (message.role, message.text) in carried:
                planned.append((carried[message.role, message.text], None))
            elif known := said[message.speaker, message.text]:
                planned.append((message, known.popleft()))
            elif message.text in erased:
                planned.append((reduced_to(message, GAP), None))
            else:
                planned.append((message, edited if at == same and edited else self._turn_id(message, deque())))
        self._write(planned, remove=stored[same:], revive=[message for message in stored[:same] if message.archived])

    def observe(self, messages: Sequence[Message]) -> None:
        """Learn what is new at the end of a run of messages that the app keeps itself, and store no transcript."""
        spoken = [message for message in map(self._valid_message, messages) if message.speaker]
        if not spoken:
            return
        with self._ledgers.read(self._ids) as ledger:
            turn_ids = self._ids_by_content(ledger, spoken)
            known = len(spoken)
            while known and not (turn_ids[known - 1] is None or _holds(ledger, turn_ids[known - 1], spoken[known - 1])):
                known -= 1
        new = [
            self._turn(message, turn_id, ())
            for message, turn_id in zip(spoken[known:], turn_ids[known:], strict=True)
            if turn_id
        ]
        batch = self._recorder.prepare(new)
        if batch.is_known:
            return
        with self._ledgers.write(self._ids, wait_for_scrub=True) as ledger:
            for at, heard in enumerate(new):
                batch.store(ledger, at)
                if batch.withheld(at):  # it will be shown again, perhaps after the pause or block has ended
                    ledger.erased.mark((heard.turn.text, key) for key in (heard.turn.turn_id, _WITHHELD))

    def remove(self, messages: Sequence[Message] | None = None) -> None:
        """Take these messages, or all, out of the transcript. Their turns and memories stay."""
        with self._ledgers.write(self._ids, create=False) as ledger:
            found = ledger.messages.find(session_id=self._session) if messages is None else messages
            ledger.messages.delete([message.number for message in found])

    def archive(self, messages: Sequence[Message]) -> None:
        with self._ledgers.write(self._ids, create=False) as ledger:
            for message in ledger.messages.get([message.number for message in messages]):
                ledger.messages.save(replace(message, archived=True))

    def _valid_message(self, message: Message) -> Message:
        learned = message.speaker is not None and message.text.strip() not in ("", GAP)
        return replace(
            message,
            session_id=self._session,
            text=check_text(message.text, "A message", limit=MAX_TEXT_CHARS if learned else MAX_MESSAGE_CHARS),
            payload=check_json(message.payload, "A message", limit=MAX_MESSAGE_CHARS),
            message_id=message.message_id and check_id(message.message_id, "A message's id"),
            name=message.name and check_text(message.name, "A message's name", limit=MAX_ID_CHARS),
            speaker=message.speaker if learned else None,
            turn=None,
            fleeting_since=None,
        )

    def _ids_by_content(self, ledger: Ledger, spoken: Sequence[Message]) -> list[str | None]:
        """Ids that come out the same whenever a message is seen again. None is for one that was erased."""

        def by_content(before: str, message: Message) -> str:
            return turn_id_of(
                self._session,
                hashlib.sha256(f"{self._ledgers.store_id}\0{before}\0{message.text}".encode()).hexdigest()[:24],
            )

        # What came before the first message is out of sight, so it is looked up by its words.
        first = ledger.turns.last(session_id=self._session, speaker=spoken[0].speaker, text=spoken[0].text)
        erased = not first and ledger.erased.among((spoken[0].text, key) for key in ("", _WITHHELD))
        turn_ids = [None if erased else first.turn_id if first else by_content("", spoken[0])]
        for before, message in pairwise(spoken):
            answers = before.speaker is Speaker.USER and message.speaker is Speaker.AGENT
            answered = turn_ids[-1]
            turn_ids.append(
                (answered and turn_id_of(answered, "reply")) if answers else by_content(before.text, message)
            )
        gone = ledger.erased.among((message.text, key) for message, key in zip(spoken, turn_ids, strict=True) if key)
        lost = {key for text, key in gone if not ledger.turns.last(turn_id=key)}
        lost |= {key for message, key in zip(spoken, turn_ids, strict=True) if key and GAP in message.text}
        lost |= {turn_id_of(key, "reply") for key in lost}
        return [None if key in lost else key for key in turn_ids]

    def _dropped_turns(self, ledger: Ledger) -> deque[ConversationTurn]:
        """Turns whose messages were cut from the end of the transcript, as an app does before it regenerates."""
        last = ledger.messages.last(session_id=self._session)
        later = ledger.turns.after(last.turn, limit=2, session_id=self._session) if last and last.turn else []
        return deque(turn for turn in later if turn.turn_id.startswith(f"{self._session}:"))

    def _turn_id(self, message: Message, dropped: deque[ConversationTurn]) -> str | None:
        if message.speaker is None:
            return None
        if (
            dropped
            and dropped[0].speaker is message.speaker
            and (message.speaker is Speaker.AGENT or dropped[0].text == message.text)
        ):
            return dropped.popleft().turn_id
        dropped.clear()
        return turn_id_of(self._session, message.message_id or uuid4().hex)

    def _write(
        self,
        planned: Sequence[_Planned],
        *,
        used: Sequence[str] = (),
        remove: Sequence[Message] = (),
        revive: Sequence[Message] = (),
    ) -> None:
        with span("record") as counts:
            counts["messages"] = len(planned)
            learned = [(at, message, turn_id) for at, (message, turn_id) in enumerate(planned) if turn_id]
            batch = self._recorder.prepare(
                [
                    self._turn(message, turn_id, used if at == len(planned) - 1 else ())
                    for at, message, turn_id in learned
                ],
            )
            in_batch = {at: place for place, (at, _, _) in enumerate(learned)}
            with self._ledgers.write(self._ids, wait_for_scrub=True) as ledger:
                ledger.messages.delete([message.number for message in remove])
                for message in ledger.messages.get([message.number for message in revive]):
                    ledger.messages.save(replace(message, archived=False))
                for at, (message, _) in enumerate(planned):
                    turn = batch.store(ledger, in_batch[at]) if at in in_batch else None
                    withheld = turn is not None and batch.withheld(in_batch[at])
                    if withheld or (message.role not in ("user", "system") and _answers_withheld(ledger, message)):
                        message = replace(message, fleeting_since=self._clock.now())
                        ledger.request(Job.CLOSE)
                    _put(ledger, message, turn)

    def _turn(self, message: Message, turn_id: str, used: Sequence[str]) -> NewTurn:
        user_id, agent_id = self._ids
        return new_turn(
            self._clock,
            user_id=user_id,
            agent_id=agent_id,
            session_id=self._session,
            speaker=message.speaker,
            text=message.text,
            name=message.name,
            turn_id=turn_id,
            used=used if message.speaker is Speaker.AGENT else (),
            timezone=self._timezone,
            overwrite=True,
        )


def _answers_withheld(ledger: Ledger, message: Message) -> bool:
    if ledger.pair.paused:
        return True
    asked = ledger.messages.last(session_id=message.session_id, role="user") if ledger.messages.any_fleeting() else None
    return bool(asked and asked.fleeting_since)


def _put(ledger: Ledger, message: Message, turn: ConversationTurn | None) -> None:
    old = message.message_id and ledger.messages.last(session_id=message.session_id, message_id=message.message_id)
    erased = turn is not None and turn.redacted and not message.fleeting_since
    if old and ((old.redacted and (erased or turn is None)) or (old.fleeting_since and old.text == message.text)):
        return
    if turn:
        message = replace(reduced_to(message, turn.text) if erased else message, turn=turn.number or None)
    if old:
        ledger.messages.save(replace(message, number=old.number, archived=old.archived))
    else:
        ledger.messages.add(message)


def _holds(ledger: Ledger, turn_id: str | None, message: Message) -> bool:
    turn = ledger.turns.last(turn_id=turn_id)
    return turn is not None and (turn.redacted or turn.text == message.text)


def _is_same(stored: Message, message: Message, erased: bool) -> bool:
    if stored.role != message.role:
        return False
    return (stored.redacted and erased) or (
        stored.text == message.text and (bool(stored.text) or stored.payload == message.payload)
    )


def _edited_turn(
    stored: Sequence[Message], messages: Sequence[Message], at: int, turns: Sequence[ConversationTurn]
) -> str | None:
    """The turn that the first differing message rewrites. It is an edit only if what surrounds it is the same chat."""
    if (
        at >= min(len(stored), len(messages))
        or stored[at].speaker is None
        or stored[at].speaker is not messages[at].speaker
    ):
        return None
    if any(message.text == stored[at].text for message in messages[at:]):
        return None
    followed = at + 1 < min(len(stored), len(messages)) and stored[at + 1].text == messages[at + 1].text
    if followed or any(message.speaker for message in stored[:at]):
        return next((turn.turn_id for turn in turns if turn.number == stored[at].turn), None)
    return None
