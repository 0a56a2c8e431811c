"""Join our labels in real_chat/ to the Chit-Chat Challenge's text. Run it to print a part for `zifamem eval chat`."""

import argparse
import json
import random
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import chitchat_dataset

from markup import Label, Message
from zifamem.apps.evaluation.retrieval import BenchmarkChat
from zifamem.records.turns import LEAD_IN_TURNS
from zifamem.text.segments import sentence_spans
from zifamem.text.terms import term_set

LONGEST, BATCH = 700, 100


def messages_of(chat: dict[str, Any]) -> list[tuple[str, str]]:
    """Each message's speaker, A or B, and its text as the labels' offsets count it."""
    said = [message for turn in chat["messages"] for message in turn]
    return [
        ("AB"[message["sender"] != said[0]["sender"]], " ".join(message["text"].split())[:LONGEST]) for message in said
    ]


def labelled_chats(part: str) -> Iterator[dict[str, Any]]:
    source = chitchat_dataset.Dataset()
    for line in (Path(__file__).parent / f"real_chat/{part}.jsonl").read_text(encoding="utf-8").splitlines():
        labels = json.loads(line)
        messages = [
            {"speaker": speaker, "text": text, "claims": [claim for claim in labels["claims"] if claim["n"] == at]}
            for at, (speaker, text) in enumerate(messages_of(source[labels["chat"]])[: labels["length"]])
        ]
        yield {**labels, "messages": messages}


def questioned_chats() -> Iterator[BenchmarkChat]:
    """Several conversations of the same two people, under made-up names, with questions about their lives."""
    source = chitchat_dataset.Dataset()
    for line in (Path(__file__).parent / "real_chat/questions.jsonl").read_text(encoding="utf-8").splitlines():
        chat = json.loads(line)
        said = [
            (part, message)
            for part, length in chat["parts"]
            for message in [message for turn in source[part]["messages"] for message in turn][:length]
        ]
        turns = []
        for at, (part, message) in enumerate(said):
            second = message["sender"] != said[0][1]["sender"]
            turns.append(
                {
                    "user_id": "u",
                    "session_id": part,
                    "turn_id": str(at),
                    "speaker": ("user", "agent")[second],
                    "name": chat["names"][second],
                    "text": " ".join(message["text"].split())[:LONGEST],
                    "at": datetime.fromisoformat(message["timestamp"]).astimezone(UTC),
                }
            )
        questions = [(query, set(map(str, evidence))) for query, evidence in chat["questions"]]
        yield BenchmarkChat(turns, questions, turns[-1]["at"] + timedelta(1))


def conversation_of(chat: dict[str, Any]) -> list[Message]:
    conversation: list[Message] = []
    for at, said in enumerate(chat["messages"]):
        message = Message(said["text"], said["speaker"])
        conversation.append(message)
        message.labels = [_label(claim, conversation) for claim in said["claims"]]
        message.flags = [(0, len(message.text), "correction")] * (at in chat.get("corrections", ()))
    return conversation


def _label(claim: dict[str, Any], conversation: list[Message]) -> Label:
    label = Label(claim["kind"], *claim["span"], [tuple(mark) for mark in claim["marks"]], claim["tier"])
    if "lead_in" in claim:
        label.lead_in = tuple(claim["lead_in"])
    elif "refers_to" in claim:
        label.lead_in = _sentence_with(claim["refers_to"], conversation, label.start)
    return label


def _sentence_with(missing: str, conversation: list[Message], before: int) -> tuple[int, int, int] | None:
    """The nearest earlier sentence that has the most of the missing words, if it has a third of them."""
    wanted, best, found = term_set(missing), 0, None
    for back, message in enumerate(conversation[: -LEAD_IN_TURNS - 2 : -1]):
        for start, end in reversed(sentence_spans(message.text if back else message.text[:before])):
            shared = len(wanted & term_set(message.text[start:end]))
            if shared > best and 3 * shared >= len(wanted):
                best, found = shared, (back, start, end)
    return found


def _for_scoring(chat: dict[str, Any]) -> dict[str, Any]:
    """A claim whose subject is in an earlier statement is a `ref`, and must be kept with those words."""
    for at, message in enumerate(chat["messages"]):
        for claim in message["claims"]:
            if claim.get("lead_in"):
                back, start, end = claim["lead_in"]
                text = chat["messages"][at - back]["text"]
                if "?" not in text or not claim["marks"]:
                    claim |= {"tier": "ref", "refers_to": text[start:end]}
    return {"chat": chat["chat"], "messages": chat["messages"]}


def unlabelled_chats(batch: int) -> Iterator[dict[str, Any]]:
    """Conversations that no file of ours has a label for. No two batches share one."""
    source, here = chitchat_dataset.Dataset(), Path(__file__).parent
    ours = "".join(
        path.read_text(encoding="utf-8") for path in (*here.glob("real_chat/*"), here / "verdicts/real.jsonl")
    )
    used = set(re.findall(r"[\da-f-]{36}", ours))
    fresh = [name for name in sorted(source) if name not in used and len(messages_of(source[name])) >= 20]
    for name in random.Random(7).sample(fresh, len(fresh))[batch * BATCH : (batch + 1) * BATCH]:
        yield {
            "chat": name,
            "messages": [{"speaker": by, "text": text} for by, text in messages_of(source[name])[:100] if text],
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["train", "dev", "test", "unlabelled"])
    parser.add_argument("--batch", type=int, default=0, help="which of the unlabelled conversations")
    options = parser.parse_args()
    unlabelled = options.part == "unlabelled"
    for one in unlabelled_chats(options.batch) if unlabelled else map(_for_scoring, labelled_chats(options.part)):
        print(json.dumps(one))
