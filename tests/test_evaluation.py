import json

import pytest
from typer.testing import CliRunner

from zifamem import InvalidInputError
from zifamem.apps.cli import app

CASES = [
    {
        "id": "moved",
        "turns": [["2026-01-01", "user", "I live in Oslo."], ["2026-03-01", "user", "I moved to Porto."]],
        "expect": [{"in": "city", "has": "porto", "lacks": "oslo"}],
    },
    {
        "id": "wrong",
        "turns": [["2026-01-01", "user", "I keep bees."]],
        "expect": [{"in": "prompt", "query": "pets?", "has": "wasps"}],
    },
]


def evaluate(*arguments):
    result = CliRunner().invoke(app, ["eval", *arguments, "--json"], catch_exceptions=False)
    return {(score["measure"], score["variant"]): score["value"] for score in json.loads(result.stdout)}


def write(path, *values):
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(map(json.dumps, values)))
    return str(path)


def test_an_apps_own_cases(tmp_path, monkeypatch):
    monkeypatch.setenv("ZIFAMEM_STORE", "app.db")
    path = write(tmp_path / "cases.jsonl", *CASES)
    assert evaluate("cases", path) == {("cases passed", "default"): 0.5}
    assert "wrong: expected prompt has 'wasps'" in CliRunner().invoke(app, ["eval", "cases", path]).stdout
    assert not (tmp_path / "app.db").exists()


def test_a_bad_case_names_its_line(tmp_path):
    with pytest.raises(InvalidInputError, match="line 2"):
        evaluate(
            "cases", write(tmp_path / "cases.jsonl", CASES[0], CASES[1] | {"expect": [{"in": "town", "has": "x"}]})
        )


def test_locomo_with_baselines_and_signals_off(tmp_path):
    said = [
        ("Ada", "Look at this!", "a photo of a red kayak"),
        ("Bo", "I repaired my bicycle chain.", ""),
        ("Ada", "The rent is due.", ""),
    ]
    turns = [
        {"speaker": name, "dia_id": f"D1:{at}", "text": text, "blip_caption": photo}
        for at, (name, text, photo) in enumerate(said)
    ]
    conversation = {
        "speaker_a": "Ada",
        "speaker_b": "Bo",
        "session_1": turns,
        "session_1_date_time": "1:56 pm on 8 May, 2023",
    }
    questions = [
        {"question": "What colour is the kayak?", "evidence": ["D1:0", "D1:2"], "category": 1},
        {"question": "Adversarial, and left out", "evidence": ["D1:1"], "category": 5},
    ]
    scores = evaluate(
        "locomo",
        write(tmp_path / "locomo.json", [{"conversation": conversation, "qa": questions}]),
        "--baselines",
        "--ablate",
    )
    by_variant = {variant: value for (_, variant), value in scores.items()}
    assert (by_variant["default"], by_variant["dense only"], by_variant["BM25 only"]) == (0.5, 1, 1)
    assert {"without keyword", "without date"} < by_variant.keys()


def test_prefeval_and_madial(tmp_path):
    write(
        tmp_path / "explicit_preference/food.json",
        [{"preference": "I hate spicy food.", "question": "Can you recommend a curry?"}],
    )
    write(
        tmp_path / "filtered_inter_turns.json",
        [{"conversation": [{"role": "user", "content": "Sort this list."}, {"role": "assistant", "content": "Done."}]}],
    )
    assert list(evaluate("prefeval", ".").values()) == [1, 1, 0]
    events = {"1": "Bo won the swimming race.", "2": "Bo lost his umbrella."}
    write(
        tmp_path / "MADial-Bench-en-memory.json",
        *({name: {"time": "2024-01-02", "event": event}} for name, event in events.items()),
    )
    dialogue = ["<BOD>", '<Bo>: "I have a swimming race tomorrow."', '<Assistant>: "Bring an umbrella."']
    write(tmp_path / "MADial-Bench-en-dialogue.json", {"dialogue": dialogue, "test-turn": [2], "relevant-id": [1]})
    assert list(evaluate("madial", ".").values()) == [1]


def test_emotion_sets(tmp_path):
    (tmp_path / "labels.txt").write_text("gratitude\nsadness\n")
    (tmp_path / "dev.tsv").write_text("Thank you so much!\t0\tid1\nThe bus is at ten.\t1\tid2\n")
    assert list(evaluate("goemotions", "dev.tsv").values()) == [0.5]
    (tmp_path / "bank.csv").write_text(
        'id,V,A,D,text\n1,4.5,4,4,"What a joy, truly!"\n2,1.5,3,2,I am miserable.\n3,3,2,3,It is a table.\n'
    )
    assert evaluate("emobank", "bank.csv")["valence, Pearson r", "default"] > 0.9
