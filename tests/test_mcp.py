import json
import os
import re
import sys

from mcp import Client, StdioServerParameters

from helpers import ROOT


async def test_the_companion_skill_and_every_tool_through_a_real_client(tmp_path):
    server = StdioServerParameters(
        command=sys.executable, args=["-m", "zifamem", "mcp", "--user", "mira"], cwd=tmp_path, env=dict(os.environ)
    )
    examples = re.findall(r"```json\n(.*?)```", (ROOT / "skills/zifamem-companion/SKILL.md").read_text(), re.DOTALL)

    async def call(tool, **arguments):
        result = await client.call_tool(tool, arguments)
        assert not result.is_error
        return result.content[0].text

    async with Client(server) as client:
        tools = (await client.list_tools()).tools
        assert [tool.name for tool in tools] == ["arrive", "record", "recall", "remember", "correct", "forget", "leave"]
        assert not any("user" in name for tool in tools for name in tool.input_schema["properties"])
        results = [await call(step["tool"], **step["arguments"]) for step in map(json.loads, examples)]
        assert results[2].startswith("Remembered as memory")
        assert "audition is tomorrow" in results[3]

    async with Client(server) as client:
        assert "keep it light" in await call("arrive")
        cello = re.search("[0-9a-f]{32}", results[2])[0]
        await call("record", speaker="user", text="No, toco la viola.")
        assert "Nothing was changed" in await call(
            "correct", memory_id=cello, fact="Toco la tuba", quote="toco la tuba"
        )
        viola = re.search(
            "[0-9a-f]{32}", await call("correct", memory_id=cello, fact="Toco la viola", quote="toco la viola")
        )[0]
        assert "withdrawn" in await call("forget", memory_id=viola)
        assert "viola" not in await call("recall", query="viola")
