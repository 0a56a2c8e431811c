"""Fit the linear model of how costly claims and words of self-harm are phrased, on every labelled sentence."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from scipy.sparse import csr_matrix, diags
from sklearn.linear_model import LogisticRegression

from examples import HERE, Example, line_examples, real_examples, written_examples
from zifamem.extraction.choosing import PHRASED
from zifamem.extraction.phrasing import AGENTS_CLAIM, damping, phrases_of
from zifamem.text.segments import sentence_spans

KEPT = 30_000
GROUPS = sorted({"risk", "forget", AGENTS_CLAIM, *(phrased.group for phrased in PHRASED.values())})


def sentences_of(example: Example) -> Iterator[tuple[np.ndarray, list[int]]]:
    """Each with its phrases, and for each group a 1, a 0, or -1 if it is no example either way."""
    message, earlier = example.message, example.earlier
    before = earlier[0].text if earlier and earlier[0].speaker != message.speaker else ""
    for start, end in sentence_spans(message.text):
        kinds = {label.kind for label in message.labels if label.start < end and start < label.end}
        groups = {PHRASED[kind].group for kind in kinds & PHRASED.keys()} | (kinds & {"forget"})
        groups |= {flag for low, high, flag in message.flags if flag == "risk" and low < end and start < high}
        groups |= {AGENTS_CLAIM for _ in kinds}
        labels = [group in groups if example.by_agent == (group == AGENTS_CLAIM) else -1 for group in GROUPS]
        yield phrases_of(message.text[start:end], before), labels


def fit(counts: csr_matrix, labels: np.ndarray) -> np.ndarray:
    """A row for each group: its weights, then its base."""
    rows = diags([damping(count) for count in counts.getnnz(axis=1)]) @ counts
    models = (
        LogisticRegression(C=6, solver="liblinear", random_state=0).fit(rows[column >= 0], column[column >= 0])
        for column in labels.T
    )
    return np.array([[*model.coef_[0], *model.intercept_] for model in models])


def main() -> None:
    examples = chain(written_examples("conversations"), written_examples("scenes"), line_examples(), real_examples())
    rows, labels = zip(*(row for one in examples for row in sentences_of(one)), strict=True)
    phrases, columns, uses = np.unique(np.concatenate(rows), return_inverse=True, return_counts=True)
    counts = csr_matrix((np.ones(len(columns)), columns, np.cumsum([0, *map(len, rows)])))
    kept = np.flatnonzero(uses >= 3)
    effects = np.abs(fit(counts[:, kept], np.array(labels))[:, :-1]).max(axis=0) * np.log(uses[kept])
    kept = np.sort(kept[np.argsort(-effects)[:KEPT]])
    # Rounded, so that the file compresses.
    weights = (fit(counts[:, kept], np.array(labels)) * 16).round() / 16
    arrays = {"phrases": phrases[kept], **dict(zip(GROUPS, weights.astype(np.float16), strict=True))}
    np.savez_compressed(HERE.parent / "core/zifamem/weights/phrasing.npz", **arrays)


if __name__ == "__main__":
    main()
