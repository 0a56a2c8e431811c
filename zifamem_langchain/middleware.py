"""Memory for `create_agent`."""

import asyncio
import threading
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import BaseTool
from langchain_core.tracers.context import register_configure_hook
from langgraph.runtime import Runtime

from zifamem.context.prompt import MemoryContext
from zifamem.integration.chat import Chat, OnError
from zifamem.memory import ZifaMemory
from zifamem.privacy.redaction import reduced_to
from zifamem.records.inputs import DEFAULT_TOKENS, Id
from zifamem.records.turns import ConversationTurn, Message, Speaker
from zifamem.text.content import flatten, in_memory_tags, to_message, without_context, words_of
from zifamem_langchain.identity import chat_of_run, was_rewound
from zifamem_langchain.messages import from_langchain, to_langchain

_MAX_AWAITED = 10_000


class _ModelWatch(BaseCallbackHandler):
    """Retry middleware turns a failure into an ordinary-looking reply. Only the model's own callbacks tell."""

    run_inline = True
    failed = False

    def on_llm_end(self, *args: Any, **kwargs: Any) -> None:
        self.failed = False

    def on_llm_error(self, *args: Any, **kwargs: Any) -> None:
        self.failed = True


_watch: ContextVar[_ModelWatch | None] = ContextVar("zifamem_model_watch", default=None)
register_configure_hook(_watch, inheritable=False)


@dataclass(frozen=True, slots=True)
class _Step:
    chat: Chat
    answering: ConversationTurn | None
    used: list[str]
    direct_tools: frozenset[str]  # those whose result ends the run, and is its reply
    structured: object = None


class ZifaMemoryMiddleware(AgentMiddleware[AgentState[Any], Any]):
    """Records each exchange once, and adds the context to each model call, where it is not checkpointed.

    One instance serves all users. Ids not given here come from the run's context, or from `config["configurable"]`;
    the session is `session_id` or else `thread_id`.
    """

    def __init__(
        self,
        *,
        memory: ZifaMemory,
        user_id: Id | None = None,
        agent_id: Id | None = None,
        max_tokens: int = DEFAULT_TOKENS,
        read_only: bool = False,
        user_name: str | None = None,
        strict: bool = False,
        on_error: OnError | None = None,
        name: str = "ZifaMemoryMiddleware",
    ) -> None:
        super().__init__()
        self._memory, self._name = memory, name
        self._fixed = {
            "user_id": user_id,
            "agent_id": agent_id,
            "max_tokens": max_tokens,
            "read_only": read_only,
            "user_name": user_name,
            "strict": strict,
            "on_error": on_error,
        }
        # Replies that the model really wrote, waiting for later middleware to finish with them.
        self._awaited: OrderedDict[tuple[object, ...], _Step] = OrderedDict()
        self._lock = threading.Lock()

    @property
    def name(self) -> str:
        return self._name

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        request, step = self._prepare(request)
        with _watching() as watch:
            return self._expect(handler(request), step, watch)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        request, step = await asyncio.to_thread(self._prepare, request)
        with _watching() as watch:
            return self._expect(await handler(request), step, watch)

    def after_agent(self, state: AgentState[Any], runtime: Runtime[Any]) -> None:
        chat = chat_of_run(self._memory, self._fixed, context=runtime.context)
        messages = state["messages"]
        last = next((at for at in reversed(range(len(messages))) if not isinstance(messages[at], ToolMessage)), None)
        with self._lock:
            step = None if last is None else self._awaited.pop(_key(chat, messages[last].id), None)
        if step:
            chat.reply(_reply(step, messages[last:]), to=step.answering, used=step.used)

    async def aafter_agent(self, state: AgentState[Any], runtime: Runtime[Any]) -> None:
        await asyncio.to_thread(self.after_agent, state, runtime)

    def _prepare(self, request: ModelRequest[Any]) -> tuple[ModelRequest[Any], _Step]:
        """The user's words are recorded here because no earlier hook is sure to see them with PII redacted."""
        chat = chat_of_run(self._memory, self._fixed, context=request.runtime.context)
        messages = from_langchain(request.messages)
        answering = chat.hear(messages, was_rewound)
        said = next((message.text for message in reversed(messages) if message.speaker is Speaker.USER), "")
        request = _without_forgotten(request, messages, chat)
        context = chat.context(
            said,
            [without_context(flatten(message.content)) for message in request.messages],
        )
        direct = frozenset(tool.name for tool in request.tools if isinstance(tool, BaseTool) and tool.return_direct)
        return _with_context(request, context), _Step(chat, answering, context.memory_ids, direct)

    def _expect(self, response: ModelResponse[Any], step: _Step, watch: _ModelWatch) -> ModelResponse[Any]:
        for message in response.result:
            calls = {call["name"] for call in getattr(message, "tool_calls", ())}
            ends = not calls or calls & step.direct_tools or response.structured_response is not None
            if isinstance(message, AIMessage) and ends and not (watch.failed or step.chat.read_only):
                with self._lock:
                    self._awaited[_key(step.chat, message.id)] = replace(step, structured=response.structured_response)
                    if len(self._awaited) > _MAX_AWAITED:
                        self._awaited.popitem(last=False)
        return response


@contextmanager
def _watching() -> Iterator[_ModelWatch]:
    watch = _ModelWatch()
    token = _watch.set(watch)
    try:
        yield watch
    finally:
        _watch.reset(token)


def _reply(step: _Step, ending: Sequence[AnyMessage]) -> Message:
    """`ending` is the model's last message, and the results of the tools that it called."""
    if step.structured is not None:
        return to_message("assistant", words_of(step.structured))
    results = [message for message in ending if isinstance(message, ToolMessage) and message.name in step.direct_tools]
    if results:
        return to_message("assistant", [flatten(result.content) for result in results if result.status != "error"])
    return from_langchain(ending[:1])[0]


def _key(chat: Chat, message_id: str | None) -> tuple[object, ...]:
    return chat.user_id, chat.agent_id, chat.session_id, message_id


def _without_forgotten(request: ModelRequest[Any], converted: Sequence[Message], chat: Chat) -> ModelRequest[Any]:
    """The checkpoint keeps its own copy of the chat, but the model is not sent what the user wanted forgotten."""
    messages: list[Any] = list(request.messages)
    with chat.tolerant("Recall"):
        for at, text in chat.transcript.shown(converted).items():
            (whole,) = from_langchain([messages[at]], replayable=True)
            messages[at] = to_langchain([reduced_to(whole, text)])[0]
    return request.override(messages=messages)


def _with_context(request: ModelRequest[Any], context: MemoryContext) -> ModelRequest[Any]:
    """What changes with each message goes in front of the latest, so that a provider's cache of the rest still hits."""
    messages, stable, changing = list(request.messages), context.stable_prompt(), context.changing_prompt()
    latest = next((at for at in reversed(range(len(messages))) if isinstance(messages[at], HumanMessage)), None)
    if latest is None:
        stable = context.to_prompt()
    elif changing:
        said, tagged = messages[latest].content, in_memory_tags(changing)
        content = f"{tagged}\n\n{said}" if isinstance(said, str) else [{"type": "text", "text": tagged}, *said]
        messages[latest] = messages[latest].model_copy(update={"content": content})
    system = _extended(request.system_message, stable) if stable else request.system_message
    return request.override(system_message=system, messages=messages)


def _extended(system: SystemMessage | None, prompt: str) -> SystemMessage:
    if system is None:
        return SystemMessage(prompt)
    content = (
        f"{system.content}\n\n{prompt}"
        if isinstance(system.content, str)
        else [*system.content, {"type": "text", "text": prompt}]
    )
    return system.model_copy(update={"content": content})
