"""Commands that run something: the demo and evaluations."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from zifamem.apps.cli.output import print_json, print_table, print_text, with_progress

app = typer.Typer()


class Protocol(StrEnum):
    CASES = "cases"
    LOCOMO = "locomo"
    PREFEVAL = "prefeval"
    MADIAL = "madial"
    GOEMOTIONS = "goemotions"
    EMOBANK = "emobank"
    YEAR = "year"


@app.command()
def demo() -> None:
    """Play a few days of chat into a scratch store, and show what is remembered."""
    from zifamem.apps.demo import run_demo

    run_demo()


@app.command("eval")
def evaluate(
    protocol: Annotated[Protocol, typer.Argument(help="'cases' is for your own.")],
    path: Annotated[
        Path, typer.Argument(help="The data set's file, or its folder for prefeval and madial. Not for year.")
    ] = Path(),
    baselines: Annotated[bool, typer.Option("--baselines", help="Also run dense-only and BM25-only search.")] = False,
    ablate: Annotated[bool, typer.Option("--ablate", help="Also run with each signal turned off in turn.")] = False,
    off: Annotated[list[str] | None, typer.Option(help="Turn this signal off. Can be repeated.")] = None,
    config: Annotated[Path | None, typer.Option(help="A TOML file of settings, such as another embedder.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Score memory on a public benchmark, or on cases of your own. Your store is not touched."""
    from zifamem.apps.evaluation import evaluate

    scores = evaluate(
        protocol, path, baselines=baselines, ablate=ablate, off=off or [], config=config, progress=with_progress
    )
    if as_json:
        return print_json(scores)
    for failure in scores[0].failures if scores else ():
        print_text(failure[:300])
    return print_table(
        ["measure", "variant", "score", "of"],
        [(score.measure, score.variant, f"{score.value:.3f}", score.count) for score in scores],
    )
