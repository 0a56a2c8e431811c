"""Options that several commands share, and opening the store that they name."""

import json
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from zifamem.records.errors import ConfigError, InvalidInputError

if TYPE_CHECKING:
    from zifamem.memory import ZifaMemory

Store = Annotated[str | None, typer.Option(help="A path or database URL. By default ZIFAMEM_STORE, or ./.zifamem/.")]
Config = Annotated[Path | None, typer.Option(help="A TOML file of settings.")]
User = Annotated[str, typer.Option("--user", "--user-id", help="Whose memory.")]
AnyUser = Annotated[str | None, typer.Option("--user", "--user-id", help="Whose memory.")]
Agent = Annotated[str, typer.Option("--agent", "--agent-id", help="Which companion's.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Where = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY=VALUE", help="Only what has this metadata. Repeat a key for any of several."),
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Don't ask first.")]


def key_values(given: list[str] | None) -> dict[str, list[Any]]:
    """Text on a command line has no type, so "n=3" matches the number and the string."""
    values: dict[str, list[Any]] = {}
    for key, equals, text in (item.partition("=") for item in given or ()):
        if not (key and equals):
            raise InvalidInputError("Write each as KEY=VALUE, such as app=diary.")
        values.setdefault(key, []).append(text)
        with suppress(ValueError):
            typed = json.loads(text)
            values[key] += [] if isinstance(typed, dict | list) else [typed]
    return values


def given_settings(store: str | None, config: Path | None) -> dict[str, Any]:
    from zifamem.config import read_config

    return (read_config(config) if config else {}) | ({"store": store} if store else {})


def open_memory(store: str | None, config: Path | None, *, create: bool = False, **settings: Any) -> "ZifaMemory":
    """Only a command that adds something may make a store: a mistyped path must not look like an empty memory."""
    from zifamem.config import load_settings
    from zifamem.memory import ZifaMemory
    from zifamem.storage.stores import store_exists

    settings = {"background": False, **given_settings(store, config), **settings}
    place = load_settings(settings).store
    if not (create or store_exists(place)):
        raise ConfigError(f"There is no store at {'that URL' if '@' in str(place) else place}. Name one with --store.")
    return ZifaMemory(**settings)


def confirm(question: str, *, yes: bool) -> None:
    try:
        agreed = yes or typer.confirm(question, err=True)
    except typer.Abort:
        agreed = False
    if not agreed:
        raise InvalidInputError("Nothing was erased. Pass --yes to go ahead without being asked.")
