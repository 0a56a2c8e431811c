"""A memory can quote an earlier sentence. That copy goes whenever the sentence does."""

import json

import pytest

from helpers import known, memory_about, prompt, say
from zifamem import MemoryCategory, MemoryRecord
from zifamem.records.memories import Origin
from zifamem.records.quotes import with_lead_in

FIRST, SECOND = "my sister Odalys has lupus", "she just got hired as a zookeeper"


def everything(memory):
    return json.dumps(memory.export_user("u"))


@pytest.fixture
def first(memory):
    turn = say(memory, FIRST)
    say(memory, SECOND)
    assert known(memory) == [FIRST, f"{FIRST} … {SECOND}"]
    return turn


def test_it_cites_only_its_own_words(memory, first):
    assert [item.quote for item in memory_about(memory, "zookeeper").evidence] == [SECOND]


@pytest.mark.parametrize("how", ["forget", "delete", "edit"])
def test_it_goes_with_the_words_that_it_quotes(memory, first, how):
    if how == "forget":
        memory.forget(memory.list_memories(user_id="u")[0].memory_id)
    elif how == "delete":
        memory.delete_turn(user_id="u", turn_id=first.turn_id)
    else:
        memory.replace_turn(user_id="u", turn_id=first.turn_id, text="hello")
    assert known(memory) == [SECOND]
    assert "lupus" not in everything(memory)
    assert "Odalys" not in everything(memory)


def test_forgetting_the_later_words_leaves_the_earlier(memory, first):
    memory.forget(memory_about(memory, "zookeeper").memory_id)
    assert known(memory) == [FIRST]
    assert memory.list_turns(user_id="u")[0].text == FIRST


def test_a_withdrawal_takes_what_leans_on_it_and_gives_it_back(memory, first):
    before = known(memory)
    withdrawal = memory.withdraw(memory.list_memories(user_id="u")[0].memory_id)
    assert "lupus" not in prompt(memory, "zookeeper", session_id="s")
    memory.restore_withdrawal(withdrawal, user_id="u")
    assert known(memory) == before


@pytest.mark.parametrize("in_one_batch", [False, True])
def test_blocked_words_are_never_quoted(memory, in_one_batch):
    memory.set_consent("u", blocked_categories=["health"])
    texts = ["I have lupus.", "My mother knows about it.", "I have gout. My father has it too.", "Odalys is a pilot."]
    if in_one_batch:
        memory.record_turns({"user_id": "u", "session_id": "s", "speaker": "user", "text": text} for text in texts)
    else:
        say(memory, *texts)
    assert "Odalys" in everything(memory)
    assert "lupus" not in everything(memory)
    assert "gout" not in everything(memory)


def test_a_secret_is_never_quoted(memory):
    say(memory, "my sister Ana set my password to tram28yellow", "she is a pilot")
    assert "tram28yellow" not in " ".join(known(memory))


def test_deleting_the_quoted_turn_leaves_the_fact_in_its_other_words(memory):
    turn = say(memory, "I love kayaking, no joke.")
    say(memory, "I love kayaking.")
    assert known(memory) == ["I love kayaking, no joke."]
    memory.delete_turn(user_id="u", turn_id=turn.turn_id)
    assert known(memory) == ["I love kayaking"]


def test_erasing_a_session_takes_the_part_of_a_value_that_only_it_gave(memory):
    say(memory, "My name is Samantha Jones.", session="first")
    say(memory, "My name is Samantha.", session="second")
    memory.erase_session(user_id="u", session_id="first")
    assert "Jones" not in everything(memory)
    assert memory.get_profile(user_id="u").identity == {"name": "Samantha"}


@pytest.mark.parametrize("by_other", [False, True])
@pytest.mark.parametrize(
    "lead_in", ["Well … I saw Dr Okafor", 'a (so-called "friend") of Dr Okafor', "User tests by Okafor"]
)
def test_a_lead_in_can_always_be_told_from_the_words(lead_in, by_other):
    text = with_lead_in("She was kind", lead_in, by_other=by_other)
    memory = MemoryRecord("id", "u", "a", text, MemoryCategory.PEOPLE, origin=Origin.LOCAL)
    assert memory.words == "She was kind"
    assert "Okafor" in memory.lead_in in lead_in
