"""Fit the small models: linear ones of phrases, and networks of one hidden layer."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.sparse import csr_matrix, diags
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from zifamem.embedding.network import Network
from zifamem.text.phrases import Phrases, damping

WEIGHTS = Path(__file__).parent.parent / "core/zifamem/weights"


def fit_network(rows: np.ndarray, labels: np.ndarray, shares: np.ndarray) -> Network:
    """`shares` are what each row counts for."""
    mean, spread = rows.mean(axis=0), rows.std(axis=0) + 1e-3
    model = MLPClassifier((16,), "tanh", solver="lbfgs", alpha=15, max_iter=500, random_state=0)
    model.fit((rows - mean) / spread, labels, sample_weight=shares)
    (hidden, weights), (bases, base) = model.coefs_, model.intercepts_
    return Network(hidden.T / spread, bases - (mean / spread) @ hidden, weights[:, 0], base)


def save_networks(name: str, *networks: Network) -> None:
    rounded = [[part.astype(float).round(4).tolist() for part in network] for network in networks]
    (WEIGHTS / f"{name}.json").write_text(json.dumps(rounded) + "\n")


def fit_phrases(
    rows: Sequence[Phrases], labels: np.ndarray, groups: Sequence[str], *, most: int, least_uses: int
) -> dict[str, np.ndarray]:
    """`labels` has a column for each group: 1, 0, or -1 for no example. Only the `most` useful phrases are kept."""
    phrases, columns, uses = np.unique(np.concatenate(rows), return_inverse=True, return_counts=True)
    counts = csr_matrix((np.ones(len(columns)), columns, np.cumsum([0, *map(len, rows)])))
    kept = np.flatnonzero(uses >= least_uses)
    effects = np.abs(_fit(counts[:, kept], labels)[:, :-1]).max(axis=0) * np.log(uses[kept])
    kept = np.sort(kept[np.argsort(-effects)[:most]])
    # Rounded, so that the file compresses.
    weights = (_fit(counts[:, kept], labels) * 16).round() / 16
    return {"phrases": phrases[kept], **dict(zip(groups, weights.astype(np.float16), strict=True))}


def _fit(counts: csr_matrix, labels: np.ndarray) -> np.ndarray:
    """A row for each group: its weights, then its base."""
    rows = diags([damping(count) for count in counts.getnnz(axis=1)]) @ counts
    models = (
        LogisticRegression(C=6, solver="liblinear", random_state=0).fit(rows[column >= 0], column[column >= 0])
        for column in labels.T
    )
    return np.array([[*model.coef_[0], *model.intercept_] for model in models])
