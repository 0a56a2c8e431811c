"""Learn from a chat that the app or its framework keeps, and shows to us again and again. No transcript is stored."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from uuid import uuid4

from zifamem.ingest.incoming import NewTurn
from zifamem.ingest.listening import Listener, turn_id_of
from zifamem.privacy.redaction import GAP
from zifamem.records.turns import ConversationTurn, Message, Speaker
from zifamem.storage.ledger import Ledger

_WITHHELD = "\0withheld"  # in place of a turn's id, for words that were paused or blocked


def observe(listener: Listener, messages: Sequence[Message]) -> None:
    """Learn what is new at the end of these messages, going by their words alone."""
    if not (spoken := [message for message in listener.checked(messages) if message.speaker]):
        return
    with listener.ledgers.read(listener.ids) as ledger:
        turn_ids = _ids_by_content(listener, ledger, spoken)
        known = len(spoken)
        while known and not (turn_ids[known - 1] is None or _holds(ledger, turn_ids[known - 1], spoken[known - 1])):
            known -= 1
    new = zip(spoken[known:], turn_ids[known:], strict=True)
    _record(listener, [listener.turn(message, turn_id) for message, turn_id in new if turn_id])


def hear(listener: Listener, messages: Sequence[Message], was_rewound: Callable[[], bool]) -> ConversationTurn | None:
    """Record the unanswered messages once, after any exchanges that were passed in with them. Returns the last.

    `was_rewound` says whether the framework knows that the chat has been taken back to an earlier point.
    """
    spoken = [message for message in listener.checked(messages) if message.speaker]
    if not spoken:
        return None
    answered = _after_last_reply(spoken)
    with listener.ledgers.read(listener.ids) as ledger:
        recent = ledger.turns.find(session_id=listener.session, limit=len(spoken) - answered + 2)
        missed = spoken[_first_missed(ledger, listener.session, spoken[:answered], recent) : answered]
        # Sending again after a failure gives the same words a new id.
        waiting = {} if missed else {turn.text: turn for turn in recent[_after_last_reply(recent) :]}
        before = spoken[answered - 1].text if answered else None
        turn_ids = {
            message.text: _unanswered_id(listener, ledger, message, before)
            for message in spoken[answered:]
            if message.text not in waiting
        }
        redone = _redone(recent, before) if len(turn_ids) == len(spoken) - answered == 1 and not missed else None
        redone = redone if redone and listener.is_same_chat(ledger, redone) else None
    if redone and (answered or was_rewound()):
        turn_ids[spoken[-1].text] = redone.turn_id
    observe(listener, missed)
    new = {message.text: message for message in spoken[answered:] if message.text in turn_ids}
    stored = _record(listener, [listener.turn(message, turn_ids[text]) for text, message in new.items()])
    return stored[-1] if stored else next(reversed(waiting.values()), None)


def record_reply(listener: Listener, reply: Message, to: ConversationTurn | None, used: Sequence[str]) -> None:
    """A reply's id comes from what it answers, so a regenerated one replaces it."""
    turn_id = turn_id_of(to.turn_id, "reply") if to else turn_id_of(listener.session, uuid4().hex)
    _record(listener, [listener.turn(said, turn_id, used) for said in listener.checked([reply]) if said.speaker])


def _record(listener: Listener, turns: Sequence[NewTurn]) -> list[ConversationTurn]:
    batch = listener.recorder.prepare(turns)
    if batch.is_known:
        return batch.known()
    with listener.ledgers.write(listener.ids, wait_for_scrub=True) as ledger:
        stored = [batch.store(ledger, at) for at in range(len(turns))]
        # These will be shown again, perhaps after the pause or block has ended.
        withheld = [new.turn for at, new in enumerate(turns) if batch.withheld(at)]
        ledger.erased.mark((turn.text, key) for turn in withheld for key in (turn.turn_id, _WITHHELD))
    return stored


def _after_last_reply(said: Sequence[Message | ConversationTurn]) -> int:
    return max((at + 1 for at, one in enumerate(said) if one.speaker is Speaker.AGENT), default=0)


def _first_missed(ledger: Ledger, session: str, spoken: Sequence[Message], recent: Sequence[ConversationTurn]) -> int:
    """Where the exchanges begin that came in with this run, and so were never heard."""
    first, lately = len(spoken), {turn.text for turn in recent}
    for at in reversed(range(len(spoken))):
        if spoken[at].speaker is Speaker.AGENT:
            continue
        text, following = spoken[at].text, spoken[at + 1].text
        if text in lately or GAP in text or ledger.erased.among((text, key) for key in ("", _WITHHELD)):
            break
        # The reply alone is known if the user's turn was deleted, and a short "ok" may be another one.
        if ledger.turns.last(session_id=session, text=following if len(text) < 20 or following in lately else text):
            break
        first = at
    return first


def _unanswered_id(listener: Listener, ledger: Ledger, message: Message, before: str | None) -> str:
    """Other words under a known id are an edit only in the same place in the same chat. Apps' ids do restart."""
    turn_id = turn_id_of(listener.session, message.message_id or uuid4().hex)
    old = ledger.turns.last(turn_id=turn_id)
    if (
        old is None
        or (old.speaker is message.speaker and old.text == message.text)
        or ledger.erased.holds(message.text, turn_id)
    ):
        return turn_id
    replies = [turn.text for turn in ledger.turns.before(old, limit=4) if turn.speaker is Speaker.AGENT]
    in_place = old.speaker is message.speaker and next(iter(replies), None) == before
    return turn_id if in_place and listener.is_same_chat(ledger, old) else listener.id_by_content(turn_id, message.text)


def _redone(recent: Sequence[ConversationTurn], last_reply: str | None) -> ConversationTurn | None:
    """The user's latest turn, if the chat now stops just before it."""
    speakers = [turn.speaker for turn in recent]
    if speakers[-2:] != [Speaker.USER, Speaker.AGENT] or recent[-2].redacted or recent[-1].text == last_reply:
        return None
    return recent[-2] if [turn.text for turn in recent[:-2]] == [last_reply] * bool(last_reply) else None


def _ids_by_content(listener: Listener, ledger: Ledger, spoken: Sequence[Message]) -> list[str | None]:
    """Ids that come out the same whenever a message is seen again. None is for one that was erased."""
    # What came before the first message is out of sight, so it is looked up by its words.
    first = ledger.turns.last(session_id=listener.session, speaker=spoken[0].speaker, text=spoken[0].text)
    erased = not first and ledger.erased.among((spoken[0].text, key) for key in ("", _WITHHELD))
    turn_ids = [None if erased else first.turn_id if first else listener.id_by_content("", spoken[0].text)]
    for before, message in pairwise(spoken):
        answers, answered = before.speaker is Speaker.USER and message.speaker is Speaker.AGENT, turn_ids[-1]
        turn_ids.append(
            (answered and turn_id_of(answered, "reply"))
            if answers
            else listener.id_by_content(before.text, message.text)
        )
    named = [(message.text, key) for message, key in zip(spoken, turn_ids, strict=True) if key]
    lost = {key for _, key in ledger.erased.among(named) if not ledger.turns.last(turn_id=key)}
    lost |= {key for text, key in named if GAP in text}
    lost |= {turn_id_of(key, "reply") for key in lost}
    return [None if key in lost else key for key in turn_ids]


def _holds(ledger: Ledger, turn_id: str | None, message: Message) -> bool:
    turn = ledger.turns.last(turn_id=turn_id)
    return turn is not None and (turn.redacted or turn.text == message.text)
