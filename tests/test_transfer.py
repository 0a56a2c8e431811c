import json
from datetime import timedelta
from pathlib import Path

import pytest

from helpers import START, known, memory_about, prompt, run_python, said, say
from zifamem import ConfigError, InMemoryStore, InvalidInputError, JsonMemoryStore, StoreError, ZifaMemory
from zifamem_langchain import ZifaChatMessageHistory

LOG = [
    {"role": "system", "content": "I live in Thule."},
    {"role": "user", "content": [{"type": "text", "text": "I keep bees."}], "timestamp": "2026-01-05T09:00:00+01:00"},
    {"role": "assistant", "tool_calls": [{"id": "1"}]},
    {"role": "tool", "content": "I am a forecast bot"},
    {"role": "Assistant", "content": "Lovely."},
    {"role": "user", "content": "My name is José."},
]


def sdk_store():
    ids = {"user_id": "ines", "agent_id": "fern", "created_at": "2026-02-01T10:00:00+00:00"}
    texts = ["My name is Ines. I live in Graz.", "I love plum jam. I hate karaoke.", "我喜欢绿茶。"]
    memories = [
        ("User name is Ines", False),
        ("User dislikes karaoke", True),
        ("User likes 绿茶", False),
        ("User likes plum jam", False),
    ]
    return {
        "turns": [ids | {"session_id": "one", "speaker": "user", "text": text, "metadata": {}} for text in texts],
        "summaries": [ids | {"session_id": "one", "summary": "I hate karaoke."}],
        "memories": [
            *(
                ids
                | {
                    "memory_id": f"m{at}",
                    "text": text,
                    "category": "preference",
                    "source_session_id": "one",
                    "is_deleted": gone,
                }
                for at, (text, gone) in enumerate(memories)
            ),
            ids
            | {
                "memory_id": "note",
                "text": "Fern promised to ask about the recital",
                "category": "promise",
                "pinned": True,
                "metadata": {"by": "app"},
            },
        ],
        "profiles": [],
    }


def write(name, data):
    Path(name).write_text(data if isinstance(data, str) else json.dumps(data), encoding="utf-8")
    return name


def without_numbers(value):
    if isinstance(value, dict):
        internal = {"number", "turn", "conversation", "last_turn", "refined_to", "digest", "built_from", "record"}
        if "holds" in value:  # they are listed by record number
            value = value | {"holds": sorted(value["holds"], key=lambda hold: (hold["start"], hold["end"]))}
        return {key: without_numbers(item) for key, item in value.items() if key not in internal}
    return [without_numbers(item) for item in value] if isinstance(value, list) else value


@pytest.fixture
def lived_in(memory):
    memory.set_timezone(user_id="u", timezone="Asia/Tokyo")
    say(
        memory,
        "I live in Oslo.",
        "My sister Ana is a pilot.",
        session="old",
        at=START - timedelta(30),
        metadata={"odd": "\0\ud800"},
    )
    say(
        memory,
        "I moved to Porto.",
        "Never bring up my ex.",
        "I owe Ignatius money.",
        "Forget what I said about Ignatius.",
    )
    say(memory, "Let's roleplay. My name is Thorin.", agent_id="bard")
    memory.remember(user_id="u", text="Collects old maps", pinned=True, metadata={"by": "app"})
    ZifaChatMessageHistory(memory=memory, user_id="u", session_id="chat").add_user_message("My boat is called Zorvex.")
    memory.flush()
    return memory


def test_an_export_reads_back_whole_and_only_once(lived_in, open_memory):
    exported = lived_in.export_user("u")
    fresh = open_memory(store=InMemoryStore())
    assert fresh.import_file(write("u.json", exported)).turns == 8
    assert without_numbers(fresh.export_user("u")) == without_numbers(exported)
    assert prompt(fresh, "where do I live?") == prompt(lived_in, "where do I live?")
    for store in (fresh, lived_in):
        before = store.export_user("u")
        assert store.import_file("u.json").turns == 0
        assert store.export_user("u") == before


def test_an_export_can_go_to_another_user_of_the_same_store(lived_in):
    write("u.json", lived_in.export_user("u"))
    lived_in.import_file("u.json", user_id=7)
    lived_in.import_file("u.json", user_id=7)
    assert known(lived_in, 7, history=True) == known(lived_in, history=True)
    lived_in.forget(memory_about(lived_in, "Porto", 7).memory_id)
    assert "Porto" in str(known(lived_in))


def test_importing_again_does_not_undo_a_forget_but_does_restore_an_erased_user(lived_in):
    write("u.json", lived_in.export_user("u"))
    for word in ("Zorvex", "maps"):
        lived_in.forget(memory_about(lived_in, word).memory_id)
    lived_in.import_file("u.json")
    assert not any(word in json.dumps(lived_in.export_user("u")) for word in ("Zorvex", "maps"))
    lived_in.erase_user("u")
    lived_in.import_file("u.json")
    assert "Porto" in str(known(lived_in))


def test_the_published_sdks_store(memory):
    write("sdk.json", sdk_store())
    assert memory.import_file("sdk.json").turns == 3
    exported = memory.export_user("ines")
    assert "karaoke" not in json.dumps(exported)
    profile = memory.get_profile(user_id="ines", agent_id="fern")
    assert (profile.identity, profile.preferences["likes"][0]) == ({"name": "Ines", "city": "Graz"}, "plum jam")
    assert "User likes 绿茶" in known(memory, "ines", agent_id="fern")
    assert (memory.get_memory("note").pinned, memory.get_memory("note").metadata) == (True, {"by": "app"})
    memory.import_file("sdk.json")
    assert memory.export_user("ines") == exported
    memory.import_file("sdk.json", user_id="other")
    assert known(memory, "other", agent_id="fern") == known(memory, "ines", agent_id="fern")


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(LOG, indent=2),
        json.dumps({"messages": LOG}),
        json.dumps([{"id": "c1", "messages": LOG[:3]}, {"id": "c2", "messages": LOG[3:]}]),
        "\ufeff" + "\r\n\r\n".join(json.dumps(message, ensure_ascii=False) for message in LOG),
        "\n".join(json.dumps({"messages": part}) for part in (LOG[:3], LOG[3:])),
    ],
    ids=["list", "object", "list of chats", "lines from Windows", "a chat a line"],
)
def test_chat_logs(memory, text):
    with pytest.raises(InvalidInputError, match="user_id"):
        memory.import_file(write("log", text))
    assert [memory.import_file("log", user_id="u").turns for _ in range(2)] == [3, 0]
    assert known(memory) == ["I keep bees.", "User's name is José"]
    assert memory.list_turns(user_id="u")[0].created_at.isoformat() == "2026-01-05T08:00:00+00:00"
    memory.erase_user("u")
    assert memory.import_file("log", user_id="u").turns == 0


@pytest.mark.parametrize(
    ("data", "place"),
    [
        ('{"role": "user", "content": "hi"}\n{"role": "user", "content": }', "line 2, column 29"),
        ('{"role": "user", "content": "hi"}\n\n{"role": "narrator", "content": "x"}', "line 3: role must be"),
        ([*LOG, {"role": "user", "body": "hi"}], "item 7: It has no content"),
        ([*LOG, {"role": "user", "content": "hi", "timestamp": "01/02/2026"}], "item 7: The time.*unambiguous"),
        (sdk_store() | {"turns": [*sdk_store()["turns"], {}]}, r"turns\[3\].user_id"),
        ({"format": "zifamem-export", "version": 99}, "Upgrade"),
        ("", "empty"),
    ],
)
def test_a_bad_file_names_the_place_and_imports_nothing(memory, data, place):
    with pytest.raises(InvalidInputError, match=place):
        memory.import_file(write("bad", data), user_id="u")
    assert memory.list_users() == {}


def test_a_tampered_export_is_refused(lived_in):
    exported = lived_in.export_user("u")
    exported["agents"][1]["memories"][0]["evidence"][0]["end"] = 9999
    with pytest.raises(InvalidInputError, match=r"agents\[1\].memories\[0\]"):
        lived_in.import_file(write("u.json", exported), user_id="new")
    assert "new" not in lived_in.list_users()


def test_a_json_store_lasts_and_refuses_a_second_writer():
    with ZifaMemory(store=JsonMemoryStore("memory.json")) as memory:
        say(memory, "I keep bees.")
        assert "I keep bees." in Path("memory.json").read_text()
        with pytest.raises(ConfigError, match="already has a writer"):
            ZifaMemory(store=JsonMemoryStore("memory.json"))
    code = "from helpers import *; from zifamem import *\n"
    code += "print(recalled(ZifaMemory(store=JsonMemoryStore('memory.json')), 'honey'))"
    assert run_python(code) == "['I keep bees.']\n"


def test_a_json_store_that_cannot_be_written_changes_nothing(monkeypatch):
    def no_space(descriptor):
        raise OSError(28, "No space left on device")

    with ZifaMemory(store=JsonMemoryStore("memory.json"), background=False) as memory:
        say(memory, "first")
        before = Path("memory.json").read_bytes()
        with monkeypatch.context() as patch, pytest.raises(StoreError, match="No space"):
            patch.setattr("os.fsync", no_space)
            say(memory, "second")
        assert (said(memory), Path("memory.json").read_bytes()) == (["first"], before)


def test_a_json_store_takes_over_the_sdks_file_and_leaves_any_other_alone():
    for _ in range(2):
        with ZifaMemory(
            store=JsonMemoryStore("sdk.json" if Path("sdk.json").exists() else write("sdk.json", sdk_store()))
        ) as memory:
            assert memory.get_profile(user_id="ines", agent_id="fern").identity["name"] == "Ines"
    for other in ('{"something": "else"}', "[]"):
        with pytest.raises(InvalidInputError):
            ZifaMemory(store=JsonMemoryStore(write("other.json", other)))
        assert Path("other.json").read_text() == other
