"""The worth judge's examples: texts with a kind and a verdict, and proposed memories that have none yet."""

import json
import random
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import chitchat_dataset

import wishes
from examples import POINTS_BACK, SPEAKS_OF_SELF, Example, written_examples
from real_chat import labelled_chats, messages_of
from zifamem.embedding.encoder import Encoder
from zifamem.extraction.choosing import PHRASED, Choice
from zifamem.extraction.passage import read_passage
from zifamem.extraction.phrasing import phrasings_of
from zifamem.extraction.quoting import quotes_of
from zifamem.extraction.tagger import SUPPORT_KINDS
from zifamem.extraction.wording import word_quote
from zifamem.records.kinds import Kind, Request
from zifamem.records.quotes import with_lead_in
from zifamem.records.turns import LEAD_IN_TURNS, Speaker
from zifamem.text.segments import sentence_spans

HERE = Path(__file__).parent
KINDS = [kind.value for kind in (*Kind, Request.FORGET)]
UNFINISHED = {"a", "an", "the", "my", "and", "but", "because", "cuz", "cause", "so", "or", "if", "when", "i", "another"}
MISREAD = {"boundary": ("avoid", "rule"), "health": ("health",), "loss": ("loss",)}  # groups of phrasing, and kinds

Judged = tuple[str, str, str]  # text, kind and verdict
Said = tuple[str, list[tuple[Speaker, str]]]  # a message of the user's, and those before it, nearest first


def is_held_out(text: str) -> bool:
    return zlib.crc32(text.encode()) % 16 == 0


def judged_memories() -> Iterator[Judged]:
    paths = sorted((HERE / "verdicts").glob("*.txt"))
    for line in (line for path in paths for line in path.read_text(encoding="utf-8").splitlines()):
        head, _, text = line.partition(" | ")
        verdict, kind = head.split()
        yield text, kind, verdict
    source = chitchat_dataset.Dataset()
    for line in (HERE / "verdicts/real.jsonl").read_text(encoding="utf-8").splitlines():
        item = json.loads(line)
        messages = messages_of(source[item["chat"]])
        (by, words), (lead_by, lead_in) = (
            (messages[at][0], messages[at][1][start:end])
            for at, start, end in (item["at"], item["lead_in"] or (0, 0, 0))
        )
        yield with_lead_in(words, lead_in, by_other=by != lead_by), item["kind"], item["verdict"]


def labelled_memories(example: Example) -> Iterator[Judged]:
    """A labelled claim's sentence is good with its lead-in, and garbled without."""
    for label in example.message.labels:
        kind = _kind_of(label.kind)
        words, whole = example.quote(label)
        if kind not in KINDS or kind == Request.FORGET or example.by_agent or len(words) > 200:
            continue
        if whole != words or (label.lead_in == () and label.tier != "may"):
            yield whole, kind, "good"
        if whole != words and (POINTS_BACK.search(words) or not SPEAKS_OF_SELF.search(words)):
            yield words, kind, "garbled"


def requests_and_near_misses(talk: list[Example]) -> Iterator[Judged]:
    """Whole messages that ask to forget, those written to sound so, and the other talk that is phrased most like it."""
    asks = {
        example.message.text: any(label.kind == Request.FORGET for label in example.message.labels)
        for example in talk
        if len(example.message.text) <= 400
    }
    near = {example.message.text for example in written_examples("scenes", "forgetting-*")}
    for case in wishes.read_cases():
        near.add(text := case["chat"][-1][3:])
        asks[text] = wishes.is_request(case)
    others = (text for text in asks if not asks[text] and text not in near)
    alike = set(sorted(others, key=lambda text: phrasings_of(text)[Request.FORGET])[-1500:])
    for text, asked in asks.items():
        if asked or text in near or text in alike:
            yield text, Request.FORGET, "good" if asked else "wrong"


def cut_off(judged: list[Judged]) -> Iterator[Judged]:
    """Good memories, as if sent before they were finished."""
    for text, kind, verdict in judged:
        words = text.split()
        ends = [at for at in range(3, len(words)) if words[at - 1].lower() in UNFINISHED]
        if verdict == "good" and ends and text[-1] != '"':
            yield " ".join(words[: random.choice(ends[-3:])]), kind, "garbled"


def misread(talk: list[Example]) -> Iterator[Judged]:
    """The sentences that are phrased most like a costly claim, in messages that make none of the sort."""
    for group, kinds in MISREAD.items():
        alike = {kind for kind, phrased in PHRASED.items() if phrased.group == group} | {"forget", *SUPPORT_KINDS}
        others = {
            example.message.text[start:end]
            for example in talk
            if not example.in_story and alike.isdisjoint(label.kind for label in example.message.labels)
            for start, end in sentence_spans(example.message.text)
        }
        for sentence in sorted(others, key=lambda text: (phrasings_of(text)[group], text))[-500:]:
            yield sentence, random.choice(kinds), "wrong"


def real_talk() -> Iterator[Said]:
    """What may hold a claim in the conversations that are trained on, also past where their labels stop."""
    source = chitchat_dataset.Dataset()
    for chat in labelled_chats("train"):
        messages = messages_of(source[chat["chat"]])
        for at, (by, text) in enumerate(messages):
            earlier = messages[max(0, at - LEAD_IN_TURNS) : at][::-1]
            if len(text) > 15 and SPEAKS_OF_SELF.search(text):
                yield text, [(Speaker.USER if who == by else Speaker.AGENT, said) for who, said in earlier]


def said_in(example: Example) -> Said:
    earlier = [(Speaker.USER if said.speaker == "U" else Speaker.AGENT, said.text) for said in example.earlier]
    return example.message.text, earlier


def proposals(said: Said, encoder: Encoder) -> list[tuple[str, str]]:
    """The text and kind of each memory that the judge could be asked about, however doubtful the tagger is."""
    passage = read_passage(said[0], Speaker.USER, said[1], encoder)
    choices = [
        Choice(tagged, Kind(kind), tagged.confidence)
        for tagged in passage.tagging.claims
        if (kind := _kind_of(tagged.kind)) in KINDS and kind != Request.FORGET
    ]
    return [
        (word_quote(replace(quote, lead_in=lead_in), passage.text, Speaker.USER), quote.choice.kind.value)
        for quote in quotes_of(passage, choices)
        for lead_in in (quote.lead_in, *quote.fuller_lead_ins[:1])
    ]


def _kind_of(name: str) -> str:
    return "health" if name == "allergy" else "support" if name in SUPPORT_KINDS else name
