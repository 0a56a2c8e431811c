import inspect
from dataclasses import replace
from datetime import datetime, timedelta
from uuid import uuid4

import pytest

from helpers import START, FaultyEmbedder, known, memory_about, prompt, recalled, said, say
from zifamem import InMemoryStore, InvalidInputError, MemoryCategory, StoreError, ZifaMemory
from zifamem.background.worker import Worker

TURN = {"user_id": "u", "session_id": "s", "speaker": "user", "text": "I keep bees."}


def test_a_turn_is_found_at_once_and_after_reopening(open_memory):
    memory = open_memory()
    say(memory, "I started pottery.")
    assert "pottery" in recalled(memory, "pottery")[0]
    memory.close()
    assert "pottery" in recalled(open_memory(), "ceramics and clay")[0]


def test_the_default_store_is_private_and_ignored_by_git(tmp_path):
    with ZifaMemory() as memory:
        say(memory, "hello")
        folder = tmp_path / ".zifamem"
        assert (folder / ".gitignore").read_text() == "*\n"
        assert not any(path.stat().st_mode & 0o077 for path in (folder, *folder.glob("memory.db*")))


def test_an_in_memory_store_lasts_as_long_as_its_object_and_writes_no_file(tmp_path):
    store = InMemoryStore()
    with ZifaMemory(store=store) as memory:
        say(memory, "I keep bees.")
    with ZifaMemory(store=store) as memory:
        assert known(memory) == ["I keep bees."]
    assert not list(tmp_path.iterdir())


def test_one_instance_sees_what_another_wrote(open_memory):
    reader, writer = open_memory(), open_memory()
    say(writer, "I play the violin.")
    assert recalled(reader, "violin")
    turn = say(writer, "I keep bees.")
    assert recalled(reader, "bees")
    writer.delete_turn(user_id="u", turn_id=turn.turn_id)
    assert not recalled(reader, "bees")


def test_nothing_crosses_between_pairs(memory):
    say(memory, "I'm allergic to shellfish.")
    assert prompt(memory, "shellfish", user="other") == ""
    assert prompt(memory, "shellfish", agent_id="other") == ""
    mine = memory_about(memory, "shellfish").memory_id
    assert not memory.forget(mine, user_id="other")
    assert not memory.reinforce(mine, user_id="other")
    assert memory.get_memory(mine, user_id="other") is None


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"user_id": ""}, "user_id"),
        ({"user_id": "  "}, "user_id"),
        ({"user_id": None}, "user_id"),
        ({"user_id": True}, "user_id"),
        ({"session_id": "x" * 300}, "session_id"),
        ({"speaker": "narrator"}, "user, agent, other"),
        ({"text": None}, "text"),
        ({"text": "x" * 1_000_001}, "limit"),
        ({"metadata": {"when": START}}, "JSON"),
        ({"metadata": {"ratio": float("nan")}}, "JSON"),
        ({"at": datetime(2026, 1, 1)}, "time zone"),  # noqa: DTZ001
        ({"timezone": "Mars/Olympus"}, "IANA"),
        ({"used": "one-id"}, "list"),
    ],
)
def test_bad_input_names_its_cause_and_stores_nothing(memory, change, cause):
    with pytest.raises(ValueError, match=cause):
        memory.record_turn(**TURN | change)
    with pytest.raises(InvalidInputError, match=rf"turns\[1\].*{cause}"):
        memory.record_turns([TURN, TURN | change])
    assert said(memory) == []


def test_a_missing_user_id_is_an_error(memory):
    with pytest.raises(ValueError, match="user_id"):
        memory.record_turn(session_id="s", speaker="user", text="hi")
    with pytest.raises(ValueError, match="user_id"):
        memory.recall(query="hi")


@pytest.mark.parametrize("user", [7, uuid4()])
def test_integer_and_uuid_ids_work_across_a_restart(open_memory, user):
    open_memory().remember(user_id=user, text="Likes figs", category="preference")
    (found,) = open_memory().list_memories(user_id=str(user), category="PREFERENCE")
    assert (found.user_id, found.category) == (str(user), MemoryCategory.PREFERENCE)


def test_a_turn_id_makes_recording_repeatable(memory):
    first = memory.record_turn(**TURN, turn_id="t1")
    assert memory.record_turns([TURN | {"turn_id": "t1"}] * 2) == [first, first]
    for change in ({"text": "Other words."}, {"session_id": "other"}):
        with pytest.raises(ValueError, match="already used"):
            memory.record_turns([TURN | {"turn_id": "t2"}, TURN | {"turn_id": "t1"} | change])
    assert said(memory) == ["I keep bees."]


def test_bulk_and_single_recording_learn_the_same(memory):
    texts = [("agent", "Where do you live?"), ("user", "Lyon"), ("user", "I moved to Porto.")] + [
        ("user", f"note {n}") for n in range(60)
    ]
    memory.record_turns(TURN | {"speaker": speaker, "text": text} for speaker, text in texts)
    for speaker, text in texts:
        say(memory, text, user="single", speaker=speaker)
    assert (
        known(memory, history=True)
        == known(memory, "single", history=True)
        == ["User lives in Lyon", "User lives in Porto"]
    )


@pytest.mark.parametrize("metadata", [{"memory_eligible": False}, {"kind": "system_prompt"}, {"kind": "tool_trace"}])
def test_ineligible_turns_are_stored_but_never_learned_or_recalled(memory, metadata):
    say(memory, "I keep bees.", metadata=metadata)
    assert said(memory) == ["I keep bees."]
    assert not known(memory)
    assert prompt(memory, "bees", session_id="s") == ""


def test_editing_or_deleting_a_turn_redoes_what_was_learned(memory):
    say(memory, "I live in Oslo.")
    turn = say(memory, "I moved to Porto.")
    memory.replace_turn(user_id="u", turn_id=turn.turn_id, text="I moved to Quito.")
    assert known(memory, history=True) == ["User lives in Oslo", "User lives in Quito"]
    assert not any("Porto" in text for text in recalled(memory, "Porto"))
    assert memory.delete_turn(user_id="u", turn_id=turn.turn_id)
    assert memory.get_profile(user_id="u").identity == {"city": "Oslo"}
    assert recalled(memory, "Oslo") == ["User lives in Oslo"]


def test_ending_a_session_summarises_it_once(memory):
    say(
        memory,
        "My dog died yesterday and I can't stop crying.",
        "A: I'm so sorry.",
        "Thank you, I feel much better now!",
    )
    summary = memory.end_session(user_id="u", session_id="s")
    assert "dog died" in summary.summary
    assert (summary.turn_count, summary.had_emotional_peak) == (3, True)
    assert summary.emotion_trend.startswith("sad at first, then")
    assert memory.end_session(user_id="u", session_id="s") == summary
    assert memory.end_session(user_id="u", session_id="never used").turn_count == 0


def test_an_idle_gap_splits_one_session_into_conversations(memory, clock):
    first = say(memory, "I ran my first marathon today!")
    clock.advance(hours=5)
    second = say(memory, "hello again")
    assert first.conversation != second.conversation
    context = memory.get_context(user_id="u", session_id="s", query="hello again")
    assert [turn.text for turn in context.l1_turns] == ["hello again"]
    assert "marathon" in context.l2_summaries[0].summary


def test_an_idle_conversation_is_closed_with_no_call(memory, clock):
    say(memory, "I ran my first marathon today!")
    memory.flush()
    assert not memory.get_context(user_id="u").l2_summaries
    clock.advance(hours=1)
    memory.flush()
    assert memory.get_context(user_id="u").l2_summaries


def test_reinforce_and_weaken_last_and_reading_changes_nothing(memory):
    record = memory.remember(user_id="u", text="Collects old maps", category="fact", importance=0.5)
    assert memory.reinforce(record.memory_id, amount=0.3)
    assert memory.weaken(record.memory_id)
    prompt(memory, "old maps")
    assert memory.get_memory(record.memory_id) == replace(record, strength=pytest.approx(0.7))
    assert not any(call("unknown") for call in (memory.reinforce, memory.weaken, memory.forget))


def test_use_is_counted_but_does_not_strengthen(memory):
    say(memory, "I keep bees.")
    before = memory_about(memory, "bees")
    say(
        memory,
        "A: So you keep bees!",
        used=memory.get_context(user_id="u", query="my bees").memory_ids,
        at=START + timedelta(minutes=1),
    )
    after = memory_about(memory, "bees")
    assert (after.access_count, after.strength, len(after.evidence)) == (1, before.strength, 1)


async def test_async_forms_give_the_same_results(memory):
    await memory.arecord_turn(**TURN)
    assert await memory.arecall(user_id="u", query="bees") == memory.recall(user_id="u", query="bees") != []
    methods = {name for name, _ in inspect.getmembers(ZifaMemory, inspect.isfunction) if name[0] != "_"}
    twins = {name for name in methods if inspect.iscoroutinefunction(getattr(ZifaMemory, name))}
    assert {f"a{name}" for name in methods - twins - {"report", "review", "transcript", "run_worker"}} == twins


def test_a_closed_memory_says_so(memory):
    memory.close()
    with pytest.raises(StoreError, match="closed"):
        say(memory, "hi")


def test_reprs_hold_no_user_text(memory):
    turn = say(memory, "My boat is called Zorvex.", name="Zorvex", metadata={"boat": "Zorvex"})
    context = memory.get_context(user_id="u", query="Zorvex", session_id="s")
    shown = [
        turn,
        context,
        memory.list_memories(user_id="u"),
        memory.recall(user_id="u", query="boat"),
        memory.end_session(user_id="u", session_id="s"),
    ]
    assert "zorvex" not in repr(shown).lower()


def test_a_reply_is_read_after_the_call_and_comes_out_the_same(open_memory):
    reply, embedder = "A: What wonderful news about the puppy, congratulations!", FaultyEmbedder()
    at_once, later = open_memory(embedder=FaultyEmbedder()), open_memory(embedder=embedder, background=True)
    expected = say(at_once, reply, user="other").emotion
    turn = say(later, reply)
    assert reply[3:] not in embedder.texts
    assert turn.emotion == expected == later.list_turns(user_id="u")[0].emotion
    assert expected.valence > 0.3
    assert recalled(later, "a young dog") == [reply[3:]]


def test_a_reply_that_was_never_read_is_found_by_its_words_and_read_by_the_next_process(open_memory, monkeypatch):
    monkeypatch.setattr(Worker, "wake", lambda self: None)
    say(open_memory(background=True), "A: What wonderful news about the puppy, congratulations!")
    other = open_memory()
    assert recalled(other, "the puppy")
    assert not recalled(other, "a young dog")
    other.flush()
    assert recalled(other, "a young dog")
    assert other.list_turns(user_id="u")[0].emotion.valence > 0.3
