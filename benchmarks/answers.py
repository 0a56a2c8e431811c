"""How many of LoCoMo's questions a model answers from the default context.

    python benchmarks/answers.py prompts FILE WORK   # then a model answers each WORK/prompts/NAME in WORK/replies/NAME
    python benchmarks/answers.py sheet FILE WORK     # then another answers WORK/sheets/all.txt in WORK/verdicts/all.txt
    python benchmarks/answers.py score FILE WORK

Give each file to a model that has seen no other.
"""

import argparse
import json
import random
from collections import defaultdict
from pathlib import Path

from common import read_answers, write_files
from zifamem import InMemoryStore, ZifaMemory
from zifamem.apps.evaluation.retrieval import locomo_chats

A_CHAT, FILES = 32, 8
ASK = """Answer each question in a few words, from its own notes alone. Work out dates from the day on which a thing
was said. Give your best guess if the notes don't settle it. Answer with one line a question: its id, a space, and the
answer.
"""
GRADE = """Each item has a question, the right answer, and an attempt. The attempt is right if it gives the substance
of the right answer, in any words and with anything extra. Answer with one line an item: its id, then
"right" or "wrong".
"""


def sample(file: Path) -> list[dict[str, tuple[str, str]]]:
    """For each chat, some questions of categories 1 to 4 with their answers, by id."""
    found = []
    for number, (chat, source) in enumerate(zip(locomo_chats(file), json.loads(file.read_bytes()), strict=True)):
        answers = {item["question"]: str(item["answer"]) for item in source["qa"] if item["category"] <= 4}
        asked = random.Random(number).sample([str(question) for question, _ in chat.questions], A_CHAT)
        found.append({f"{number}.{at}": (question, answers[question]) for at, question in enumerate(asked)})
    return found


def write_prompts(file: Path, work: Path) -> None:
    files: dict[str, list[str]] = defaultdict(lambda: [ASK])
    for chat, questions in zip(locomo_chats(file), sample(file), strict=True):
        with ZifaMemory(store=InMemoryStore(), background=False) as memory:
            memory.record_turns(chat.turns)
            memory.flush()
            for at, (name, (question, _)) in enumerate(questions.items()):
                notes = memory.get_context(user_id="u", query=question, at=chat.asked_at).to_prompt()
                files[str(at % FILES)] += [f"=== Notes for {name}", notes, "", f"Question {name}: {question}", ""]
    write_files(work / "prompts", files)


def write_sheet(file: Path, work: Path) -> None:
    attempts = read_answers(work / "replies", "*")
    items = [
        f"{name} {question}\n  Right: {answer}\n  Attempt: {attempts[name]}"
        for questions in sample(file)
        for name, (question, answer) in questions.items()
    ]
    write_files(work / "sheets", {"all": [GRADE, *items]})


def score(file: Path, work: Path) -> None:
    verdicts = read_answers(work / "verdicts", "*")
    right = [verdicts[name].startswith("right") for questions in sample(file) for name in questions]
    print(f"answered: {sum(right) / len(right):.3f} ({sum(right)} of {len(right)})")


if __name__ == "__main__":
    steps = {"prompts": write_prompts, "sheet": write_sheet, "score": score}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=steps)
    parser.add_argument("file", type=Path)
    parser.add_argument("work", type=Path)
    options = parser.parse_args()
    steps[options.step](options.file, options.work)
