"""Fit the model that says what a request to forget names, on the chats in requests/."""

import json
import random
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import minimize

from zifamem import Claim, HeuristicMemoryExtractor, InMemoryStore, MemoryRecord, Utterance, ZifaMemory
from zifamem.privacy.naming import SIGNALS, describe
from zifamem.privacy.requests import options_for
from zifamem.records.kinds import Request

HERE = Path(__file__).parent
START = datetime(2026, 1, 5, 12, tzinfo=UTC)
FOLDS, OTHER_TALK = 5, 30
Case = dict[str, Any]


class Overhearing:
    """Notes each request's topic and leaves it unanswered, so that all it might name is still there."""

    topic = ""

    def extract(self, utterance: Utterance) -> list[Claim]:
        claims = HeuristicMemoryExtractor().extract(utterance)
        self.topic = next((claim.value for claim in claims if claim.kind == Request.FORGET), "")
        return [claim for claim in claims if claim.kind != Request.FORGET]


def rows_of(case: Case, other_talk: list[str]) -> Iterator[tuple[np.ndarray, bool]]:
    """Other talk makes the choice as crowded as in a real life. It is no example where it has the topic's words."""
    extractor, at = Overhearing(), START
    with ZifaMemory(store=InMemoryStore(), extractor=extractor, background=False) as memory:
        for line in (*(part for said in other_talk for part in (said, "---")), *case["chat"]):
            at += timedelta(days=2) if line == "---" else timedelta(minutes=1)
            if line != "---":
                speaker = "user" if line[0] == "U" else "agent"
                turn = memory.record_turn(user_id="u", session_id="s", speaker=speaker, text=line[3:], at=at)
        encoder, topic = memory._runtime.encoder, extractor.topic
        with memory._runtime.read(("u", "default")) as ledger:
            wordings, options = options_for(ledger, turn, topic, encoder.encode(topic).vector if topic else None)
    rows = describe(turn.text, wordings, [words for words, _ in options], encoder)
    for row, (_, found), words in zip(rows, options, (words for words, _ in options), strict=True):
        said = (" ".join(item.quote for item in found.evidence) if isinstance(found, MemoryRecord) else words).lower()
        if any(_overlaps(gone.lower(), said) for gone in case["gone"]):
            yield row, True
        elif any(_overlaps(stays.lower(), said) for stays in case["stays"]) or (
            any(said in other.lower() for other in other_talk) and not row[SIGNALS.index("all topic words")]
        ):
            yield row, False


def _overlaps(phrase: str, said: str) -> bool:
    return phrase in said or (len(said) > 8 and said.strip(" .") in phrase)


def fit(rows: np.ndarray, named: np.ndarray) -> np.ndarray:
    spread = np.append(rows[:, :-1].std(axis=0) + 1e-3, 1)

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        scores = rows @ (scaled / spread)
        slope = (1 / (1 + np.exp(-scores)) - named) @ rows / spread
        held = np.append(scaled[:-1], 0)  # towards zero, all but the base
        return np.logaddexp(0, scores).sum() - scores @ named + held @ held, slope + 2 * held

    return minimize(loss, np.zeros(rows.shape[1]), jac=True, method="L-BFGS-B").x / spread


def main() -> None:
    lines = [line for path in sorted(HERE.glob("requests/*.jsonl")) for line in path.read_text("utf-8").splitlines()]
    cases, chance = [json.loads(line) for line in lines], random.Random(0)
    talk = [line for case in cases for line in case["chat"][:-1] if re.match(r"U: .{25}", line)]
    found = [
        (at % FOLDS, *row)
        for at, case in enumerate(cases)
        for row in rows_of(case, chance.sample(talk, OTHER_TALK * (at % 3 == 0)))
    ]
    folds, rows, named = (np.array(column) for column in zip(*found, strict=True))
    taken = np.zeros(len(named), bool)
    for fold in range(FOLDS):
        taken[folds == fold] = rows[folds == fold] @ fit(rows[folds != fold], named[folds != fold]) > 0
    print(f"cross-validated: takes {taken[named].mean():.3f} of what is named, and {named[taken].mean():.3f} is")
    names = [*SIGNALS, *(f"{name}, behind the best" for name in SIGNALS), "rivals", "base"]
    weights = dict(zip(names, fit(rows, named).round(3).tolist(), strict=True))
    (HERE.parent / "core/zifamem/weights/naming.json").write_text(json.dumps(weights, indent=1) + "\n")


if __name__ == "__main__":
    main()
