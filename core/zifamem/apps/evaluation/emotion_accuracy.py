"""GoEmotions and EmoBank. Each text is a new user's first turn."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zifamem.apps.evaluation.harness import Harness, Score, expecting
from zifamem.records.emotion import EmotionSignal
from zifamem.text.files import read_text


def goemotions(path: Path, harness: Harness) -> list[Score]:
    """`path` is a split, with labels.txt (or emotions.txt) beside it."""
    labels_path = next(
        (file for file in (path.with_name("emotions.txt"),) if file.exists()), path.with_name("labels.txt")
    )
    names = read_text(labels_path).split()
    with expecting("a GoEmotions split", path):
        rows = [line.split("\t") for line in read_text(path).split("\n") if line.strip()]
        truth = np.array([np.isin(range(len(names)), [int(label) for label in row[1].split(",")]) for row in rows])
    found = np.array(
        [[name in emotion.labels for name in names] for emotion in _emotions([row[0] for row in rows], harness)]
    )
    f1 = 2 * (found & truth).sum(axis=0) / np.maximum(found.sum(axis=0) + truth.sum(axis=0), 1)
    return [Score("macro-F1", float(f1.mean()), len(rows))]


def emobank(path: Path, harness: Harness) -> list[Score]:
    with expecting("EmoBank's CSV, with columns V, A, D and text", path):
        rows = list(csv.DictReader(io.StringIO(read_text(path))))
        texts = [row["text"] for row in rows]
        ratings = {name: [float(row[name[0].upper()]) for row in rows] for name in ("valence", "arousal", "dominance")}
    emotions = _emotions(texts, harness)
    return [
        Score(
            f"{name}, Pearson r",
            float(np.corrcoef([getattr(emotion, name) for emotion in emotions], truth)[0, 1]),
            len(rows),
        )
        for name, truth in ratings.items()
    ]


def _emotions(texts: Sequence[str], harness: Harness) -> list[EmotionSignal]:
    with harness.open() as memory:
        return [
            memory.record_turn(user_id=user, session_id="s", speaker="user", text=text).emotion
            for user, text in enumerate(harness.track(texts))
        ]
