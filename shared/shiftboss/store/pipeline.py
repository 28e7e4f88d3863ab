"""Sending prepared statements to PostgreSQL in libpq's pipeline mode.

SQLAlchemy writes the SQL, once. Its work for each execution, and psycopg's cursors, are left out:
they took over a third of a job's CPU.
"""

import select
from collections import namedtuple
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any, cast

import psycopg
from psycopg import abc
from psycopg.adapt import Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult
from sqlalchemy import JSON, Enum
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg
from sqlalchemy.exc import DBAPIError
from sqlalchemy.sql.compiler import SQLCompiler

from shiftboss.quick_json import encode
from shiftboss.store.libpq import is_busy, send_prepared
from shiftboss.store.prepared import Complaint, Prepared, Reply

LIBPQ_BUFFER_BYTES = 8192  # once it has this much, it sends without being asked
FRAME_BYTES = 100  # at most, around each statement
_DIALECT = PGDialect_psycopg(paramstyle="numeric_dollar")  # type: ignore[no-untyped-call]
_numbers = count()


class Compiled:
    """A statement's SQL for one set of values, and how to write them and read its rows."""

    def __init__(self, statement: Any, names: Sequence[str]) -> None:
        compiled: SQLCompiler = statement.compile(dialect=_DIALECT, column_keys=names)
        assert not compiled.prefetch and not compiled.post_compile_params, "see Prepared"
        self.sql = compiled.string.encode()
        binds = {name: compiled.binds[name] for name in compiled.positiontup or ()}
        self._constants = {name: bind.value for name, bind in binds.items() if not bind.required}
        self._is_json = [(name, isinstance(bind.type, JSON)) for name, bind in binds.items()]
        columns = list(getattr(statement, "exported_columns", ()))
        self._row = cast(Any, namedtuple)("Row", [str(each.key) for each in columns], rename=True)
        self._enums = [
            (place, {None: None} | {str(member): member for member in each.type.enum_class})
            for place, each in enumerate(columns)
            if isinstance(each.type, Enum) and each.type.enum_class
        ]

    def parameters(self, values: Mapping[str, Any]) -> list[bytes | None]:
        given = {**self._constants, **values}
        texts = [
            None
            if (value := given[name]) is None
            else encode(value)
            if is_json
            else str(value).encode()
            for name, is_json in self._is_json
        ]
        if 0 in b"".join(filter(None, texts)):  # libpq would end the text there
            raise ValueError("PostgreSQL cannot store a NUL character.")
        return texts

    def row(self, loaded: Sequence[Any]) -> Any:
        values = list(loaded)
        for place, members in self._enums:
            values[place] = members[values[place]]
        return tuple.__new__(self._row, values)


Queued = list[tuple[Compiled, list[bytes | None], Reply]]


class Pipeline:
    """One connection's statements that are yet to be sent."""

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection, self._libpq = connection, connection.pgconn
        self._loaders: dict[Compiled, abc.Transformer] = {}
        self._names: dict[Compiled, bytes] = {}  # of those that the server has prepared
        self._queued: Queued = []

    @property
    def is_closed(self) -> bool:
        return self._connection.closed

    def add(self, what: Prepared, values: Mapping[str, Any], if_none: Complaint | None) -> Reply:
        names = tuple(values)
        compiled = what.compiled.get(names)
        if compiled is None:
            compiled = what.compiled[names] = Compiled(what.statement, names)
        reply = Reply(self.flush, if_none)
        self._queued.append((compiled, compiled.parameters(values), reply))
        return reply

    def check(self) -> None:
        """Hear every complaint that is still to come."""
        if any(reply.if_none for *_, reply in self._queued):
            self.flush()

    def discard(self) -> bool:
        """Returns whether a transaction has begun on the server."""
        self._queued.clear()
        return not self.is_closed and self._libpq.transaction_status != TransactionStatus.IDLE

    def forget_prepared(self) -> None:
        self._names.clear()
        self._loaders.clear()

    def flush(self) -> None:
        if not self._queued:
            return
        queued, self._queued = self._queued, []
        results: list[PGresult] = []
        try:
            for result in self._exchange(queued):
                results.append(result)
        except BaseException as error:
            self._connection.close()  # in the middle of a pipeline, it is of no more use
            if not isinstance(error, psycopg.Error):
                raise
            self._fill(queued, results)  # an earlier complaint may be the cause of this error
            ended = error.diag.severity_nonlocalized in ("FATAL", "PANIC")
            raise DBAPIError.instance(
                None, None, error, psycopg.Error, connection_invalidated=ended
            ) from error
        self._fill(queued, results)

    def _fill(self, queued: Queued, results: list[PGresult]) -> None:
        for (compiled, _, reply), result in zip(queued, results, strict=False):
            rows = []
            if size := result.ntuples:
                rows = self._loader(compiled, result).load_rows(0, size, compiled.row)
            reply.fill(rows, size or result.command_tuples or 0)

    def _loader(self, compiled: Compiled, result: PGresult) -> abc.Transformer:
        """Each statement has its own, which looks up the columns' types only once."""
        if is_new := compiled not in self._loaders:
            self._loaders[compiled] = Transformer(self._connection)
        self._loaders[compiled].set_pgresult(result, set_loaders=is_new)
        return self._loaders[compiled]

    def _exchange(self, queued: Queued) -> Iterator[PGresult]:
        libpq = self._libpq
        libpq.enter_pipeline_mode()
        wanted = list(self._send(queued))
        while libpq.flush():
            self._wait(select.POLLIN | select.POLLOUT)
        for is_wanted in wanted:
            result = self._next_result()
            if is_wanted:
                yield result
        libpq.exit_pipeline_mode()

    def _send(self, queued: Queued) -> Iterator[bool]:
        """For each result that is now to come, whether it is that of a statement.

        The server times out an idle transaction only after a sync. So a sync goes wherever libpq
        may send early: a process that froze there would otherwise keep its locks.
        """
        libpq, buffered = self._libpq, 0
        for compiled, parameters, _ in queued:
            name = self._names.get(compiled)
            size = FRAME_BYTES + 4 * len(parameters) + sum(map(len, filter(None, parameters)))
            size += 0 if name else len(compiled.sql)
            if buffered and buffered + size >= LIBPQ_BUFFER_BYTES:
                libpq.pipeline_sync()
                buffered = 0
                yield False
            buffered += size
            if name is None:
                name = self._names[compiled] = b"shiftboss_%d" % next(_numbers)
                libpq.send_prepare(name, compiled.sql)
                yield False
            send_prepared(libpq, name, parameters)
            yield True
        libpq.pipeline_sync()
        yield False

    def _next_result(self) -> PGresult:
        libpq = self._libpq
        while is_busy(libpq):
            self._wait(select.POLLIN)
        result = libpq.get_result()
        if result is None:
            raise psycopg.OperationalError("the server closed the connection")
        if result.status == ExecStatus.FATAL_ERROR:
            raise error_from_result(result)
        if result.status != ExecStatus.PIPELINE_SYNC:
            libpq.get_result()  # the None that ends each statement's results
        return result

    def _wait(self, events: int) -> None:
        poller = select.poll()
        poller.register(self._libpq.socket, events)
        poller.poll()
        self._libpq.consume_input()
