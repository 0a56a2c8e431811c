"""One pair's rows of one table, as records. Every statement here is bound to the pair, which keeps pairs apart."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache
from itertools import islice
from operator import attrgetter
from typing import Any, ClassVar, Generic, TypeVar

from sqlalchemy import ColumnElement, Connection, Result, Table, bindparam, delete, func, insert, select, update

from zifamem.records.inputs import Ids
from zifamem.storage import schema
from zifamem.storage.prepared import AMONG, Prepared

Record = TypeVar("Record", bound=Any)
_BATCH = 900  # well under either database's limit on parameters


@dataclass(slots=True)
class Pair:
    """A (user, agent) pair inside one transaction. Its `id` is 0 if nothing was ever stored for it."""

    connection: Connection
    user_id: str
    agent_id: str
    id: int = 0
    sequence: int = 0
    epoch: int = 0
    consolidated_to: int = 0
    space_id: str | None = None  # which embedder the store's vectors are from
    timezone: str | None = None
    paused: bool = False
    blocked: Sequence[str] = ()

    @property
    def ids(self) -> Ids:
        return self.user_id, self.agent_id

    def next(self) -> int:
        self.sequence += 1
        return self.sequence

    def run(self, statement: Any, **parameters: Any) -> Result[*tuple[Any, ...]]:
        return self.connection.execute(statement, {"own": self.id, **parameters})

    def ask(self, prepared: Prepared, **parameters: Any) -> Iterator[Any]:
        return prepared(self.connection, {"own": self.id, **parameters})


def owned(table: Table) -> ColumnElement[bool]:
    return table.c.pair == bindparam("own")


def batches(items: Iterable[Any]) -> Iterator[list[Any]]:
    rest = iter(items)
    return iter(lambda: list(islice(rest, _BATCH)), [])


class PairRows(Generic[Record]):
    table: ClassVar[Table]
    record: ClassVar[type]

    def __init_subclass__(cls) -> None:
        if not hasattr(cls, "table"):
            return
        # Built once: building a statement costs more than running it.
        table, names = cls.table, [field.name for field in fields(cls.record)]
        cls._names = [name for name in names if name in table.c]
        cls._has_ids = "user_id" in names
        cls._select = select(*(table.c[name] for name in cls._names)).where(owned(table))
        cls._by_numbers = Prepared(cls._select.where(table.c.number.in_(AMONG)))
        cls._insert = Prepared(insert(table))
        cls._update = Prepared(update(table).where(owned(table), table.c.number == bindparam("target")))

    _names: ClassVar[list[str]]
    _has_ids: ClassVar[bool]
    _select: ClassVar[Any]
    _by_numbers: ClassVar[Any]
    _insert: ClassVar[Any]
    _update: ClassVar[Any]

    def __init__(self, pair: Pair) -> None:
        self._pair = pair

    def get(self, numbers: Collection[int]) -> list[Record]:
        """In arrival order, which PostgreSQL doesn't give unasked."""
        found = (record for batch in batches(numbers) for record in self._fetch(self._by_numbers, among=batch))
        return sorted(found, key=attrgetter("number"))

    def find(self, *, limit: int | None = None, **equal: Any) -> list[Record]:
        """Records with these values, in arrival order; with `limit`, the last so many."""
        shape = tuple((name, value is None) for name, value in equal.items())
        parameters = {f"is_{name}": value for name, value in equal.items() if value is not None}
        return self._fetch(self._finder(shape), limit=2**31 - 1 if limit is None else limit, **parameters)[::-1]

    def last(self, **equal: Any) -> Record | None:
        return next(iter(self.find(limit=1, **equal)), None)

    def where(self, *conditions: ColumnElement[bool]) -> list[Record]:
        return sorted(self._fetch(self._select.where(*conditions)), key=attrgetter("number"))

    def outside(self, session_id: str | None) -> list[Record]:
        return self.find() if session_id is None else self.where(self.table.c.session_id != session_id)

    def count(self, **equal: Any) -> int:
        statement = select(func.count()).select_from(self.table).where(owned(self.table)).filter_by(**equal)
        return int(self._pair.run(statement).scalar_one())

    def delete(self, numbers: Collection[int]) -> None:
        for batch in batches(numbers):
            self._pair.run(delete(self.table).where(owned(self.table), self.table.c.number.in_(batch)))
            self._pair.run(delete(schema.holds).where(owned(schema.holds), schema.holds.c.record.in_(batch)))

    def _add(self, record: Record, **extra: Any) -> Record:
        record = replace(record, number=self._pair.next())
        self._insert(self._pair.connection, {"pair": self._pair.id, **self._values(record), **extra})
        return record

    def _save(self, record: Record, **extra: Any) -> None:
        self._set(record.number, **self._values(record, skip="number"), **extra)

    def _set(self, number: int, **values: Any) -> None:
        self._pair.ask(self._update, target=number, **values)

    def _values(self, record: Record, skip: str = "") -> dict[str, Any]:
        return {name: getattr(record, name) for name in self._names if name != skip}

    def _fetch(self, statement: Any, **parameters: Any) -> list[Record]:
        ids = {"user_id": self._pair.user_id, "agent_id": self._pair.agent_id} if self._has_ids else {}
        rows = (self._pair.ask if isinstance(statement, Prepared) else self._pair.run)(statement, **parameters)
        return [self.record(**ids, **dict(zip(self._names, row, strict=True))) for row in rows]

    @classmethod
    @cache
    def _finder(cls, shape: tuple[tuple[str, bool], ...]) -> Any:
        columns = cls.table.c
        tests = [columns[name].is_(None) if null else columns[name] == bindparam(f"is_{name}") for name, null in shape]
        # "+ 0" stops SQLite from walking all the pair's rows in key order when an index could find the few that match.
        ordered = any({*index.columns.keys()} == {"pair", "number", *dict(shape)} for index in cls.table.indexes)
        order = columns.number if ordered or not shape else columns.number + 0
        return Prepared(cls._select.where(*tests).order_by(order.desc()).limit(bindparam("limit")))


def note_removals(pair: Pair, numbers: Collection[int]) -> None:
    if numbers:
        rows = [{"pair": pair.id, "changed": pair.next(), "number": number} for number in numbers]
        pair.connection.execute(insert(schema.removals), rows)
