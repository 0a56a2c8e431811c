"""ZifaMem beside its peers, in one run. Every system gets the same messages, and no system sees one twice."""

import argparse
import logging
import os
import sys
import tempfile
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from common import chat_of, milliseconds, print_table, read_corpus

_ROUNDS = 60


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a Synthetic-Persona-Chat CSV, or LoCoMo's JSON")
    parser.add_argument("--sizes", type=int, nargs="+", default=[600, 6000])
    parser.add_argument("--skip", default="", help="leave out the peer whose name starts with this")
    parser.add_argument("--chart", type=Path, help="draw the results to this image")
    options = parser.parse_args()
    lines, fresh = read_corpus(options.corpus)
    results: dict[str, dict[str, float]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MEM0_DIR"] = scratch
        from systems import SYSTEMS, shared_encoder

        logging.disable(logging.WARNING)
        for size in options.sizes:
            turns, queries, said, replies = chat_of(lines, size), *(list(islice(fresh, _ROUNDS)) for _ in range(3))
            for name, build in SYSTEMS.items():
                if options.skip and name.startswith(options.skip):
                    continue
                print(f"{name}, {size} turns", file=sys.stderr)
                shared_encoder(None).encode.cache_clear()
                system, row = build(Path(tempfile.mkdtemp(dir=scratch))), results.setdefault(name, {})
                row[f"Import a turn, {size:,}"] = milliseconds(partial(system.fill, turns)) / size
                system.search("warming up")
                row[f"Recall, {size:,}"] = float(
                    np.median([milliseconds(partial(system.search, query)) for query in queries])
                )
                row[f"Chat turn, {size:,}"] = float(
                    np.median([milliseconds(partial(system.chat, *pair)) for pair in zip(said, replies, strict=True)])
                )
                del system
    columns = list(results["ZifaMem"])
    peers = [row for name, row in results.items() if not name.startswith(("ZifaMem", "LangGraph"))]
    lead = [f"**{min(row[column] for row in peers) / results['ZifaMem'][column]:.1f}×**" for column in columns]
    print_table(
        ["Milliseconds", *columns],
        [
            *([name, *row.values()] for name, row in results.items()),
            ["ZifaMem's lead over the fastest peer that persists", *lead],
        ],
    )
    if options.chart:
        draw(results, [column for column in columns if not column.startswith("Import")], options.chart)


def draw(results: dict[str, dict[str, float]], columns: list[str], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(3 + 2.2 * len(columns), 3.2), layout="constrained")
    colours = ["#6242a8" if name.startswith("ZifaMem") else "#b5afbd" for name in results]
    for axes, column in zip(figure.subplots(1, len(columns), sharey=True), columns, strict=True):
        axes.bar_label(
            axes.barh(list(results), [row[column] for row in results.values()], color=colours), fmt="%.1f", padding=2
        )
        axes.set(title=f"{column} turns (ms)", xticks=[], ylim=(len(results) - 0.5, -0.5))
        axes.margins(x=0.25)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    main()
