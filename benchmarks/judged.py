"""Have a model judge a sample of memories, each beside the chat that it came from.

    python benchmarks/judged.py sheet FILE WORK   # then a model that has seen no code answers WORK/sheet.txt
    python benchmarks/judged.py score FILE WORK   # from its WORK/verdicts.txt

FILE is chat as `zifamem eval chat` reads it, and needs no labels.
"""

import argparse
import random
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from zifamem.apps.evaluation.harness import Harness
from zifamem.apps.evaluation.labelled_chat import play, read_chats

SAMPLE, BEFORE, AFTER = 250, 5, 1
VERDICTS = ("good", "trivial", "garbled", "wrong")
JUDGE = """Each item is a piece of a chat, and a memory about the user that was made from the starred message.
The memory is kept with its kind and the date on which it was said. Give each one verdict:

    good     True to what was said, clear alone, and something that a friend with a good memory might know a month on
    trivial  True and clear, but not worth keeping
    garbled  Can't be understood alone, or is broken English that the speaker didn't write
    wrong    Says something that the speaker didn't mean: wrong person, polarity, tense or kind, or a request never made

Answer with one line an item: its number, the verdict and, unless that is good, a short reason.
"""


def items(file: Path, settings: dict[str, Any]) -> Iterator[list[str]]:
    with Harness(settings).open() as memory:
        for number, chat in enumerate(read_chats(file)):
            for user in chat.users:
                for made in play(memory, chat, user, f"{number} {user}")[0]:
                    if made.evidence and not made.story:
                        at = int(made.evidence[0].turn_id)
                        shown = list(enumerate(chat.messages))[max(0, at - BEFORE) : at + AFTER + 1]
                        yield [
                            *(
                                f"{' *'[n == at]} {'User' if who == user else 'Other'}: {said}"
                                for n, (who, said) in shown
                            ),
                            f"MEMORY ({made.kind}): {made.text}",
                        ]


def write_sheet(file: Path, work: Path, **settings: Any) -> None:
    every = list(items(file, settings))
    sample = random.Random(0).sample(every, min(SAMPLE, len(every)))
    rows = [row for number, item in enumerate(sample, 1) for row in (f"\n#{number}", *item)]
    work.mkdir(parents=True, exist_ok=True)
    (work / "sheet.txt").write_text("\n".join([JUDGE, *rows]), encoding="utf-8")
    print(f"{work / 'sheet.txt'} has {len(sample)} of {len(every)} memories")


def score(work: Path) -> None:
    lines = (work / "verdicts.txt").read_text(encoding="utf-8").splitlines()
    counts = Counter(line.split()[1] for line in lines if line.strip())
    for verdict in VERDICTS:
        print(f"{verdict}: {counts[verdict] / counts.total():.3f} ({counts[verdict]} of {counts.total()})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=["sheet", "score"])
    parser.add_argument("file", type=Path)
    parser.add_argument("work", type=Path)
    options = parser.parse_args()
    write_sheet(options.file, options.work) if options.step == "sheet" else score(options.work)
