import json

import pytest

from helpers import known, memory_about, prompt, said, say
from test_old_stores import unpacked
from zifamem import Claim, ZifaMemory


class Clumsy:
    """Stands for an earlier model: every turn becomes a garbled memory."""

    def extract(self, utterance):
        return [Claim("fact", f"User {utterance.text[::-1]}", 0, len(utterance.text))]


def garbled(memory, text):
    return memory_about(memory, text[::-1], history=True)


@pytest.fixture
def old(open_memory):
    return open_memory(extractor=Clumsy())


def test_junk_goes_and_what_was_missed_is_learned(old, open_memory):
    say(old, "lol ok", "I keep bees.", "I live in Oslo.", "I moved to Porto.")
    say(old, "I play chess.", user="other")
    old.end_session(user_id="u", session_id="s")
    turns = said(old)
    memory = open_memory()
    (counts,) = memory.relearn(user_id="u").values()
    assert (counts.turns, counts.before, counts.after, counts.kept) == (4, 4, 3, 0)
    assert known(memory) == ["I keep bees.", "User lives in Porto"]
    assert "I keep bees." in memory.end_session(user_id="u", session_id="s").summary
    assert said(memory) == turns
    assert known(memory, "other") == ["User .ssehc yalp I"]
    assert set(memory.relearn()) == {("u", "default"), ("other", "default")}
    assert known(memory, "other") == ["I play chess."]


def test_ids_and_feedback_carry_over_and_twice_is_the_same_as_once(old, open_memory):
    say(old, "I keep bees.")
    bees = garbled(old, "I keep bees.")
    old.weaken(bees.memory_id, amount=0.3)
    memory = open_memory()
    for _ in range(2):
        memory.relearn()
        (now,) = memory.list_memories(user_id="u")
        assert (now.memory_id, now.text) == (bees.memory_id, "I keep bees.")
        assert now.strength == pytest.approx(bees.strength - 0.3)


def test_pins_corrections_withdrawals_and_the_apps_notes_stay(old, open_memory):
    texts = ["I keep bees.", "I drive a Saab.", "I collect stamps.", "I have lupus."]
    say(old, *texts)
    old.pin(garbled(old, texts[0]).memory_id)
    old.correct(garbled(old, texts[1]).memory_id, text="User drives a Volvo")
    withdrawal = old.withdraw(garbled(old, texts[2]).memory_id)
    old.forget(garbled(old, texts[3]).memory_id)
    old.remember(user_id="u", text="User is left-handed")
    before = old.list_memories(user_id="u", history=True)
    memory = open_memory()
    memory.relearn()
    assert memory.list_memories(user_id="u", history=True) == before
    assert [item.withdrawal_id for item in memory.list_withdrawals(user_id="u")] == [withdrawal]
    assert "stamps" not in prompt(memory, "stamps")
    assert "lupus" not in json.dumps(memory.export_user("u"))


def test_what_a_forgotten_fact_replaced_is_not_revived(memory):
    say(memory, "I live in Oslo.", "I moved to Porto.")
    memory.forget(memory_about(memory, "Porto").memory_id)
    memory.relearn()
    assert memory.get_profile(user_id="u").identity == {}


def test_a_wish_to_forget_that_was_undone_is_not_acted_on_again(memory):
    say(memory, "I keep bees.", "Forget what I said about bees.")
    memory.restore_withdrawal(memory.list_withdrawals(user_id="u")[0].withdrawal_id, user_id="u")
    memory.relearn()
    assert known(memory) == ["I keep bees."]


def test_consent_holds(old, open_memory):
    say(old, "I have asthma.", "I keep bees.")
    memory = open_memory()
    memory.pause("u")
    assert memory.relearn()["u", "default"].turns == 0
    memory.resume("u")
    memory.set_consent("u", blocked_categories=["health"])
    memory.relearn()
    assert known(memory) == ["I keep bees."]


def test_a_released_store_is_mended_and_loses_no_turn():
    with ZifaMemory(store=unpacked("0001.db"), background=False) as memory:
        turns, profile = said(memory, "mira"), memory.get_profile(user_id="mira")
        assert not any(item.is_quote and item.text.startswith("I") for item in memory.list_memories(user_id="mira"))
        memory.relearn()
        assert said(memory, "mira") == turns
        assert memory.get_profile(user_id="mira").identity == profile.identity
        assert any(item.is_quote and item.text.startswith("I") for item in memory.list_memories(user_id="mira"))
