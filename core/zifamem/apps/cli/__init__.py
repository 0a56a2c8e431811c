"""The `zifamem` command. Commands import the engine only when they run, so that `--help` is quick."""

import gc
import io
import sys

import typer

from zifamem.apps.cli import changing, looking, running, upkeep
from zifamem.records.errors import InvalidInputError, ZifaMemError

app = typer.Typer(
    help="Long-term memory for AI companions.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # they print local variables, which hold users' words
)
for commands in (running, looking, changing, upkeep):
    app.add_typer(commands.app)


def main() -> None:
    """Exits with 2 for a mistake in what was asked, and 1 for a failure."""
    gc.set_threshold(100_000)  # imports make no garbage, and looking for some takes a tenth of the start
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a user's script or emoji
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="zifamem")
    except ZifaMemError as error:
        print(f"zifamem: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InvalidInputError) else 1)
