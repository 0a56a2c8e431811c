"""Rewrite the calls in api.md from `ZifaMemory`'s own signatures and docstrings."""

import ast
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

PAGE = Path(__file__).with_name("api.md")
SOURCE = Path(__file__).parent.parent / "core/zifamem/memory.py"
_CALLS = re.compile(r"(?<=<!-- calls -->\n).*(?=<!-- end of calls -->)", re.DOTALL)


def calls() -> Iterator[str]:
    source = SOURCE.read_text(encoding="utf-8")
    headings = {
        at: found[1] for at, line in enumerate(source.splitlines()) if (found := re.match("    # (.+): ", line))
    }
    (memory,) = (node for node in ast.parse(source).body if isinstance(node, ast.ClassDef))
    yield "## Opening"
    for call in memory.body:
        if isinstance(call, ast.FunctionDef) and (call.name == "__init__" or not call.name.startswith("_")):
            yield from (f"## {headings.pop(at)}" for at in list(headings) if at < call.lineno)
            name = call.name.replace("__init__", "ZifaMemory")
            yield from (f"### `{name}`", f"```py\n{_signature(name, call)}\n```", ast.get_docstring(call) or "")


def _signature(name: str, call: ast.FunctionDef) -> str:
    arguments = re.sub(r"^(?:self|cls)(?:, )?", "", ast.unparse(call.args)).replace("=MISSING", "")
    if any(getattr(decorator, "id", "") == "property" for decorator in call.decorator_list):
        return f"{name}: {ast.unparse(call.returns or call)}"
    returns = f" -> {ast.unparse(call.returns)}" if call.returns and name != "ZifaMemory" else ""
    line = f"{name}({arguments.replace('DEFAULT_TOKENS', '1500').replace('=unwatched', '=…')}){returns}"
    # Lines break only between arguments.
    unbroken = re.sub(r"(?<!,) |(?<=,) (?!\w+:|\*)", "\0", line.replace("=", " = ").replace("'", '"'))
    return textwrap.fill(unbroken, 116, subsequent_indent="    ", break_long_words=False).replace("\0", " ")


def page() -> str:
    return _CALLS.sub(lambda _: "\n" + "\n\n".join(calls()) + "\n\n", PAGE.read_text(encoding="utf-8"))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
