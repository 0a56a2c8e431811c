"""Memory for classic chains such as `LLMChain`. LangChain 2.0 removes its base class."""

from typing import Any, Self

from langchain_classic.base_memory import BaseMemory
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, get_buffer_string
from pydantic import Field, PrivateAttr, model_validator

from zifamem.integration.chat import Chat, OnError
from zifamem.memory import ZifaMemory
from zifamem.records.errors import InvalidInputError
from zifamem.records.inputs import DEFAULT_TOKENS
from zifamem.text.content import in_memory_tags, whole_exchanges
from zifamem_langchain.identity import is_inside_tool
from zifamem_langchain.messages import from_langchain, to_langchain


class ZifaChainMemory(BaseMemory):
    """Gives a chain one variable: the stable context, the last `window` messages, then the rest of the context."""

    memory: ZifaMemory = Field(exclude=True)
    user_id: Any
    session_id: Any = "default"
    agent_id: Any = "default"
    memory_key: str = "history"
    input_key: str | None = None
    output_key: str | None = None
    return_messages: bool = False
    window: int = 12
    max_tokens: int = DEFAULT_TOKENS
    timezone: str | None = None
    read_only: bool = False
    story: bool = False
    strict: bool = False
    on_error: OnError | None = Field(None, exclude=True)
    _used: list[str] = PrivateAttr(default_factory=list)

    @model_validator(mode="after")
    def _check_ids(self) -> Self:
        self._chat()
        return self

    @property
    def memory_variables(self) -> list[str]:
        return [self.memory_key]

    def load_memory_variables(self, inputs: dict[str, Any]) -> dict[str, Any]:
        chat = self._chat()
        window = whole_exchanges(chat.transcript.read(limit=self.window))
        query = from_langchain([HumanMessage(self._input(inputs))])[0].text if inputs else ""
        context = chat.context(query, [message.text for message in window])
        self._used, messages = context.memory_ids, to_langchain(window)
        stable, changing = context.stable_prompt(), context.changing_prompt()
        if not self.return_messages:
            return {self.memory_key: "\n\n".join(filter(None, [stable, get_buffer_string(messages), changing]))}
        # Some providers refuse a system message anywhere but first.
        late = [HumanMessage(in_memory_tags(changing))] if changing else []
        return {self.memory_key: [*[SystemMessage(stable)] * bool(stable), *messages, *late]}

    def save_context(self, inputs: dict[str, Any], outputs: dict[str, Any]) -> None:
        reply = _only(outputs, self.output_key or ("output" if "output" in outputs else None), "output_key")
        messages = [
            HumanMessage(self._input(inputs)),
            AIMessage(reply if isinstance(reply, str | list) else str(reply)),
        ]
        chat = self._chat()
        with chat.reported("Saving messages"):
            chat.transcript.append(from_langchain(messages, replayable=True), used=self._used)

    def clear(self) -> None:
        """Empty the transcript. Long-term memory stays; `ZifaMemory.erase_session` erases that too."""
        self._chat().clear()

    def _input(self, inputs: dict[str, Any]) -> Any:
        # The chain hands our own variable back with the inputs, and it must not be learned as the user's words.
        return _only(
            {key: value for key, value in inputs.items() if key not in (self.memory_key, "stop")},
            self.input_key,
            "input_key",
        )

    def _chat(self) -> Chat:
        return Chat(
            self.memory,
            self.user_id,
            self.agent_id,
            self.session_id,
            self.timezone,
            self.max_tokens,
            self.strict,
            self.on_error,
            self.read_only or is_inside_tool(),
            story=self.story,
        )


def _only(values: dict[str, Any], key: str | None, setting: str) -> Any:
    key = key or (next(iter(values)) if len(values) == 1 else None)
    if key not in values:
        raise InvalidInputError(f"Set {setting} to one of: {', '.join(values)}.")
    value = values[key]
    return value.content if isinstance(value, BaseMessage) else value
