"""Memory in a plain LangGraph graph. For a real model: pip install langchain-openai, and set OPENAI_API_KEY.

python examples/langgraph_graph.py [MODEL]
"""

import sys

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import SystemMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from zifamem import InMemoryStore, ZifaMemory


def run(model: BaseChatModel, memory: ZifaMemory) -> None:
    def companion(state: MessagesState, config: RunnableConfig) -> MessagesState:
        ids = {"user_id": config["configurable"]["user_id"], "session_id": config["configurable"]["thread_id"]}
        said = state["messages"][-1]
        # With ids and overwrite, a node that runs twice still records each turn once.
        memory.record_turn(**ids, speaker="user", text=said.text, turn_id=said.id, overwrite=True)
        visible = [message.text for message in state["messages"]]
        context = memory.get_context(**ids, query=said.text, skip_l1=True, visible=visible)
        # The context goes to the model and not into the state, so no checkpoint holds it.
        reply = model.invoke([SystemMessage(f"You are a warm companion.\n\n{context.to_prompt()}"), *state["messages"]])
        memory.record_turn(
            **ids, speaker="agent", text=reply.text, turn_id=f"{said.id}:reply", used=context.memory_ids, overwrite=True
        )
        return {"messages": [reply]}

    graph = StateGraph(MessagesState).add_node(companion).add_edge(START, "companion").compile(InMemorySaver())
    for thread, text in (("monday", "I'm allergic to shellfish."), ("friday", "Should I order the prawns?")):
        state = graph.invoke({"messages": [text]}, {"configurable": {"user_id": "mira", "thread_id": thread}})
        print(f"{thread}\n  you: {text}\n  companion: {state['messages'][-1].text}")


if __name__ == "__main__":
    from langchain_openai import ChatOpenAI

    with ZifaMemory(store=InMemoryStore()) as scratch:
        run(ChatOpenAI(model=sys.argv[1] if sys.argv[1:] else "gpt-4.1-mini"), scratch)
