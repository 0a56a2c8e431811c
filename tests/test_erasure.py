import json
import random
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from helpers import known, memory_about, prompt, recalled, said, say
from scripted_langchain import calls
from zifamem import JsonMemoryStore
from zifamem.storage import sqlite
from zifamem_langchain import ZifaChatMessageHistory


def on_disk(word):
    return [
        path.name for path in Path().rglob("*") if path.is_file() and word.lower().encode() in path.read_bytes().lower()
    ]


def everywhere(memory):
    summaries = [memory.end_session(user_id="u", session_id=session).summary for session in ("s", "later")]
    return json.dumps(
        [memory.export_user("u"), prompt(memory, "my boat Zorvex"), recalled(memory, "boat"), summaries]
    ).lower()


def tell_about_the_boat(memory):
    history = ZifaChatMessageHistory(memory=memory, user_id="u", session_id="s")
    messages = [
        HumanMessage("My boat is called Zorvex and I keep bees.", additional_kwargs={"draft": "boat: Zorvex"}),
        calls("registry", boat="Zorvex"),
        ToolMessage('{"vessel": "ZORVEX", "length": 9}', tool_call_id="call-registry"),
        AIMessage("Zorvex is a fine name! How are the bees?"),
    ]
    history.add_messages(messages)
    memory.end_session(user_id="u", session_id="s")
    say(
        memory,
        "My boat is called Zorvex.",
        "A: Still sailing Zorvex?",
        "the zorvex needs paint lol",
        session="later",
        metadata={"tags": ["zorvex"]},
    )
    memory.flush()
    assert "zorvex" in everywhere(memory)
    return history, messages


@pytest.mark.parametrize("vectors", ["builtin", "chroma:///index", "qdrant:///index"])
@pytest.mark.parametrize("how", ["forget", "erase_user"])
def test_erasure_reaches_every_file_while_the_store_is_open_and_nothing_brings_it_back(open_memory, vectors, how):
    memory = open_memory(vectors=vectors)
    history, messages = tell_about_the_boat(memory)
    say(memory, "My boat is called Quillon.", user="other")
    assert (
        memory.forget(memory_about(memory, "is called Zorvex").memory_id) if how == "forget" else memory.erase_user("u")
    )
    assert on_disk("zorvex") == []

    history.add_messages([messages[0], messages[3]])
    memory.reindex()
    assert "zorvex" not in everywhere(memory)
    assert on_disk("zorvex") == []
    assert recalled(memory, "boat", user="other") == ["My boat is called Quillon."]

    say(memory, "My boat is called Zorvex.", session="new")
    assert "My boat is called Zorvex." in known(memory)


def test_forgetting_keeps_other_facts_and_the_transcripts_shape(memory):
    history, messages = tell_about_the_boat(memory)
    memory.forget(memory_about(memory, "is called Zorvex").memory_id)
    assert memory_about(memory, "bees").evidence[0].quote == "I keep bees"
    after = history.messages
    assert [(message.type, message.id) for message in after] == [(message.type, message.id) for message in messages]
    assert after[1].tool_calls[0]["id"] == after[2].tool_call_id == "call-registry"
    assert json.loads(after[2].text)["length"] == 9
    assert after[3].text == "[forgotten] How are the bees?"


def test_forgetting_one_clause_keeps_the_rest_and_spares_unrelated_turns(memory):
    say(memory, "spilled coffee on the bus lol", session="old")
    say(memory, "I love coffee and I love figs.", "A: Coffee, nice.")
    memory.forget(memory_about(memory, "love coffee").memory_id)
    assert said(memory) == ["spilled coffee on the bus lol", "[forgotten] I love figs.", "[forgotten]"]
    assert "I love figs." in known(memory)


def test_forgetting_takes_repeats_and_does_not_revive_what_was_replaced(memory):
    say(memory, "I live in Porto.", "I live in Oslo.", "I moved to Porto.")
    memory.forget(memory_about(memory, "Porto").memory_id)
    assert known(memory) == []
    assert known(memory, history=True) == ["User lives in Oslo"]


def test_another_instances_cache_drops_what_was_erased(open_memory):
    reader, eraser = open_memory(), open_memory()
    say(eraser, "I'm scared of moths.")
    assert "moths" in prompt(reader, "moths")
    eraser.forget(memory_about(eraser, "moths").memory_id)
    assert prompt(reader, "moths", session_id="s") == ""
    assert on_disk("moths") == []


@pytest.mark.parametrize("large", [False, True])
def test_no_copy_is_left_by_page_splits(open_memory, sqlite_store, monkeypatch, large):
    if large:
        monkeypatch.setattr(sqlite, "_REWRITE_AT_ONCE_BYTES", 0)
    memory, rng = open_memory(store=sqlite_store), random.Random(1)
    users = [rng.randrange(12) for _ in range(240)]
    memory.record_turns(
        {"user_id": user, "session_id": "s", "speaker": "agent", "text": f"marker{user}x " * rng.randrange(1, 30)}
        for user in users
    )
    for user in range(0, 12, 2):
        memory.erase_user(user)
    assert ("compact" in [job.kind for job in memory.pending_work()]) == large
    memory.flush()
    assert [bool(on_disk(f"marker{user}x")) for user in range(12)] == [False, True] * 6


def test_a_json_store_is_erased_too(open_memory):
    memory = open_memory(store=JsonMemoryStore("memory.json"))
    tell_about_the_boat(memory)
    assert on_disk("zorvex") == ["memory.json"]
    memory.forget(memory_about(memory, "is called Zorvex").memory_id)
    assert on_disk("zorvex") == []


def test_erasing_a_session_keeps_what_was_also_said_elsewhere(memory):
    say(memory, "I keep bees.", session="other")
    say(memory, "I keep bees.", "My boat is called Zorvex.")
    assert memory.erase_session(user_id="u", session_id="s")
    assert known(memory) == ["I keep bees."]
    assert said(memory) == ["I keep bees."]
    assert on_disk("zorvex") == []
    assert not memory.erase_session(user_id="u", session_id="s")


def test_a_correction_changes_only_that_fact(memory):
    say(memory, "I have a ferret and I teach maths.", "I live in Oslo.")
    memory.correct(memory_about(memory, "ferret").memory_id, text="User has a rabbit")
    memory.correct(memory_about(memory, "Oslo").memory_id, text="Bergen")
    profile = memory.get_profile(user_id="u")
    assert (profile.people, profile.identity["city"]) == (["User has a rabbit"], "Bergen")
    assert "I teach maths." in known(memory)
    assert recalled(memory, "what pet do I have?")[0] == "User has a rabbit"
    assert all(found.past for found in memory.recall(user_id="u", query="ferret") if "ferret" in found.text)


def test_while_paused_nothing_is_kept_or_recalled_but_boundaries(memory):
    say(memory, "I keep bees.", "Never call me sweetie.")
    memory.pause("u")
    say(memory, "My boat is called Zorvex.")
    assert on_disk("zorvex") == []
    assert prompt(memory, "bees", session_id="s") == '[Boundaries]\n- User said: "Never call me sweetie."'
    memory.resume("u")
    assert "bees" in prompt(memory, "bees")
    assert len(said(memory)) == 2


def test_an_opt_out_outlives_erasure(memory):
    say(memory, "hello")
    memory.pause("u")
    memory.erase_user("u")
    assert memory.get_consent("u").paused
    assert memory.list_users() == {}


def test_a_category_that_the_app_does_not_allow_is_never_stored(open_memory):
    memory = open_memory(blocked_categories=["health"])
    say(memory, "I take sertraline and I keep bees.", "A: Sertraline can help.")
    assert known(memory) == ["I keep bees."]
    assert "sertraline" not in (said(memory)[0] + prompt(memory, "sertraline", session_id="s")).lower()
    with pytest.raises(ValueError, match="not allowed"):
        memory.remember(user_id="u", text="Has asthma", category="health")


def test_a_users_consent_withdraws_a_category_until_it_is_given_again(memory):
    say(memory, "I have asthma.", "I keep bees.")
    memory.set_consent("u", blocked_categories=["health"])
    say(memory, "I take sertraline.")
    assert known(memory) == ["I keep bees."]
    assert "asthma" not in prompt(memory, "asthma", session_id="s")
    memory.set_consent("u", blocked_categories=[])
    assert known(memory) == ["I have asthma.", "I keep bees."]


def test_forgetting_a_common_name_leaves_other_facts_with_that_word(memory):
    say(memory, "My cat is called Peanut.", "I'm allergic to peanuts.")
    memory.forget(memory_about(memory, "cat").memory_id)
    assert known(memory) == ["User is allergic to peanuts"]


def test_forgetting_one_memory_of_a_blocked_category_leaves_the_rest(memory):
    say(memory, "I have diabetes.", "I have asthma.")
    diabetes = memory_about(memory, "diabetes").memory_id
    memory.set_consent("u", blocked_categories=["health"])
    memory.forget(diabetes)
    memory.set_consent("u", blocked_categories=[])
    assert known(memory) == ["I have asthma."]


@pytest.mark.parametrize(
    ("turns", "word"),
    [
        (
            ["I keep bees.", "The weather was dull today. I keep bees. My boat is red.", "I keep bees in my garden."],
            "bees",
        ),
        (
            [
                "I have cancer.",
                "A: I'm sorry.",
                "Yeah.",
                "A: How is the cancer treatment?",
                "The chemo for the cancer starts soon.",
            ],
            "cancer",
        ),
        (["I have asthma.", "Lovely weather.", "My asthma is bad today."], "asthma"),
        (["I keep bees.", "Lovely weather.", "My bees swarmed."], "bees"),
        (["I'm pregnant.", "A: Congratulations on your pregnancy!"], "pregnan"),
        (["I'm scared of moths.", "A: I see.", "Yeah.", "A: Moths can be creepy."], "moths"),
    ],
)
def test_forgetting_takes_whatever_gives_the_fact_away(memory, turns, word):
    say(memory, *turns)
    memory.forget(memory.list_memories(user_id="u")[0].memory_id)
    assert word not in json.dumps(memory.export_user("u")).lower()


def test_a_wish_to_forget_spares_someone_elses_fact_and_hides_a_note(memory):
    say(memory, "I have diabetes.", "My sister has diabetes.")
    say(memory, "hi", session="later")
    memory.leave(user_id="u", session_id="later", note="Ask how their diabetes is going")
    say(memory, "Please forget that I have diabetes.")
    assert known(memory) == ["My sister has diabetes."]
    assert "Ask how" not in memory.arrive(user_id="u").to_prompt()


def test_editing_one_part_of_a_turn_revives_nothing_in_the_rest(memory):
    turn = say(memory, "I have diabetes. I live in Oslo. I love figs.")
    memory.correct(memory_about(memory, "Oslo").memory_id, text="Bergen")
    memory.withdraw(memory_about(memory, "diabetes").memory_id)
    memory.replace_turn(user_id="u", turn_id=turn.turn_id, text="I love plums. I have diabetes. I live in Oslo.")
    assert sorted(known(memory)) == ["I love plums.", "User lives in Bergen"]


def test_a_replaced_fact_is_not_current_through_an_echo_or_a_restatement(memory):
    say(memory, "I live in Oslo.", "A: You live in Oslo, got it.", "I really love living in Oslo.")
    say(memory, "I moved to Porto.", session="later")
    lines = [line for line in prompt(memory, "Do I live in Oslo?").splitlines() if "Oslo" in line]
    assert lines
    assert all("(no longer" in line or "(since" in line for line in lines)
