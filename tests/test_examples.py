import runpy
import subprocess
import sys

import pytest

from helpers import ROOT, completion, loopback_server
from scripted_langchain import ScriptedChatModel
from scripted_llamaindex import ScriptedLLM


def example(name):
    return runpy.run_path(ROOT / "examples" / f"{name}.py")["run"]


@pytest.mark.parametrize("name", ["langchain_chain", "langgraph_graph"])
def test_langchain_examples(memory, name):
    model = ScriptedChatModel()
    example(name)(model, memory)
    assert "User is allergic to shellfish" in model.last_prompt


async def test_llamaindex_agent(memory):
    llm = ScriptedLLM()
    await example("llamaindex_agent")(llm, memory)
    assert "User is allergic to shellfish" in llm.last_prompt


def test_backend_swap(tmp_path, capsys):
    example("backend_swap")(tmp_path)
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines if "shellfish" in line] == ["builtin", "chroma", "qdrant"]


def test_terminal_chat_remembers_between_runs():
    with loopback_server(lambda request: completion("I hear you.")) as (url, requests):
        command = [sys.executable, ROOT / "examples/terminal_chat.py", "--model", "any", "--base-url", url]
        for typed in ("I'm allergic to shellfish\n", "Should I order the prawns?\n/memories\n/quit\n"):
            shown = subprocess.run(command, input=typed, text=True, capture_output=True, check=True).stdout
    assert "companion: I hear you." in shown
    assert "User is allergic to shellfish" in shown
    assert "User is allergic to shellfish" in requests[-1]["json"]["messages"][0]["content"]


def test_the_demo_uses_a_scratch_store(tmp_path):
    shown = subprocess.run([sys.executable, "-m", "zifamem", "demo"], text=True, capture_output=True, check=True).stdout
    context = shown.partition("The context for the reply:")[2]
    assert all(part in context for part in ("allergic to shellfish", "Porto", "never bring up my ex"))
    assert not any(part in context for part in ("tram28yellow", "User lives in Leeds"))
    assert not list(tmp_path.iterdir())
