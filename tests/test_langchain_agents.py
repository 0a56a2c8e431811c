import asyncio
from dataclasses import dataclass

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelCallLimitMiddleware,
    ModelRetryMiddleware,
    PIIMiddleware,
    SummarizationMiddleware,
)
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from helpers import FaultyEmbedder, known, memory_about, said, say, ticking
from scripted_langchain import ScriptedChatModel, calls
from zifamem import StoreError
from zifamem_langchain import ZifaMemoryMiddleware, memory_tools

THREAD = {"configurable": {"user_id": "u", "thread_id": "s"}}


@tool
def forecast() -> str:
    """Gives the weather."""
    return "I am a forecast bot and I live in Thule."


@tool(return_direct=True)
def stamp() -> str:
    """Ends the run."""
    return "Stamped."


def agent_of(memory, *replies, before=(), after=(), checkpointer=True, **options):
    model = ScriptedChatModel(replies=list(replies))
    middleware = [*before, ZifaMemoryMiddleware(memory=memory, strict=True), *after]
    tools = [forecast, stamp, *memory_tools(memory)]
    return create_agent(
        model, tools, middleware=middleware, checkpointer=InMemorySaver() if checkpointer else None, **options
    ), model


def ask(agent, *messages):
    return agent.invoke({"messages": list(messages)}, THREAD)["messages"]


def test_the_context_reaches_the_model_and_no_checkpoint(memory):
    say(memory, "I'm allergic to shellfish.", session="earlier")
    agent, model = agent_of(memory, system_prompt="Be kind.")
    ask(agent, "Should I order the prawns?")
    assert [message.type for message in model.prompts[0]] == ["system", "human"]
    assert model.last_prompt.startswith("Be kind.")
    assert "User is allergic to shellfish" in model.last_prompt
    assert "shellfish" not in str(list(agent.get_state_history(THREAD)))
    assert memory_about(memory, "shellfish").access_count == 1


@pytest.mark.parametrize("how", ["invoke", "stream", "ainvoke", "astream"])
async def test_each_turn_is_recorded_once_through_a_tool_loop(memory, how):
    agent, _ = agent_of(memory, calls("forecast"), calls("forecast"), "Sunny.")
    for text in ("I keep bees.", "Thanks"):
        result = getattr(agent, how)(
            {"messages": [text]}, THREAD, **({"stream_mode": "messages"} if "stream" in how else {})
        )
        if how == "stream":
            list(result)
        elif how == "astream":
            [chunk async for chunk in result]
        elif how == "ainvoke":
            await result
    assert said(memory, session_id="s") == ["I keep bees.", "Sunny.", "Thanks", "Noted, number 4."]
    assert known(memory) == ["I keep bees."]


@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize(("failures", "expected"), [(1, ["hello", "Hi."]), (2, ["hello"])])
def test_retries_record_once_and_their_error_reply_never(memory, side, failures, expected):
    retry = ModelRetryMiddleware(max_retries=1, initial_delay=0, jitter=False)
    agent, _ = agent_of(memory, *[ConnectionError()] * failures, "Hi.", **{side: [retry]})
    ask(agent, "hello")
    assert said(memory) == expected


def test_a_run_that_ends_without_a_reply_records_none(memory):
    ask(agent_of(memory, calls("forecast"), after=[ModelCallLimitMiddleware(run_limit=1)])[0], "one")
    assert said(memory) == ["one"]


def test_sending_again_after_a_failure_is_one_turn(memory):
    agent, _ = agent_of(memory, ConnectionError(), "Hi.")
    with pytest.raises(ConnectionError):
        ask(agent, "I keep bees.")
    assert known(memory) == ["I keep bees."]
    ask(agent, "I keep bees.")
    ask(agent, "I keep bees.")
    assert said(memory) == ["I keep bees.", "Hi.", "I keep bees.", "Noted, number 3."]


def test_an_interrupt_and_a_resume(memory):
    agent, _ = agent_of(memory, calls("forecast"), "Sunny.", after=[HumanInTheLoopMiddleware({"forecast": True})])
    ask(agent, "I keep bees.")
    assert said(memory) == ["I keep bees."]
    agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    assert said(memory) == ["I keep bees.", "Sunny."]


def test_summaries_are_not_learned_and_lose_no_turn(memory):
    summariser = SummarizationMiddleware(
        ScriptedChatModel(replies=["I live in Thule."] * 9), trigger=("messages", 3), keep=("messages", 2)
    )
    agent, model = agent_of(memory, calls("forecast"), calls("forecast"), "Sunny.", before=[summariser])
    ask(agent, "I keep bees.")
    assert "summary" in model.last_prompt
    assert said(memory) == ["I keep bees.", "Sunny."]


@pytest.mark.parametrize("side", ["before", "after"])
def test_only_redacted_text_is_recorded(memory, side):
    agent, _ = agent_of(memory, "Write to help@example.com", **{side: [PIIMiddleware("email", apply_to_output=True)]})
    ask(agent, "I'm at mira@example.com")
    assert said(memory) == ["I'm at [REDACTED_EMAIL]", "Write to [REDACTED_EMAIL]"]


def test_a_regenerated_reply_replaces_the_old_one(memory):
    agent, _ = agent_of(memory, "The bridge collapses.", "The bridge holds.")
    ask(agent, "Go on")
    before_reply = next(state for state in agent.get_state_history(THREAD) if state.next == ("model",))
    agent.invoke(None, {"configurable": THREAD["configurable"] | before_reply.config["configurable"]})
    assert said(memory) == ["Go on", "The bridge holds."]


def test_an_app_that_sends_its_whole_chat_each_time_can_edit_the_last_message(memory):
    agent, _ = agent_of(memory, "Hi.", "Oslo is cold.", "Porto is warm.", checkpointer=False)
    opening = [("user", "hello"), ("assistant", "Hi.")]
    ask(agent, opening[0])
    ask(agent, *opening, ("user", "I live in Oslo."))
    ask(agent, *opening, ("user", "I live in Porto."))
    assert said(memory) == ["hello", "Hi.", "I live in Porto.", "Porto is warm."]
    assert known(memory, history=True) == ["User lives in Porto"]


def test_a_checkpoint_does_not_bring_back_what_was_forgotten(memory):
    agent, _ = agent_of(memory)
    first = HumanMessage("My boat is called Zorvex.")
    ask(agent, first)
    memory.erase_user("u")
    ask(agent, "hello")
    ask(agent_of(memory)[0], first)
    assert "Zorvex" not in str(said(memory))


async def test_one_instance_serves_many_users_at_once(memory):
    @dataclass
    class Context:
        user_id: str

    agent, model = agent_of(memory, checkpointer=False, context_schema=Context)
    foods = {"a": "peanuts", "b": "kiwi", "c": "sesame", "d": "eggs"}
    await asyncio.gather(
        *(
            agent.ainvoke({"messages": [f"I'm allergic to {food}."]}, context=Context(user))
            for user, food in foods.items()
        )
    )
    for user, food in foods.items():
        await agent.ainvoke({"messages": ["What can't I eat?"]}, context={"user_id": user})
        assert [other for other in foods.values() if other in model.last_prompt] == [food]


def test_failures(memory, errors):
    model = ScriptedChatModel()
    with pytest.raises(ValueError, match="user_id"):
        create_agent(model, middleware=[ZifaMemoryMiddleware(memory=memory)]).invoke({"messages": ["hi"]})
    memory.close()
    assert (
        ask(create_agent(model, middleware=[ZifaMemoryMiddleware(memory=memory)]), "hi")[-1].text == "Noted, number 1."
    )
    with pytest.raises(StoreError):
        ask(agent_of(memory)[0], "hi")
    assert errors
    errors.clear()


async def test_the_event_loop_is_never_blocked(open_memory):
    embedder = FaultyEmbedder()
    agent, _ = agent_of(open_memory(embedder=embedder), "Hi.", calls("recall_memories", query="bees"))
    await agent.ainvoke({"messages": ["hello"]}, THREAD)
    async with ticking(embedder):
        await agent.ainvoke({"messages": ["I keep bees."]}, THREAD)


def tool_result(memory, said, name, **arguments):
    agent, _ = agent_of(memory, calls(name, **arguments), checkpointer=False)
    return agent.invoke({"messages": [said]}, context={"user_id": "u"})["messages"][-2].text


def test_tools_take_no_user_id_from_the_model(memory):
    assert not any("user" in name for item in memory_tools(memory) for name in item.args)
    say(memory, "I'm allergic to shellfish.", user="other")
    theirs = memory_about(memory, "shellfish", "other").memory_id
    assert "Nothing is remembered" in tool_result(memory, "hi", "recall_memories", query="shellfish", user_id="other")
    assert "no memory" in tool_result(memory, "hi", "forget_memory", memory_id=theirs)


def test_a_tools_fact_must_quote_the_user(memory):
    for fact, quote in (("User is a pilot", "I am a pilot"), ("User has cancer", "Toco el chelo")):
        assert "Nothing was changed" in tool_result(memory, "Toco el chelo.", "remember_fact", fact=fact, quote=quote)
    assert not known(memory)
    tool_result(memory, "Toco el chelo.", "remember_fact", fact="Toco el chelo", quote="Toco el chelo")
    assert memory_about(memory, "chelo").evidence[0].quote == "Toco el chelo"


def test_tools_recall_correct_and_only_withdraw(memory):
    say(memory, "I have a ferret.")
    old = memory_about(memory, "ferret").memory_id
    assert old in tool_result(memory, "hi", "recall_memories", query="my pet")
    tool_result(
        memory,
        "no, a rabbit actually",
        "correct_memory",
        memory_id=old,
        fact="User has a rabbit",
        quote="a rabbit actually",
    )
    assert "ferret" not in str(known(memory))
    tool_result(memory, "hm", "forget_memory", memory_id=memory_about(memory, "User has a rabbit").memory_id)
    assert "User has a rabbit" not in known(memory)
    assert "User has a rabbit" in [item.text for item in memory.list_withdrawals(user_id="u")[0].memories]
