"""What a transcript may show and keep: no withdrawn words, and paused or blocked ones only while the chat is live."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from zifamem.privacy.redaction import GAP, Cut, reduced_to
from zifamem.records.turns import Message, Speaker
from zifamem.records.withdrawals import Hold
from zifamem.storage.ledger import Ledger
from zifamem.storage.work import Job


def without_withdrawn(ledger: Ledger, messages: Sequence[Message]) -> list[Message]:
    """`messages` are the end of one session's. A request to forget is shown until it has been answered."""
    if not ledger.pair.epoch:  # nothing was ever withdrawn
        return list(messages)
    holds: dict[int, list[Hold]] = defaultdict(list)
    for hold in ledger.holds.on(
        [number for message in messages for number in (message.number, message.turn) if number]
    ):
        holds[hold.record].append(hold)
    if not holds:
        return list(messages)
    turns = {turn.number: turn.text for turn in ledger.turns.get(list(holds))}
    answered = max((at for at, message in enumerate(messages) if message.speaker is Speaker.AGENT), default=-1)
    shown, replying = [], False
    for at, message in enumerate(messages):
        own = [hold for hold in holds.get(message.turn or 0, ()) if at <= answered or not hold.asks]
        if message.role == "user":
            replying = any(not hold.asks for hold in own)
        if own:
            message = reduced_to(message, Cut(turns[own[0].record], [(hold.start, hold.end) for hold in own]).text)
        elif message.number in holds and not (message.turn in holds and at > answered):
            message = reduced_to(message, message.text if message.turn and not message.fleeting_since else GAP)
        elif replying and message.speaker is None and message.role != "system":
            message = reduced_to(message, GAP)
        shown.append(message)
    return shown


def shown_texts(ledger: Ledger, session_id: str, messages: Sequence[Message]) -> dict[int, str]:
    """For a chat that a framework keeps: by place, the messages that hold withdrawn or erased words, without them."""
    answered = max((at for at, message in enumerate(messages) if message.speaker is Speaker.AGENT), default=-1)
    texts = {message.text for message in messages[: answered + 1] if message.speaker}
    left = {
        text: GAP
        for text, _ in ledger.erased.among((text, "") for text in texts)
        if not ledger.turns.last(session_id=session_id, text=text)  # unless it has been said again
    }
    turns = [turn for turn in ledger.turns.withdrawn(session_id=session_id) if turn.text in texts]
    holds = ledger.holds.on([turn.number for turn in turns])
    for turn in turns:
        left[turn.text] = Cut(turn.text, [(hold.start, hold.end) for hold in holds if hold.record == turn.number]).text
    shown, replying = {}, False
    for at, message in enumerate(messages[: answered + 1]):
        replying = message.text in left if message.speaker is Speaker.USER else replying
        if message.text in left or (replying and not message.speaker and message.role != "system"):
            shown[at] = left.get(message.text, GAP)
    return shown


def erase_fleeting(ledger: Ledger, session_id: str) -> None:
    """Leave of each such message what memory was allowed to keep."""
    messages = [message for message in ledger.messages.fleeting() if message.session_id == session_id]
    if not messages:
        return
    turns = {turn.number: turn.text for turn in ledger.turns.get([message.turn or 0 for message in messages])}
    ledger.erased.add(messages)
    for message in messages:
        ledger.messages.save(replace(reduced_to(message, turns.get(message.turn or 0, GAP)), fleeting_since=None))
    ledger.mark_erasure()
    ledger.request(Job.SCRUB)


def erase_idle_fleeting(ledger: Ledger, now: datetime, idle_gap: timedelta) -> list[datetime]:
    """A paused chat makes no conversation to close, so this goes by its messages. Returns when the rest fall due."""
    touched: dict[str, datetime] = {}
    for message in ledger.messages.fleeting():
        touched[message.session_id] = message.fleeting_since or now
    due = []
    for session_id, last in touched.items():
        conversations = ledger.conversations.find(session_id=session_id, closed=False)
        over = max([last, *(conversation.touched_at for conversation in conversations)]) + idle_gap
        if over <= now:
            erase_fleeting(ledger, session_id)
        else:
            due.append(over)
    return due
