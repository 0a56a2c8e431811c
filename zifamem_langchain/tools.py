"""Tools to recall, remember, correct and forget."""

from langchain_core.tools import BaseTool, StructuredTool

from zifamem.integration.tools import bind, tools_for
from zifamem.memory import ZifaMemory
from zifamem.records.inputs import Id
from zifamem_langchain.identity import chat_of_run


def memory_tools(
    memory: ZifaMemory, *, user_id: Id | None = None, agent_id: Id | None = None, read_only: bool = False
) -> list[BaseTool]:
    """Ids not given here come from each run's context or config. The model never sees or sets them."""
    fixed = {"user_id": user_id, "agent_id": agent_id}
    return [
        StructuredTool.from_function(bind(tool, lambda: chat_of_run(memory, fixed)))
        for tool in tools_for(read_only=read_only)
    ]
