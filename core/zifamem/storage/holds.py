"""Which records, and which words of a turn, each withdrawal holds. Several may hold one record."""

from collections.abc import Collection, Iterable
from dataclasses import asdict, fields

from sqlalchemy import bindparam, delete, select

from zifamem.records.withdrawals import Hold
from zifamem.storage import schema
from zifamem.storage.database import put
from zifamem.storage.rows import Pair, batches, owned

_holds = schema.holds.c
_ALL = select(*(_holds[field.name] for field in fields(Hold))).where(owned(schema.holds))
_ON_RECORDS = _ALL.where(_holds.record.in_(bindparam("numbers", expanding=True)))


class Holds:
    def __init__(self, pair: Pair) -> None:
        self._pair = pair

    def add(self, holds: Iterable[Hold]) -> None:
        """Of two that start at the same word, the longer stands."""
        rows = {
            (hold.record, hold.withdrawal_id, hold.start): {"pair": self._pair.id, **asdict(hold)}
            for hold in sorted(holds, key=lambda hold: hold.end)
        }
        put(self._pair.connection, schema.holds, *rows.values())

    def find(self, **equal: str) -> list[Hold]:
        return sorted(Hold(*row) for row in self._pair.run(_ALL.filter_by(**equal)))

    def on(self, records: Collection[int]) -> list[Hold]:
        return sorted(Hold(*row) for batch in batches(records) for row in self._pair.run(_ON_RECORDS, numbers=batch))

    def remove(self, **equal: str | int) -> None:
        self._pair.run(delete(schema.holds).where(owned(schema.holds)).filter_by(**equal))
