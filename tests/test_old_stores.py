"""A store of each released format, with what it held. These files are never changed."""

import gzip
import json
from pathlib import Path

import pytest

from helpers import ROOT, recalled, say
from zifamem import InMemoryStore, JsonMemoryStore, ZifaMemory

STORES = ROOT / "tests/stores"


def holds(now, then):
    """Later versions may add fields."""
    if isinstance(then, dict):
        return all(holds(now[key], value) for key, value in then.items() if key != "version")
    return len(now) == len(then) and all(map(holds, now, then)) if isinstance(then, list) else now == then


def unpacked(name):
    Path(name).write_bytes(gzip.decompress((STORES / f"{name}.gz").read_bytes()))
    return name


@pytest.mark.parametrize("version", sorted(path.name[:4] for path in STORES.glob("*.db.gz")))
@pytest.mark.parametrize("kind", ["db", "json"])
def test_it_opens_whole(version, kind):
    file, export = unpacked(f"{version}.{kind}"), unpacked(f"{version}.{kind}.export")
    with ZifaMemory(store=file if kind == "db" else JsonMemoryStore(file), background=False) as memory:
        assert holds(memory.export_user("mira"), json.loads(Path(export).read_text()))
        assert recalled(memory, "Should I order the prawns?", user="mira")[0] == "User is allergic to shellfish"
        say(memory, "I moved to Quito.", user="mira")
        assert memory.get_profile(user_id="mira").identity["city"] == "Quito"
    with ZifaMemory(store=InMemoryStore()) as memory:
        assert memory.import_file(export).turns > 10
