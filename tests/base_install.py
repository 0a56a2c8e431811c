"""Run by .ci/run in an environment that has the base install and nothing else."""

import importlib
import importlib.util
from importlib.resources import files

from zifamem import InMemoryStore, MissingExtraError, ZifaMemory

for heavy in ("torch", "langchain_core", "llama_index", "chromadb", "qdrant_client", "openai"):
    assert importlib.util.find_spec(heavy) is None, heavy
assert files("zifamem").joinpath("py.typed").is_file()

attempts = {
    "langchain": lambda: importlib.import_module("zifamem_langchain"),
    "llamaindex": lambda: importlib.import_module("zifamem_llamaindex"),
    "chroma": lambda: ZifaMemory(store=InMemoryStore(), vectors="chroma:///index"),
    "qdrant": lambda: ZifaMemory(store=InMemoryStore(), vectors="qdrant:///index"),
    "openai": lambda: ZifaMemory(store=InMemoryStore(), embedder="openai:any"),
}
for extra, attempt in attempts.items():
    try:
        attempt()
    except MissingExtraError as error:
        assert f'pip install "zifamem[{extra}]"' in str(error), error
    else:
        raise AssertionError(f"{extra} worked without its extra")
