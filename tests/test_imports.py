"""Other products' exports, and logs as they really come."""

import json
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage, messages_to_dict

from helpers import ROOT, START, known, prompt, said, say
from scripted_langchain import calls
from zifamem import InvalidInputError

SAMPLES = ROOT / "tests/imports"


def load(memory, data, user="u", **options):
    Path("log.json").write_text(data if isinstance(data, str) else json.dumps(data))
    return memory.import_file("log.json", user_id=user, **options)


def user_says(text, **fields):
    return {"role": "user", "content": text, **fields}


def times(memory):
    return [f"{turn.created_at:%Y-%m-%d %H:%M}" for turn in memory.list_turns(user_id="u")]


def test_chatgpts_export_without_its_abandoned_branches(memory):
    assert [memory.import_file(SAMPLES / "chatgpt.json", "u").turns for _ in range(2)] == [5, 0]
    assert said(memory) == ["I live in Oslo.", "Cold!", "I moved to Porto.", "Warm!", "I keep bees."]
    assert times(memory)[::2] == ["2023-03-01 10:00", "2024-06-05 14:00", "2024-06-05 14:02"]
    assert known(memory) == ["User lives in Porto", "I keep bees."]


def test_sillytaverns_chat_without_its_swipes(memory):
    memory.set_timezone(user_id="u", timezone="Europe/Lisbon")
    assert [memory.import_file(SAMPLES / "sillytavern.jsonl", "u").turns for _ in range(2)] == [4, 0]
    assert said(memory) == ["Hello again.", "I'm allergic to kiwi.", "Noted.", "I keep bees."]
    assert times(memory) == ["2024-06-05 13:56", "2024-06-05 13:57", "2024-06-05 13:58", "2024-06-05 13:59"]


def test_mem0s_memories_are_the_apps(memory):
    assert [memory.import_file(SAMPLES / "mem0.json").memories for _ in range(2)] == [4, 0]
    assert memory.get_profile(user_id="alex").identity == {"name": "Alex", "city": "Porto"}
    (allergy,) = memory.list_memories(user_id="alex", where={"source": "intake"})
    assert (allergy.text, allergy.category, allergy.origin) == ("Is allergic to peanuts", "health", "app")
    assert allergy.created_at == datetime(2024, 7, 26, 17, 29, 36, 630547, UTC)
    memory.forget(allergy.memory_id)
    assert memory.import_file(SAMPLES / "mem0.json").memories == 0


def test_langchains_messages(memory):
    messages = [
        SystemMessage("I live in Thule."),
        HumanMessage([{"type": "text", "text": "I keep bees."}, {"type": "image_url", "image_url": "x"}]),
        calls("search"),
        ToolMessage("I live in Thule.", tool_call_id="call-search"),
        AIMessage("Lovely."),
    ]
    load(memory, messages_to_dict(messages))
    assert said(memory) == ["I keep bees.", "Lovely."]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"createdAt": "2020-05-01T10:00:00Z"}, "2020-05-01 10:00"),
        ({"create_time": 1588327200.5}, "2020-05-01 10:00"),
        ({"timestamp": 1588327200500}, "2020-05-01 10:00"),
        ({"date": "2020-05-01", "time": "19:00"}, "2020-05-01 10:00"),
        ({"timestamp": "2020-05-01 19:00"}, "2020-05-01 10:00"),
        ({"timestamp": "20200502"}, "2020-05-01 15:00"),
        ({"timestamp": 20200502}, "2020-05-01 15:00"),
        ({"Date": "25/05/2020 09:00"}, "2020-05-25 00:00"),
    ],
)
def test_a_log_keeps_its_real_dates_in_the_users_zone(memory, fields, expected):
    say(memory, "I live in Porto.", timezone="Asia/Tokyo")
    load(memory, [user_says("I live in Oslo.", **fields)])
    assert (times(memory)[-1], known(memory)) == (expected, ["User lives in Porto"])


@pytest.mark.parametrize("order", ["dated first", "undated first"])
def test_a_log_with_no_dates_never_replaces_a_dated_fact(memory, clock, order):
    logs = [[user_says("I live in Porto.", date="2020-05-01")], [user_says("I live in Oslo.")]]
    for log in logs if order == "dated first" else reversed(logs):
        load(memory, log)
        clock.advance(days=1)
    memory.consolidate(user_id="u")
    assert known(memory) == ["User lives in Porto"]
    assert "[User profile]\n- User lives in Porto" in prompt(memory, "where do I live?")


@pytest.mark.parametrize(
    "message",
    [
        {"content": [{"text": "I keep bees."}]},
        {"content": [{"type": "text", "text": {"value": "I keep bees.", "annotations": []}}]},
        {"content": {"parts": ["I keep bees."]}},
        {"parts": [{"text": "I keep bees."}, {"inline_data": {"data": "AAAA"}}]},
    ],
)
def test_content_in_any_common_shape(memory, message):
    load(memory, [{"role": "user", **message}])
    assert known(memory) == ["I keep bees."]


@pytest.mark.parametrize("dated", [True, False])
def test_overlapping_logs_add_nothing_twice(memory, dated):
    texts = ["I keep bees.", "How many hives?", "ok", "Go on.", "ok", "Tell me more.", "I have a ferret."]
    log = [
        {"role": ("user", "assistant")[at % 2], "content": text} | ({"timestamp": 1588327200 + at} if dated else {})
        for at, text in enumerate(texts)
    ]
    assert [load(memory, part).turns for part in (log[:5], log[2:], log)] == [5, 2, 0]
    assert said(memory) == texts


def test_a_log_of_what_was_recorded_live_adds_nothing(memory):
    say(memory, "I keep bees.")
    assert load(memory, [user_says("I keep bees.", timestamp=START.isoformat())]).turns == 0


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ([user_says("hi", user_id="a"), user_says("hi", userId="b")], "mixes 2 users"),
        ({"results": [{"memory": "Likes figs", "user_id": name} for name in "ab"]}, "mixes 2 users"),
        ([{"role": "system", "content": "Be kind."}], "holds no message"),
        ({"results": []}, "holds no message"),
        ([{"sender": "Mira", "body": "hi"}], "item 1: It is not a message"),
        ("sender,body\nMira,hi", "not valid JSON"),
    ],
)
def test_a_file_that_cannot_be_imported_says_why_and_what_can_be(memory, data, cause):
    with pytest.raises(InvalidInputError, match=f"{cause}.*ChatGPT.*SillyTavern.*Mem0.*LangChain"):
        load(memory, data)
    assert memory.list_users() == {}


def test_a_zipped_export_is_told_apart(memory):
    with zipfile.ZipFile("export.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(SAMPLES / "chatgpt.json", "conversations.json")
    with pytest.raises(InvalidInputError, match="Unzip"):
        memory.import_file("export.zip", "u")


def test_progress_is_reported(memory):
    seen = []
    load(memory, [user_says(f"message {number}") for number in range(60)], progress=lambda *both: seen.append(both))
    assert seen == [(24, 60), (48, 60), (60, 60)]
