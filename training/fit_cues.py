"""Fit the linear model of what a query asks for, on queries/."""

import zlib
from pathlib import Path

import numpy as np

from small_models import WEIGHTS, fit_phrases
from zifamem.recall.cues import Cues
from zifamem.text.phrases import PhraseModel, phrases_of

HERE = Path(__file__).parent
OF_A_FACT = {"past", "when", "agent"}  # these are learned only among questions of fact


def labelled_queries() -> dict[str, list[int]]:
    queries = {}
    for path in sorted(HERE.glob("queries/*.txt")):
        for line in path.read_text(encoding="utf-8").splitlines():
            head, _, text = line.partition(" | ")
            given = set(head.split()) - {"-"}
            if unknown := given - set(Cues._fields):
                raise ValueError(f"{path.name} has the unknown label {unknown.pop()!r}: {line}")
            queries[text] = [-1 if cue in OF_A_FACT and "fact" not in given else cue in given for cue in Cues._fields]
    return queries


def fit(queries: dict[str, list[int]]) -> dict[str, np.ndarray]:
    # Each also as it would be typed in haste, so that nothing hangs on a capital or a question mark.
    typed = queries | {text.lower().rstrip("?"): labels for text, labels in list(queries.items())[::3]}
    return fit_phrases([*map(phrases_of, typed)], np.array([*typed.values()]), Cues._fields, most=12_000, least_uses=2)


def main() -> None:
    queries = labelled_queries()
    held_out = [text for text in queries if zlib.crc32(text.encode()) % 8 == 0]
    model = PhraseModel(fit({text: labels for text, labels in queries.items() if text not in held_out}))
    said = np.array([[*model.log_odds(phrases_of(text)).values()] for text in held_out]) > 0
    for cue, found, true in zip(Cues._fields, said.T, np.array([queries[text] for text in held_out]).T, strict=True):
        print(f"{cue}: precision {true[found & (true >= 0)].mean():.2f}, recall {found[true == 1].mean():.2f} held out")
    np.savez_compressed(WEIGHTS / "cues.npz", **fit(queries))


if __name__ == "__main__":
    main()
