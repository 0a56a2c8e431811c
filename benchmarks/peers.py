"""ZifaMem beside its peers, in one process with their calls interleaved. No system sees a message twice."""

import argparse
import logging
import os
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from common import chat_of, print_table, read_corpus

Times = dict[str, dict[str, tuple[float, float]]]  # by system and measure: wall and CPU milliseconds


def timed(action: Callable[[], object], settle: Callable[[], object]) -> tuple[float, float]:
    """The caller's wait, and the CPU time of every thread until what it left for later is done."""
    wall, cpu = time.perf_counter(), time.process_time()
    action()
    wall = time.perf_counter() - wall
    settle()
    return wall * 1000, (time.process_time() - cpu) * 1000


def measure(corpus: Path, sizes: list[int], names: list[str], rounds: int, scratch: str) -> Times:
    from systems import SYSTEMS

    (lines, fresh), results = read_corpus(corpus), defaultdict(dict)
    for size in sizes:
        systems = {}
        for name in (name for name in SYSTEMS if name.startswith(tuple(names))):
            print(f"{name}, {size} turns", file=sys.stderr)
            systems[name] = system = SYSTEMS[name](Path(tempfile.mkdtemp(dir=scratch)))
            wall, cpu = timed(partial(system.fill, chat_of(lines, size)), system.settle)
            results[name][f"Import a turn, {size:,}"] = wall / size, cpu / size
            system.chat("Good morning, how are you?", "Very well, thank you.")
        for kind, messages in (("Recall", 1), ("Chat turn", 2)):
            samples = defaultdict(list)
            for _ in range(rounds):
                said = list(islice(fresh, messages))
                for name, system in systems.items():
                    action = partial(system.search if kind == "Recall" else system.chat, *said)
                    samples[name].append(timed(action, system.settle))
            for name, taken in samples.items():
                results[name][f"{kind}, {size:,}"] = tuple(np.median(taken, axis=0).tolist())
    return results


def report(results: Times) -> None:
    columns = list(results["ZifaMem"])
    rows = [[name, *(f"{wall:.1f} ({cpu:.1f})" for wall, cpu in row.values())] for name, row in results.items()]
    leads = {
        "Times faster than the fastest Mem0": ("ZifaMem", "Mem0"),
        "Times faster, both on Chroma": ("ZifaMem, Chroma", "Mem0, Chroma"),
        "Times faster, both on Qdrant": ("ZifaMem, Qdrant", "Mem0, Qdrant"),
    }
    for label, (ours, theirs) in leads.items():
        if ours in results and (peers := [row for name, row in results.items() if name.startswith(theirs)]):
            ratios = (min(row[column][0] for row in peers) / results[ours][column][0] for column in columns)
            rows.append([label, *(f"**{ratio:.1f}**" for ratio in ratios)])
    print_table(["Milliseconds: wall (CPU)", *columns], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a Synthetic-Persona-Chat CSV, or LoCoMo's JSON")
    parser.add_argument("--sizes", type=int, nargs="+", default=[600, 5882])
    parser.add_argument("--systems", nargs="+", default=["ZifaMem", "Mem0"], help="how their names start; '' for all")
    parser.add_argument("--rounds", type=int, default=60)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MEM0_DIR"] = scratch
        report(measure(options.corpus, options.sizes, options.systems, options.rounds, scratch))


if __name__ == "__main__":
    main()
