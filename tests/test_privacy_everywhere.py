"""Each privacy control, through each wrapper and index, judged by what the chat model and the LLM are sent."""

import asyncio
import json

import pytest
from langchain.agents import create_agent
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder
from langchain_core.runnables.history import RunnableWithMessageHistory
from langgraph.checkpoint.memory import InMemorySaver
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.memory import Memory

from helpers import known, memory_about
from scripted_langchain import ScriptedChatModel
from scripted_llamaindex import ScriptedLLM
from zifamem import LLMMemoryExtractor
from zifamem_langchain import ZifaChainMemory, ZifaContext, ZifaMemoryMiddleware, history_factory
from zifamem_llamaindex import ZifaAgentMemory, ZifaMemoryBlock

FACT, REPLY = "I take sertraline every morning.", "How long have you been on sertraline?"


# Each gives a function that sends a message in a session, has the model give a reply, and returns the model's prompt.
def history(memory):
    model = ScriptedChatModel()
    template = ChatPromptTemplate([("system", "{memory}"), MessagesPlaceholder("history"), ("human", "{input}")])
    chain = RunnableWithMessageHistory(
        ZifaContext(memory=memory) | template | model,
        input_messages_key="input",
        history_messages_key="history",
        **history_factory(memory),
    )
    return sender(
        model, lambda text, at: chain.invoke({"input": text}, {"configurable": {"user_id": "u", "session_id": at}})
    )


def middleware(memory):
    model = ScriptedChatModel()
    agent = create_agent(model, middleware=[ZifaMemoryMiddleware(memory=memory)], checkpointer=InMemorySaver())
    return sender(
        model, lambda text, at: agent.invoke({"messages": [text]}, {"configurable": {"user_id": "u", "thread_id": at}})
    )


def classic(memory):
    model = ScriptedChatModel()

    def run(text, session):
        chat = ZifaChainMemory(memory=memory, user_id="u", session_id=session)
        reply = model.invoke(f"{chat.load_memory_variables({'input': text})['history']}\n{text}")
        chat.save_context({"input": text}, {"output": reply.text})

    return sender(model, run)


def llamaindex(chat_of):
    model = ScriptedLLM()

    async def run(text, session):
        await FunctionAgent(llm=model, system_prompt="Be kind.").run(text, memory=chat_of(session))

    return sender(model, lambda text, session: asyncio.run(run(text, session)))


def agent_memory(memory):
    return llamaindex(lambda session: ZifaAgentMemory.from_zifamem(memory, user_id="u", session_id=session))


def block(memory):
    """A stock `Memory` keeps its own window, which is not ours to change, so each message gets a new one."""
    return llamaindex(
        lambda session: Memory.from_defaults(
            memory_blocks=[ZifaMemoryBlock(memory=memory, user_id="u", session_id=session)]
        )
    )


def sender(model, run):
    def send(text, reply="I see.", session="s"):
        model.replies[:] = [reply]
        run(text, session)
        return model.last_prompt

    return send


class Reader:
    """An LLM that restates each fact that it is shown."""

    def __init__(self):
        self.shown = ""

    def generate_json(self, *, system, user):
        self.shown += user
        user = json.dumps(json.loads(user)["turns"])
        facts = {FACT: ("User takes sertraline every morning", "health"), "I keep bees.": ("User keeps bees", "habit")}
        return {
            "summary": "The user takes sertraline every morning." * (FACT in user),
            "claims": [
                {"quote": quote, "text": text, "kind": kind} for quote, (text, kind) in facts.items() if quote in user
            ],
        }


SETUPS = [
    *((wrapper, "builtin", False) for wrapper in (history, middleware, classic, agent_memory, block)),
    (history, "chroma:///index", False),
    (agent_memory, "qdrant:///index", False),
    (middleware, "builtin", True),
]


@pytest.fixture(params=SETUPS, ids=lambda setup: f"{setup[0].__name__}-{setup[1][:6]}{'-llm' * setup[2]}")
def setup(request, open_memory):
    wrapper, vectors, with_llm = request.param
    reader = Reader()
    memory = open_memory(vectors=vectors, extractor=LLMMemoryExtractor(reader) if with_llm else None)
    send = wrapper(memory)
    send("I keep bees.", "Lovely.", session="first")
    return memory, send, reader


def close(memory):
    memory.end_session(user_id="u", session_id="s")
    assert memory.flush() == []


@pytest.mark.parametrize("control", ["ask", "hide", "block", "forget", "erase_session", "erase_user"])
def test_what_is_taken_back_reaches_no_model(setup, control):
    memory, send, reader = setup
    send(FACT, REPLY)
    assert memory.flush() == []
    assert "sertraline" in send("Any tips for my medication?", session="elsewhere")
    target, reader.shown = memory_about(memory, "sertraline").memory_id, ""
    {
        "ask": lambda: send("Please forget what I said about sertraline.", "I have forgotten about the sertraline."),
        "hide": lambda: memory.withdraw(target),
        "block": lambda: memory.set_consent("u", blocked_categories=["health"]),
        "forget": lambda: memory.forget(target),
        "erase_session": lambda: memory.erase_session(user_id="u", session_id="s"),
        "erase_user": lambda: memory.erase_user("u"),
    }[control]()
    assert "sertraline" not in send("What do I do each morning?")
    close(memory)
    later = send("What pills do I take, and what do I keep?", session="later")
    assert "sertraline" not in later + reader.shown
    assert ("bees" in later) == (control != "erase_user")
    assert ("sertraline" in json.dumps(memory.export_user("u"))) == (control in ("ask", "hide", "block"))
    if control == "hide":
        memory.restore_withdrawal(memory.list_withdrawals(user_id="u")[0].withdrawal_id, user_id="u")
        assert "sertraline" in send("What pills do I take?")


@pytest.mark.parametrize("control", ["pause", "block"])
def test_what_is_not_allowed_is_never_learned_and_goes_with_its_conversation(setup, control):
    memory, send, reader = setup
    memory.pause("u") if control == "pause" else memory.set_consent("u", blocked_categories=["health"])
    send(FACT, REPLY)
    memory.resume("u")
    memory.set_consent("u", blocked_categories=[])
    send("Anyway, nice weather.")
    close(memory)
    assert "sertraline" not in send("What pills do I take?", session="later") + reader.shown
    assert "sertraline" not in json.dumps(memory.export_user("u"))
    assert len(known(memory)) == 1


def test_a_correction_is_what_the_model_is_told(setup):
    memory, send, _ = setup
    send(FACT, REPLY)
    memory.correct(memory_about(memory, "sertraline").memory_id, text="User takes fluoxetine every morning")
    close(memory)
    assert "User takes fluoxetine" in send("What pills do I take?", session="later")
    assert not any("sertraline" in text for text in known(memory))
