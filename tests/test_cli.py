import json
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import run_python
from zifamem.apps import cli


@pytest.fixture
def zifamem(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["zifamem", *arguments])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        out, err = capsys.readouterr()
        return stop.value.code or 0, json.loads(out) if "--json" in arguments and out else out, err

    return run


def test_a_memorys_life(zifamem):
    _, record, _ = zifamem("remember", "User is allergic to shellfish", "--user", "u", "--json")
    assert zifamem("inspect", "--json")[1] == {"u": ["default"]}
    assert record["memory_id"] in zifamem("inspect", "--user", "u")[1]
    assert zifamem("recall", "prawns", "--user", "u", "--json")[1][0]["memory"]["category"] == "health"
    assert "shellfish" in zifamem("context", "prawns", "--user", "u")[1]
    assert zifamem("export", "--user", "u", "-o", "u.json")[0] == 0
    assert zifamem("export", "--user", "u", "-o", "u.json")[0] == 2
    assert zifamem("import", "u.json", "--user", "copy", "--json")[1] == {"turns": 0, "memories": 1}
    assert zifamem("consolidate", "--json")[1]["pairs"] >= 1
    assert zifamem("relearn", "--user", "u", "--json")[1] == {
        "pairs": 1,
        "turns": 0,
        "before": 0,
        "after": 0,
        "kept": 1,
    }
    assert zifamem("relearn", "--user", "nobody")[0] == 2
    assert zifamem("reindex")[0] == zifamem("worker", "--once")[0] == zifamem("doctor")[0] == 0
    assert zifamem("forget", record["memory_id"], "--user", "copy", "--yes")[0] == 2
    assert zifamem("forget", record["memory_id"], "--yes")[0] == zifamem("erase", "--user", "copy", "--yes")[0] == 0
    assert b"shellfish" not in Path(".zifamem/memory.db").read_bytes()


@pytest.mark.parametrize(("typed", "code"), [("n\n", 2), ("", 2), ("y\n", 0)])
def test_erasing_asks_first(zifamem, typed, code):
    zifamem("remember", "Keeps bees", "--user", "u")
    done = subprocess.run(
        [sys.executable, "-m", "zifamem", "erase", "--user", "u"], input=typed, text=True, capture_output=True
    )
    assert done.returncode == code
    assert bool(zifamem("inspect", "--json")[1]) == bool(code)


@pytest.mark.parametrize(
    "command",
    [
        "inspect",
        "recall x --user u",
        "context x --user u",
        "export --user u",
        "ui",
        "consolidate",
        "import missing.json",
    ],
)
def test_a_command_that_only_reads_creates_no_store(zifamem, tmp_path, command):
    code, _, error = zifamem(*command.split())
    assert (code, error.count("\n")) == (2, 1)
    assert not list(tmp_path.iterdir())


def test_doctor_names_the_problem(zifamem, tmp_path):
    code, findings, _ = zifamem("doctor", "--json")
    assert (code, [(item["check"], item["ok"]) for item in findings]) == (
        1,
        [("config", True), ("model", True), ("store", False)],
    )
    assert not list(tmp_path.iterdir())


def test_remembered_text_cannot_drive_the_terminal(zifamem):
    zifamem("remember", "Likes \x1b[2J[bold]figs[/bold]", "--user", "u")
    shown = zifamem("inspect", "--user", "u")[1]
    assert "\x1b" not in shown
    assert "[bold]figs" in shown


def test_help_loads_nothing_heavy():
    code = "import zifamem.apps.cli; print({'numpy', 'sqlalchemy', 'pydantic', 'onnxruntime'} & set(sys.modules))"
    assert run_python(code) == "set()\n"


def test_spans_have_counts_and_no_user_text():
    code = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
from helpers import recalled, say
from zifamem import ZifaMemory
trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter()))
with ZifaMemory(background=False) as memory:
    say(memory, "My boat is called Zorvex.", user="zorvex-owner")
    recalled(memory, "Zorvex", user="zorvex-owner")
    memory.consolidate(user_id="zorvex-owner")
"""
    spans = run_python(code)
    assert all(
        part in spans for part in ("zifamem.record", "zifamem.recall", "zifamem.consolidate", '"zifamem.turns": 1')
    )
    assert "zorvex" not in spans.lower()
