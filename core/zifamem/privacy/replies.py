"""The agent's reply to some words, which takes them for granted however it is put."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter

from zifamem.embedding.encoder import Encoder
from zifamem.records.turns import ConversationTurn, Speaker
from zifamem.text.segments import Span, sentence_spans, without
from zifamem.text.terms import term_set

_BURST = 4  # a reply answers no more than this many messages
_FOLLOWS_ON = 0.3  # a cosine
_COMPARED_CHARS = 600


def reply_spans(
    turns: Sequence[ConversationTurn], told: Mapping[int, Sequence[Span]], encoder: Encoder
) -> dict[int, list[Span]]:
    """For each of the agent's turns, the sentences that answer the `told` words of the user's."""
    conversations, wanted = defaultdict(list), {turn.conversation for turn in turns if turn.number in told}
    for turn in turns:
        if turn.conversation in wanted:
            conversations[turn.conversation].append(turn)
    found: dict[int, list[Span]] = {}
    for conversation in conversations.values():
        burst: list[ConversationTurn] = []
        for speaker, run in groupby(conversation, key=attrgetter("speaker")):
            if speaker is Speaker.USER:
                burst = list(run)[-_BURST:]
            elif speaker is Speaker.AGENT:
                if any(turn.number in told for turn in burst):
                    found.update(_answering(burst, list(run)[:_BURST], told, encoder))
                burst = []
    return found


def _answering(
    burst: Sequence[ConversationTurn],
    replies: Sequence[ConversationTurn],
    told: Mapping[int, Sequence[Span]],
    encoder: Encoder,
) -> Iterator[tuple[int, list[Span]]]:
    """All of the first reply, but for what answers the user's other words. Of any more, what stays on the subject."""
    going = " ".join(turn.text[start:end] for turn in burst for start, end in told.get(turn.number, ()))
    rest = " ".join(
        turn.text[start:end] for turn in burst for start, end in without((0, len(turn.text)), told.get(turn.number, ()))
    )
    own, others = term_set(going), term_set(rest) - term_set(going)

    def likeness(first: str, second: str) -> float:
        return float(encoder.encode(first[:_COMPARED_CHARS]).vector @ encoder.encode(second[:_COMPARED_CHARS]).vector)

    def answers(sentence: str, *, first: bool) -> bool:
        stems = term_set(sentence)
        if len(stems & others) > len(stems & own):
            return False
        if not first:
            return likeness(sentence, going) >= _FOLLOWS_ON
        return not others or bool(stems & own) or likeness(sentence, going) + 0.05 >= likeness(sentence, rest)

    for reply in replies:
        first = reply is replies[0]
        if spans := [span for span in sentence_spans(reply.text) if answers(reply.text[slice(*span)], first=first)]:
            yield reply.number, spans
