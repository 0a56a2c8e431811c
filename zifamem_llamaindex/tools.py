"""Tools to recall, remember, correct and forget."""

from llama_index.core.tools import FunctionTool

from zifamem.integration.chat import Chat
from zifamem.integration.tools import bind, tools_for
from zifamem.memory import ZifaMemory
from zifamem.records.inputs import Id


def memory_tools(
    memory: ZifaMemory, *, user_id: Id, agent_id: Id = "default", read_only: bool = False
) -> list[FunctionTool]:
    """Tools for one user. The model never sees or sets the ids."""
    chat = Chat(memory, user_id, agent_id)
    return [FunctionTool.from_defaults(bind(tool, lambda: chat)) for tool in tools_for(read_only=read_only)]
