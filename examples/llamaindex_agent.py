"""A LlamaIndex agent that remembers. For a real model: pip install llama-index-llms-openai, and set OPENAI_API_KEY.

python examples/llamaindex_agent.py [MODEL]
"""

import asyncio
import sys

from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.llms import LLM

from zifamem import InMemoryStore, ZifaMemory
from zifamem_llamaindex import ZifaAgentMemory, memory_tools


async def run(llm: LLM, memory: ZifaMemory) -> None:
    agent = FunctionAgent(
        llm=llm, tools=memory_tools(memory, user_id="mira"), system_prompt="You are a warm companion."
    )
    for session, text in (("monday", "I'm allergic to shellfish."), ("friday", "Should I order the prawns?")):
        reply = await agent.run(text, memory=ZifaAgentMemory.from_zifamem(memory, user_id="mira", session_id=session))
        print(f"{session}\n  you: {text}\n  companion: {reply}")


if __name__ == "__main__":
    from llama_index.llms.openai import OpenAI

    with ZifaMemory(store=InMemoryStore()) as scratch:
        asyncio.run(run(OpenAI(model=sys.argv[1] if sys.argv[1:] else "gpt-4.1-mini"), scratch))
