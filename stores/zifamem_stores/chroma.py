"""Chroma, in a local folder or on a server. It is given vectors and integers only: it keeps deleted data on disk."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, Self

from zifamem.background.vector_index import KEYS_PER_RECORD, IndexAddress
from zifamem.embedding.encoder import Floats
from zifamem.records.errors import needs_extra
from zifamem.records.per_process import PerProcess
from zifamem_stores.folders import claim, only_here

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # chromadb can import onnxruntime
with needs_extra("chroma"):
    import chromadb
    import httpx
    from chromadb.config import Settings

_BATCH = 300  # the most that Chroma Cloud takes in a write, or gives in a result


class ChromaIndex:
    """`client` is a Chroma client, or a function that makes one. `location` is any stable name for where it points."""

    def __init__(self, client: Any | Callable[[], Any], *, location: str = "chroma") -> None:
        self.location = location
        self._client: Callable[[], Any] = PerProcess(client) if callable(client) else only_here(client)
        self._collection: Any = None
        self._is_shared = False
        self._opened, self._process = ExitStack(), os.getpid()

    @classmethod
    def open(cls, address: IndexAddress) -> Self:
        with ExitStack() as opened:
            if address.folder:
                opened.callback(claim(address.folder, "chroma").release)
                client = chromadb.PersistentClient(address.folder, Settings(anonymized_telemetry=False))
                opened.callback(client.close)  # type: ignore[attr-defined]
                index = cls(client, location=f"chroma:{address.folder}")
            else:
                index = cls(
                    lambda: _connect(address),
                    location=f"chroma:{address.server}"
                    + "".join(f" {key}={value}" for key, value in sorted(address.options.items())),
                )
            index._opened = opened.pop_all()
        return index

    def attach(self, collection: str, size: int) -> bool:
        client = self._client()
        options = {
            "metadata": {"size": size},
            "configuration": {"hnsw": {"space": "cosine"}},
            "embedding_function": None,
        }
        found = client.get_or_create_collection(collection, **options)
        settings = found.configuration_json.get("hnsw") or found.configuration_json.get("spann") or {}
        # Chroma keeps an existing collection's settings without a word.
        if (found.metadata or {}).get("size") != size or settings.get("space", "cosine") != "cosine":
            client.delete_collection(collection)
            found = client.get_or_create_collection(collection, **options)
        self._collection = found
        return not found.count()

    def upsert(self, tenant: int, keys: Sequence[int], vectors: Floats) -> None:
        for at in range(0, len(keys), _BATCH):
            batch = keys[at : at + _BATCH]
            self._collection.upsert(
                ids=[f"{tenant}:{key}" for key in batch],
                embeddings=vectors[at : at + _BATCH],
                metadatas=[{"tenant": tenant, "record": key // KEYS_PER_RECORD} for key in batch],
            )

    def delete(self, tenant: int, records: Sequence[int] | None = None) -> None:
        if records is None:
            self._collection.delete(where={"tenant": tenant})
            return
        for at in range(0, len(records), _BATCH):
            self._collection.delete(
                where={"$and": [{"tenant": tenant}, {"record": {"$in": list(records[at : at + _BATCH])}}]}
            )

    def search(self, tenant: int, vector: Floats, limit: int) -> list[int]:
        """The filter takes most of a search's time, so it is left out until another tenant turns up in one."""
        where = {"tenant": tenant} if self._is_shared else None
        found = self._collection.query(
            query_embeddings=vector[None], n_results=min(limit, _BATCH), where=where, include=[]
        )
        points = [point.partition(":") for point in found["ids"][0]]
        if not where and any(owner != str(tenant) for owner, _, _ in points):
            self._is_shared = True
            return self.search(tenant, vector, limit)
        return [int(key) for _, _, key in points]

    def count(self, tenant: int) -> int:
        total = 0
        while found := self._collection.get(where={"tenant": tenant}, include=[], limit=_BATCH, offset=total)["ids"]:
            total += len(found)
        return total

    def close(self) -> None:
        if isinstance(self._client, PerProcess):
            self._client.close()
        if self._process == os.getpid():
            self._opened.close()


def _connect(address: IndexAddress) -> Any:
    """Chroma's HTTP client has no timeout, and calls the server as it is made. So ask first, and then give it one."""
    url = httpx.URL(str(address.server))
    headers = (
        {"X-Chroma-Token": address.api_key, "Authorization": f"Bearer {address.api_key}"} if address.api_key else {}
    )
    httpx.get(f"{address.server}/api/v2/heartbeat", headers=headers, timeout=address.timeout).raise_for_status()
    port = url.port or (443 if url.scheme == "https" else 80)
    client: Any = chromadb.HttpClient(
        str(address.server),
        port,
        url.scheme == "https",
        headers,
        Settings(anonymized_telemetry=False),
        **address.options,
    )
    client._server._session.timeout = httpx.Timeout(address.timeout)
    return client
