"""A LangChain chain that remembers. To talk to a real model: pip install langchain-openai, and set OPENAI_API_KEY.

python examples/langchain_chain.py [MODEL]
"""

import sys

from langchain_core.language_models import BaseChatModel
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder
from langchain_core.runnables.history import RunnableWithMessageHistory

from zifamem import InMemoryStore, ZifaMemory
from zifamem_langchain import ZifaContext, history_factory


def run(model: BaseChatModel, memory: ZifaMemory) -> None:
    prompt = ChatPromptTemplate(
        [("system", "You are a warm companion.\n\n{memory}"), MessagesPlaceholder("history"), ("human", "{input}")]
    )
    chain = RunnableWithMessageHistory(
        ZifaContext(memory=memory) | prompt | model,
        input_messages_key="input",
        history_messages_key="history",
        **history_factory(memory, window=20),
    )
    for session, text in (("monday", "I'm allergic to shellfish."), ("friday", "Should I order the prawns?")):
        reply = chain.invoke({"input": text}, {"configurable": {"user_id": "mira", "session_id": session}})
        print(f"{session}\n  you: {text}\n  companion: {reply.text}")


if __name__ == "__main__":
    from langchain_openai import ChatOpenAI

    with ZifaMemory(store=InMemoryStore()) as scratch:
        run(ChatOpenAI(model=sys.argv[1] if sys.argv[1:] else "gpt-4.1-mini"), scratch)
