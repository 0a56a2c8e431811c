"""Errors. A caller's mistake is a `ValueError`. Failures avoid `RuntimeError`, which LlamaIndex takes for its own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Takes what failed and its error, for a failure that does not stop the caller.
Report = Callable[[str, Exception], None]


class ZifaMemError(Exception):
    """The base of every error that ZifaMem raises on purpose."""


class InvalidInputError(ZifaMemError, ValueError):
    """An argument was refused, and nothing was stored."""


class ConfigError(InvalidInputError):
    """A setting is unknown, malformed, or does not fit the store."""


class StoreError(ZifaMemError):
    """The record could not be read or written. The failed call changed nothing."""


class CopyRemainsError(ZifaMemError):
    """An erasure took effect, but its text could not yet be cleared out of the store's files."""


class ModelUnavailableError(ZifaMemError):
    """The local model is neither on disk nor downloadable."""


class EmbeddingError(ZifaMemError):
    """The embedder failed or returned unusable vectors."""


class LLMProviderError(ZifaMemError, RuntimeError):
    """The LLM timed out, refused, or did not return a JSON object."""


class UnusableAnswerError(LLMProviderError):
    """The LLM was reached, and refused this request or answered it badly."""


class LLMUnavailableError(LLMProviderError):
    """The LLM would have failed whatever it was asked. `wait` is how many seconds its server asked for."""

    def __init__(self, message: str, wait: float = 0) -> None:
        super().__init__(message)
        self.wait = wait


class NotPicklableError(ZifaMemError, TypeError):
    def __init__(self) -> None:
        super().__init__(
            "A memory holds open connections, so it can't be pickled. Its data is already in its store: open another "
            "ZifaMemory on that, and in LlamaIndex pass memory= on every run."
        )


class MissingExtraError(ZifaMemError, ImportError):
    """An optional dependency is not installed."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import inside the block into an error that gives the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'This feature needs {error.name}. Install it with: pip install "zifamem[{extra}]" '
            f'(in a checkout: pip install ".[{extra}]")'
        ) from error


def describe(error: BaseException) -> str:
    """Name a failure for logs. Other libraries' messages can quote user text or keys, so only ours are kept."""
    return str(error) if isinstance(error, ZifaMemError) else type(error).__name__
