"""Blocks and pauses, by every way in, and secrets."""

import json
from pathlib import Path

import pytest
from llama_index.core.base.llms.types import ChatMessage
from llama_index.core.memory import Memory

from helpers import FaultyEmbedder, known, memory_about, prompt, said, say, worry_about_debt
from zifamem import InvalidInputError
from zifamem_langchain import ZifaChatMessageHistory
from zifamem_llamaindex import ZifaAgentMemory, ZifaMemoryBlock

HEALTH = [
    ("I was diagnosed with cancer last week.", "cancer"),
    ("My chemotherapy starts on Friday.", "chemotherapy"),
    ("My doctor put me on lithium", "lithium"),
    ("A: I promise I'll remind you to take your insulin.", "insulin"),
]


def exported(memory, user="u"):
    return json.dumps(memory.export_user(user)).lower()


def block(memory, *categories, user="u"):
    memory.set_consent(user, blocked_categories=categories)


@pytest.mark.parametrize(("text", "word"), HEALTH)
def test_a_block_goes_by_the_sentence_whatever_claim_it_makes(open_memory, text, word):
    embedder = FaultyEmbedder()
    memory = open_memory(embedder=embedder)
    block(memory, "health")
    say(memory, "I work as a porter at the hospital.", text)
    assert word not in exported(memory) + " ".join(embedder.texts)
    assert said(memory)[0] == "I work as a porter at the hospital."


@pytest.mark.parametrize(("text", "word"), HEALTH)
def test_a_new_block_hides_what_is_stored_until_it_is_lifted(memory, text, word):
    say(memory, "I keep bees.", text)
    block(memory, "health")
    assert word not in prompt(memory, word, session_id="s")
    assert known(memory) == ["I keep bees."]
    block(memory)
    assert word in prompt(memory, "bees", session_id="s")


def test_a_block_on_people_stops_any_sentence_about_them(memory):
    block(memory, "people")
    say(memory, "Tomasz got fired again and he blames me.", "I keep bees.")
    assert said(memory) == ["[forgotten]", "I keep bees."]


def test_no_call_gets_round_a_block(memory):
    say(memory, "I keep bees.", "I have asthma.")
    bees = memory_about(memory, "bees").memory_id
    block(memory, "health", "preference")
    for call in (
        lambda: memory.remember(user_id="u", text="User starts chemotherapy on Friday", category="plan"),
        lambda: memory.correct(bees, text="User gave up bees because of their epilepsy"),
        lambda: memory.restore_withdrawal(memory.list_withdrawals(user_id="u")[0].withdrawal_id, user_id="u"),
    ):
        with pytest.raises(InvalidInputError, match=r"not allowed|still blocked"):
            call()
    memory.feedback(user_id="u", support="listening")
    memory.leave(user_id="u", session_id="s", note="Ask how the chemotherapy went. Ask after the hives.")
    assert known(memory) == ["I keep bees."]
    assert "chemotherapy" not in exported(memory)


def test_an_import_does_not_get_round_a_block(memory):
    history = ZifaChatMessageHistory(memory=memory, user_id="source", session_id="s")
    history.add_messages([("user", "I keep bees."), ("ai", "Nice."), ("user", "My chemotherapy starts on Friday.")])
    Path("export.json").write_text(json.dumps(memory.export_user("source")))
    block(memory, "health")
    assert memory.import_file("export.json", user_id="u").memories == 1
    assert "chemotherapy" not in exported(memory)
    memory.pause("u")
    with pytest.raises(InvalidInputError, match="paused"):
        memory.import_file("export.json", user_id="u")


def test_lifting_one_of_two_blocks_leaves_what_the_other_holds(memory):
    say(memory, "My sister has leukaemia.")
    block(memory, "health", "people")
    for remaining in ("health", "people"):
        block(memory, "health", "people")
        block(memory, remaining)
        assert "leukaemia" not in prompt(memory, "my sister", session_id="s")
    block(memory)
    assert known(memory) == ["My sister has leukaemia."]


def test_blocking_everything_and_lifting_it_loses_nothing(memory, clock):
    worry_about_debt(memory, clock)
    memory.consolidate(user_id="u")
    before = known(memory)
    assert known(memory, category=["emotional_pattern", "reflection"])
    block(memory, *(category for category in type(memory.list_memories(user_id="u")[0].category)))
    memory.flush()
    assert known(memory) == []
    block(memory)
    memory.flush()
    assert known(memory) == before


def test_a_boundary_is_heard_under_a_pause_and_nothing_else_in_its_message(memory):
    memory.pause("u")
    say(memory, "My boat is called Zorvex. Please never bring up my ex.", metadata={"draft": "Zorvex"})
    assert "my ex" in prompt(memory, "hi")
    assert "zorvex" not in exported(memory)


def test_correct_is_refused_under_a_pause(memory):
    say(memory, "I live in Oslo.")
    memory.pause("u")
    with pytest.raises(InvalidInputError, match="paused"):
        memory.correct(memory_about(memory, "Oslo").memory_id, text="Bergen")


def test_a_block_that_is_set_while_a_turn_is_being_read_still_stops_it(open_memory):
    embedder = FaultyEmbedder()
    memory = open_memory(embedder=embedder)
    embed = embedder.embed_documents
    embedder.embed_documents = lambda texts: block(memory, "health") or embed(texts)
    say(memory, "I have epilepsy.")
    assert "epilepsy" not in exported(memory)


def chat_of(*texts):
    return [ChatMessage(text, role="assistant" if at % 2 else "user") for at, text in enumerate(texts)]


@pytest.mark.parametrize("wrapper", ["block", "agent memory"])
def test_paused_words_are_not_learned_when_a_sliding_window_shows_them_again(memory, wrapper):
    if wrapper == "block":
        chat = Memory.from_defaults(memory_blocks=[ZifaMemoryBlock(memory=memory, user_id="u", session_id="s")])
    else:
        chat = ZifaAgentMemory.from_zifamem(memory, user_id="u", session_id="s")
    texts = ["hello", "Hi!", "My boat is called Zorvex.", "Zorvex, what a name.", "I keep bees.", "Lovely.", "ok"]
    for end, start, paused in ((1, 0, False), (3, 0, True), (5, 2, False), (7, 2, False)):
        memory.pause("u") if paused else memory.resume("u")
        chat.set(chat_of(*texts[start : end + (paused and wrapper != "block")]))
        chat.get()
    assert known(memory) == ["I keep bees."]
    assert "Zorvex" not in str(said(memory))


@pytest.mark.parametrize("closing", ["end_session", "idle"])
@pytest.mark.parametrize("limit", ["pause", "block"])
def test_a_transcript_keeps_paused_or_blocked_words_only_while_the_chat_is_live(memory, clock, limit, closing):
    history = ZifaChatMessageHistory(memory=memory, user_id="u", session_id="s")
    history.add_messages([("user", "I keep bees."), ("ai", "Lovely.")])
    memory.pause("u") if limit == "pause" else block(memory, "health")
    for _ in range(3):
        history.add_messages([("user", "I have epilepsy."), ("ai", "Is the epilepsy under control?")])
        clock.advance(minutes=20)
        memory.flush()
    assert sum("epilepsy" in message.text for message in history.messages) == 6
    if closing == "idle":
        clock.advance(minutes=20)
        memory.flush()
    else:
        memory.end_session(user_id="u", session_id="s")
    assert [message.text for message in history.messages] == ["I keep bees.", "Lovely.", *["[forgotten]"] * 6]
    assert not any(b"epilepsy" in path.read_bytes() for path in Path().rglob("*") if path.is_file())


@pytest.mark.parametrize(
    "turns",
    [
        ["here is my env file, DB_PASSWORD=oldpass1 and so on"],
        ['const config = {"stripeSecret": "oldpass1"}'],
        ["A: What's your password?", "oldpass1"],
        ["A: What's your password?", "its oldpassword", "A: Got it, oldpassword."],
        ["my password is oldpass1", "A: Hmm, oldpass1 is rather weak."],
        ["my wifi password is:\noldpass1"],
        ["ok my password is", "oldpass1"],
        ["I changed my password from oldpass1 to oldpass2"],
    ],
)
def test_a_secret_never_reaches_the_prompt(memory, turns):
    say(memory, *turns)
    assert "oldpass" not in prompt(memory, "password", session_id="s") + prompt(memory, "oldpass1")


@pytest.mark.parametrize(
    "turns",
    [
        ["I forgot my password and my daughter is called Ana"],
        ["A: Did you manage to reset your password?", "yes, took me 45 minutes"],
        ["A: Did you change your password?", "finally"],
    ],
)
def test_talk_of_passwords_is_no_secret(memory, turns):
    say(memory, *turns)
    assert turns[-1] in prompt(memory, "hi", session_id="s")
    assert "name" not in memory.get_profile(user_id="u").identity
