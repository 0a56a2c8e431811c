import os

os.environ.update(
    ORT_DISABLE_TELEMETRY="1", MEM0_TELEMETRY="False", ANONYMIZED_TELEMETRY="False", LANGSMITH_TRACING="false"
)

from uuid import uuid4

import psycopg
import pytest

from helpers import Clock
from zifamem import ZifaMemory


@pytest.fixture(autouse=True)
def _own_folder_and_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith("ZIFAMEM_") and not name.startswith(("ZIFAMEM_TEST_", "ZIFAMEM_MODEL_DIR")):
            monkeypatch.delenv(name)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def errors():
    """What `on_error` was told. A test that expects a failure takes it out."""
    return []


@pytest.fixture
def sqlite_store(tmp_path):
    return tmp_path / "store" / "memory.db"


@pytest.fixture
def postgres_store():
    """A schema of its own on the server that ZIFAMEM_TEST_POSTGRES names."""
    if not (url := os.environ.get("ZIFAMEM_TEST_POSTGRES")):
        pytest.skip("ZIFAMEM_TEST_POSTGRES names no server")
    name = f"test_{uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {name}")
        yield f"{url}?options=-csearch_path%3D{name}"
        connection.execute(f"DROP SCHEMA {name} CASCADE")


@pytest.fixture(params=["sqlite", "postgres"] if os.environ.get("ZIFAMEM_TEST_POSTGRES") else ["sqlite"])
def store(request):
    """Every test that opens a memory runs on each database that there is."""
    return request.getfixturevalue(f"{request.param}_store")


@pytest.fixture
def open_memory(store, clock, errors):
    opened = []

    def open_memory(**settings):
        opened.append(
            ZifaMemory(**{"store": store, "clock": clock, "on_error": errors.append, "background": False} | settings)
        )
        return opened[-1]

    yield open_memory
    for memory in opened:
        memory.close()
    assert not errors


@pytest.fixture
def memory(open_memory):
    return open_memory()
