"""Claim a local index folder. Neither database is safe when two processes write to one."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from zifamem.records.errors import ConfigError
from zifamem.storage.sqlite import private_folder

_Client = TypeVar("_Client")


def only_here(client: _Client) -> Callable[[], _Client]:
    """For a local folder, or a client that the app made. Neither can be opened again in a forked process."""
    process = os.getpid()

    def own() -> _Client:
        if os.getpid() != process:
            raise ConfigError("This index was opened before a fork. Open the memory after it, or give a server's URL.")
        return client

    return own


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
