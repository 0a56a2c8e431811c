"""Fit the ranker's weights, and report figures cross-validated by conversation."""

import argparse
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

from chats import filled, own_chat
from real_chat import questioned_chats
from zifamem import ZifaMemory
from zifamem.apps.evaluation.retrieval import BenchmarkChat, locomo_chats, madial_chats, prefeval_chats
from zifamem.recall.candidates import match_keywords
from zifamem.recall.ranking import relevant
from zifamem.recall.search import find_candidates
from zifamem.records.inputs import check_query

WEIGHTS = Path(__file__).parent.parent / "core/zifamem/weights/ranking.json"
FOLDS = 5
# How much each set counts in the fit, and how many results its measure looks at.
SETS = {
    "locomo": (3.5, 10),
    "real": (2.5, 10),
    "messaging": (0.5, 10),
    "companion": (1.0, 5),
    "needs": (0.7, 10),
    "prefeval": (1.0, 5),
    "madial": (0.4, 5),
}
# Set by us. No benchmark reinforces or corrects a memory, and BM25 must order exact words that the encoder can't read.
FIXED = {
    "importance.level": 0.3,
    "strength.level": 0.5,
    "recency.level": 0.15,
    "emotion.intensity": 0.1,
    "keyword.bm25": 0.4,
    "mood.fit": 0.6,
    "affect.proximity": 0.5,
    "momentum.fit": 0.6,
    "past.outdated": -1.5,
}


@dataclass(frozen=True)
class Question:
    source: str
    fold: int
    names: list[str]
    features: np.ndarray
    right: np.ndarray
    evidence: np.ndarray
    size: int
    wanted: int

    @property
    def shown(self) -> np.ndarray:
        return relevant(self.evidence, self.size)


def questions_of(source: str, store: Path, chat: BenchmarkChat, fold: int | None) -> Iterator[Question]:
    with ZifaMemory(store=store, background=False) as memory:
        numbers = {turn.turn_id: turn.number for turn in memory.list_turns(user_id="u")}
        for at, (query, wanted) in enumerate(chat.questions):
            with memory._runtime.recaller.open_search(
                ("u", "default"), check_query(query), 10, chat.asked_at
            ) as search:
                working_set = search.working_set
                found = find_candidates(search, match_keywords(working_set, search.query))
                right = np.isin(
                    working_set.rows["number"][found.rows], [numbers[name] for name in wanted if name in numbers]
                )
                features = np.array(list(found.features.values()), np.float32).T
            yield Question(
                source,
                (at if fold is None else fold) % FOLDS,
                list(found.features),
                features,
                right,
                found.evidence,
                len(working_set.rows),
                len(wanted),
            )


def gather(data: Path, work: Path) -> list[Question]:
    questions: list[Question] = []
    for at, chat in enumerate(locomo_chats(data / "locomo/locomo10.json")):
        questions += questions_of("locomo", filled(work / f"locomo-{at}.db", chat), chat, at)
    for at, path in enumerate(sorted((Path(__file__).parent / "chats").glob("*.txt"))):
        chat, source = own_chat(path)[0], "companion" if path.stem == "companion" else "messaging"
        questions += questions_of(source, filled(work / f"{path.stem}.db", chat), chat, at)
    for at, path in enumerate(sorted((Path(__file__).parent / "needs").glob("*.txt"))):
        chat = own_chat(path)[0]
        asked = questions_of("needs", filled(work / f"needs-{path.stem}.db", chat), chat, at)
        questions += [question for question in asked if question.wanted]
    for at, chat in enumerate(questioned_chats()):
        questions += questions_of("real", filled(work / f"real-{at}.db", chat), chat, at)
    for at, chat in enumerate(prefeval_chats(data / "prefeval")):
        filler = filled(
            work / "filler.db",
            BenchmarkChat([turn for turn in chat.turns if "filler" in turn["turn_id"]], [], chat.asked_at),
        )
        questions += questions_of("prefeval", filled(work / f"prefeval-{at}.db", chat, filler), chat, at)
    for chat in madial_chats(data / "madial_bench"):
        questions += questions_of("madial", filled(work / "madial.db", chat), chat, None)
    return questions


def fit(questions: list[Question]) -> np.ndarray:
    """A softmax over each question's candidates, which should put its evidence first. No weight may be negative."""
    questions = [question for question in questions if question.right.any()]
    names = questions[0].names
    free = np.array([name not in FIXED for name in names])
    fixed = np.array([FIXED.get(name, 0) for name in names], np.float32)
    features = np.concatenate([question.features for question in questions])
    spread = features.std(0) + 1e-3
    sizes = np.array([len(question.right) for question in questions])
    starts = np.cumsum(sizes) - sizes
    counts = {source: sum(question.source == source for question in questions) for source in SETS}
    shares = np.array([SETS[question.source][0] / counts[question.source] for question in questions])
    targets = np.concatenate([question.right / question.right.sum() for question in questions]) * np.repeat(
        shares, sizes
    )

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        scores = features @ (scaled * free / spread + fixed).astype(np.float32)
        odds = np.exp(scores - scores.max(), dtype=np.float64)
        totals = np.add.reduceat(odds, starts)
        value = shares @ (np.log(totals) + scores.max()) - targets @ scores + 0.01 * scaled @ scaled
        slope = (odds * np.repeat(shares / totals, sizes) - targets).astype(np.float32) @ features
        return value, slope * free / spread + 0.02 * scaled

    return (
        minimize(
            loss,
            np.zeros(len(names)),
            jac=True,
            method="L-BFGS-B",
            bounds=[(0, None)] * len(names),
            options={"maxiter": 200},
        ).x
        * free
        / spread
        + fixed
    )


def measure(question: Question, weights: np.ndarray) -> float:
    order = np.argsort(-question.features @ weights)
    hits = question.right[order[question.shown[order]][: SETS[question.source][1]]]
    if question.source != "madial":
        return min(1.0, hits.sum() / question.wanted)
    gains = 1 / np.log2(np.arange(5) + 2)
    return gains[: len(hits)] @ hits / gains[: question.wanted].sum()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with locomo/, prefeval/ and madial_bench/")
    parser.add_argument("work", type=Path, help="a folder for the stores")
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    options = parser.parse_args()
    questions = gather(options.data, options.work)
    by_fold = [fit([question for question in questions if question.fold != fold]) for fold in range(FOLDS)]
    for source in SETS:
        ours = [question for question in questions if question.source == source and question.wanted]
        held_out = np.mean([measure(question, by_fold[question.fold]) for question in ours])
        reachable = np.mean([min(1, question.right.sum() / question.wanted) for question in ours])
        print(f"{source}: {held_out:.3f} cross-validated; {reachable:.3f} of the evidence is among the candidates")
    unrelated = [not question.shown.any() for question in questions if not question.wanted]
    print(f"unrelated queries that get nothing: {np.mean(unrelated):.3f} of {len(unrelated)}")

    weights = fit(questions)
    # The offset gives a typical right answer a score of one half.
    base = -np.median(np.concatenate([question.features[question.right] @ weights for question in questions]))
    named = dict(zip([*questions[0].names, "base"], np.append(weights, base).round(3).tolist(), strict=True))
    options.out.write_text(json.dumps(named, indent=1) + "\n")


if __name__ == "__main__":
    main()
