"""Claim a local index folder. Neither database is safe when two processes write to one."""

from pathlib import Path

from filelock import FileLock, Timeout

from zifamem.records.errors import ConfigError
from zifamem.storage.sqlite import private_folder


def claim(folder: Path, scheme: str) -> FileLock:
    """A held lock, which the system also releases if this process dies."""
    lock = FileLock(folder / "zifamem.lock", thread_local=False)
    try:
        private_folder(folder)
        lock.acquire(timeout=0)
    except Timeout:
        raise ConfigError(
            f"The index folder {folder} is already open, in this or another process. Share one ZifaMemory, or use "
            f"vectors='builtin' or a server ({scheme}+http://host:port), which several processes can share."
        ) from None
    except OSError as error:
        raise ConfigError(
            f"Cannot use the index folder {folder}: {error.strerror}. Set vectors to a writable one."
        ) from None
    return lock
