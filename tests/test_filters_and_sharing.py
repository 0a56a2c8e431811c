"""Filters on metadata, expiry, and sharing among a user's agents."""

import json
from datetime import timedelta

import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from helpers import START, known, memory_about, prompt, recalled, say
from zifamem import InvalidInputError
from zifamem.apps.cli import app
from zifamem.apps.mcp_server import build_server
from zifamem.apps.ui import review_app
from zifamem_langchain import ZifaRetriever
from zifamem_llamaindex import ZifaRetriever as LlamaRetriever

ALLERGY = "User is allergic to shellfish"
BACKENDS = ["builtin", "chroma:///index", "qdrant:///index"]


@pytest.mark.parametrize("vectors", BACKENDS)
def test_a_filter_applies_before_the_top_k(open_memory, vectors):
    memory = open_memory(vectors=vectors)
    memory.record_turns(
        {
            "user_id": "u",
            "session_id": "s",
            "speaker": "user",
            "text": f"bees and honey {n}",
            "metadata": {"app": "chat"},
        }
        for n in range(130)
    )
    say(memory, "A wasp got into the hive where my bees live", session="other", metadata={"app": "diary", "day": 1})
    memory.flush()
    for where in ({"app": "diary"}, {"app": ["diary", "notes"], "day": 1}):
        (found,) = recalled(memory, "bees and honey", top_k=1, where=where)
        assert "wasp" in found
    assert recalled(memory, "bees", where={"day": True}) == recalled(memory, "bees", where={"app": []}) == []


def test_a_memory_inherits_the_metadata_of_each_turn_that_said_it(memory):
    first = say(memory, "I keep bees.", metadata={"app": "diary"})
    say(memory, "I love figs.")
    assert memory_about(memory, "bees").metadata == {"app": "diary"}
    assert recalled(memory, "bees", where={"app": "chat"}) == []
    say(memory, "I keep bees.", metadata={"app": "chat"})
    for app_name in ("diary", "chat"):
        assert known(memory, where={"app": app_name}, limit=1) == ["I keep bees."]
        assert recalled(memory, "bees", where={"app": app_name}) == ["I keep bees."]
    memory.delete_turn(user_id="u", turn_id=first.turn_id)
    assert known(memory, where={"app": "diary"}) == recalled(memory, "bees", where={"app": "diary"}) == []


@pytest.mark.parametrize("where", ["app", {"app": {"$ne": 1}}, {1: 2}])
def test_a_malformed_filter_is_refused(memory, where):
    with pytest.raises(InvalidInputError, match="where"):
        ZifaRetriever(memory=memory, user_id="u").invoke("bees", where=where)


def test_an_expired_memory_is_history(memory, clock):
    text, expiry = "User is allergic to latex", START + timedelta(days=2)
    record = memory.remember(user_id="u", text=text, pinned=True, expires_at=expiry)
    assert text in prompt(memory, "latex gloves")
    record = memory.correct(record.memory_id, text="User is allergic to latex gloves")
    clock.advance(days=2)
    assert "allergic to latex gloves" not in prompt(memory, "latex gloves")
    assert known(memory) == memory.get_profile(user_id="u").health == []
    assert memory.get_memory(record.memory_id).status == "superseded"
    assert record.text in known(memory, history=True)
    memory.remember(user_id="u", text=record.text)
    assert known(memory) == [record.text]
    with pytest.raises(InvalidInputError, match="expires_at"):
        memory.remember(user_id="u", text=text, expires_at=START)


async def test_the_retrievers_the_command_line_and_mcp_have_them(open_memory, sqlite_store):
    def run(*arguments):
        result = CliRunner().invoke(app, [*arguments, "--user", "u", "--store", str(sqlite_store), "--json"])
        assert result.exit_code == 0, result.exception
        return json.loads(result.stdout)

    memory = open_memory(store=sqlite_store)
    say(memory, "I keep bees.")
    added = run("remember", "User sells honey from their bees", "--metadata", "app=diary", "--expires-at", "2999-01-01")
    assert added["valid_until"].startswith("2999-01-01")
    server = build_server(memory, "u", "default")
    for found in (
        run("recall", "bees", "--where", "app=diary"),
        run("inspect", "--where", "app=notes", "--where", "app=diary")["memories"],
        ZifaRetriever(memory=memory, user_id="u", where={"app": "diary"}).invoke("bees"),
        LlamaRetriever(memory=memory, user_id="u", where={"app": "diary"}).retrieve("bees"),
        (await server.call_tool("recall", {"query": "bees", "where": {"app": "diary"}})).content,
    ):
        assert "sells honey" in str(found)
        assert "I keep bees" not in str(found)
    await server.call_tool(
        "remember", {"fact": "User keeps bees", "quote": "I keep bees", "expires_at": "2026-03-05T00:00:00Z"}
    )
    assert memory_about(memory, "User keeps bees").valid_until.day == 5


@pytest.fixture
def sharing(open_memory):
    memory = open_memory(share_across_agents=["health", "user_identity"])
    say(memory, "I'm allergic to shellfish. I owe Zorvex money.", "I live in Oslo.", "I keep bees.", agent_id="a")
    return memory


def seen_by(memory, agent):
    ids = {"user_id": "u", "agent_id": agent}
    return json.dumps(
        [
            prompt(memory, "Should I order the prawns? Zorvex and my bees", agent_id=agent),
            recalled(memory, "my shellfish allergy", agent_id=agent),
            known(memory, agent_id=agent),
            memory.get_profile(**ids).health,
        ]
    )


def test_nothing_is_shared_by_default(memory):
    say(memory, "I'm allergic to shellfish.", agent_id="a")
    assert "shellfish" not in seen_by(memory, "b")


@pytest.mark.parametrize("vectors", BACKENDS)
def test_a_second_companion_knows_the_allergy_and_nothing_else(sharing, open_memory, vectors):
    memory = open_memory(share_across_agents=["health", "user_identity"], vectors=vectors)
    for _ in range(2):  # before it has any chat of its own, and after
        assert all(ALLERGY in str(part) for part in json.loads(seen_by(memory, "b")))
        assert not any(word in seen_by(memory, "b") for word in ("Zorvex", "bees"))
        say(memory, "hello there", agent_id="b")
        memory.flush()
    assert memory_about(memory, "shellfish", agent_id="b").evidence == []
    assert known(memory, "someone else", agent_id="b") == []


@pytest.mark.parametrize("how", ["forget", "withdraw", "ask", "block", "correct"])
@pytest.mark.parametrize("told_both", [False, True])
def test_what_is_taken_back_is_taken_from_every_agent(sharing, how, told_both):
    say(sharing, "I'm allergic to shellfish." if told_both else "hi", agent_id="b")
    say(
        sharing,
        "Any dinner ideas?",
        "A: Since you're allergic to shellfish, try risotto.",
        agent_id="b",
        session="later",
    )
    target = memory_about(sharing, "shellfish", agent_id="b").memory_id
    {
        "forget": lambda: sharing.forget(target),
        "withdraw": lambda: sharing.withdraw(target),
        "ask": lambda: say(sharing, "Please forget what I said about my allergy.", agent_id="b"),
        "block": lambda: sharing.set_consent("u", blocked_categories=["health"]),
        "correct": lambda: sharing.correct(target, text="sesame"),
    }[how]()
    for agent in "ab":
        health = sharing.get_profile(user_id="u", agent_id=agent).health
        assert health == (["User is allergic to sesame"] if how == "correct" else [])
        assert how == "correct" or "shellfish" not in seen_by(sharing, agent)
    if how in ("withdraw", "ask"):
        (withdrawal,) = sharing.list_withdrawals(user_id="u", agent_id="b")
        assert withdrawal.found
        settle = sharing.restore_withdrawal if how == "withdraw" else sharing.confirm_withdrawal
        settle(withdrawal.withdrawal_id, user_id="u", agent_id="b")
        assert (ALLERGY in seen_by(sharing, "a")) == (how == "withdraw")
    assert ("shellfish" in json.dumps(sharing.export_user("u"))) == (how not in ("forget", "ask"))


def test_a_change_that_is_told_to_one_agent_holds_for_all(sharing, clock):
    clock.advance(days=1)
    say(sharing, "I moved to Porto.", agent_id="b")
    assert [known(sharing, agent_id=agent, category="user_identity") for agent in "ab"] == [["User lives in Porto"]] * 2


def test_the_review_page_says_what_is_shared(sharing):
    say(sharing, "hi", agent_id="b")
    client = TestClient(review_app(sharing, current_user=lambda request: "u"))
    assert "<b>Who you are</b>, <b>Health and diet</b>" in client.get("/privacy").text
    assert "Shared by <bdi>a</bdi>" in client.get("/memories?agent=b").text
