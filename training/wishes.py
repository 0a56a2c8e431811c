"""The chats in requests/. The pair judge learns from most, and the naming is fitted on what it makes of the rest."""

import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from zifamem.records.quotes import with_lead_in
from zifamem.text.segments import clause_spans, sentence_spans

Case = dict[str, Any]


def read_cases() -> list[Case]:
    paths = sorted((Path(__file__).parent / "requests").glob("*.jsonl"))
    return [
        json.loads(line) | {"usual": path.stem.startswith("usual")}
        for path in paths
        for line in path.read_text("utf-8").splitlines()
    ]


def is_request(case: Case) -> bool:
    return bool(case["gone"] or case.get("request"))


def is_for_naming(case: Case) -> bool:
    """Only chats with `asks` label all that is said. It needs each `usual` one, to learn what people mostly mean."""
    return case["usual"] or ("asks" in case and zlib.crc32(case["chat"][-1].encode()) % 2 == 0)


def mark_of(said: str, case: Case) -> int:
    """1 if the words are to go, 0 if they must stay, and -1 if the case doesn't say."""
    return 1 if _holds(said, case["gone"]) else 0 if _holds(said, case["stays"]) or not case["gone"] else -1


def mentions_in(case: Case) -> Iterator[tuple[str, str, str]]:
    """As in mentions/: each thing said, under the request, under its topic and under the first words that it names."""
    message, marked = case["chat"][-1][3:], list(_marked(case))
    topics = re.findall(r"{(.+?)}", case.get("asks", ""))
    first = next((words for words, mark in marked if mark), None)
    for subject in filter(None, [message, *topics * (len(topics) == 1), first]):
        yield from ((f"? {subject}", words, "-+"[mark]) for words, mark in marked if words != subject)


def _marked(case: Case) -> Iterator[tuple[str, int]]:
    for before, line in zip(["---", *case["chat"]], case["chat"][:-1], strict=False):
        if line.startswith("U: "):
            text, asked = line[3:], before[3:] * (before.startswith("A: ") and before.endswith("?"))
            for sentence in sentence_spans(text):
                is_mixed = all(_holds(text[slice(*sentence)], case[part]) for part in ("gone", "stays"))
                for start, end in clause_spans(text, sentence) if is_mixed else [sentence]:
                    if (mark := mark_of(text[start:end], case)) >= 0:
                        question = asked[sentence_spans(asked)[-1][0] :] if asked and not start else ""
                        yield with_lead_in(text[start:end], question, by_other=True), mark


def _holds(said: str, phrases: list[str]) -> bool:
    said = said.lower()
    return any(phrase in said or (len(said) > 8 and said.strip(" .") in phrase) for phrase in map(str.lower, phrases))
