"""Cases: a few turns, and what must or must not be known afterwards. An app can write its own."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from itertools import groupby
from pathlib import Path
from typing import Any

from zifamem.apps.evaluation.harness import Harness, Score, expecting
from zifamem.memory import ZifaMemory
from zifamem.records.inputs import check_count, check_speaker, check_strings, check_text
from zifamem.storage.stores import InMemoryStore
from zifamem.text.files import read_json_values

_IDENTITY = ("name", "pronouns", "age", "occupation", "city")
_RELATIONSHIP = ("boundaries", "conflicts", "vulnerable_topics", "memorable_moments")
_PLACES = (*_IDENTITY, "likes", "dislikes", *_RELATIONSHIP, "memories", "dates", "prompt", "recall")
_CHECKS = {"has", "lacks", "together", "max"}


@dataclass(frozen=True, slots=True)
class Case:
    name: str
    kind: str
    turns: list[tuple[datetime, str, str]]
    expectations: list[dict[str, Any]]


def run(path: Path, harness: Harness) -> list[Score]:
    cases = [
        _read_case(value, f"{path}, line {line}")
        for line, top in read_json_values(path)
        for value in (top if isinstance(top, list) else [top])
    ]
    store, scores = InMemoryStore(), []
    with harness.open(store) as memory:
        for user, case in enumerate(harness.track(cases)):
            _play(memory, user, case)
        memory.flush()
    for variant, memory in harness.readers(store):
        by_kind: dict[str, list[str]] = defaultdict(list)
        for user, case in enumerate(cases):
            problem = next(filter(None, (_problem(memory, user, case, expected) for expected in case.expectations)), "")
            by_kind[case.kind].append(problem and f"{case.name}: {problem}")
        groups = {"cases passed": [problem for problems in by_kind.values() for problem in problems]}
        if len(by_kind) > 1 and variant == "default":
            groups |= {f"  {kind}": problems for kind, problems in by_kind.items()}
        for measure, problems in groups.items():
            failures = list(filter(None, problems)) if measure == "cases passed" else []
            scores.append(Score(measure, problems.count("") / len(problems), len(problems), variant, failures))
    return scores


def _read_case(value: Any, place: str) -> Case:
    with expecting('a case, like {"turns": [[date, speaker, text]], "expect": [{"in": …, "has": …}]}', place):
        turns = [
            (datetime.combine(date.fromisoformat(day), time(12), UTC), check_speaker(speaker), check_text(text))
            for day, speaker, text in value["turns"]
        ]
        if not (turns and value["expect"]):
            raise ValueError("it needs a turn and an expectation")
        for expected in value["expect"]:
            if (
                expected["in"] not in _PLACES
                or not _CHECKS & expected.keys()
                or expected.keys() - {*_CHECKS, "in", "query"}
            ):
                raise ValueError(f'"in" takes one of {", ".join(_PLACES)}, with "has", "lacks", "together" or "max"')
            if expected["in"] in ("prompt", "recall"):
                check_text(expected["query"], "query")
            check_strings(expected.get("together", ()), "together")
            check_count(expected.get("max", 0), "max")
        return Case(str(value.get("id", place)), str(value.get("kind", "")), list(turns), value["expect"])


def _play(memory: ZifaMemory, user: int, case: Case) -> None:
    for day, turns in groupby(case.turns, key=lambda turn: turn[0]):
        for minute, (_, speaker, text) in enumerate(turns):
            memory.record_turn(
                user_id=user, session_id=str(day), speaker=speaker, text=text, at=day + timedelta(minutes=minute)
            )
        memory.end_session(user_id=user, session_id=str(day))


def _problem(memory: ZifaMemory, user: int, case: Case, expected: dict[str, Any]) -> str:
    found = _look_up(memory, user, expected, max(day for day, _, _ in case.turns) + timedelta(days=1))
    text = "\n".join(found).lower()
    holds: dict[str, Callable[[Any], bool]] = {
        "has": lambda part: str(part).lower() in text,
        "lacks": lambda part: str(part).lower() not in text,
        "together": lambda parts: any(all(part.lower() in item.lower() for part in parts) for item in found),
        "max": lambda count: len(found) <= count,
    }
    broken = [
        f"{check} {expected[check]!r}"
        for check in sorted(_CHECKS & expected.keys())
        if not holds[check](expected[check])
    ]
    return f"expected {expected['in']} {broken[0]}, found {found}" if broken else ""


def _look_up(memory: ZifaMemory, user: int, expected: dict[str, Any], at: datetime) -> list[str]:
    place = expected["in"]
    if place == "prompt":
        return (
            memory.get_context(user_id=user, query=expected["query"], session_id="later", at=at)
            .to_prompt()
            .splitlines()
        )
    if place == "recall":
        return [found.text for found in memory.recall(user_id=user, query=expected["query"], at=at)]
    if place in ("memories", "dates"):
        memories = memory.list_memories(user_id=user, at=at)
        return [str(value) for item in memories if (value := item.text if place == "memories" else item.event_date)]
    profile = memory.get_profile(user_id=user)
    if place in _IDENTITY:
        return [profile.identity[place]] if place in profile.identity else []
    return (profile.preferences | profile.relationship)[place]
