"""Statements that each chat turn runs, compiled once and handed straight to the driver.

Going through `Connection.execute` takes several times as long as SQLite does to answer them.
"""

from collections import namedtuple
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Dialect, bindparam

Convert = Callable[[Any], Any]
_AMONG, _SHAPES = "among", 256
AMONG: Any = bindparam(_AMONG, expanding=True)  # for IN, with a list of plain numbers or strings


@dataclass(slots=True)
class _Compiled:
    sql: str
    constants: dict[str, Any]
    names: tuple[str, ...]  # in order, if the driver takes parameters by place
    binders: list[tuple[str, Convert]]
    read: Convert | None = None


class Prepared:
    def __init__(self, statement: Any) -> None:
        self.statement = statement
        self._shapes: dict[object, _Compiled] = {}

    def __call__(self, connection: Connection, given: Mapping[str, Any]) -> Iterator[Any]:
        """Runs at once, and gives the rows as they are asked for."""
        dialect, values = connection.dialect, given.get(_AMONG, ())
        if (compiled := self._shapes.get(shape := (dialect.name, len(values), *given))) is None:
            compiled = self._compile(dialect, given, f"{_AMONG}_")
            if len(self._shapes) < _SHAPES:
                self._shapes[shape] = compiled
        parameters = {**compiled.constants, **given, **{f"{_AMONG}_{at}": one for at, one in enumerate(values, 1)}}
        for name, bind in compiled.binders:
            parameters[name] = bind(parameters[name])
        cursor = connection.connection.cursor()
        cursor.execute(compiled.sql, [parameters[name] for name in compiled.names] if compiled.names else parameters)
        if cursor.description is None:
            return iter(())
        compiled.read = compiled.read or self._reader(dialect, cursor.description)
        return map(compiled.read, cursor)  # type: ignore[call-overload, no-any-return]

    def _compile(self, dialect: Dialect, given: Mapping[str, Any], listed: str) -> _Compiled:
        compiled = self.statement.compile(dialect=dialect, column_keys=list(given))
        state = compiled.construct_expanded_state(given)
        binders = {
            name: bind.type.dialect_impl(dialect).bind_processor(dialect) for bind, name in compiled.bind_names.items()
        }
        # What was given must not be kept, since it is a user's.
        constants = {
            name: value for name, value in state.parameters.items() if not (name in given or name.startswith(listed))
        }
        wanted = [(name, bind) for name, bind in binders.items() if bind and name in state.parameters]
        return _Compiled(state.statement, constants, tuple(state.positiontup or ()), wanted)

    def _reader(self, dialect: Dialect, description: Any) -> Convert:
        columns = self.statement.selected_columns
        make = namedtuple("Row", [column[0] for column in description], rename=True)._make  # type: ignore[attr-defined]
        processors = (
            column.type.dialect_impl(dialect).result_processor(dialect, described[1])
            for column, described in zip(columns, description, strict=True)
        )
        converters = [(at, convert) for at, convert in enumerate(processors) if convert]

        def read(row: Any) -> Any:
            values = list(row)
            for at, convert in converters:
                values[at] = convert(values[at])
            return make(values)

        return read
