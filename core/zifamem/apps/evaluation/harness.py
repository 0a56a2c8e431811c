"""What every protocol shares: scratch stores, reading data files, and results."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from zifamem.memory import ZifaMemory
from zifamem.records.errors import InvalidInputError
from zifamem.records.memories import Recollection
from zifamem.storage.stores import InMemoryStore
from zifamem.text.files import read_json_values

_Item = TypeVar("_Item")


@dataclass(frozen=True, slots=True)
class Score:
    measure: str
    value: float
    count: int
    variant: str = "default"
    failures: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Harness:
    """`variants` names each set of signals to turn off. They share one store, which is filled once."""

    settings: dict[str, Any] = field(default_factory=dict)
    variants: dict[str, Sequence[str]] = field(default_factory=lambda: {"default": ()})
    baselines: bool = False
    progress: Callable[[Sequence[Any]], Iterable[Any]] = iter

    def track(self, items: Sequence[_Item]) -> Iterable[_Item]:
        return self.progress(items)

    def open(self, store: InMemoryStore | None = None, **settings: Any) -> ZifaMemory:
        # Whatever the environment says, an evaluation never touches the app's own store or index.
        settings |= {"store": store or InMemoryStore(), "vectors": "builtin", "background": False}
        return ZifaMemory(**self.settings | settings)

    def readers(self, store: InMemoryStore) -> Iterator[tuple[str, ZifaMemory]]:
        for variant, disabled in self.variants.items():
            with self.open(store, disabled_signals=disabled) as memory:
                yield variant, memory


def top_turns(results: Sequence[Recollection], count: int) -> list[str]:
    """The first distinct turn ids, so that a result which cites many turns gains nothing."""
    return list(dict.fromkeys(turn_id for found in results for turn_id in found.turn_ids))[:count]


def averages(measure: str, values: dict[str, list[float]]) -> list[Score]:
    return [
        Score(measure, sum(scores) / len(scores), len(scores), variant) for variant, scores in values.items() if scores
    ]


def read_json(path: Path) -> Any:
    return read_json_values(path)[0][1]


@contextmanager
def expecting(form: str, place: object) -> Iterator[None]:
    """Turn the errors of a wrongly shaped file into one that says where, and what was expected."""
    try:
        yield
    except (KeyError, IndexError, TypeError, AttributeError, ValueError) as error:
        raise InvalidInputError(f"{place} is not {form} ({type(error).__name__}: {error}).") from None
