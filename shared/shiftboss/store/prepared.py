"""Statements on every job's path. On PostgreSQL they travel together, in few round trips.

    claimed, job = CLAIM.send(conn, values), LOAD.send(conn, values)
    claimed.rows  # both go now

A statement goes when a reply is first read, when another kind of statement follows it, or when
its `with db...` block ends. So the order is always that of the code.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, Executable

if TYPE_CHECKING:
    from shiftboss.store.pipeline import Compiled, Pipeline

Complaint = Callable[[], Exception]


class Reply:
    __slots__ = ("_rows", "_wait", "if_none")

    def __init__(self, wait: Callable[[], None] | None, if_none: Complaint | None) -> None:
        self._wait = wait
        self.if_none = if_none

    def fill(self, rows: Sequence[Any], count: int) -> None:
        self._rows, self._wait = rows, None
        if self.if_none and not count:
            raise self.if_none()

    @property
    def rows(self) -> Sequence[Any]:
        if self._wait:
            self._wait()
        return self._rows

    @property
    def first(self) -> Any:
        return self.rows[0] if self.rows else None


class Prepared:
    """It has no list among its parameters, and leaves no column to a default made in Python."""

    def __init__(self, statement: Executable) -> None:
        self.statement = statement
        self.compiled: dict[tuple[str, ...], Compiled] = {}  # by the names of the values

    def send(
        self, conn: Connection, values: Mapping[str, Any] = {}, *, if_none: Complaint | None = None
    ) -> Reply:
        """If it meets no row, `if_none` makes the error, which is raised before any commit."""
        if pipeline := pipeline_of(conn):
            return pipeline.add(self, values, if_none)
        result, reply = conn.execute(self.statement, values), Reply(None, if_none)
        rows = result.all() if result.returns_rows else ()
        reply.fill(rows, len(rows) if result.returns_rows else result.rowcount)
        return reply

    def send_each(self, conn: Connection, rows: Sequence[Mapping[str, Any]]) -> None:
        if pipeline := pipeline_of(conn):
            for values in rows:
                pipeline.add(self, values, None)
            return
        for _, alike in groupby(rows, key=tuple):
            conn.execute(self.statement, list(alike))


def pipeline_of(conn: Connection) -> "Pipeline | None":
    """None on SQLite, which has no round trips to save."""
    return conn.info.get("pipeline")
