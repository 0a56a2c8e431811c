"""One user's chat as a wrapper sees it, with the policy for failures."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from zifamem.context.prompt import MemoryContext
from zifamem.ingest.transcript import Transcript, turn_id_of
from zifamem.memory import ZifaMemory
from zifamem.records.inputs import DEFAULT_TOKENS, Id, check_categories, check_id, check_pair, check_zone
from zifamem.records.memories import Recollection, UserProfile
from zifamem.records.turns import ConversationTurn, Message, Speaker

OnError = Callable[[Exception], None]


@dataclass(frozen=True, slots=True)
class Chat:
    memory: ZifaMemory
    user_id: Id
    agent_id: Id = "default"
    session_id: Id = "default"
    timezone: str | None = None
    max_tokens: int = DEFAULT_TOKENS
    strict: bool = False
    on_error: OnError | None = None

    def __post_init__(self) -> None:
        # Checked here, outside `tolerant`: a missing user id must always raise.
        check_pair(self.user_id, self.agent_id)
        check_id(self.session_id, "session_id")
        if self.timezone is not None:
            check_zone(self.timezone)

    @property
    def ids(self) -> dict[str, Any]:
        return {"user_id": self.user_id, "agent_id": self.agent_id}

    @property
    def transcript(self) -> Transcript:
        return self.memory.transcript(**self.ids, session_id=self.session_id, timezone=self.timezone)

    @contextmanager
    def reported(self, what: str, *, reraise: bool = True) -> Iterator[None]:
        """Frameworks swallow some errors, so each failure is logged and passed to `on_error` first."""
        try:
            yield
        except Exception as error:
            self.memory.report(what, error)
            if self.on_error:
                self.on_error(error)
            if reraise:
                raise

    def tolerant(self, what: str) -> Any:
        """The chat goes on after a failure in this block, unless it is strict."""
        return self.reported(what, reraise=self.strict)

    def context(self, query: str, window: Sequence[str] | None) -> MemoryContext:
        """`window` is the text of the messages that the model is sent anyway, or None if it is sent none."""
        with self.tolerant("Recall"):
            return self.memory.get_context(
                **self.ids,
                query=query,
                session_id=self.session_id,
                max_tokens=self.max_tokens,
                skip_l1=window is not None,
                visible=() if window is None else [*window, query],
            )
        return MemoryContext(UserProfile(str(self.user_id), str(self.agent_id)))

    def recall(self, query: str, top_k: int, **filters: Any) -> list[Recollection]:
        if filters.get("category") is not None:
            check_categories(filters["category"])  # the app's mistake, not a failure to ride out
        with self.tolerant("Recall"):
            return self.memory.recall(**self.ids, query=query, top_k=top_k, **filters)
        return []

    def hear(self, messages: Sequence[Message]) -> ConversationTurn | None:
        """Record the user's unanswered messages, once, from a chat that the framework keeps.

        Returns the last of them.
        """
        spoken = [message for message in messages if message.speaker and message.text.strip()]
        answered = max((at + 1 for at, message in enumerate(spoken) if message.speaker is Speaker.AGENT), default=0)
        with self.tolerant("Recording"):
            recent = self.memory.list_turns(**self.ids, session_id=self.session_id, limit=len(spoken) - answered + 2)
            waiting = recent[
                max((at + 1 for at, turn in enumerate(recent) if turn.speaker is Speaker.AGENT), default=0) :
            ]
            redone = _redone(recent, spoken[answered - 1]) if answered and len(spoken) == answered + 1 else None
            latest = waiting[-1] if waiting else None
            for message in spoken[answered:]:
                # Sending again after a failure gives the same words a new id.
                latest = next((turn for turn in waiting if turn.text == message.text), None) or self._record(
                    message, redone or turn_id_of(str(self.session_id), message.message_id or uuid4().hex)
                )
                waiting.append(latest)
            return latest
        return None

    def reply(self, message: Message, *, to: ConversationTurn | None, used: Sequence[str] = ()) -> None:
        """A reply's id comes from what it answers, so a regenerated one replaces it."""
        turn_id = (
            turn_id_of(to.turn_id, "reply")
            if to
            else turn_id_of(str(self.session_id), message.message_id or uuid4().hex)
        )
        if message.speaker and message.text.strip():
            with self.tolerant("Recording"):
                self._record(message, turn_id, used)

    def _record(self, message: Message, turn_id: str, used: Sequence[str] = ()) -> ConversationTurn:
        return self.memory.record_turn(
            **self.ids,
            session_id=self.session_id,
            speaker=str(message.speaker),
            text=message.text,
            name=message.name,
            turn_id=turn_id,
            used=used,
            timezone=self.timezone,
            overwrite=True,
        )


def describe_result(found: Recollection) -> dict[str, Any]:
    """A result's details as plain data, for a retriever's metadata."""
    memory = found.memory
    return {
        "id": memory.memory_id if memory else found.turn_ids[0],
        "source": "memory" if memory else "turn",
        "score": found.score,
        "signals": found.signals,
        "turn_ids": found.turn_ids,
        "said_at": found.said_at.isoformat(),
        "memory_id": memory.memory_id if memory else None,
        "category": memory.category.value if memory else None,
        "speaker": (memory.owner if memory else found.turn.speaker if found.turn else Speaker.USER).value,
        "past": found.past,
        "story": found.story,
    }


def _redone(recent: Sequence[ConversationTurn], last_reply: Message) -> str | None:
    """The id of the user's latest turn, if the chat has been wound back to just before it, to edit or regenerate."""
    if [turn.speaker for turn in recent] != [Speaker.AGENT, Speaker.USER, Speaker.AGENT] or recent[1].redacted:
        return None
    return recent[1].turn_id if recent[0].text == last_reply.text != recent[2].text else None
