"""What a request or an erasure takes, and what it must leave."""

import json
import random
import sqlite3
import threading
import time

import chitchat_dataset
import pytest

from helpers import FaultyEmbedder, known, memory_about, prompt, recalled, said, say, worry_about_debt
from zifamem import CopyRemainsError
from zifamem.storage import work
from zifamem.text.segments import sentence_spans
from zifamem.text.terms import term_set


def taken(memory):
    return [item.text for withdrawal in memory.list_withdrawals(user_id="u") for item in withdrawal.memories]


def exported(memory):
    return json.dumps(memory.export_user("u")).lower()


@pytest.mark.parametrize(
    "text",
    [
        "Did you forget about my allergy?",
        "Don't you dare forget about my allergy",
        "Can you help me delete my Facebook account?",
        "ugh I always forget about my allergy at parties",
        "forget it, lets just order pizza",
    ],
)
def test_what_only_looks_like_a_request_takes_nothing(memory, text):
    say(memory, "My name is Noor.", "I'm allergic to peanuts.", text)
    assert memory.list_withdrawals(user_id="u") == []


def test_what_i_just_said_means_this_conversation(memory, clock):
    say(memory, "I keep bees.")
    clock.advance(days=30)
    say(memory, "I owe my cousin a lot of money.", "Forget everything I just said.")
    assert known(memory) == ["I keep bees."]
    assert "cousin" not in prompt(memory, "money", session_id="s")


def test_a_request_that_matches_nothing_takes_nothing_and_says_so(memory):
    say(memory, "My name is Noor.", "I'm a welder.", "Forget what I said about my medication.")
    (withdrawal,) = memory.list_withdrawals(user_id="u")
    assert (withdrawal.found, withdrawal.memories, len(known(memory))) == (False, [], 2)


@pytest.mark.parametrize("asked", ["Forget what I said about my tattoo.", "Please delete the bit about my divorce."])
def test_something_private_does_not_go_in_place_of_what_was_never_said(memory, asked):
    say(memory, "I owe my cousin a lot of money.", "A: That sounds stressful.", "I keep bees.", asked)
    assert [withdrawal.found for withdrawal in memory.list_withdrawals(user_id="u")] == [False]


@pytest.mark.parametrize(
    "asked",
    ["please remove my medication from this chat", "I'd rather you didn't have the sertraline on file, actually"],
)
def test_a_request_in_other_words_takes_that_one_thing(memory, asked):
    say(memory, "I take sertraline every morning.", "A: Thanks for telling me.", "I keep bees.", asked)
    assert taken(memory) == ["I take sertraline every morning."]


def test_a_request_takes_only_what_it_names(memory):
    say(memory, "I live in Leeds.", "My sister lives in Bristol.", "My sister is a pilot.")
    say(memory, "Forget where my sister lives.")
    assert taken(memory) == ["My sister lives in Bristol."]


@pytest.mark.parametrize("state", ["a boundary", "paused", "blocked", "a clock that is behind"])
def test_a_request_is_honoured(memory, clock, state):
    say(memory, "I take sertraline every morning.")
    if state == "a boundary":
        say(memory, "Please never bring up my ex.")
    elif state == "paused":
        memory.pause("u")
    elif state == "blocked":
        memory.set_consent("u", blocked_categories=["health"])
    else:
        clock.advance(seconds=-2)
    say(memory, "forget what I said about my medication")
    memory.resume("u")
    memory.set_consent("u", blocked_categories=[])
    assert taken(memory) == ["I take sertraline every morning."]
    assert not any("sertraline" in text for text in known(memory))


def test_that_means_the_last_thing_said_even_after_something_more_private(memory):
    say(memory, "I had an abortion.", "A: Thank you for telling me.", "My boss is called Tim.", "oops, dont keep that")
    assert taken(memory) == ["My boss is called Tim."]


@pytest.mark.parametrize(
    ("said_last", "left"),
    [
        (["I'm pregnant. Please forget that."], 2),
        (["My password is hunter2secret. Oops, delete that."], 2),
        (["I had pasta for lunch.", "Please forget that."], 2),
        (["Never mention my ex again. Just forget about him."], 3),
        (["please remove my medication from this chat"], 2),
    ],
)
def test_a_request_never_falls_on_what_merely_came_before_it(memory, said_last, left):
    say(memory, "I'm allergic to peanuts.", "I have two kids.", *said_last)
    assert known(memory)[:2] == ["User is allergic to peanuts", "I have two kids."]
    assert len(known(memory)) == left


def test_that_does_not_reach_into_an_earlier_conversation(memory, clock):
    say(memory, "I'm allergic to peanuts.")
    clock.advance(days=1)
    say(memory, "Oops, forget I said that")
    assert taken(memory) == []


def test_after_a_paused_message_that_does_not_mean_the_one_before_the_pause(memory):
    say(memory, "I keep bees.")
    memory.pause("u")
    say(memory, "I owe my cousin a lot of money.", "Please forget what I just said.")
    memory.resume("u")
    assert known(memory) == ["I keep bees."]


@pytest.mark.parametrize("how", ["forget", "erase_session"])
@pytest.mark.parametrize(
    ("fact", "unrelated"),
    [
        ("I live in New York.", "Should I get a new phone?"),
        ("I have a daughter called Hope.", "I hope you are well"),
        ("I have chronic back pain.", "A: Welcome back!"),
        ("My name is Mark.", "I got a good mark in the test"),
    ],
)
def test_no_word_is_cut_from_a_sentence_about_something_else(memory, clock, how, fact, unrelated):
    say(memory, fact)
    (target,) = memory.list_memories(user_id="u")
    clock.advance(days=1)
    say(memory, unrelated, session="later")
    assert memory.forget(target.memory_id) if how == "forget" else memory.erase_session(user_id="u", session_id="s")
    assert said(memory, session_id="later") == [unrelated.removeprefix("A: ")]


@pytest.mark.parametrize("how", ["forget", "withdraw"])
def test_a_correction_outlives_the_version_that_it_replaced(memory, how):
    say(memory, "I'm allergic to peanuts.")
    old = memory_about(memory, "peanuts").memory_id
    memory.correct(old, text="User is allergic to peanuts and cashews")
    getattr(memory, how)(old)
    assert known(memory) == ["User is allergic to peanuts and cashews"]


@pytest.mark.parametrize(
    ("turns", "later", "word"),
    [
        (["I'm pregnant!", "A: When is the baby due?"], [], "baby"),
        (["I have cancer.", "A: I promise I'll ask how your cancer treatment goes."], [], "cancer"),
        (["I had an abortion last year."], ["A: Last time we talked about the abortion."], "abortion"),
    ],
)
def test_the_reply_and_later_restatements_go_with_the_fact(memory, clock, turns, later, word):
    say(memory, *turns)
    target = memory.list_memories(user_id="u")[0]
    clock.advance(days=1)
    say(memory, "I keep bees.", *later, session="later")
    memory.forget(target.memory_id)
    assert word not in exported(memory)
    assert known(memory) == ["I keep bees."]


def test_a_pattern_goes_with_the_fact_that_it_names(memory, clock):
    worry_about_debt(memory, clock)
    debt = memory.remember(user_id="u", text="User is in debt")
    memory.consolidate(user_id="u")
    assert any("debt" in text for text in known(memory, category=["emotional_pattern", "reflection"]))
    memory.forget(debt.memory_id)
    memory.flush()
    assert "debt" not in prompt(memory, "how am I?")


@pytest.fixture(scope="module")
def real_chats():
    chats = (
        [(said["sender"], said["text"]) for run in chat["messages"] for said in run]
        for chat in chitchat_dataset.Dataset().values()
    )
    return [chat[:90] for chat in chats if len(chat) >= 90]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("how", ["forget", "erase_session"])
def test_in_real_chat_every_unrelated_sentence_is_unchanged(memory, clock, real_chats, how, seed):
    """Unrelated is: no keyword shared with what goes, and not part of an exchange that holds some of it."""
    rng = random.Random(seed)
    for session, chat in enumerate(rng.sample(real_chats, 3)):
        memory.record_turns(
            {"user_id": "u", "session_id": session, "speaker": "user" if by == chat[0][0] else "agent", "text": text}
            for by, text in chat
        )
        memory.end_session(user_id="u", session_id=session)
        clock.advance(days=1)
    before, target = memory.list_turns(user_id="u"), rng.choice(memory.list_memories(user_id="u"))
    session = target.evidence[0].session_id
    going = (
        [target]
        if how == "forget"
        else [item for item in memory.list_memories(user_id="u", history=True) if item.source_session_id == session]
    )
    memory.forget(target.memory_id) if how == "forget" else memory.erase_session(user_id="u", session_id=session)

    after = {turn.turn_id: turn.text for turn in memory.list_turns(user_id="u")}
    keywords = term_set(" ".join(item.text for item in going))
    told = {item.turn_id for item in target.evidence}
    near = {
        other.turn_id
        for at, turn in enumerate(before)
        if turn.turn_id in told
        for other in before[max(0, at - 4) : at + 8]
    }
    assert not any(item.quote in after.get(item.turn_id, "") for item in target.evidence[:1])
    checked = 0
    for turn in before:
        if turn.turn_id in after and turn.turn_id not in near:
            for start, end in sentence_spans(turn.text):
                if keywords.isdisjoint(term_set(turn.text[start:end])):
                    assert turn.text[start:end] in after[turn.turn_id]
                    checked += 1
            # What is left of any sentence is whole clauses, and never one with a hole in it.
            assert all(piece.strip() in turn.text for piece in after[turn.turn_id].split("[forgotten]"))
    assert checked > 50


def test_an_open_reader_stalls_no_one_and_the_copy_that_remains_is_reported(open_memory, sqlite_store, errors):
    memory = open_memory(store=sqlite_store)
    say(memory, "My boat is called Zorvex.")
    reader = sqlite3.connect(sqlite_store, isolation_level=None)
    reader.execute("BEGIN")
    reader.execute("SELECT count(*) FROM zifa_turns").fetchall()
    written, done = [], threading.Event()

    def chat():
        while not done.wait(0.02):
            written.append(say(memory, "hello", user="other"))

    other = threading.Thread(target=chat)
    other.start()
    with pytest.raises(CopyRemainsError, match="a copy remains"):
        memory.forget(memory_about(memory, "Zorvex").memory_id)
    done.set()
    other.join()
    assert len(written) > 3
    assert known(memory) == []
    reader.close()
    errors.clear()
    assert memory.flush() == []
    assert not any(b"Zorvex" in path.read_bytes() for path in sqlite_store.parent.iterdir())


def test_the_lease_of_a_killed_erasure_is_not_waited_out(memory, clock):
    say(memory, "My boat is called Zorvex.")
    with memory._runtime.write(("u", "default")) as ledger:
        ledger.request(work.Job.SCRUB)
        (job,) = work.pending(ledger.pair.connection, [work.Job.SCRUB])
        lease = work.lease(ledger.pair.connection, job, work.LEASE_SECONDS)
    assert memory.forget(memory_about(memory, "Zorvex").memory_id)
    assert time.time() < lease.leased_until
    assert "scrub" not in [job.kind for job in memory.pending_work()]


def test_erasing_a_user_during_an_embedding_job_is_no_error(open_memory, errors):
    embedder = FaultyEmbedder()
    memory = open_memory(embedder=embedder)
    embedder.failing = True
    say(memory, "I keep bees.")
    errors.clear()
    embed, embedder.failing = embedder.embed_documents, False

    def erase_meanwhile(texts):
        embedder.embed_documents = embed
        memory.erase_user("u")
        return embed(texts)

    embedder.embed_documents = erase_meanwhile
    assert memory.flush() == []
    assert recalled(memory, "bees") == []
