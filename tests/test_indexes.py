"""One contract for every vector index. Servers join in when ZIFAMEM_TEST_CHROMA or ZIFAMEM_TEST_QDRANT gives a URL."""

import os
import shutil

import pytest

from helpers import FaultyEmbedder, memory_about, recalled, run_python, say
from zifamem import ConfigError

LOCAL = ["chroma:///index", "qdrant:///index"]
SERVERS = [
    pytest.param(
        url,
        id=f"{name.lower()}-server",
        marks=pytest.mark.skipif(not url, reason=f"ZIFAMEM_TEST_{name} names no server"),
    )
    for name in ("CHROMA", "QDRANT")
    for url in [os.environ.get(f"ZIFAMEM_TEST_{name}")]
]
OUTSIDE = [*LOCAL, *SERVERS]
LINES = [
    "Violin practice went on for hours.",
    "The soup needs more salt.",
    "Those taxes are a headache.",
    "The cello sounded lovely.",
]


def points(memory, user="u"):
    runtime = memory._runtime
    with runtime.read((user, "default")) as ledger:
        return runtime.index.index.count(ledger.pair.id)


@pytest.fixture(params=["builtin", *OUTSIDE])
def indexed(request, open_memory):
    return open_memory(vectors=request.param)


def test_results_are_best_first_before_and_after_the_index_catches_up(indexed):
    say(indexed, *LINES)
    before = indexed.recall(user_id="u", query="playing a fiddle or violin")
    assert indexed.flush() == []
    after = indexed.recall(user_id="u", query="playing a fiddle or violin")
    assert [found.turn_ids for found in before] == [found.turn_ids for found in after]
    assert "violin" in after[0].text.lower()
    assert "cello" in after[1].text
    assert after[0].score > after[1].score


def test_users_are_kept_apart(indexed):
    say(indexed, "I'm allergic to shellfish.")
    say(indexed, "I love lobster.", user="other")
    indexed.flush()
    assert recalled(indexed, "seafood") == ["User is allergic to shellfish"]
    assert recalled(indexed, "seafood", user="other") == ["I love lobster."]


def test_edits_and_erasures_are_followed(indexed):
    say(indexed, "I'm allergic to shellfish.")
    reply = say(indexed, "A: The bridge collapses.", session="story")
    indexed.flush()
    indexed.replace_turn(user_id="u", turn_id=reply.turn_id, text="The dragon sleeps.")
    indexed.forget(memory_about(indexed, "shellfish").memory_id)
    indexed.flush()
    assert recalled(indexed, "a resting wyvern monster") == ["The dragon sleeps."]
    assert recalled(indexed, "seafood") == recalled(indexed, "bridge") == []


@pytest.mark.parametrize("vectors", OUTSIDE)
def test_changing_vectors_fills_the_new_index_without_embedding_again(open_memory, vectors, monkeypatch):
    embedder = FaultyEmbedder()
    say(open_memory(embedder=embedder), *LINES)
    embedder.texts.clear()
    memory = open_memory(embedder=embedder, vectors=vectors)
    assert memory.flush() == []
    assert points(memory) >= len(LINES)
    assert not set(LINES) & set(embedder.texts)

    index, answers = memory._runtime.index.index, []
    search = index.search
    monkeypatch.setattr(index, "search", lambda *args: answers.append(search(*args)) or answers[-1])
    assert "soup" in recalled(memory, "cooking broth")[0]
    assert len(answers[0]) == points(memory)


@pytest.mark.parametrize("vectors", OUTSIDE)
def test_erased_vectors_leave_the_index(open_memory, vectors):
    memory = open_memory(vectors=vectors)
    say(memory, "I'm allergic to shellfish.", "I play the violin.")
    memory.flush()
    assert points(memory) == 4
    memory.forget(memory_about(memory, "shellfish").memory_id)
    assert points(memory) == 2
    memory.erase_user("u")
    assert memory._runtime.index.index.count(1) == 0


@pytest.mark.parametrize("vectors", LOCAL)
def test_a_deleted_index_is_rebuilt(open_memory, vectors):
    with open_memory(vectors=vectors) as memory:
        say(memory, "I play the violin.")
    shutil.rmtree("index")
    memory = open_memory(vectors=vectors)
    memory.flush()
    assert points(memory) == 2


@pytest.mark.parametrize("vectors", LOCAL)
def test_a_local_folder_refuses_a_second_user_of_it(open_memory, vectors):
    open_memory(vectors=vectors)
    with pytest.raises(ConfigError, match="already open"):
        open_memory(vectors=vectors)
    code = "from zifamem import *\ntry: ZifaMemory(vectors=sys.argv[1])\nexcept ConfigError as error: print(error)"
    assert "already open" in run_python(code, vectors)


TELL = """
from langchain_core.runnables.history import RunnableWithMessageHistory
from scripted_langchain import ScriptedChatModel
from zifamem import ZifaMemory
from zifamem_langchain import ZifaChatMessageHistory
memory = ZifaMemory.from_config("zifamem.toml")
history = ZifaChatMessageHistory(memory=memory, user_id="mira", session_id="monday")
RunnableWithMessageHistory(ScriptedChatModel(), lambda: history).invoke("I'm allergic to shellfish")
"""
ASK = """
import asyncio
from llama_index.core.agent.workflow import FunctionAgent
from scripted_llamaindex import ScriptedLLM
from zifamem import ZifaMemory
from zifamem_llamaindex import ZifaAgentMemory
async def ask(memory, user):
    agent = FunctionAgent(llm=ScriptedLLM())
    chat = ZifaAgentMemory.from_zifamem(memory, user_id=user, session_id="friday")
    await agent.run("Should I order the prawns?", memory=chat)
    print(user, "allergic to shellfish" in agent.llm.last_prompt)
with ZifaMemory.from_config("zifamem.toml") as memory:
    for user in ("mira", "noor"):
        asyncio.run(ask(memory, user))
"""


@pytest.mark.parametrize("vectors", ["builtin", *LOCAL])
def test_what_langchain_hears_in_one_process_reaches_llamaindex_in_another(tmp_path, vectors):
    (tmp_path / "zifamem.toml").write_text(f'vectors = "{vectors}"')
    run_python(TELL)
    assert run_python(ASK) == "mira True\nnoor False\n"
