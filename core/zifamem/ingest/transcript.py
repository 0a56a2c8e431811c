"""A session's framework messages, kept for exact replay and linked to the turns that memory learns from."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from uuid import uuid4

from zifamem.ingest.listening import Listener, turn_id_of
from zifamem.ingest.outside_chats import hear, observe, record_reply
from zifamem.privacy.consent import Limits
from zifamem.privacy.redaction import GAP, reduced_to
from zifamem.privacy.transcripts import shown_texts, without_withdrawn
from zifamem.records.inputs import (
    check_count,
)
from zifamem.records.turns import ConversationTurn, Message, Speaker
from zifamem.storage.ledger import Ledger
from zifamem.storage.work import Job
from zifamem.tracing import span

# A message, and the id of the turn that it is or becomes, if memory learns from it.
_Planned = tuple[Message, str | None]


class Transcript:
    def __init__(self, listener: Listener) -> None:
        self._listener, self._ledgers = listener, listener.ledgers
        self._ids, self._session = listener.ids, listener.session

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
        messages = self._listener.checked(messages)
        with self._ledgers.read(self._ids) as ledger:
            dropped = self._dropped_turns(ledger)
            planned = [(message, self._turn_id(ledger, message, dropped)) for message in messages]
        self._write(planned, used=used)

    def replace(self, messages: Sequence[Message]) -> None:
        """Make these the whole transcript.

        Only what was never said before is learned, and no memory is lost by a cut.
        """
        messages = self._listener.checked(messages)
        with self._ledgers.read(self._ids) as ledger:
            stored = ledger.messages.find(session_id=self._session)
            same, planned = self._plan_replacement(ledger, stored, messages)
        self._write(planned, remove=stored[same:], revive=[message for message in stored[:same] if message.archived])

    def observe(self, messages: Sequence[Message]) -> None:
        """Learn what is new at the end of a run of messages that the app keeps itself, and store no transcript."""
        observe(self._listener, messages)

    def hear(self, messages: Sequence[Message], was_rewound: Callable[[], bool] = bool) -> ConversationTurn | None:
        """Like `observe`, for a wrapper that also sees each reply and passes it to `reply`. Returns what it answers."""
        return hear(self._listener, messages, was_rewound)

    def reply(self, message: Message, *, to: ConversationTurn | None, used: Sequence[str] = ()) -> None:
        record_reply(self._listener, message, to, used)

    def remove(self, messages: Sequence[Message] | None = None) -> None:
        """Take these messages, or all, out of the transcript. Their turns and memories stay."""
        with self._ledgers.write(self._ids, create=False) as ledger:
            found = ledger.messages.find(session_id=self._session) if messages is None else messages
            ledger.messages.delete([message.number for message in found])

    def archive(self, messages: Sequence[Message]) -> None:
        with self._ledgers.write(self._ids, create=False) as ledger:
            for message in ledger.messages.get([message.number for message in messages]):
                ledger.messages.save(replace(message, archived=True))

    def _plan_replacement(
        self, ledger: Ledger, stored: Sequence[Message], messages: Sequence[Message]
    ) -> tuple[int, list[_Planned]]:
        """How many messages stay as they are, and what is to follow them."""
        shown, turns = without_withdrawn(ledger, stored), ledger.turns.find(session_id=self._session)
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
        if edited and edited.speaker is not Speaker.AGENT and not self._listener.is_same_chat(ledger, edited):
            edited = None
        planned: list[_Planned] = []
        for at, message in list(enumerate(messages))[same:]:
            if (message.role, message.text) in carried:
                planned.append((carried[message.role, message.text], None))
            elif known := said[message.speaker, message.text]:
                planned.append((message, known.popleft()))
            elif message.text in erased:
                planned.append((reduced_to(message, GAP), None))
            else:
                planned.append(
                    (message, edited.turn_id if at == same and edited else self._turn_id(ledger, message, deque()))
                )
        return same, planned

    def _dropped_turns(self, ledger: Ledger) -> deque[ConversationTurn]:
        """Turns whose messages were cut from the end of the transcript, as an app does before it regenerates."""
        last = ledger.messages.last(session_id=self._session)
        later = ledger.turns.after(last.turn, limit=2, session_id=self._session) if last and last.turn else []
        return deque(turn for turn in later if turn.turn_id.startswith(f"{self._session}:"))

    def _turn_id(self, ledger: Ledger, message: Message, dropped: deque[ConversationTurn]) -> str | None:
        if message.speaker is None:
            return None
        if (
            dropped
            and dropped[0].speaker is message.speaker
            and (message.speaker is Speaker.AGENT or dropped[0].text == message.text)
        ):
            return dropped.popleft().turn_id
        dropped.clear()
        turn_id = turn_id_of(self._session, message.message_id or uuid4().hex)
        if not message.message_id or not (taken := ledger.turns.last(turn_id=turn_id)):
            return turn_id
        # Only a message that is still in the transcript can be edited. After a clear, an app's ids may restart.
        old = ledger.messages.last(session_id=self._session, message_id=message.message_id)
        if old and old.speaker is message.speaker:
            return next((turn.turn_id for turn in ledger.turns.get([old.turn or 0])), turn_id)
        repeats = (taken.speaker, taken.text) == (message.speaker, message.text) or ledger.erased.holds(
            message.text, turn_id
        )
        return turn_id if repeats else self._listener.id_by_content(turn_id, message.text)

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
            batch = self._listener.recorder.prepare(
                [
                    self._listener.turn(message, turn_id, used if at == len(planned) - 1 else ())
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
                    if withheld or _shares_its_fate(ledger, message, batch.limits(ledger)):
                        message = replace(message, fleeting_since=self._listener.clock.now())
                        ledger.request(Job.CLOSE)
                    _put(ledger, message, turn)


def _shares_its_fate(ledger: Ledger, message: Message, limits: Limits) -> bool:
    """Whether a message is part of an exchange with paused or blocked words, or was never screened for any."""
    if message.role == "system" or limits.paused:
        return message.role != "system"
    if message.role == "user":
        return bool(limits.blocked) and message.speaker is None and message.text not in ("", GAP)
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


def _is_same(stored: Message, message: Message, erased: bool) -> bool:
    if stored.role != message.role:
        return False
    return (stored.redacted and erased) or (
        stored.text == message.text and (bool(stored.text) or stored.payload == message.payload)
    )


def _edited_turn(
    stored: Sequence[Message], messages: Sequence[Message], at: int, turns: Sequence[ConversationTurn]
) -> ConversationTurn | None:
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
        return next((turn for turn in turns if turn.number == stored[at].turn), None)
    return None
