"""Tables for people, JSON for scripts, and progress on standard error."""

import dataclasses
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import date
from typing import Any, TypeVar

_Item = TypeVar("_Item")
# Remembered text must not be able to drive the terminal, or reverse what it shows.
_CONTROLS = dict.fromkeys(
    [*range(0x9), *range(0xB, 0x20), *range(0x7F, 0xA0), *range(0x202A, 0x202F), *range(0x2066, 0x206A)]
)


def print_text(text: str) -> None:
    print(text.translate(_CONTROLS))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(title=title and Text(title.translate(_CONTROLS)), box=box.SIMPLE_HEAD, title_justify="left")
    for column in columns:
        table.add_column(column, overflow="fold", no_wrap=column == "id")
    for row in rows:
        table.add_row(*(Text(str(cell).translate(_CONTROLS)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 160).print(table)


def print_json(value: object) -> None:
    print(json.dumps(value, default=_plain, indent=2))


def with_progress(items: Sequence[_Item], description: str = "Working") -> Iterable[_Item]:
    from rich.console import Console
    from rich.progress import track

    return track(items, description, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function of how many are done, and of how many. It shows only on a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def working(description: str) -> AbstractContextManager[object]:
    """A spinner, shown only on a terminal."""
    from rich.console import Console

    return Console(stderr=True).status(description)


def _plain(value: Any) -> object:
    return value.isoformat() if isinstance(value, date) else dataclasses.asdict(value)
