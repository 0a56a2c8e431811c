"""A step that adds the memory context to any LCEL chain."""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config

from zifamem.integration.chat import Chat, OnError
from zifamem.memory import ZifaMemory
from zifamem.records.errors import InvalidInputError
from zifamem.records.inputs import DEFAULT_TOKENS, Id
from zifamem.records.turns import Message, Speaker
from zifamem.text.content import in_memory_tags
from zifamem_langchain.identity import chat_of_run
from zifamem_langchain.messages import from_langchain


class ZifaContext(Runnable[Any, dict[str, Any]]):
    """Passes its input on, with the context for `input[input_key]` added as `output_key`. It records nothing.

    `<output_key>_stable` and `<output_key>_changing` are its two parts, for the system message and for the front of the
    user's. Ids not given here come from the surrounding `ZifaChatMessageHistory`, or from the call's config.
    """

    def __init__(
        self,
        *,
        memory: ZifaMemory,
        user_id: Id | None = None,
        agent_id: Id | None = None,
        input_key: str = "input",
        history_key: str = "history",
        output_key: str = "memory",
        max_tokens: int = DEFAULT_TOKENS,
        strict: bool = False,
        on_error: OnError | None = None,
    ) -> None:
        self._memory, self._keys = memory, (input_key, history_key, output_key)
        self._fixed = {
            "user_id": user_id,
            "agent_id": agent_id,
            "max_tokens": max_tokens,
            "strict": strict,
            "on_error": on_error,
        }

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> dict[str, Any]:
        input_key, history_key, output_key = self._keys
        values = dict(input) if isinstance(input, Mapping) else {input_key: input}
        if input_key not in values:
            raise InvalidInputError(f"The input has no {input_key!r}. Set input_key to one of: {', '.join(values)}.")
        history: Any = ensure_config(config).get("configurable", {}).get("message_history")
        around = getattr(history, "chat", None)
        inherited = (
            {**around.ids, "session_id": around.session_id, "timezone": around.timezone}
            if isinstance(around, Chat)
            else {}
        )
        chat = chat_of_run(
            self._memory, inherited | {name: value for name, value in self._fixed.items() if value is not None}, config
        )
        current = messages_in(values[input_key])
        query = next((message.text for message in reversed(current) if message.speaker is Speaker.USER), "")
        window = [message.text for message in (*messages_in(values.get(history_key) or []), *current)]
        context = chat.context(query, window)
        if inherited:
            history.used = context.memory_ids
        stable, changing = context.stable_prompt(), context.changing_prompt()
        whole = "\n\n".join(filter(None, [stable, changing]))
        late = changing and in_memory_tags(changing) + "\n\n"
        return {**values, output_key: whole, f"{output_key}_stable": stable, f"{output_key}_changing": late}


def messages_in(value: Any) -> list[Message]:
    """A chain's input or output, which may be a string, a message, or a list of messages or of content blocks."""
    if isinstance(value, list) and any(
        isinstance(item, dict) and "role" not in item and "content" not in item for item in value
    ):
        value = [("user", value)]
    return from_langchain([value] if isinstance(value, str | BaseMessage | dict) else value)
