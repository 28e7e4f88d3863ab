"""Reading and writing many rows in one statement. They travel as one JSON parameter."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

from sqlalchemy import (
    JSON,
    ColumnElement,
    Connection,
    Integer,
    Subquery,
    Table,
    Text,
    and_,
    bindparam,
    cast,
    column,
    delete,
    func,
    insert,
    literal_column,
    select,
    tuple_,
    update,
)
from sqlalchemy.sql.dml import UpdateBase
from sqlalchemy.types import TypeEngine

from shiftboss.util.quick_json import encode

Row = Mapping[str, Any]


def given(dialect: str, name: str, types: Mapping[str, TypeEngine[Any]]) -> Subquery:
    """A table of the rows that `as_parameters` passes under this name."""
    rows = bindparam(name, type_=Text)
    if dialect == "sqlite":
        each = func.json_each(rows).table_valued("value")
        paths = {key: literal_column(f"'$.{key}'", Text) for key in types}
        fields = (func.json_extract(each.c.value, paths[k], type_=types[k]).label(k) for k in types)
        return select(*fields).subquery(name)
    # A JSON value travels as a string, since PostgreSQL takes apart no document that holds a NUL.
    sent = (column(key, Text if isinstance(kind, JSON) else kind) for key, kind in types.items())
    records = func.json_to_recordset(cast(rows, JSON)).table_valued(*sent)
    records = records.render_derived(with_types=True)
    columns = (
        cast(records.c[key], kind).label(key) if isinstance(kind, JSON) else records.c[key]
        for key, kind in types.items()
    )
    # Without the limit, the planner would reckon with 100 rows, and might scan a whole table.
    return select(*columns).limit(bindparam(f"{name}_count", type_=Integer)).subquery(name)


def as_parameters(name: str, rows: Sequence[Row]) -> dict[str, Any]:
    return {name: encode(rows).decode(), f"{name}_count": len(rows)}


class Shape(NamedTuple):
    """Rows of one shape take one statement."""

    verb: Literal["insert", "update", "delete"]
    table: Table
    columns: tuple[str, ...]
    key: tuple[str, ...] = ()


class Writes:
    """Collects changes to rows. It takes at most one for each row, so their order is free."""

    def __init__(self) -> None:
        self._rows: defaultdict[Shape, list[Row]] = defaultdict(list)

    def insert(self, table: Table, row: Row) -> None:
        self._add(Shape("insert", table, tuple(sorted(row))), row)

    def update(self, table: Table, values: Row, **key: str) -> None:
        self._add(Shape("update", table, (*key, *sorted(values)), tuple(key)), {**values, **key})

    def delete(self, table: Table, **key: str) -> None:
        self._add(Shape("delete", table, tuple(key), tuple(key)), key)

    def _add(self, shape: Shape, row: Row) -> None:
        documents = (name for name in _json_columns(shape) if row[name] is not None)
        self._rows[shape].append(
            {**row, **{name: encode(row[name]).decode() for name in documents}}
        )

    def send(self, conn: Connection) -> None:
        for shape, rows in self._rows.items():
            conn.execute(_statement(conn.dialect.name, shape), as_parameters("given", rows))
        self._rows.clear()


@cache
def _json_columns(shape: Shape) -> list[str]:
    return [name for name in shape.columns if isinstance(shape.table.c[name].type, JSON)]


@cache
def _statement(dialect: str, shape: Shape) -> UpdateBase:
    table = shape.table
    rows = given(dialect, "given", {name: table.c[name].type for name in shape.columns})
    if shape.verb == "insert":
        return insert(table).from_select(shape.columns, select(rows), include_defaults=False)
    if shape.verb == "delete":
        return delete(table).where(tuple_(*(table.c[name] for name in shape.key)).in_(select(rows)))
    values = {name: rows.c[name] for name in shape.columns if name not in shape.key}
    return update(table).where(same(table, rows, shape.key)).values(values)


def same(table: Table, rows: Subquery, key: Iterable[str]) -> ColumnElement[bool]:
    return and_(*(table.c[name] == rows.c[name] for name in key))
