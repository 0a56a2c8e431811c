"""`zifamem eval`: benchmark protocols, run through the public interface."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from zifamem.apps.evaluation import cases, emotion_accuracy, labelled_chat, retrieval, year
from zifamem.apps.evaluation.harness import Harness, Score
from zifamem.config import read_config
from zifamem.recall.ranking import signal_names

_PROTOCOLS: dict[str, Callable[[Path, Harness], list[Score]]] = {
    "cases": cases.run,
    "chat": labelled_chat.run,
    "locomo": retrieval.locomo,
    "prefeval": retrieval.prefeval,
    "madial": retrieval.madial,
    "madial-zh": partial(retrieval.madial, events="zh", queries="zh"),
    "goemotions": emotion_accuracy.goemotions,
    "year": year.run,
    "emobank": emotion_accuracy.emobank,
}


def evaluate(
    protocol: str,
    path: Path,
    *,
    baselines: bool = False,
    ablate: bool = False,
    off: Sequence[str] = (),
    config: Path | None = None,
    progress: Callable[[Sequence[Any]], Iterable[Any]] = iter,
    **settings: Any,
) -> list[Score]:
    variants = {f"without {', '.join(off)}" if off else "default": off}
    if ablate:
        variants |= {f"without {signal}": [*off, signal] for signal in signal_names()}
    return _PROTOCOLS[protocol](
        path, Harness((read_config(config) if config else {}) | settings, variants, baselines, progress)
    )
