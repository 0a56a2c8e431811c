"""A pair's whole record inside one transaction, and the few queries that span pairs."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, bindparam, delete, false, func, literal, select, update

from zifamem.records.clock import Clock
from zifamem.records.kinds import Kind
from zifamem.records.memories import MemoryRecord
from zifamem.records.turns import Speaker
from zifamem.storage import schema, work
from zifamem.storage.chat_rows import ConversationRows, MessageRows
from zifamem.storage.database import upsert
from zifamem.storage.erased import ErasedTexts
from zifamem.storage.holds import Holds
from zifamem.storage.prepared import Prepared
from zifamem.storage.rows import Pair
from zifamem.storage.searchable_rows import MemoryRows, TurnRows

_pairs, _users = schema.pairs.c, schema.users.c
_SPACE = select(schema.settings.c.value).filter_by(name="space_id").scalar_subquery()
_FIND = Prepared(
    select(_pairs.id, _pairs.sequence, _pairs.epoch, _pairs.consolidated_to, _SPACE)
    .add_columns(
        _users.timezone,
        func.coalesce(_users.paused, false()),
        func.coalesce(_users.blocked, literal([], _users.blocked.type)),
    )
    .outerjoin(schema.users, _users.user_id == _pairs.user_id)
    .where(_pairs.user_id == bindparam("user"), _pairs.agent_id == bindparam("agent"))
)
_LOCK = Prepared(_FIND.statement.with_for_update(of=schema.pairs))
_ADVANCE = Prepared(update(schema.pairs).where(_pairs.id == bindparam("own")))


class Ledger:
    """`sharing` are the categories that a user's agents share. If there are any, `siblings` are the other agents'."""

    def __init__(self, pair: Pair, store_id: str, clock: Clock, sharing: Collection[str] = ()) -> None:
        self.pair, self._clock, self.sharing = pair, clock, sharing
        self.siblings: list[Ledger] = []
        self.turns = TurnRows(pair)
        self.memories = MemoryRows(pair)
        self.conversations = ConversationRows(pair)
        self.messages = MessageRows(pair)
        self.holds = Holds(pair)
        self.erased = ErasedTexts(pair, store_id)
        self.requested: dict[str, datetime] = {}

    def is_shared(self, memory: MemoryRecord) -> bool:
        of_their_life = memory.owner is Speaker.USER and not memory.story and memory.kind != Kind.FORNOW
        return of_their_life and memory.category in self.sharing

    def request(self, kind: str, due_at: datetime | None = None) -> None:
        """Ask for work on this pair, in the same transaction as the change that needs it. By default it is due now."""
        due_at = due_at or self._clock.now()
        if kind not in self.requested or due_at < self.requested[kind]:
            self.requested[kind] = due_at
            work.request(self.pair.connection, kind, self.pair.id, due_at)

    def mark_erasure(self) -> None:
        """Start a new epoch: caches drop the pair, and slow work that began earlier is thrown away."""
        self.pair.epoch = self.pair.next()

    def erase_all(self) -> None:
        for table in schema.metadata.sorted_tables:
            if "pair" in table.c and table is not schema.index_cursors:
                self.pair.run(delete(table).where(table.c.pair == self.pair.id))
        self.pair.ask(_ADVANCE, user_id=None, agent_id=None)
        self.mark_erasure()


def read_pair(connection: Connection, user_id: str, agent_id: str) -> Pair:
    row = next(_FIND(connection, {"user": user_id, "agent": agent_id}), None)
    return _pair_of_row(connection, user_id, agent_id, row)


@contextmanager
def lock_pair(connection: Connection, user_id: str, agent_id: str, *, create: bool = True) -> Iterator[Pair]:
    """Lock the pair, so that its changes get their numbers in the order that they commit."""
    ids = {"user": user_id, "agent": agent_id}
    while (row := next(_LOCK(connection, ids), None)) is None and create:
        new = {"user_id": user_id, "agent_id": agent_id, "sequence": 0, "epoch": 0, "consolidated_to": 0}
        connection.execute(upsert(connection.dialect.name, schema.pairs).values(new).on_conflict_do_nothing())
    pair = _pair_of_row(connection, user_id, agent_id, row)
    before = pair.sequence, pair.consolidated_to
    yield pair
    if (pair.sequence, pair.consolidated_to) != before:
        pair.ask(_ADVANCE, sequence=pair.sequence, epoch=pair.epoch, consolidated_to=pair.consolidated_to)


def _pair_of_row(connection: Connection, user_id: str, agent_id: str, row: Any) -> Pair:
    if row is None:
        return Pair(connection, user_id, agent_id, **read_user(connection, user_id))
    return Pair(connection, user_id, agent_id, *row)


def read_user(connection: Connection, user_id: str) -> dict[str, Any]:
    row = connection.execute(select(_users.timezone, _users.paused, _users.blocked).filter_by(user_id=user_id)).first()
    return row._asdict() if row else {"timezone": None, "paused": False, "blocked": []}


def update_user(connection: Connection, user_id: str, **changes: Any) -> None:
    statement = upsert(connection.dialect.name, schema.users).values(
        {"user_id": user_id, "paused": False, "blocked": [], **changes}
    )
    connection.execute(statement.on_conflict_do_update(index_elements=["user_id"], set_=changes))


def delete_user(connection: Connection, user_id: str) -> None:
    """An opt-out outlives the erasure, or the next message would be remembered against the user's wish."""
    user = read_user(connection, user_id)
    connection.execute(delete(schema.users).filter_by(user_id=user_id))
    if user["paused"] or user["blocked"]:
        update_user(connection, user_id, paused=user["paused"], blocked=user["blocked"])


def list_pairs(connection: Connection, **equal: Any) -> list[tuple[str, str]]:
    statement = select(_pairs.user_id, _pairs.agent_id).where(_pairs.user_id.is_not(None)).filter_by(**equal)
    return sorted((user_id, agent_id) for user_id, agent_id in connection.execute(statement))


def unconsolidated_pairs(connection: Connection) -> list[tuple[str, str]]:
    behind = select(_pairs.user_id, _pairs.agent_id).where(
        _pairs.user_id.is_not(None), _pairs.consolidated_to < _pairs.sequence
    )
    return [(user_id, agent_id) for user_id, agent_id in connection.execute(behind)]


def pair_of_memory(connection: Connection, memory_id: str) -> tuple[str, str] | None:
    pair = connection.scalar(select(schema.memories.c.pair).filter_by(memory_id=memory_id))
    return None if pair is None else next(iter(list_pairs(connection, id=pair)), None)


def drop_vectors(connection: Connection) -> list[int]:
    """Forget every vector, ahead of a change of embedder. Returns the pairs that need new ones."""
    sequence = _pairs.sequence + 1
    live = update(schema.pairs).where(_pairs.user_id.is_not(None))
    pairs = list(connection.scalars(live.values(sequence=sequence, epoch=sequence).returning(_pairs.id)))
    for table in (schema.turns, schema.memories):
        connection.execute(update(table).where(table.c.passages != b"").values(vectors=None))
    connection.execute(delete(schema.index_cursors))
    return pairs
