"""What an outside index has yet to be told: the pair's changes since that index's cursor."""

from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, delete, func, select, union_all

from zifamem.embedding.encoder import Floats
from zifamem.storage import schema
from zifamem.storage.database import put
from zifamem.storage.prepared import Prepared
from zifamem.storage.search_data import PASSAGE, unpack_vectors

_cursors, _pairs, _removals = schema.index_cursors.c, schema.pairs.c, schema.removals.c
_CURSOR = Prepared(
    select(_cursors.sequence).where(_cursors.index_id == bindparam("index"), _cursors.pair == bindparam("own"))
)
_BATCH = 2000


@dataclass(frozen=True, slots=True)
class Changes:
    from_scratch: bool  # drop whatever the index holds for the pair first
    stale: list[int]
    fresh: list[tuple[int, Floats]]
    sequence: int
    complete: bool


def cursor(connection: Connection, index_id: str, pair: int) -> int:
    return next((row.sequence for row in _CURSOR(connection, {"index": index_id, "own": pair})), 0)


def move_cursor(connection: Connection, index_id: str, pair: int, sequence: int) -> None:
    put(connection, schema.index_cursors, {"index_id": index_id, "pair": pair, "sequence": sequence})


def reset_cursors(connection: Connection, index_id: str) -> None:
    connection.execute(delete(schema.index_cursors).filter_by(index_id=index_id))


def pairs_behind(connection: Connection, index_id: str) -> list[int]:
    followed = (_cursors.pair == _pairs.id) & (_cursors.index_id == index_id)
    statement = select(_pairs.id).outerjoin(schema.index_cursors, followed)
    return list(connection.scalars(statement.where(func.coalesce(_cursors.sequence, 0) < _pairs.sequence)))


def changes(connection: Connection, index_id: str, pair: int) -> Changes:
    user_id, latest = connection.execute(select(_pairs.user_id, _pairs.sequence).filter_by(id=pair)).one()
    since = cursor(connection, index_id, pair)
    if user_id is None:
        return Changes(True, [], [], latest, True)
    changed = union_all(
        *(
            select(rows.number, rows.search_changed, rows.passages, rows.vectors).where(
                rows.pair == pair, rows.changed > since, rows.search_changed > since
            )
            for rows in (schema.turns.c, schema.memories.c)
        )
    )
    rows = connection.execute(changed.order_by("search_changed").limit(_BATCH)).all()
    upto = latest if len(rows) < _BATCH else rows[-1].search_changed
    removed = select(_removals.number).where(_removals.pair == pair, _removals.changed.between(since + 1, upto))
    stale = [*connection.scalars(removed), *(row.number for row in rows if row.number < row.search_changed)]
    fresh = [
        (row.number, unpack_vectors(row.vectors, len(row.passages) // PASSAGE.itemsize)) for row in rows if row.vectors
    ]
    return Changes(since == 0, stale if since else [], fresh, upto, upto == latest)
