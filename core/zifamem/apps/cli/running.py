"""Commands that run something: the demo, servers and evaluations."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from zifamem.apps.cli.options import Agent, AsJson, Config, Store, User, open_memory
from zifamem.apps.cli.output import print_json, print_table, print_text, with_progress

app = typer.Typer()
Port = Annotated[int, typer.Option(help="0 picks a free one.")]


class Protocol(StrEnum):
    CASES = "cases"
    CHAT = "chat"
    LOCOMO = "locomo"
    PREFEVAL = "prefeval"
    MADIAL = "madial"
    MADIAL_ZH = "madial-zh"
    GOEMOTIONS = "goemotions"
    EMOBANK = "emobank"
    YEAR = "year"


@app.command()
def demo(
    ui: Annotated[bool, typer.Option("--ui", help="Open the review page on months of chat.")] = False, port: Port = 8765
) -> None:
    """Play some invented chat into a scratch store, and show what is remembered."""
    from zifamem.apps.demo import run_demo, run_page_demo

    return run_page_demo(port) if ui else run_demo()


@app.command()
def ui(store: Store = None, config: Config = None, port: Port = 8765) -> None:
    """Serve the review page on this machine."""
    from zifamem.apps.ui import serve

    with open_memory(store, config, background=True) as memory:
        serve(memory, port)


@app.command()
def mcp(user: User, agent: Agent = "default", store: Store = None, config: Config = None) -> None:
    """Serve one user's memory to an MCP client, over stdio."""
    from zifamem.apps.mcp_server import build_server

    with open_memory(store, config, create=True, background=True) as memory:
        build_server(memory, user, agent).run()


@app.command("eval")
def evaluate(
    protocol: Annotated[Protocol, typer.Argument(help="'cases' and 'chat' are for your own.")],
    path: Annotated[
        Path, typer.Argument(help="The data set's file, or its folder for prefeval and madial. Not for year.")
    ] = Path(),
    baselines: Annotated[bool, typer.Option("--baselines", help="Also run dense-only and BM25-only search.")] = False,
    ablate: Annotated[bool, typer.Option("--ablate", help="Also run with each signal turned off in turn.")] = False,
    off: Annotated[list[str] | None, typer.Option(help="Turn this signal off. Can be repeated.")] = None,
    config: Annotated[Path | None, typer.Option(help="A TOML file of settings, such as another embedder.")] = None,
    as_json: AsJson = False,
) -> None:
    """Score memory on a public benchmark, or on cases or labelled chat of your own. Your store is not touched."""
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
