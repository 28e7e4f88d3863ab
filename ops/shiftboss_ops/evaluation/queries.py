"""Runs the query in a reply, and compares its rows with the accepted ones."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from decimal import Decimal
from typing import Any

from shiftboss.errors import Unavailable
from shiftboss_workers.tools.sql_query import SqlQuery
from shiftboss_workers.tools.tool import Entry, ToolError

Table = Sequence[Sequence[Any]]
Column = tuple[Hashable, ...]


def check_database(database: Entry) -> None:
    try:
        _fetch(database, "SELECT 1", most_rows=1)
    except ToolError as error:
        raise Unavailable(
            f"Queries cannot be graded on the tool {database.name}: {error}"
        ) from None


def query_gives(database: Entry, query: str, accepted: Sequence[Table]) -> bool:
    try:
        rows = _fetch(database, query, most_rows=max(map(len, accepted)) + 1)
    except ToolError:
        check_database(database)  # an outage is not a wrong answer
        return False
    return any(same_rows(rows, wanted) for wanted in accepted)


def _fetch(database: Entry, query: str, *, most_rows: int) -> Table:
    """The limit on rows is the key's, since the tool's own could cut a right result short."""
    settings = database.settings.model_copy(update={"max_rows": most_rows})
    with closing(SqlQuery(replace(database, settings=settings))) as source:
        return source.fetch(query, settings.timeout_seconds).rows


def close(one: float, other: float) -> bool:
    """Whole numbers have no noise, however large they are."""
    if one % 1 == 0 and other % 1 == 0:
        return one == other
    return math.isclose(one, other, rel_tol=1e-6, abs_tol=1e-9)


def same_rows(found: Table, wanted: Table) -> bool:
    """In any order of rows and of columns. A row that comes twice counts twice."""
    if len(found) != len(wanted) or (found and len(found[0]) != len(wanted[0])):
        return False
    tables = [[[_plain(cell) for cell in row] for row in table] for table in (found, wanted)]
    steady = _without_noise(cell for table in tables for row in table for cell in row)
    ours, theirs = (
        [tuple(steady.get(cell, cell) for cell in column) for column in zip(*table, strict=True)]
        for table in tables
    )
    return _can_be_ordered([], ours, theirs)


def _plain(cell: Any) -> Hashable:
    if isinstance(cell, Decimal):
        return int(cell) if cell.is_finite() and cell == int(cell) else float(cell)
    return cell if cell is None or isinstance(cell, int | float | str) else str(cell)


def _without_noise(cells: Iterable[Hashable]) -> dict[Hashable, float]:
    """For each number, the one that stands for all that are close to it."""
    numbers = {c for c in cells if isinstance(c, int | float) and abs(c) < 1e300}
    steady: dict[Hashable, float] = {}
    first = None
    for number in sorted(numbers):
        first = steady[number] = first if first is not None and close(first, number) else number
    return steady


def _can_be_ordered(placed: list[Column], left: list[Column], wanted: list[Column]) -> bool:
    if _rows(placed) != _rows(wanted[: len(placed)]):
        return False
    choices = {column: index for index, column in enumerate(left)}
    return not left or any(
        _can_be_ordered([*placed, column], left[:index] + left[index + 1 :], wanted)
        for column, index in choices.items()
    )


def _rows(columns: list[Column]) -> Counter[Column]:
    return Counter(zip(*columns, strict=True))
