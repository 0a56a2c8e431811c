import pytest
from langchain_classic.chains import ConversationChain, LLMChain
from langchain_core.messages import AIMessage, ChatMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder, PromptTemplate
from langchain_core.runnables.history import RunnableWithMessageHistory
from langchain_tests.integration_tests import RetrieversIntegrationTests

from helpers import FaultyEmbedder, known, memory_about, recalled, run_python, said, say, ticking
from scripted_langchain import ScriptedChatModel, calls
from zifamem import StoreError
from zifamem_langchain import ZifaChainMemory, ZifaChatMessageHistory, ZifaContext, ZifaRetriever, history_factory

PROMPT = ChatPromptTemplate([("system", "Be kind.\n{memory}"), MessagesPlaceholder("history"), ("human", "{input}")])
EXCHANGE = [
    SystemMessage("You are a lighthouse keeper. I live in Thule."),
    HumanMessage(
        [
            {"type": "text", "text": "I grow chillies"},
            {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
            {"type": "input_text", "text": "I keep bees"},
        ],
        name="mira",
        additional_kwargs={"client": {"nul": "\0"}},
    ),
    calls("forecast", city="Oslo"),
    ToolMessage("I am a forecast bot", tool_call_id="call-forecast", artifact={"wind": [1, 2]}),
    AIMessage("Sunny.", usage_metadata={"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}),
    ChatMessage("aside", role="critic"),
]


def history_of(memory, **options):
    return ZifaChatMessageHistory(**{"memory": memory, "user_id": "u", "session_id": "s"} | options)


def chain_of(memory, model, **options):
    return RunnableWithMessageHistory(
        ZifaContext(memory=memory, **options) | PROMPT | model,
        input_messages_key="input",
        history_messages_key="history",
        **history_factory(memory),
    )


def config(user="u", session="s"):
    return {"configurable": {"user_id": user, "session_id": session}}


def test_messages_come_back_exactly_and_only_the_users_words_are_learned(open_memory):
    history_of(open_memory()).add_messages(EXCHANGE)
    memory = open_memory()
    assert history_of(memory).messages == EXCHANGE
    assert said(memory) == ["I grow chillies\nI keep bees", "Sunny."]
    assert known(memory) == ["I grow chillies", "I keep bees"]


@pytest.mark.parametrize(("window", "first"), [(2, 4), (3, 4), (4, 2), (99, 0)])
def test_a_window_never_splits_a_tool_call_from_its_result(memory, window, first):
    history_of(memory).add_messages(EXCHANGE)
    assert history_of(memory, window=window).messages == EXCHANGE[first:]


def test_raw_dicts_and_tuples_are_accepted(memory):
    history_of(memory).add_messages([{"role": "user", "content": "I keep bees."}, ("ai", "Lovely.")])
    assert [type(message) for message in history_of(memory).messages] == [HumanMessage, AIMessage]


def test_a_message_added_again_is_a_repeat_or_an_edit(memory):
    history = history_of(memory)
    history.add_messages([HumanMessage("I live in Oslo.", id="1"), AIMessage("The bridge collapses.", id="2")] * 2)
    history.add_messages([HumanMessage("I live in Porto.", id="1"), AIMessage("The bridge holds.", id="2")])
    assert [message.text for message in history.messages] == said(memory) == ["I live in Porto.", "The bridge holds."]
    assert known(memory, history=True) == ["User lives in Porto"]
    assert recalled(memory, "bridge") == ["The bridge holds."]


def test_clear_keeps_long_term_memory_and_erase_does_not(memory):
    history = history_of(memory)
    history.add_user_message("I keep bees.")
    history_of(memory, session_id="other").add_user_message("I play the violin.")
    history.clear()
    assert (history.messages, len(known(memory))) == ([], 2)
    history.erase()
    assert known(memory) == ["I play the violin."]
    assert said(memory) == ["I play the violin."]


def test_a_failed_write_is_never_silent(memory, errors, caplog):
    told = []
    history = history_of(memory, on_error=told.append)
    RunnableWithMessageHistory(ScriptedChatModel(replies=["x" * 1_000_001]), lambda: history).invoke("hello")
    assert told == [errors.pop()]
    assert "Saving messages failed" in caplog.text


@pytest.mark.parametrize("how", ["invoke", "stream", "ainvoke", "astream"])
async def test_a_chain_remembers_across_sessions(memory, how):
    model = ScriptedChatModel()
    for session, text in (("monday", "I'm allergic to shellfish."), ("friday", "Should I order the prawns?")):
        result = getattr(chain_of(memory, model), how)({"input": text}, config(session=session))
        if how == "stream":
            list(result)
        elif how == "astream":
            [chunk async for chunk in result]
        elif how == "ainvoke":
            await result
    assert "User is allergic to shellfish" in model.prompts[-1][0].text
    assert said(memory, session_id="friday") == ["Should I order the prawns?", "Noted, number 2."]
    assert memory_about(memory, "shellfish").access_count == 1
    assert "shellfish" not in str(history_of(memory, session_id="friday").messages)


def test_without_a_history_key_no_message_is_lost_or_doubled(memory):
    chain = RunnableWithMessageHistory(ScriptedChatModel(), lambda: history_of(memory, window=2))
    for text in ("one", "two", "three"):
        chain.invoke(text)
    assert [message.text for message in history_of(memory).messages][::2] == ["one", "two", "three"]


def test_a_turn_in_the_window_is_not_injected_again(memory):
    model = ScriptedChatModel(replies=["The old bridge holds."])
    for text in ("What happens next?", "Tell me about the old bridge"):
        chain_of(memory, model).invoke({"input": text}, config())
    assert model.last_prompt.count("The old bridge holds.") == 1


def test_a_failed_recall_lets_the_chat_go_on_unless_strict(memory, errors):
    memory.close()
    assert ZifaContext(memory=memory, user_id="u").invoke("hi")["memory"] == ""
    with pytest.raises(StoreError):
        ZifaContext(memory=memory, user_id="u", strict=True).invoke("hi")
    assert len(errors) == 2
    errors.clear()


def test_a_missing_user_id_always_raises(memory):
    for attempt in (
        lambda: ZifaContext(memory=memory).invoke("hi"),
        lambda: history_of(memory, user_id=""),
        lambda: ZifaRetriever(memory=memory, user_id=None),
        lambda: ZifaChainMemory(memory=memory, user_id=" "),
    ):
        with pytest.raises(ValueError, match="user_id"):
            attempt()


async def test_the_event_loop_is_never_blocked(open_memory):
    embedder = FaultyEmbedder()
    memory = open_memory(embedder=embedder)
    chain = chain_of(memory, ScriptedChatModel())
    await chain.ainvoke({"input": "hello"}, config())
    async with ticking(embedder):
        await chain.ainvoke({"input": "I keep bees."}, config())
        assert await ZifaRetriever(memory=memory, user_id="u").ainvoke("bees")


def test_classic_chains(memory):
    model = ScriptedChatModel()
    ConversationChain(llm=model, memory=ZifaChainMemory(memory=memory, user_id="u", session_id="monday")).predict(
        input="I'm allergic to shellfish."
    )
    chain = LLMChain(
        llm=model,
        prompt=PromptTemplate.from_template("{history}\n{question}"),
        memory=ZifaChainMemory(memory=memory, user_id="u", session_id="s"),
    )
    chain.predict(question="Should I order the prawns?")
    chain.predict(question="Thanks")
    assert all(
        part in model.last_prompt for part in ("User is allergic to shellfish", "Human: Should I order the prawns?")
    )
    assert said(memory, session_id="s")[::2] == ["Should I order the prawns?", "Thanks"]


def test_the_rest_imports_without_the_classes_that_langchain_2_removes():
    code = """
import langchain_core.chat_history, langchain.agents
del langchain_core.chat_history.BaseChatMessageHistory
sys.modules["langchain_classic"] = None
from zifamem_langchain import ZifaContext, ZifaMemoryMiddleware, ZifaRetriever, memory_tools
print("imported")
"""
    assert run_python(code) == "imported\n"


def test_the_retriever_filters_and_gives_scores(memory):
    say(memory, "I'm allergic to shellfish.", "I love sushi.", "the seafood place was shut")
    retriever = ZifaRetriever(memory=memory, user_id="u")
    scores = [document.metadata["score"] for document in retriever.invoke("seafood")]
    assert len(scores) == 3
    assert scores == sorted(scores, reverse=True)
    (document,) = retriever.invoke("seafood", category="health")
    assert document.id == document.metadata["memory_id"] == memory_about(memory, "shellfish").memory_id


class TestStandardRetrieverSuite(RetrieversIntegrationTests):
    retriever_constructor = ZifaRetriever
    retriever_query_example = "What food do I like?"

    @pytest.fixture(autouse=True)
    def _fill(self, memory):
        say(memory, "I love sushi.", "I like pizza.", "I adore curry.", "I hate porridge.")
        self.memory = memory

    @property
    def retriever_constructor_params(self):
        return {"memory": self.memory, "user_id": "u"}
