"""How one user's costs grow from 600 turns to 60,000, and what a process costs to start."""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from common import chat_of, median, milliseconds, peak_megabytes, print_table, read_corpus
from zifamem import ZifaMemory


def measure(store: str, corpus: Path) -> list[float]:
    """Run in a process of its own, so that its memory use is only this."""
    _, fresh = read_corpus(corpus)
    with ZifaMemory(store=store) as memory:

        def recall() -> None:
            memory.recall(user_id="u", query=next(fresh))

        def first_recall() -> float:
            memory._runtime.ledgers.working_sets.drop(("u", "default"))
            return milliseconds(recall)

        recall()
        warm = [milliseconds(recall) for _ in range(400)]
        context = median(lambda: memory.get_context(user_id="u", session_id="now", query=next(fresh)), 100)
        write = median(lambda: memory.record_turn(user_id="u", session_id="now", speaker="user", text=next(fresh)), 200)
        held = peak_megabytes()
        return [
            *np.percentile(warm, [50, 99]).tolist(),
            float(np.median([first_recall() for _ in range(5)])),
            context,
            write,
            held,
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--work", type=Path, help="keep the stores here, and reuse them")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        return print(*measure(options.measure, options.corpus))
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for size in (600, 6000, 60_000):
            store = (options.work or Path(scratch)) / f"{size}.db"
            if not store.exists():
                with ZifaMemory(store=store, background=False) as memory:
                    memory.record_turns(chat_of(read_corpus(options.corpus)[0], size))
                    memory.flush()
            figures = subprocess.check_output([sys.executable, __file__, options.corpus, "--measure", store], text=True)
            rows.append([f"{size:,}", *map(float, figures.split())])
    print_table(["Turns", "Recall", "Recall, p99", "First recall", "Context", "Write", "Peak MB"], rows)
    starts = {"import zifamem": ["-c", "import zifamem"], "zifamem --help": ["-m", "zifamem", "--help"]}
    return print_table(
        ["Start", "ms"],
        [[name, median(partial(subprocess.check_output, [sys.executable, *rest]), 7)] for name, rest in starts.items()],
    )


if __name__ == "__main__":
    main()
