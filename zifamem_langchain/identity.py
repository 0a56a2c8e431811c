"""Find out whose chat a run is.

The ids come from the app, never from the model, and there is no shared fallback user.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from langchain_core.runnables import RunnableConfig, ensure_config

from zifamem.integration.chat import Chat
from zifamem.memory import ZifaMemory
from zifamem.records.errors import InvalidInputError

_CHECKPOINTS = 40


def chat_of_run(
    memory: ZifaMemory, fixed: Mapping[str, Any], config: RunnableConfig | None = None, context: object = None
) -> Chat:
    """Each id is looked for in `fixed`, then in the runtime context, then in `config["configurable"]`."""
    configurable = ensure_config(config).get("configurable", {})
    if context is None and "__pregel_runtime" in configurable:
        from langgraph.runtime import get_runtime

        with suppress(RuntimeError):
            context = get_runtime().context

    def find(*names: str) -> Any:
        for name in names:
            given = context.get(name) if isinstance(context, Mapping) else getattr(context, name, None)
            for value in (fixed.get(name), given, configurable.get(name)):
                if value is not None:
                    return value
        return None

    found = {
        "user_id": find("user_id"),
        "agent_id": find("agent_id"),
        "session_id": find("session_id", "thread_id"),
        "timezone": find("timezone"),
        "user_name": find("user_name"),
        "story": find("story") is True,
    }
    if found["user_id"] is None:
        raise InvalidInputError(
            'No user_id. Pass it in the run\'s context, or as config={"configurable": {"user_id": …}}.'
        )
    found["read_only"] = bool(fixed.get("read_only")) or is_inside_tool(config)
    return Chat(memory, **{name: value for name, value in {**fixed, **found}.items() if value is not None})


def is_inside_tool(config: RunnableConfig | None = None) -> bool:
    """What an agent is told there is another model's task, and not the user's words."""
    metadata = ensure_config(config).get("metadata", {})
    graphs_above = str(metadata.get("langgraph_checkpoint_ns", "")).split("|")
    return "lc_tool_call_id" in metadata or any(node.startswith("tools:") for node in graphs_above)


def was_rewound() -> bool:
    """Whether the run's thread has lately been forked from an earlier checkpoint."""
    configurable = ensure_config().get("configurable", {})
    saver: Any = configurable.get("__pregel_checkpointer")
    thread = {"configurable": {"thread_id": configurable.get("thread_id"), "checkpoint_ns": ""}}
    latest = saver.list(thread, limit=_CHECKPOINTS) if saver else ()
    parents = [saved.parent_config["configurable"]["checkpoint_id"] for saved in latest if saved.parent_config]
    return len(set(parents)) < len(parents)
