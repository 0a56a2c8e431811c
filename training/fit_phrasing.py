"""Fit the linear model of how costly claims and words of self-harm are phrased, on every labelled sentence."""

import re
from collections.abc import Iterator
from itertools import chain

import numpy as np

from examples import Example, line_examples, real_examples, written_examples
from judged import judged_memories
from small_models import WEIGHTS, fit_phrases
from wishes import is_request, read_cases
from zifamem.extraction.choosing import PHRASED
from zifamem.extraction.phrasing import AGENTS_CLAIM
from zifamem.text.phrases import phrases_of
from zifamem.text.segments import sentence_spans

MAY_ASK_TO_KEEP = re.compile(r"remember|forget|in mind|note", re.IGNORECASE)
GROUPS = sorted({"risk", "forget", "keep", AGENTS_CLAIM, *(phrased.group for phrased in PHRASED.values())})


def sentences_of(example: Example) -> Iterator[tuple[np.ndarray, list[int]]]:
    """Each with its phrases, and for each group a 1, a 0, or -1 if it is no example either way."""
    message, earlier = example.message, example.earlier
    before = earlier[0].text if earlier and earlier[0].speaker != message.speaker else ""
    for start, end in sentence_spans(message.text):
        kinds = {label.kind for label in message.labels if label.start < end and start < label.end}
        groups = {PHRASED[kind].group for kind in kinds & PHRASED.keys()} | (kinds & {"forget"})
        groups |= {flag for low, high, flag in message.flags if flag == "risk" and low < end and start < high}
        groups |= {AGENTS_CLAIM for _ in kinds} | {"keep" for _ in kinds & {"keep", "note"}}
        labels = [group in groups if example.by_agent == (group == AGENTS_CLAIM) else -1 for group in GROUPS]
        if "keep" not in groups and kinds and MAY_ASK_TO_KEEP.search(message.text, start, end):
            labels[GROUPS.index("keep")] = -1  # beside a claim, the asking is not labelled
        yield phrases_of(message.text[start:end], before), labels


def requests() -> Iterator[tuple[np.ndarray, list[int]]]:
    """Messages that are labelled only for whether they ask to forget. Of a request, only its one sentence will do."""
    asks = {text: verdict == "good" for text, kind, verdict in judged_memories() if kind == "forget"}
    asks |= {case["chat"][-1][3:]: is_request(case) for case in read_cases()}
    for text, asked in asks.items():
        spans = sentence_spans(text)
        for start, end in spans if len(spans) == 1 or not asked else ():
            yield phrases_of(text[start:end]), [asked if group == "forget" else -1 for group in GROUPS]


def main() -> None:
    examples = chain(written_examples("conversations"), written_examples("scenes"), line_examples(), real_examples())
    rows, labels = zip(*(row for one in examples for row in sentences_of(one)), *requests(), strict=True)
    arrays = fit_phrases(rows, np.array(labels), GROUPS, most=30_000, least_uses=3)
    np.savez_compressed(WEIGHTS / "phrasing.npz", **arrays)


if __name__ == "__main__":
    main()
