"""The protocol for an outside vector index, and how one is found by its URL."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import Path
from typing import Protocol, runtime_checkable
from urllib.parse import parse_qsl, unquote, urlsplit

from zifamem.embedding.encoder import Floats
from zifamem.records.errors import ConfigError

BUILTIN = "builtin"
# A point's key is its record's number times this, plus its passage's position.
KEYS_PER_RECORD = 1 << 16


@runtime_checkable
class VectorIndex(Protocol):
    """Holds unit vectors and integers, never text. A tenant is one pair. Calls come from several threads."""

    location: str  # names the index in the record, so it must be stable and hold no key

    def attach(self, collection: str, size: int) -> bool:
        """Use this collection from now on, making it anew if it is missing or of another size. True if it is empty."""

    def upsert(self, tenant: int, keys: Sequence[int], vectors: Floats) -> None: ...

    def delete(self, tenant: int, records: Sequence[int] | None = None) -> None:
        """Remove these records' points, or all of the tenant's."""

    def search(self, tenant: int, vector: Floats, limit: int) -> list[int]:
        """Keys, nearest first."""

    def count(self, tenant: int) -> int: ...

    def close(self) -> None: ...


@dataclass(frozen=True, slots=True)
class IndexAddress:
    """Either a local `folder`, or a `server` URL."""

    folder: Path | None = None
    server: str | None = None
    api_key: str | None = field(default=None, repr=False)
    timeout: float = 5
    options: dict[str, str] = field(default_factory=dict)  # from the URL's query


def open_index(url: str, *, api_key: str | None, timeout: float) -> VectorIndex | None:
    """None stands for the builtin index, which is the working set itself."""
    if url == BUILTIN:
        return None
    adapters = {point.name: point for point in entry_points(group="zifamem.indexes")}
    scheme, separator, rest = url.partition("://")
    if not separator or scheme not in adapters:
        valid = ", ".join(f"{name}://host:port" if "+" in name else f"{name}:///folder" for name in sorted(adapters))
        raise ConfigError(f"Unknown vectors setting {scheme[:40]!r}. Use one of: {BUILTIN}, {valid}.")
    if "+" in scheme:
        rest, _, query = rest.partition("?")
        server, options = (
            f"{scheme.partition('+')[2]}://{rest}".rstrip("/"),
            dict(parse_qsl(query, keep_blank_values=True)),
        )
        if not _names_a_host(server) or options.keys() - (
            {"tenant", "database"} if scheme.startswith("chroma") else set()
        ):
            raise ConfigError(f"Write {scheme}://host:port, and give any key as vectors_api_key.")
        address = IndexAddress(server=server, api_key=api_key, timeout=timeout, options=options)
    elif rest.startswith("/") and rest[1:]:
        address = IndexAddress(folder=Path(unquote(rest[1:])).expanduser().resolve())
    else:
        raise ConfigError(
            f"Write {scheme}:///relative/folder, {scheme}:////absolute/folder or {scheme}+http://host:port."
        )
    index: VectorIndex = adapters[scheme].load().open(address)
    return index


def _names_a_host(server: str) -> bool:
    try:
        parts = urlsplit(server)
        return bool(parts.hostname) and parts.port != 0 and not (parts.username or parts.password or parts.query)
    except ValueError:
        return False
