"""One user's chat as a wrapper sees it, with the policy for failures."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from zifamem.context.prompt import MemoryContext
from zifamem.ingest.transcript import Transcript
from zifamem.memory import ZifaMemory
from zifamem.records.inputs import DEFAULT_TOKENS, Id, check_categories, check_id, check_pair, check_where, check_zone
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
    read_only: bool = False  # recall, and learn nothing
    user_name: str | None = None  # which of several named humans is the user
    story: bool = False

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
        return self.memory.transcript(
            **self.ids,
            session_id=self.session_id,
            timezone=self.timezone,
            user_name=self.user_name,
            story=self.story,
            read_only=self.read_only,
        )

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
        check_where(filters.get("where"))
        with self.tolerant("Recall"):
            return self.memory.recall(**self.ids, query=query, top_k=top_k, **filters)
        return []

    def hear(self, messages: Sequence[Message], was_rewound: Callable[[], bool] = bool) -> ConversationTurn | None:
        """Record what is new in a chat that the framework keeps. Returns the turn that awaits a reply."""
        with self.tolerant("Recording"):
            return self.transcript.hear(messages, was_rewound)
        return None

    def reply(self, message: Message, *, to: ConversationTurn | None, used: Sequence[str] = ()) -> None:
        with self.tolerant("Recording"):
            self.transcript.reply(message, to=to, used=used)

    def clear(self, messages: Sequence[Message] | None = None) -> None:
        """Empty the transcript, or take these out of it, and start a new conversation."""
        self.transcript.remove(messages)
        if not self.read_only:
            self.memory.end_session(**self.ids, session_id=self.session_id)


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
        "metadata": memory.metadata if memory else found.turn.metadata if found.turn else {},
    }
