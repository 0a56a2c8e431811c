"""Memory for `create_agent`."""

import asyncio
import threading
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.tracers.context import register_configure_hook
from langgraph.runtime import Runtime

from zifamem.context.prompt import MemoryContext
from zifamem.integration.chat import Chat, OnError
from zifamem.memory import ZifaMemory
from zifamem.privacy.redaction import reduced_to
from zifamem.records.inputs import DEFAULT_TOKENS, Id
from zifamem.records.turns import ConversationTurn, Speaker
from zifamem.text.content import flatten, in_memory_tags, without_context
from zifamem_langchain.identity import chat_of_run
from zifamem_langchain.messages import from_langchain, to_langchain

_MAX_AWAITED = 10_000
_CONVERTED = 24  # no more of a long chat is needed to find what is new in it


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
        for reply in from_langchain(state["messages"][-1:]):
            with self._lock:
                step = self._awaited.pop(_key(chat, reply.message_id), None)
            if step:
                chat.reply(reply, to=step.answering, used=step.used)

    async def aafter_agent(self, state: AgentState[Any], runtime: Runtime[Any]) -> None:
        await asyncio.to_thread(self.after_agent, state, runtime)

    def _prepare(self, request: ModelRequest[Any]) -> tuple[ModelRequest[Any], _Step]:
        """The user's words are recorded here because no earlier hook is sure to see them with PII redacted."""
        chat = chat_of_run(self._memory, self._fixed, context=request.runtime.context)
        messages = from_langchain(request.messages[-_CONVERTED:])
        if not any(message.speaker is Speaker.AGENT for message in messages):
            messages = from_langchain(request.messages)
        answering = chat.hear(messages)
        said = next((message.text for message in reversed(messages) if message.speaker is Speaker.USER), "")
        request = _without_forgotten(request, chat)
        context = chat.context(
            answering.text if answering else said,
            [without_context(flatten(message.content)) for message in request.messages],
        )
        return _with_context(request, context), _Step(chat, answering, context.memory_ids)

    def _expect(self, response: ModelResponse[Any], step: _Step, watch: _ModelWatch) -> ModelResponse[Any]:
        for message in response.result[-1:]:
            if not watch.failed and not getattr(message, "tool_calls", None):
                with self._lock:
                    self._awaited[_key(step.chat, message.id)] = step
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


def _key(chat: Chat, message_id: str | None) -> tuple[object, ...]:
    return chat.user_id, chat.agent_id, chat.session_id, message_id


def _without_forgotten(request: ModelRequest[Any], chat: Chat) -> ModelRequest[Any]:
    """The checkpoint keeps its own copy of the chat, but the model is not sent what the user wanted forgotten."""
    messages: list[Any] = list(request.messages)
    with chat.tolerant("Recall"):
        for at, text in chat.transcript.shown(from_langchain(messages)).items():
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
