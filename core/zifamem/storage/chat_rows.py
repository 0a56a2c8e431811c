"""A pair's conversations and transcript."""

from datetime import datetime
from typing import Any

from sqlalchemy import bindparam, select

from zifamem.records.turns import Conversation, Message
from zifamem.storage import schema
from zifamem.storage.database import put
from zifamem.storage.prepared import Prepared
from zifamem.storage.rows import PairRows, owned

_conversations = schema.conversations.c


class ConversationRows(PairRows[Conversation]):
    table = schema.conversations
    record = Conversation

    _is_story = Prepared(
        select(schema.stories).where(owned(schema.stories), schema.stories.c.session_id == bindparam("session"))
    )
    _latest_first: dict[str, Any] = {}  # noqa: RUF012

    def add(self, record: Conversation) -> Conversation:
        return self._add(record)

    def save(self, record: Conversation) -> None:
        self._save(record)

    def in_session(self, session_id: str, *, started_by: datetime, limit: int = 1) -> list[Conversation]:
        """The session's latest conversations that began by this time, latest first."""
        return self._latest("session_id", session_id, started_by, limit)

    def closed(self, *, started_by: datetime, limit: int) -> list[Conversation]:
        return self._latest("closed", True, started_by, limit)

    def unrefined(self) -> list[Conversation]:
        """The first few that the LLM has not read to their end."""
        statement = self._select.where(_conversations.last_turn > _conversations.refined_to)
        return self._fetch(statement.order_by(_conversations.number).limit(20))

    def with_set_aside(self) -> list[Conversation]:
        return self.where(schema.HAS_SET_ASIDE)

    def is_story(self, session_id: str) -> bool:
        return any(self._pair.ask(self._is_story, session=session_id))

    def story_sessions(self) -> list[str]:
        return list(self._pair.run(select(schema.stories.c.session_id).where(owned(schema.stories))).scalars())

    def mark_story(self, session_id: str) -> None:
        put(self._pair.connection, schema.stories, {"pair": self._pair.id, "session_id": session_id})

    def _latest(self, column: str, value: object, started_by: datetime, limit: int) -> list[Conversation]:
        if column not in self._latest_first:
            self._latest_first[column] = Prepared(
                self._select.where(_conversations[column] == bindparam("value"))
                .where(_conversations.started_at <= bindparam("by"))
                .order_by(_conversations.started_at.desc(), _conversations.number.desc())
                .limit(bindparam("limit"))
            )
        return self._fetch(self._latest_first[column], value=value, by=started_by, limit=limit)


class MessageRows(PairRows[Message]):
    table = schema.messages
    record = Message

    def add(self, record: Message) -> Message:
        return self._add(record)

    def save(self, record: Message) -> None:
        self._save(record)

    def fleeting(self) -> list[Message]:
        return self.where(self.table.c.fleeting_since.is_not(None))

    _any_fleeting = Prepared(select(table.c.number).where(owned(table), table.c.fleeting_since.is_not(None)).limit(1))

    def any_fleeting(self) -> bool:
        return any(self._pair.ask(self._any_fleeting))
