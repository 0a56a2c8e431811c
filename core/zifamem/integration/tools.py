"""The tools that a model can call. The app picks the user; a fact needs the user's words; forgetting can be undone."""

from collections.abc import Callable, Sequence
from functools import wraps
from inspect import cleandoc, signature
from typing import Any

from zifamem.integration.chat import Chat
from zifamem.records.errors import InvalidInputError
from zifamem.records.memories import MemoryRecord, Recollection
from zifamem.records.turns import Speaker
from zifamem.text.prompt_safety import inert

TOP_K = 8
_NOT_FOUND = "There is no memory with that id. Recall it first."


def recall_memories(chat: Chat, query: str) -> str:
    """Search what is remembered about the user and earlier conversations. `query` says what you want to know."""
    return listed(chat.memory.recall(**chat.ids, query=query, top_k=TOP_K))


def listed(results: Sequence[Recollection]) -> str:
    lines = [
        f"- {found.said_at:%Y-%m-%d}, "
        + (
            f"memory {found.memory.memory_id}"
            if found.memory
            else f"the {found.turn.speaker if found.turn else Speaker.USER} said"
        )
        + (
            ", in the user's words"
            if found.memory and found.memory.is_quote and found.memory.owner is Speaker.USER
            else ""
        )
        + f": {inert(found.text)}"
        for found in results
    ]
    return "\n".join(lines) or "Nothing is remembered about that."


def remember_fact(chat: Chat, fact: str, quote: str) -> str:
    """Save a lasting fact about the user. `fact` is one short sentence, close to their own words.
    `quote` is the exact words in which the user said it."""
    memory = chat.memory.remember(**chat.ids, text=fact, quote=quote)
    return f"Remembered as memory {memory.memory_id}."


def correct_memory(chat: Chat, memory_id: str, fact: str, quote: str) -> str:
    """Replace a memory that the user says is wrong. `memory_id` is from a recall, `fact` is the right
    version, and `quote` is the exact words in which the user gave it."""
    memory = _own(chat, memory_id) and chat.memory.correct(memory_id, text=fact, quote=quote, user_id=chat.user_id)
    return f"Corrected. It is now memory {memory.memory_id}." if memory else _NOT_FOUND


def forget_memory(chat: Chat, memory_id: str) -> str:
    """Stop recalling a memory, when the user asks you to forget it. `memory_id` is from a recall."""
    if _own(chat, memory_id) and chat.memory.withdraw(memory_id, user_id=chat.user_id):
        return "It is withdrawn, and will not be recalled. It is erased for good once the user or the app confirms."
    return _NOT_FOUND


TOOLS: tuple[Callable[..., str], ...] = (recall_memories, remember_fact, correct_memory, forget_memory)


def tools_for(*, read_only: bool) -> tuple[Callable[..., str], ...]:
    return (recall_memories,) if read_only else TOOLS


def bind(tool: Callable[..., str], chat_of: Callable[[], Chat]) -> Callable[..., str]:
    """A plain function of the model's arguments alone. `chat_of` gives the current user's chat at each call."""

    @wraps(tool)
    def call(*args: Any, **kwargs: Any) -> str:
        chat = chat_of()
        try:
            return tool(chat, *args, **kwargs)
        except InvalidInputError as error:  # the model's mistake, which it can put right
            return f"Nothing was changed. {error}"

    parameters = list(signature(tool).parameters.values())[1:]
    call.__signature__ = signature(tool).replace(parameters=parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {name: kind for name, kind in tool.__annotations__.items() if name != "chat"}
    call.__doc__ = " ".join(cleandoc(tool.__doc__ or "").split())
    del call.__wrapped__
    return call


def _own(chat: Chat, memory_id: str) -> MemoryRecord | None:
    memory = chat.memory.get_memory(memory_id, user_id=chat.user_id)
    shared = memory and memory.category in chat.memory.settings.share_across_agents and not memory.story
    return memory if memory and (shared or memory.agent_id == str(chat.agent_id)) else None
