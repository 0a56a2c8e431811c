"""Fit the model of what a good reply draws on, on the chats in needs/."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.metrics import average_precision_score

from chats import filled, own_chat
from small_models import fit_network, save_networks
from zifamem import ZifaMemory
from zifamem.context.assembly import showable_rows
from zifamem.context.life import worth_of_rows
from zifamem.context.needs import Needs, describe_needs
from zifamem.embedding.network import Network
from zifamem.recall.search import find_matches

HERE = Path(__file__).parent
FOLDS, EXTRA = 4, 0.5  # the second is what a turn counts for if a reply could do without it
THINNED = 3  # one in so many of the other turns stands for them all


class Case(NamedTuple):
    fold: int
    needs: Needs
    drawn_on: np.ndarray


def cases_of(path: Path, work: Path, fold: int) -> Iterator[Case]:
    chat, extras = own_chat(path)
    with ZifaMemory(store=filled(work / f"needs-{path.stem}.db", chat), background=False) as memory:
        names = {turn.number: turn.turn_id for turn in memory.list_turns(user_id="u")}
        for (query, needed), extra in zip(chat.questions, extras, strict=True):
            with memory._runtime.recaller.open_search(("u", "default"), [query], 10, chat.asked_at) as search:
                table, showable = search.working_set.rows, showable_rows(search)
                needs = describe_needs(
                    search, find_matches(search), worth_of_rows(search.working_set, showable), showable
                )
                said = [names.get(turn or number) for number, turn in table[["number", "turn"]][needs.rows].tolist()]
            yield Case(fold, needs, np.array([1 if name in needed else EXTRA * (name in extra) for name in said]))


def fit(cases: list[Case]) -> Network:
    rows = np.concatenate([case.needs.signals() for case in cases])
    drawn_on = np.concatenate([case.drawn_on for case in cases])
    kept = (drawn_on > 0) | (np.arange(len(rows)) % THINNED == 0)
    return fit_network(rows[kept], drawn_on[kept] > 0, np.where(drawn_on > 0, drawn_on, THINNED)[kept])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the stores")
    work, paths = parser.parse_args().work, sorted(HERE.glob("needs/*.txt"))
    cases = [case for at, path in enumerate(paths) for case in cases_of(path, work, at % FOLDS)]
    by_fold = [fit([case for case in cases if case.fold != fold]) for fold in range(FOLDS)]
    precisions = [
        average_precision_score(case.drawn_on > 0, by_fold[case.fold].odds(case.needs.signals()))
        for case in cases
        if case.drawn_on.any()
    ]
    print(f"cross-validated average precision: {np.mean(precisions):.3f} for {len(precisions)} messages")
    save_networks("needs", fit(cases))


if __name__ == "__main__":
    main()
