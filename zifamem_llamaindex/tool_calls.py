"""Know when code runs inside a tool, where what an agent is told is another model's task and not the user's words."""

from contextvars import ContextVar
from typing import Any

from llama_index.core.instrumentation import get_dispatcher  # type: ignore[attr-defined]
from llama_index.core.instrumentation.span_handlers import NullSpanHandler
from llama_index.core.tools import BaseTool

_open_calls: ContextVar[frozenset[str]] = ContextVar("zifamem_tool_calls", default=frozenset())


class _ToolWatch(NullSpanHandler):
    """Spans are the one signal that LlamaIndex gives. A tool's tasks and threads inherit its context."""

    def span_enter(self, id_: str, bound_args: Any, instance: Any = None, *args: Any, **kwargs: Any) -> None:
        if isinstance(instance, BaseTool):
            _open_calls.set(_open_calls.get() | {id_})

    def span_exit(self, id_: str, *args: Any, **kwargs: Any) -> None:
        if id_ in _open_calls.get():
            _open_calls.set(_open_calls.get() - {id_})

    def span_drop(self, id_: str, *args: Any, **kwargs: Any) -> None:
        self.span_exit(id_)


get_dispatcher().add_span_handler(_ToolWatch())


def is_inside_tool() -> bool:
    return bool(_open_calls.get())
