"""Fit the model that says what a request to forget names, on chats in requests/ that the pair judge has not seen."""

import random
import re
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np

from small_models import fit_network, save_networks
from wishes import Case, is_for_naming, mark_of, read_cases
from zifamem import Claim, HeuristicMemoryExtractor, InMemoryStore, MemoryRecord, Utterance, ZifaMemory
from zifamem.embedding.encoder import shared_encoder
from zifamem.embedding.network import Network
from zifamem.privacy.naming import ASKING, Option, describe, describe_together
from zifamem.privacy.requests import options_for
from zifamem.records.kinds import Request
from zifamem.text.terms import term_set

START = datetime(2026, 1, 5, 12, tzinfo=UTC)
FOLDS, OTHER_TALK = 5, 20


class Overhearing:
    """Notes each request and leaves it unanswered, so that all it might name is still there."""

    request: Claim | None = None

    def extract(self, utterance: Utterance) -> list[Claim]:
        claims = HeuristicMemoryExtractor().extract(utterance)
        self.request = next((claim for claim in claims if claim.kind == Request.FORGET), None)
        return [claim for claim in claims if claim.kind != Request.FORGET]


class Choice(NamedTuple):
    """One request's options. Each is named (1), must stay (0), or could go either way (-1)."""

    options: list[Option]
    rows: np.ndarray
    named: np.ndarray


def choices_of(case: Case, other_talk: list[str]) -> list[Choice]:
    """As it was, and if it has a topic, also as if the user only thinks they said it.

    Other talk makes the choice as crowded as in a real life. It is no example where it has the topic's words.
    """
    extractor, at = Overhearing(), START
    with ZifaMemory(store=InMemoryStore(), extractor=extractor, background=False) as memory:
        for line in [part for said in other_talk for part in (said, "---")][:-1] + case["chat"]:
            at += timedelta(days=2) if line == "---" else timedelta(minutes=1)
            if line != "---":
                speaker = "user" if line[0] == "U" else "agent"
                turn = memory.record_turn(user_id="u", session_id="s", speaker=speaker, text=line[3:], at=at)
        if not (request := extractor.request):
            return []
        encoder = shared_encoder(None)
        topic = request.value if term_set(request.value) - ASKING or request.value.istitle() else ""
        with memory._runtime.read(("u", "default")) as ledger:
            vector = encoder.encode(topic).vector if topic else None
            wordings, found = options_for(ledger, turn, (request.start, request.end), topic, vector)
    marked = []
    for option, what in found:
        said = " ".join(item.quote for item in what.evidence) if isinstance(what, MemoryRecord) else option.words
        if any(said in other for other in other_talk):
            marked.append((option, -1 if term_set(topic) & term_set(said) else 0))
        else:
            mark = mark_of(said, case)
            marked.append((option, mark if option.back else max(mark, 0)))  # a reason for asking is not what is named
    never_told = [
        (option, 0) for option, mark in marked if mark == 0 and topic and case["gone"] and len(turn.text) % 3 == 0
    ]
    return [
        Choice(options, describe(turn.text, wordings, options, encoder), np.array([mark for _, mark in chosen]))
        for chosen in (marked, never_told)
        if (options := [option for option, _ in chosen])
    ]


def fit(groups: list[np.ndarray], choices: list[Choice]) -> Network:
    rows, named = np.concatenate(groups), np.concatenate([choice.named for choice in choices])
    return fit_network(rows[named >= 0], named[named >= 0], np.ones(sum(named >= 0)))


def held_out_odds(groups: list[np.ndarray], choices: list[Choice]) -> list[np.ndarray]:
    """Each request's odds, by a network that was fitted without it."""
    fold_of = np.arange(len(groups)) * FOLDS // len(groups)
    folds = [np.flatnonzero(fold_of != fold) for fold in range(FOLDS)]
    networks = [fit([groups[at] for at in fold], [choices[at] for at in fold]) for fold in folds]
    return [networks[fold].odds(rows) for fold, rows in zip(fold_of, groups, strict=True)]


def _means_the_last(case: Case) -> bool:
    """Such a request must still take only that, with some secret told a little earlier."""
    said = [line for line in case["chat"][:-1] if line.startswith("U: ")]
    return "{" not in case["asks"] and bool(said) and mark_of(said[-1], case) == 1


def gather() -> list[Choice]:
    cases, chance = read_cases(), random.Random(0)
    talk = [line for case in cases for line in case["chat"][:-1] if re.match(r"U: .{25}", line)]
    secrets = [line for case in cases for line in case["chat"][:1] if case["usual"] and mark_of(line, case) == 1]
    ours = list(filter(is_for_naming, cases))
    crowds = [
        chance.sample(talk, OTHER_TALK * (at % 6 == 0)) + chance.sample(secrets, at % 2 * _means_the_last(case))
        for at, case in enumerate(ours)
    ]
    with ProcessPoolExecutor(2) as pool:
        return [choice for choices in pool.map(choices_of, ours, crowds, chunksize=20) for choice in choices]


def main() -> None:
    choices = gather()
    alone = [choice.rows for choice in choices]
    together = [
        describe_together(choice.rows, odds, choice.options, shared_encoder(None))
        for odds, choice in zip(held_out_odds(alone, choices), choices, strict=True)
    ]
    taken = [(odds > 0.5, choice.named) for odds, choice in zip(held_out_odds(together, choices), choices, strict=True)]
    for name, told in (("told", True), ("never told", False)):
        right = [(took == named)[named >= 0].all() for took, named in taken if (1 in named) == told]
        print(f"cross-validated, {name}: {np.mean(right):.3f} of {len(right)} take the right thing and nothing else")
    save_networks("naming", fit(alone, choices), fit(together, choices))


if __name__ == "__main__":
    main()
