import ast
import inspect
import re
import runpy

import pytest

from helpers import ROOT
from scripted_langchain import ScriptedChatModel
from scripted_llamaindex import ScriptedLLM
from zifamem import ZifaMemory
from zifamem.config import Settings

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("skills/*/SKILL.md"))]


def blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", filter(blocks, PAGES), ids=lambda page: str(page.relative_to(ROOT)))
async def test_a_pages_code_runs(page):
    names = {"model": ScriptedChatModel(), "llm": ScriptedLLM()}
    for block in blocks(page):
        result = eval(compile(block, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
        if result:
            await result
    names["memory"].close()


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page.name, target)


def test_every_call_and_setting_is_documented():
    calls = [
        name
        for name, call in inspect.getmembers(ZifaMemory, inspect.isfunction)
        if name[0] != "_" and not inspect.iscoroutinefunction(call)
    ]
    assert runpy.run_path(str(ROOT / "docs/write_api.py"))["page"]() == (ROOT / "docs/api.md").read_text("utf-8")
    for names, page in ((calls, "api.md"), (Settings.model_fields, "configuration.md")):
        text = (ROOT / "docs" / page).read_text(encoding="utf-8")
        assert [name for name in names if not re.search(rf"`{name}[`(]", text)] == []
