"""Fit the model that says what a request to forget names, on the chats in requests/."""

import json
import random
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from zifamem import Claim, HeuristicMemoryExtractor, InMemoryStore, MemoryRecord, Utterance, ZifaMemory
from zifamem.embedding.encoder import shared_encoder
from zifamem.privacy.naming import Option, describe, describe_together
from zifamem.privacy.requests import options_for
from zifamem.records.kinds import Request
from zifamem.text.terms import term_set

HERE = Path(__file__).parent
START = datetime(2026, 1, 5, 12, tzinfo=UTC)
FOLDS, OTHER_TALK = 5, 30
VECTOR, VECTOR_SPREAD = 384, 0.5
Case = dict[str, Any]


class Overhearing:
    """Notes each request's topic and leaves it unanswered, so that all it might name is still there."""

    topic = ""

    def extract(self, utterance: Utterance) -> list[Claim]:
        claims = HeuristicMemoryExtractor().extract(utterance)
        self.topic = next((claim.value for claim in claims if claim.kind == Request.FORGET), "")
        return [claim for claim in claims if claim.kind != Request.FORGET]


class Choice(NamedTuple):
    """One request's options. Each is named (1), must stay (0), or could go either way (-1)."""

    wordings: list[str]
    options: list[Option]
    rows: np.ndarray
    named: np.ndarray
    message: str

    @classmethod
    def of(cls, message: str, wordings: list[str], marked: list[tuple[Option, int]]) -> "Choice | None":
        options, named = [option for option, _ in marked], np.array([mark for _, mark in marked])
        rows = describe(message, wordings, options, shared_encoder(None)) if marked else None
        return None if rows is None else cls(wordings, options, rows, named, message)

    def never_told(self) -> "Choice | None":
        """The same request, about something that the user only thinks they said."""
        left = [(option, 0) for option, mark in zip(self.options, self.named, strict=True) if mark == 0]
        return Choice.of(self.message, self.wordings, left) if self.wordings else None


def choice_of(case: Case, other_talk: list[str]) -> Choice | None:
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
            wordings, found = options_for(ledger, turn, topic, encoder.encode(topic).vector if topic else None)
    named = []
    for option, what in found:
        said = (
            " ".join(item.quote for item in what.evidence) if isinstance(what, MemoryRecord) else option.words
        ).lower()
        is_other = any(said in other.lower() for other in other_talk) and not term_set(topic) & term_set(said)
        stays = is_other or not case["gone"] or any(_overlaps(stays.lower(), said) for stays in case["stays"])
        stays &= said not in turn.text.lower()  # no case tells a fact in the request itself, though users do
        named.append(1 if any(_overlaps(gone.lower(), said) for gone in case["gone"]) else 0 if stays else -1)
    return Choice.of(turn.text, wordings, [(option, mark) for (option, _), mark in zip(found, named, strict=True)])


def _overlaps(phrase: str, said: str) -> bool:
    return phrase in said or (len(said) > 8 and said.strip(" .") in phrase)


def fit(groups: list[np.ndarray], choices: list[Choice]) -> np.ndarray:
    rows, named = np.concatenate(groups).astype(float), np.concatenate([choice.named for choice in choices])
    rows, named = rows[named >= 0], named[named >= 0]
    spread = np.append(rows[:, :-1].std(axis=0) + 1e-3, 1)
    spread[: VECTOR * (len(spread) > VECTOR)] = VECTOR_SPREAD

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        scores = rows @ (scaled / spread)
        slope = (1 / (1 + np.exp(-scores)) - named) @ rows / spread
        held = np.append(scaled[:-1], 0)  # towards zero, all but the base
        return np.logaddexp(0, scores).sum() - scores @ named + held @ held, slope + 2 * held

    return minimize(loss, np.zeros(rows.shape[1]), jac=True, method="L-BFGS-B").x / spread


def held_out_odds(groups: list[np.ndarray], choices: list[Choice]) -> list[np.ndarray]:
    """Each request's log-odds, by weights that were fitted without it."""
    folds = [[at for at in range(len(groups)) if at % FOLDS != fold] for fold in range(FOLDS)]
    weights = [fit([groups[at] for at in fold], [choices[at] for at in fold]) for fold in folds]
    return [rows @ weights[at % FOLDS] for at, rows in enumerate(groups)]


def main() -> None:
    lines = [line for path in sorted(HERE.glob("requests/*.jsonl")) for line in path.read_text("utf-8").splitlines()]
    cases, chance = [json.loads(line) for line in lines], random.Random(0)
    talk = [line for case in cases for line in case["chat"][:-1] if re.match(r"U: .{25}", line)]
    requests = [case for case in cases if case["gone"] or case.get("request")]
    choices = [choice_of(case, chance.sample(talk, OTHER_TALK * (at % 4 == 0))) for at, case in enumerate(requests)]
    choices += [choice.never_told() for choice in choices[1::3] if choice]
    choices, encoder = list(filter(None, choices)), shared_encoder(None)
    alone = [choice.rows for choice in choices]
    together = [
        describe_together(log_odds, choice.wordings, choice.options, encoder)
        for log_odds, choice in zip(held_out_odds(alone, choices), choices, strict=True)
    ]
    taken, named = np.concatenate(held_out_odds(together, choices)) > 0, np.concatenate([one.named for one in choices])
    found, right = taken[named == 1].mean(), named[taken & (named >= 0)].mean()
    print(f"cross-validated: takes {found:.3f} of what is named, and {right:.3f} of what it takes is")
    weights = {
        name: fit(groups, choices).round(3).tolist() for name, groups in (("alone", alone), ("together", together))
    }
    (HERE.parent / "core/zifamem/weights/naming.json").write_text(json.dumps(weights) + "\n")


if __name__ == "__main__":
    main()
