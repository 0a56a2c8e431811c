"""Qdrant, in a local folder or on a server. It is given vectors and integers only."""

import math
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any, Self
from urllib.parse import urlsplit
from uuid import UUID

from zifamem.background.vector_index import KEYS_PER_RECORD, IndexAddress
from zifamem.embedding.encoder import Floats
from zifamem.records.errors import needs_extra
from zifamem.records.per_process import PerProcess
from zifamem_stores.folders import claim, only_here

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # qdrant_client imports onnxruntime if fastembed is installed
with needs_extra("qdrant"):
    from qdrant_client import QdrantClient, models

_BATCH = 256
_KEY_BITS = 80


class QdrantIndex:
    """`client` is a Qdrant client, or a function that makes one. `location` is any stable name for where it points."""

    def __init__(self, client: QdrantClient | Callable[[], QdrantClient], *, location: str = "qdrant") -> None:
        self.location, self._collection = location, ""
        self._client: Callable[[], QdrantClient] = PerProcess(client) if callable(client) else only_here(client)
        options = self._client().init_options
        self._is_local = bool(options.get("path")) or options.get("location") == ":memory:"
        # Local mode filters point by point in Python, so it is not asked to until another tenant turns up in a search.
        self._filters = not self._is_local
        # Local mode is not thread-safe.
        self._lock: AbstractContextManager[Any] = threading.Lock() if self._is_local else nullcontext()
        self._opened, self._process = ExitStack(), os.getpid()

    @classmethod
    def open(cls, address: IndexAddress) -> Self:
        if not address.folder:
            return cls(lambda: _connect(address), location=f"qdrant:{address.server}")
        with ExitStack() as opened:
            opened.callback(claim(address.folder, "qdrant").release)
            client = QdrantClient(path=str(address.folder), force_disable_check_same_thread=True)
            opened.callback(client.close)
            index = cls(client, location=f"qdrant:{address.folder}")
            index._opened = opened.pop_all()
        return index

    def attach(self, collection: str, size: int) -> bool:
        client, self._collection = self._client(), collection
        with self._lock:
            found = client.get_collection(collection) if client.collection_exists(collection) else None
            if found and getattr(found.config.params.vectors, "size", None) != size:
                client.delete_collection(collection)
                found = None
            if not found:
                # A graph for each tenant and none across them, since every search is within one.
                graphs = models.HnswConfigDiff(m=0, payload_m=16)
                client.create_collection(
                    collection, models.VectorParams(size=size, distance=models.Distance.DOT), hnsw_config=graphs
                )
            # A strict server refuses to filter on a field with no index. Local mode has no indexes, and warns.
            indexes: dict[str, Any] = {
                "tenant": models.KeywordIndexParams(type=models.KeywordIndexType.KEYWORD, is_tenant=True),
                "record": models.PayloadSchemaType.INTEGER,
            }
            for field, schema in indexes.items():
                if not self._is_local and not (found and field in found.payload_schema):
                    client.create_payload_index(collection, field, schema)
        return not (found and found.points_count)

    def upsert(self, tenant: int, keys: Sequence[int], vectors: Floats) -> None:
        for at in range(0, len(keys), _BATCH):
            batch = keys[at : at + _BATCH]
            points = models.Batch(
                ids=[str(UUID(int=tenant << _KEY_BITS | key)) for key in batch],
                vectors=vectors[at : at + _BATCH].tolist(),
                payloads=[{"tenant": str(tenant), "record": key // KEYS_PER_RECORD} for key in batch],
            )
            with self._lock:
                self._client().upsert(self._collection, points)

    def delete(self, tenant: int, records: Sequence[int] | None = None) -> None:
        if records is None or records:
            with self._lock:
                self._client().delete(self._collection, models.FilterSelector(filter=_filter(tenant, records)))

    def search(self, tenant: int, vector: Floats, limit: int) -> list[int]:
        only = _filter(tenant) if self._filters else None
        with self._lock:
            found = self._client().query_points(
                self._collection, vector.tolist(), query_filter=only, limit=limit, with_payload=False
            )
        points = [divmod(int(str(point.id).replace("-", ""), 16), 1 << _KEY_BITS) for point in found.points]
        if not only and any(owner != tenant for owner, _ in points):
            self._filters = True
            return self.search(tenant, vector, limit)
        return [key for _, key in points]

    def count(self, tenant: int) -> int:
        with self._lock:
            return self._client().count(self._collection, _filter(tenant)).count

    def close(self) -> None:
        if isinstance(self._client, PerProcess):
            self._client.close()
        if self._process == os.getpid():
            with self._lock:
                self._opened.close()


def _connect(address: IndexAddress) -> QdrantClient:
    url = urlsplit(str(address.server))
    # With no port in the URL, the client takes Qdrant's own even for one that is plainly behind a proxy.
    port = 443 if url.scheme == "https" else 80 if url.path else 6333
    timeout = math.ceil(address.timeout)
    return QdrantClient(
        url=address.server, port=port, api_key=address.api_key, timeout=timeout, check_compatibility=False
    )


def _filter(tenant: int, records: Sequence[int] | None = None) -> models.Filter:
    conditions: list[Any] = [models.FieldCondition(key="tenant", match=models.MatchValue(value=str(tenant)))]
    if records is not None:
        conditions.append(models.FieldCondition(key="record", match=models.MatchAny(any=list(records))))
    return models.Filter(must=conditions)
