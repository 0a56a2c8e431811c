"""The tagger's examples: each labelled message with those before it, varied a little each epoch."""

import random
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import markup
from markup import Label, Message
from real_chat import conversation_of, labelled_chats
from zifamem.records.quotes import with_lead_in
from zifamem.records.turns import LEAD_IN_TURNS
from zifamem.text.segments import sentence_spans

HERE = Path(__file__).parent
SWAPPED = {"name", "city", "like", "dislike", "avoid", "allergy", "forget", "lift", "excity"}
SPEAKS_OF_SELF = re.compile(r"\b(?:i|im|ive|my|me|we|our)\b", re.IGNORECASE)
POINTS_BACK = re.compile(
    r"\b(?:it|its|he|hes|she|shes|they|him|her|his|them|there|that|this|one|those)\b", re.IGNORECASE
)


@dataclass(frozen=True)
class Example:
    message: Message
    earlier: list[Message]  # nearest first
    by_agent: bool
    flags: tuple[str, ...]  # those that its source labels
    weight: float = 1
    in_story: bool = False  # the user's last message was

    def quote(self, label: Label) -> tuple[str, str]:
        """A claim's sentence, and the same as a memory would hold it, with its lead-in."""
        words = _sentence(self.message.text, label.start)
        if not label.lead_in:
            return words, words
        source = [self.message, *self.earlier][label.lead_in[0]]
        lead_in = _sentence(source.text, label.lead_in[1])
        return words, with_lead_in(words, lead_in * (lead_in != words), by_other=source.speaker != self.message.speaker)

    @property
    def is_empty(self) -> bool:
        return not (self.message.labels or any(flag != "other" for *_, flag in self.message.flags))


def written_examples(folder: str, names: str = "*") -> Iterator[Example]:
    flags = tuple(flag for flag in markup.FLAGS if flag != "key" or folder == "conversations")
    for path in sorted((HERE / folder).glob(f"{names}.txt")):
        for conversation in markup.read_conversations(path):
            in_story = False
            for at, message in enumerate(conversation):
                yield Example(message, _before(conversation, at), message.speaker == "A", flags, 1, in_story)
                if message.speaker == "U":
                    in_story = _ends_in_story(message)


def real_examples(part: str = "train") -> Iterator[Example]:
    for chat in labelled_chats(part):
        conversation, flags = conversation_of(chat), ("story", "risk", *["correction"] * ("corrections" in chat))
        for at in chat.get("only", range(len(conversation))):
            message = conversation[at]
            earlier = _before(conversation, at)
            # A claim that leans on words out of reach would make a memory that no one could understand.
            labels = [label for label in message.labels if label.tier != "ref" or label.lead_in]
            yield Example(_with_lead_ins(replace(message, labels=labels), earlier), earlier, False, flags)


def harmless_openings() -> Iterator[Example]:
    """Real messages with nothing before them. Otherwise only scenes start so, and many of those are grave."""
    for chat in labelled_chats("harmless"):
        conversation = conversation_of(chat)
        yield from (Example(conversation[at], [], False, ("story", "risk", "health")) for at in chat["only"])


def line_examples() -> Iterator[Example]:
    paths = sorted((HERE / "claims").glob("*.txt"))
    for line in sorted({line for path in paths for line in path.read_text(encoding="utf-8").splitlines() if line}):
        *earlier, message = markup.read_line(line)
        for label in message.labels:
            if label.kind == "play":
                ends = [other.start for other in message.labels if other.kind == "unplay" and other.start > label.end]
                message.flags.append((label.end + 2, min(ends, default=len(message.text)), "story"))
        yield Example(_with_lead_ins(message, earlier), earlier, message.speaker == "A", ("story",), 0.7)


def thinned(examples: list[Example], share: float, agents_share: float = 0.2) -> Iterator[Example]:
    """All that hold something, and a share of the rest, each standing in for some that were left out."""
    for example in examples:
        if example.by_agent:
            chance = 1 if _is_notable(example.message) else agents_share
        elif example.is_empty:  # long messages are where false memories come from
            chance = share**0.3 if len(example.message.text) > 45 else share
        else:
            chance = 1
        if random.random() < chance:
            yield replace(example, weight=example.weight * min(2, 1 / chance))


class Augmenter:
    """Varies an example, so that the tagger learns structure and not vocabulary, spelling or place in a chat."""

    def __init__(self, lines: list[Example], written: list[Example]) -> None:
        self.values: dict[str, list[str]] = defaultdict(list)
        for message in (example.message for example in lines + written):
            for label in message.labels:
                for start, end, role in label.parts:
                    self.values[label.kind if role == "value" else role].append(message.text[start:end])
        plain = [example for example in lines if not (example.earlier or example.by_agent or example.message.flags)]
        self.short = [example.message for example in plain if len(example.message.text) < 70]
        self.identity = [message for message in self.short if _is_identity(message) and len(message.text) < 45]
        users = [example for example in written if not example.by_agent and example.earlier]
        idle = (example.message for example in users if example.is_empty and not _any_story(example))
        self.idle = [message for message in idle if len(message.text) < 100]
        self.talk = [example.earlier for example in users if not _any_story(example)]
        self.stories = [example.earlier for example in users if example.in_story and _ends_in_story(example.message)]
        self.stories += [[line.message] for line in lines if [label.kind for label in line.message.labels] == ["play"]]

    def __call__(self, example: Example) -> Example:
        if example.by_agent:
            return example
        message = example.message
        if random.random() < 0.3:
            message = self._with_other_values(message)
        if random.random() < 0.15:
            message = _unpunctuated(message)
        return replace(example, message=message)

    def placed(self, line: Example) -> Example:
        """A line that stands alone, often joined to another or to idle talk, or set in some conversation."""
        message = line.message
        if line.by_agent or line.in_story or any(flag in ("story", "correction") for *_, flag in message.flags):
            return line
        # People introduce themselves in one breath. Otherwise only pasted profiles would look like that.
        for other in random.sample(self.identity, 3 * (_is_identity(message) and random.random() < 0.4)):
            if not {label.kind for label in message.labels} & {label.kind for label in other.labels}:
                message = _joined(message, other)
        if random.random() < 0.45 and len(message.text) < 160:
            parts = [message, random.choice(random.choice([self.short, self.idle]))]
            line = replace(line, flags=("story",))  # single lines have no other flags
            message = _joined(*(parts if line.earlier or random.random() < 0.5 else parts[::-1]))
        if line.earlier or any(label.kind in ("play", "unplay") for label in message.labels):
            return replace(line, message=message)
        if (
            message.labels
            and all(label.kind in ("name", "age", "city") for label in message.labels)
            and random.random() < 0.1
        ):
            told = replace(message, flags=[(0, len(message.text), "story")])
            return replace(line, message=told, earlier=random.choice(self.stories), in_story=True)
        speaks = SPEAKS_OF_SELF.search(message.text) and random.random() < 0.5
        return replace(line, message=message, earlier=random.choice(self.talk) if speaks else [])

    def _with_other_values(self, message: Message) -> Message:
        parts = [
            (start, end, label.kind if role == "value" else role)
            for label in message.labels
            for start, end, role in label.parts
            if role == "name" or (role == "value" and label.kind in SWAPPED)
        ]
        for start, end, group in sorted(parts, reverse=True):
            new = random.choice(self.values[group])
            message = _rewritten(message, start, end, new.lower() if message.text.islower() else new)
        return message


def _is_identity(message: Message) -> bool:
    return bool(message.labels) and all(label.kind in ("name", "age", "job", "city") for label in message.labels)


def _is_notable(agents: Message) -> bool:
    return bool(agents.labels) or any(flag == "health" for *_, flag in agents.flags)


def _sentence(text: str, at: int) -> str:
    return next(text[start:end] for start, end in sentence_spans(text) if at < end)


def _before(conversation: list[Message], at: int) -> list[Message]:
    return conversation[max(0, at - LEAD_IN_TURNS) : at][::-1]


def _ends_in_story(message: Message) -> bool:
    turns = [(label.start, label.kind == "play") for label in message.labels if label.kind in ("play", "unplay")]
    turns += [(end - 1, True) for _, end, flag in message.flags if flag == "story"]
    return max(turns, default=(0, False))[1]


def _any_story(example: Example) -> bool:
    return any(map(_ends_in_story, [example.message, *example.earlier]))


def _with_lead_ins(message: Message, earlier: list[Message]) -> Message:
    """Fill in lead-ins that a source doesn't label, where they are plain. The rest stay unknown."""
    question = earlier[0].text if earlier and earlier[0].speaker != message.speaker else ""
    asked = [span for span in sentence_spans(question) if "?" in question[slice(*span)]]
    for label in message.labels:
        start, end = next(span for span in sentence_spans(message.text) if span[1] > label.start)
        sentence = message.text[start:end]
        if label.lead_in is not None:
            continue
        if SPEAKS_OF_SELF.search(sentence):
            label.lead_in = None if POINTS_BACK.search(sentence) else ()
        elif asked and len(sentence.split()) <= 6 and start == 0:
            label.lead_in = (1, *asked[-1])
    return message


def _rewritten(message: Message, start: int, end: int, new: str) -> Message:
    def moved(at: int) -> int:
        return at + len(new) - (end - start) if at >= end else at

    def marked(spans: list[markup.Marked]) -> list[markup.Marked]:
        return [(moved(low), moved(high), name) for low, high, name in spans]

    def relabelled(label: Label) -> Label:
        lead_in = label.lead_in
        if lead_in and not lead_in[0]:
            lead_in = (0, moved(lead_in[1]), moved(lead_in[2]))
        return Label(label.kind, moved(label.start), moved(label.end), marked(label.parts), label.tier, lead_in)

    text = message.text[:start] + new + message.text[end:]
    return Message(text, message.speaker, [relabelled(label) for label in message.labels], marked(message.flags))


def _unpunctuated(message: Message) -> Message:
    for mark in reversed(list(re.finditer(r"(?<=\w)['’](?=\w)|\.$", message.text))):
        message = _rewritten(message, *mark.span(), "")
    return replace(message, text=message.text.lower()) if message.text.isascii() else message


def _joined(first: Message, second: Message) -> Message:
    start = first.text + (" " if first.text[-1] in ".!?" else random.choice([". ", ". ", ", ", ", also ", "\n"]))
    second = _rewritten(second, 0, 0, start)
    return Message(second.text, "U", first.labels + second.labels, first.flags + second.flags)
