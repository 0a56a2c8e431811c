"""How one session's framework messages become turns: whose words they are, and under which ids."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from zifamem.ingest.incoming import NewTurn, new_turn
from zifamem.ingest.recording import Recorder
from zifamem.privacy.redaction import GAP
from zifamem.records.clock import Clock
from zifamem.records.inputs import (
    MAX_ID_CHARS,
    MAX_MESSAGE_CHARS,
    MAX_TEXT_CHARS,
    Ids,
    check_id,
    check_json,
    check_text,
)
from zifamem.records.turns import ConversationTurn, Message, Speaker
from zifamem.storage.ledger import Ledger
from zifamem.storage.ledgers import Ledgers

NO_SESSION = "default"  # the session of every chat that the app gives no id, so it proves nothing about any two


def turn_id_of(session_id: str, message_id: str) -> str:
    """Message ids are only unique within a session."""
    joined = f"{session_id}:{message_id}"
    return joined if len(joined) <= MAX_ID_CHARS else hashlib.sha256(joined.encode()).hexdigest()


@dataclass(frozen=True, slots=True)
class Listener:
    ledgers: Ledgers
    recorder: Recorder
    clock: Clock
    idle_gap: timedelta
    ids: Ids
    session: str
    timezone: str | None = None
    user_name: str | None = None
    story: bool = False
    learns: bool = True

    def checked(self, messages: Sequence[Message]) -> list[Message]:
        """Valid, with a speaker only if memory learns from it, and with any second human as someone else."""
        messages = [self._valid(message) for message in messages]
        names = [message.name for message in messages if message.speaker is Speaker.USER and message.name]
        if not names:
            return messages
        user = (self.user_name or self._first_name() or names[0]).casefold()
        return [
            replace(message, speaker=Speaker.OTHER)
            if message.speaker is Speaker.USER and message.name and message.name.casefold() != user
            else message
            for message in messages
        ]

    def turn(self, message: Message, turn_id: str, used: Sequence[str] = ()) -> NewTurn:
        return new_turn(
            self.clock,
            user_id=self.ids[0],
            agent_id=self.ids[1],
            session_id=self.session,
            speaker=message.speaker,
            text=message.text,
            name=message.name,
            turn_id=turn_id,
            used=used if message.speaker is Speaker.AGENT else (),
            metadata={"story": True} if self.story else None,
            timezone=self.timezone,
            overwrite=True,
        )

    def id_by_content(self, *texts: str) -> str:
        digest = hashlib.sha256("\0".join([self.ledgers.store_id, *texts]).encode()).hexdigest()
        return turn_id_of(self.session, digest[:24])

    def is_same_chat(self, ledger: Ledger, turn: ConversationTurn) -> bool:
        """Whether a message that seems to rewrite this turn can be taken to. If not, both are kept."""
        (conversation,) = ledger.conversations.get([turn.conversation])
        live = not conversation.ended and self.clock.now() - conversation.touched_at <= self.idle_gap
        return live and self.session != NO_SESSION

    def _first_name(self) -> str | None:
        if self.session == NO_SESSION:
            return None
        with self.ledgers.read(self.ids) as ledger:
            return ledger.turns.first_name(self.session)

    def _valid(self, message: Message) -> Message:
        learned = self.learns and message.speaker is not None and message.text.strip() not in ("", GAP)
        return replace(
            message,
            session_id=self.session,
            text=check_text(message.text, "A message", limit=MAX_TEXT_CHARS if learned else MAX_MESSAGE_CHARS),
            payload=check_json(message.payload, "A message", limit=MAX_MESSAGE_CHARS),
            message_id=message.message_id and check_id(message.message_id, "A message's id"),
            name=message.name and check_text(message.name, "A message's name", limit=MAX_ID_CHARS),
            speaker=message.speaker if learned else None,
            turn=None,
            fleeting_since=None,
        )
