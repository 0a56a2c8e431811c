"""Turn a file's chats into turns. What the store already has is left out, however the two logs were cut."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from zifamem.ingest.incoming import NewTurn, new_turn
from zifamem.records.clock import Clock
from zifamem.records.memories import MemoryRecord
from zifamem.records.turns import UNDATED, ConversationTurn, Speaker
from zifamem.storage.ledger import Ledger
from zifamem.transfer.chat_formats import LoggedChat, Said
from zifamem.transfer.file_errors import at_place

_DISTINCTIVE = 24  # characters, from which the same words are taken for the same message

_Words = tuple[bool, str]  # whether the agent said it, and the text


def turns_of(clock: Clock, ledger: Ledger, store_id: str, chats: Sequence[LoggedChat]) -> list[NewTurn]:
    stored = _Stored(ledger.turns.find())
    no_date, turns = _before_anything_dated(clock, ledger, stored.turns), []
    for chat in chats:
        keys = _keys(store_id, chat)
        gone = ledger.erased.among(
            (said.text, key) for said, own in zip(chat.said, keys, strict=True) for key in ("", own)
        )
        at = chat.at or next((said.at for said in chat.said if said.at), None)
        session = next(name for name in (chat.session, f"import-{keys[0][-12:]}") if name is not None)
        user = next((said.name for said in chat.said if said.speaker is Speaker.USER and said.name), None)
        for said, key, known_in in zip(chat.said, keys, stored.sessions_holding(chat.said, keys), strict=True):
            at, session = said.at or at, known_in or (session if said.session is None else said.session)
            if known_in or (said.text, key) in gone or ((said.text, "") in gone and len(said.text) >= _DISTINCTIVE):
                continue
            is_other = said.speaker is Speaker.USER and said.name not in (None, user)
            with at_place(said.place):
                turn = new_turn(
                    clock,
                    user_id=ledger.pair.user_id,
                    agent_id=ledger.pair.agent_id,
                    session_id=session,  # type: ignore[arg-type]
                    speaker=Speaker.OTHER if is_other else said.speaker,
                    text=said.text,
                    name=said.name,
                    at=at or no_date,
                    turn_id=key,
                    metadata=None if at else {UNDATED: True},
                )
            stored.ids[key] = turn.turn.session_id
            turns.append(turn)
    return sorted(turns, key=lambda new: new.turn.created_at)  # exports often list the latest first


def _keys(store_id: str, chat: LoggedChat) -> list[str]:
    """A dated message is known by its time and words, and any other by the whole chat up to it."""
    keys, so_far, seen = [], ascii((store_id, chat.session, chat.at)), Counter[object]()
    for said in chat.said:
        own = (said.at and said.at.timestamp(), *_words(said))
        seen[own] += 1
        so_far = hashlib.sha256(
            ascii((store_id if said.at else so_far, own, seen[own], None if said.at else said.session)).encode()
        ).hexdigest()
        keys.append(f"import:{so_far[:24]}")
    return keys


def _words(said: Said | ConversationTurn) -> _Words:
    return said.speaker is Speaker.AGENT, said.text.strip()


class _Stored:
    def __init__(self, turns: Sequence[ConversationTurn]) -> None:
        self.turns, self.ids = turns, {turn.turn_id: turn.session_id for turn in turns}
        self._dated: dict[object, str] = {
            (turn.created_at.replace(microsecond=0), _words(turn)): turn.session_id for turn in turns
        }
        sessions = defaultdict(list)
        for turn in turns:
            sessions[turn.session_id].append(_words(turn))
        self._runs = {
            tuple(words[at : at + size]): session
            for session, words in sessions.items()
            for size in (2, 3)
            for at in range(len(words) - size + 1)
        }
        self._endings = {words[-1]: session for session, words in sessions.items()}

    def sessions_holding(self, chat: Sequence[Said], keys: Sequence[str]) -> Iterator[str | None]:
        """For each message, the session that already has it. With no time, it is known by its neighbours."""
        words = [_words(said) for said in chat]
        for at, (said, key) in enumerate(zip(chat, keys, strict=True)):
            if key in self.ids or said.at:
                yield self.ids.get(key) or self._dated.get((said.at and said.at.replace(microsecond=0), words[at]))
                continue
            runs = (
                tuple(words[start : start + size]) for size in (2, 3) for start in range(max(0, at - size + 1), at + 1)
            )
            telling = (run for run in runs if len(run) > 2 or sum(len(text) for _, text in run) >= _DISTINCTIVE)
            joins = self._endings.get(words[0]) if not at and len(said.text) >= _DISTINCTIVE / 2 else None
            yield next(filter(None, map(self._runs.get, telling)), joins)


def _before_anything_dated(clock: Clock, ledger: Ledger, turns: Sequence[ConversationTurn]) -> datetime:
    """The time for turns that have none, so that they never pass for the latest word."""
    undated = [turn.created_at for turn in turns if UNDATED in turn.metadata]
    records: list[ConversationTurn | MemoryRecord] = [*turns, *ledger.memories.find(turn=None)]
    dated = [record.created_at for record in records if UNDATED not in record.metadata]
    return max([min(dated) - timedelta(hours=1), *undated]) if dated else clock.now()
