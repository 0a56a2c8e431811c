import os
import shutil
import sqlite3

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from langchain_core.embeddings import Embeddings
from llama_index.core.embeddings import BaseEmbedding

from helpers import FaultyEmbedder, loopback_server, recalled, run_python, say
from zifamem import ConfigError, InMemoryStore, ModelUnavailableError, StoreError, ZifaMemory
from zifamem.embedding import model_files
from zifamem.storage import schema


def test_arguments_beat_the_file_and_the_file_beats_variables(tmp_path, monkeypatch):
    (tmp_path / "app").mkdir()
    config = tmp_path / "app" / "zifamem.toml"
    config.write_text('store = "data/app.db"\r\nidle_minutes = 20\r\nmood = "off"\r\n', encoding="utf-8-sig")
    for name, value in {
        "IDLE_MINUTES": "10",
        "MOOD": "off",
        "BACKGROUND": "false",
        "BLOCKED_CATEGORIES": "health, goal",
    }.items():
        monkeypatch.setenv(f"ZIFAMEM_{name}", value)
    with ZifaMemory.from_config(config, mood="congruent") as memory:
        settings = memory.settings
    assert (settings.mood, settings.idle_minutes, settings.background) == ("congruent", 20, False)
    assert settings.blocked_categories == {"health", "goal"}
    assert (tmp_path / "app/data/app.db").exists()


@pytest.mark.parametrize(
    ("settings", "hint"),
    [
        ({"vector": "builtin"}, "Valid ones: store, vectors"),
        ({"vectors": "pinecone://index"}, "builtin, chroma:///folder"),
        ({"vectors": "qdrant://index"}, "qdrant:///relative/folder"),
        ({"vectors": "qdrant+https://me:key@localhost"}, "vectors_api_key"),
        ({"store": "mysql://localhost/db"}, "sqlite:///path"),
        ({"store": ""}, "must be a path"),
        ({"embedder": "cohere:x"}, "openai:MODEL"),
        ({"embedder": object()}, "embed_documents"),
        ({"mood": "cheerful"}, "supportive"),
        ({"disabled_signals": ["luck"]}, "dense"),
    ],
)
def test_a_wrong_setting_names_the_valid_ones_and_creates_nothing(tmp_path, settings, hint):
    with pytest.raises(ConfigError, match=hint):
        ZifaMemory(**settings)
    assert not list(tmp_path.iterdir())


def test_unknown_keys_in_a_file_or_the_environment_are_errors(tmp_path, monkeypatch):
    (tmp_path / "z.toml").write_text('stor = "x.db"')
    with pytest.raises(ConfigError, match=r"z\.toml: stor\. Valid ones: store"):
        ZifaMemory.from_config("z.toml")
    monkeypatch.setenv("ZIFAMEM_VECTOR", "builtin")
    with pytest.raises(ConfigError, match="ZIFAMEM_VECTORS"):
        ZifaMemory()


def test_a_store_that_cannot_be_used_is_a_clear_error(tmp_path):
    (tmp_path / "notes.txt").write_text("These are not a database. " * 20)
    with pytest.raises(ConfigError, match="writable"):
        ZifaMemory(store="notes.txt/memory.db")
    with pytest.raises(StoreError, match="not a database"):
        ZifaMemory(store="notes.txt")
    assert (tmp_path / "notes.txt").read_text() == "These are not a database. " * 20


def test_the_migrations_make_the_schema():
    with InMemoryStore().database.transaction() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert compare_metadata(context, schema.metadata) == []


def test_a_store_from_a_newer_version_is_refused_untouched(tmp_path):
    ZifaMemory(store="new.db").close()
    database = sqlite3.connect("new.db", isolation_level=None)
    database.execute("UPDATE zifa_version SET version_num = '9999'")
    database.close()
    before = (tmp_path / "new.db").read_bytes()
    with pytest.raises(StoreError, match="newer ZifaMem"):
        ZifaMemory(store="new.db")
    assert (tmp_path / "new.db").read_bytes() == before


def test_with_no_model_the_error_says_what_to_do_and_a_folder_serves(tmp_path):
    offline = os.environ | {"HF_HUB_CACHE": str(tmp_path / "empty"), "HF_HUB_OFFLINE": "1", "ZIFAMEM_MODEL_DIR": ""}
    code = "from zifamem import *\ntry: ZifaMemory(); print('opened')\nexcept ModelUnavailableError as e: print(e)"
    assert "ZIFAMEM_MODEL_DIR" in run_python(code, env=offline)
    assert not (tmp_path / ".zifamem").exists()

    weights, tokenizer = model_files.read_model(ZifaMemory(store=InMemoryStore()).settings.model_dir)
    (tmp_path / "model").mkdir()
    shutil.copy(tokenizer, "model/tokenizer.json")
    (tmp_path / "model/model_quantized.onnx").write_bytes(weights[:-1])
    with pytest.raises(ModelUnavailableError, match="damaged"):
        ZifaMemory(model_dir="model")
    (tmp_path / "model/model_quantized.onnx").write_bytes(weights)
    assert run_python(code, env=offline | {"ZIFAMEM_MODEL_DIR": "model"}) == "opened\n"


class LangChainEmbedder(FaultyEmbedder, Embeddings):
    pass


class LlamaIndexEmbedder(BaseEmbedding):
    def _get_text_embedding(self, text):
        return FaultyEmbedder(slice(200)).embed_query(text)

    _get_query_embedding = _aget_query_embedding = _get_text_embedding


@pytest.mark.parametrize(
    "embedder", [LangChainEmbedder(slice(100, None)), LlamaIndexEmbedder()], ids=["langchain", "llamaindex"]
)
def test_a_framework_embedder_plugs_in(open_memory, embedder):
    memory = open_memory(embedder=embedder)
    say(memory, "I play the violin.", "I'm allergic to shellfish.")
    assert "shellfish" in recalled(memory, "Should I order the prawns?")[0]


def test_an_openai_compatible_embedder_plugs_in_and_is_sent_no_secrets(open_memory, monkeypatch):
    def embed(request):
        vectors = FaultyEmbedder().embed_documents(request["json"]["input"])
        return 200, {"data": [{"index": at, "embedding": vector} for at, vector in enumerate(vectors)][::-1]}

    monkeypatch.setenv("OPENAI_API_KEY", "meant-for-openai")
    with loopback_server(embed) as (url, requests):
        memory = open_memory(embedder="openai:mini", embedder_base_url=url)
        say(memory, "I play the violin and I'm allergic to shellfish.", "my password is hunter22")
        assert recalled(memory, "Should I order the prawns?")[0] == "User is allergic to shellfish"
    assert {request["headers"]["Authorization"] for request in requests} == {"Bearer none"}
    assert "hunter22" not in str([request["json"] for request in requests])
