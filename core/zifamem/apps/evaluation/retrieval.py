"""LoCoMo, PrefEval and MADial-Bench, each read in its published format. docs/benchmarks.md gives the protocols."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import product
from pathlib import Path
from typing import Any

from zifamem.apps.evaluation.baselines import baselines
from zifamem.apps.evaluation.harness import Harness, Score, averages, expecting, read_json, top_turns
from zifamem.records.errors import InvalidInputError
from zifamem.records.inputs import DEFAULT_TOKENS
from zifamem.storage.stores import InMemoryStore
from zifamem.text.files import read_json_values

_PREFEVAL_START = datetime(2024, 1, 1, 12, tzinfo=UTC)
_BUDGETS = (800, DEFAULT_TOKENS)
_MADIAL_ASKED = datetime(2024, 6, 16, 12, tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class BenchmarkChat:
    """One user's turns, and questions with the ids of the turns that answer them."""

    turns: list[dict[str, Any]]
    questions: list[tuple[str | list[str], set[str]]]
    asked_at: datetime
    answers: dict[str, set[str]] = field(default_factory=dict)  # the words of some questions' answers, as `_roots`


def locomo(path: Path, harness: Harness) -> list[Score]:
    return _score(locomo_chats(path), harness, "evidence recall@10", 10, _share_found)


def prefeval(folder: Path, harness: Harness) -> list[Score]:
    topics, filler = _read_prefeval(folder)
    groups = {
        "preferences that yield a memory": [item["preference"] for topic in topics for item in topic],
        "filler requests that do": [
            message["content"] for chat in filler for message in chat if message["role"] == "user"
        ],
    }
    scores = _score(prefeval_chats(folder), harness, "preference in the top 5", 5, _share_found)
    for measure, texts in groups.items():
        with harness.open() as memory:
            memory.record_turns(
                {"user_id": user, "session_id": "s", "speaker": "user", "text": text} for user, text in enumerate(texts)
            )
            scores += averages(
                measure, {"default": [bool(memory.list_memories(user_id=user)) for user in range(len(texts))]}
            )
    return scores


def madial(folder: Path, harness: Harness, events: str = "en", queries: str = "en") -> list[Score]:
    return _score(madial_chats(folder, events, queries), harness, "nDCG@5", 5, _ndcg)


def locomo_chats(path: Path) -> list[BenchmarkChat]:
    samples = read_json(path)
    with expecting("a LoCoMo file", path):
        return [_locomo_chat(sample["conversation"], sample["qa"]) for sample in samples]


def prefeval_chats(folder: Path) -> list[BenchmarkChat]:
    topics, filler = _read_prefeval(folder)
    padding = [
        _turn(
            f"filler {day}:{place}",
            f"filler {day}",
            message["role"],
            message["content"],
            _PREFEVAL_START + timedelta(len(topics) + day, 60 * place),
        )
        for day, chat in enumerate(filler)
        for place, message in enumerate(chat)
    ]
    chats = []
    for user in range(max(map(len, topics))):
        items = {f"topic {day}": (day, topic[user]) for day, topic in enumerate(topics) if user < len(topic)}
        turns = [
            _turn(name, name, "user", item["preference"], _PREFEVAL_START + timedelta(day))
            for name, (day, item) in items.items()
        ]
        chats.append(
            BenchmarkChat(
                turns + padding,
                [(item["question"], {name}) for name, (_, item) in items.items()],
                _PREFEVAL_START + timedelta(60),
            )
        )
    return chats


def madial_chats(folder: Path, events: str = "en", queries: str = "en") -> list[BenchmarkChat]:
    memories, dialogues = (
        read_json_values(folder / f"MADial-Bench-{part}.json") for part in (f"{events}-memory", f"{queries}-dialogue")
    )
    with expecting("a MADial-Bench folder", folder):
        turns = [
            _turn(name, name, "user", event["event"], _madial_day(event["time"]))
            for _, line in memories
            for name, event in line.items()
        ]
        questions: list[tuple[str | list[str], set[str]]] = [
            ([line.strip() for line in item["dialogue"][1 : item["test-turn"][0]]], set(map(str, item["relevant-id"])))
            for _, item in dialogues
        ]
    return [BenchmarkChat(turns, questions, _MADIAL_ASKED)]


def _score(
    chats: Sequence[BenchmarkChat],
    harness: Harness,
    measure: str,
    count: int,
    score: Callable[[list[str], set[str]], float],
) -> list[Score]:
    values: dict[str, list[float]] = defaultdict(list)
    in_prompt: dict[int, dict[str, list[float]]] = {budget: defaultdict(list) for budget in _BUDGETS}
    for chat in harness.track(chats):
        store = InMemoryStore()
        with harness.open(store) as memory:
            memory.record_turns(chat.turns)
            memory.flush()
        for variant, memory in harness.readers(store):
            for (question, words), budget in product(chat.answers.items(), _BUDGETS):
                context = memory.get_context(user_id="u", query=question, at=chat.asked_at, max_tokens=budget)
                in_prompt[budget][variant].append(len(words & _roots(context.to_prompt())) / len(words))
            for query, wanted in chat.questions:
                values[variant].append(
                    score(top_turns(memory.recall(user_id="u", query=query, at=chat.asked_at), count), wanted)
                )
        if harness.baselines:
            for variant, search in baselines(chat.turns, memory.settings).items():
                values[variant] += [
                    score(search(query if isinstance(query, str) else " ".join(query))[:count], wanted)
                    for query, wanted in chat.questions
                ]
    return averages(measure, values) + [
        found for budget in _BUDGETS for found in averages(f"answer words in {budget} tokens", in_prompt[budget])
    ]


def _share_found(found: list[str], wanted: set[str]) -> float:
    return len(wanted.intersection(found)) / len(wanted)


def _ndcg(found: list[str], wanted: set[str]) -> float:
    gains = [1 / math.log2(place + 2) for place in range(5)]
    return sum(gain for gain, name in zip(gains, found, strict=False) if name in wanted) / sum(gains[: len(wanted)])


def _turn(turn_id: str, session: str, speaker: str, text: str, at: datetime, name: str | None = None) -> dict[str, Any]:
    return {
        "user_id": "u",
        "session_id": session,
        "speaker": speaker,
        "text": text,
        "at": at,
        "turn_id": turn_id,
        "name": name,
    }


def _locomo_chat(conversation: dict[str, Any], questions: list[dict[str, Any]]) -> BenchmarkChat:
    turns = []
    for session in sorted(
        (key for key in conversation if re.fullmatch(r"session_\d+", key)), key=lambda key: int(key[8:])
    ):
        at = datetime.strptime(conversation[f"{session}_date_time"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
        for said in conversation[session]:
            text = said["text"] + (f" [photo: {said['blip_caption']}]" if said.get("blip_caption") else "")
            speaker = "user" if said["speaker"] == conversation["speaker_a"] else "agent"
            turns.append(_turn(said["dia_id"], session, speaker, text, at, said["speaker"]))
    known = {turn["turn_id"] for turn in turns}
    answerable: list[tuple[str | list[str], set[str]]] = [
        (item["question"], evidence)
        for item in questions
        if item["category"] <= 4 and (evidence := known & set(item["evidence"]))
    ]
    answers = {
        item["question"]: words
        for item in questions
        if item["category"] in (1, 4)
        and (said := _roots(" ".join(turn["text"] for turn in turns if turn["turn_id"] in item["evidence"])))
        and (words := _roots(str(item.get("answer", ""))) & said - _roots(item["question"]))
    }
    return BenchmarkChat(turns, answerable, turns[-1]["at"] + timedelta(1), answers)


def _roots(text: str) -> set[str]:
    """The first five letters of each word that has four or more."""
    return {word[:5] for word in re.findall("[a-z]{4,}", text.lower())}


def _read_prefeval(folder: Path) -> tuple[list[list[dict[str, str]]], list[list[dict[str, str]]]]:
    topics = [read_json(path) for path in sorted(folder.glob("explicit_preference/*.json"))]
    if not topics:
        raise InvalidInputError(
            f"{folder} has no explicit_preference/*.json. Name PrefEval's benchmark_dataset folder."
        )
    filler = read_json(folder / "filtered_inter_turns.json")
    with expecting("a PrefEval folder", folder):
        topics = [[{key: item[key] for key in ("preference", "question")} for item in topic] for topic in topics]
        return topics, [
            [{key: message[key] for key in ("role", "content")} for message in chat["conversation"]] for chat in filler
        ]


def _madial_day(text: str) -> datetime:
    day = re.search(r"(\d{4})-(\d+)-(\d+)", text)
    return datetime(int(day[1]), int(day[2]), int(day[3]), 12, tzinfo=UTC) if day else _MADIAL_ASKED - timedelta(365)
