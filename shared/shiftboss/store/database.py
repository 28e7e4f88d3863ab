"""Connections and transactions, alike on SQLite and PostgreSQL."""

import logging
import re
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Connection, Double, Table, create_engine, event, exc, make_url, select, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.pool import NullPool
from sqlalchemy.sql.functions import FunctionElement

from shiftboss import keepalive
from shiftboss.errors import ConfigError
from shiftboss.quick_json import decode
from shiftboss.store.outages import DatabaseBroken, as_outage
from shiftboss.store.outages import DatabaseDown as DatabaseDown
from shiftboss.store.pool import Pool
from shiftboss.store.prepared import Prepared, pipeline_of

log = logging.getLogger(__name__)
T = TypeVar("T")
POSTGRESQL_TIMEOUTS = {  # so that a server that vanishes without a word is noticed within 30 s
    "connect_timeout": 4,
    "keepalives_idle": keepalive.IDLE_SECONDS,
    "keepalives_interval": keepalive.INTERVAL_SECONDS,
    "keepalives_count": keepalive.PROBES,
    "tcp_user_timeout": 30_000,
}
POSTGRESQL_OPTIONS = {"client_encoding": "utf8", **POSTGRESQL_TIMEOUTS}  # pipelines send UTF-8
CHANGES_TABLES = re.compile(r"\s*(ALTER|DROP)\b", re.IGNORECASE)
BEGIN, BEGIN_WRITING, BEGIN_READING, COMMIT, ROLLBACK = (
    Prepared(text(words))
    for words in (
        "BEGIN",
        "BEGIN IMMEDIATE",
        "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
        "COMMIT",
        "ROLLBACK",
    )
)

_after_commit: dict[Connection, list[Callable[[], None]]] = {}


class Now(FunctionElement[float]):
    """The database's clock: the one clock that all processes share."""

    type = Double()
    inherit_cache = True


@compiles(Now, "postgresql")
def _now_on_postgresql(*_: Any, **__: Any) -> str:
    return "date_part('epoch', clock_timestamp())"


@compiles(Now, "sqlite")
def _now_on_sqlite(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400)"


class SkipDiskWait(FunctionElement[str]):
    """On PostgreSQL, the transaction that works this out commits without waiting for the disk."""

    inherit_cache = True


@compiles(SkipDiskWait)
def _skip_disk_wait(_: Any, compiler: Any, **__: Any) -> str:
    is_postgresql = compiler.dialect.name == "postgresql"
    return "set_config('synchronous_commit', 'off', true)" if is_postgresql else "NULL"


def now(conn: Connection) -> float:
    return conn.execute(select(Now())).scalar_one()


def in_parts(items: Collection[T], size: int = 500) -> Iterator[list[T]]:
    """For IN lists, whose length both databases limit."""
    every = list(items)
    return (every[start : start + size] for start in range(0, len(every), size))


def upsert(conn: Connection, table: Table) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that can take an ON CONFLICT clause."""
    return sqlite.insert(table) if conn.dialect.name == "sqlite" else postgresql.insert(table)


class Database:
    def __init__(
        self,
        url: str,
        *,
        lease_seconds: float = 30,
        connections: int = 8,
        ping_first: bool = False,
        on_broken: Callable[[DatabaseBroken], None] | None = None,
    ) -> None:
        address = make_url(url)
        self.is_sqlite = address.get_backend_name() == "sqlite"
        self.file = Path(address.database or "") if self.is_sqlite else None
        self.name = str(self.file or address.set(query={}).render_as_string(hide_password=True))
        self._lease_seconds = lease_seconds
        self._on_broken = on_broken
        self._writer = threading.Lock()
        try:
            self.engine = create_engine(
                address if self.is_sqlite else address.set(drivername="postgresql+psycopg"),
                isolation_level="AUTOCOMMIT",
                connect_args={"timeout": 10} if self.is_sqlite else POSTGRESQL_OPTIONS,
                poolclass=NullPool,
                pool_reset_on_return=None,
                hide_parameters=True,
                json_deserializer=decode,
            )
        except ImportError:
            from shiftboss.extras import how_to_install

            raise ConfigError(
                "fleet.database_url names PostgreSQL, but its driver is not installed. "
                + how_to_install("postgres")
            ) from None
        self._pool = Pool(self.engine, connections, ping_first=ping_first)
        event.listen(self.engine, "connect", self._set_up)
        if not self.is_sqlite:
            event.listen(self.engine, "before_cursor_execute", _before_other_statement)

    def _set_up(self, connection: Any, record: Any) -> None:
        if self.is_sqlite:
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA foreign_keys = ON")
            return
        from shiftboss.store.pipeline import Pipeline  # its driver is an extra

        # A frozen process must lose its locks before it loses its lease.
        milliseconds = int(self._lease_seconds * 500)
        connection.execute(f"SET idle_in_transaction_session_timeout = {milliseconds}")
        record.info["pipeline"] = Pipeline(connection)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """For queries that need not agree with each other."""
        try:
            conn = self._pool.take()
            pipeline = pipeline_of(conn)
            try:
                yield conn
                _send_queued(conn)
            except exc.DBAPIError as error:
                if pipeline and as_outage(error, self.name):
                    conn.invalidate()  # after a failover, only a new one reaches the primary
                raise
            finally:
                if pipeline and pipeline.is_closed:
                    conn.invalidate()
                elif pipeline:
                    pipeline.discard()
                self._pool.give_back(conn)
        except (exc.DBAPIError, exc.TimeoutError) as error:
            if (outage := as_outage(error, self.name)) is None:
                raise
            if self._on_broken and isinstance(outage, DatabaseBroken):
                self._on_broken(outage)
            raise outage from error

    def write(self) -> AbstractContextManager[Connection]:
        """Statements commit by themselves, so no lock outlasts them."""
        return self._write_in_turn() if self.is_sqlite else self.read()

    @contextmanager
    def _write_in_turn(self) -> Iterator[Connection]:
        """SQLite has one writer. Threads queue here, which is fairer than its own polling."""
        with self._writer, self.read() as conn:
            yield conn

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """Queries that all see the same moment."""
        with self.read() as conn, _between(conn, BEGIN if self.is_sqlite else BEGIN_READING):
            yield conn

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        with self.write() as conn, _between(conn, BEGIN_WRITING if self.is_sqlite else BEGIN):
            yield conn

    def close(self) -> None:
        self._pool.close()


def _send_queued(conn: Connection) -> None:
    if pipeline := pipeline_of(conn):
        pipeline.flush()


def _before_other_statement(conn: Connection, _: object, statement: str, *__: object) -> None:
    if pipeline := pipeline_of(conn):
        pipeline.flush()
        if CHANGES_TABLES.match(statement):  # psycopg may follow it with DEALLOCATE ALL
            pipeline.forget_prepared()


@contextmanager
def _between(conn: Connection, begin: Prepared) -> Iterator[None]:
    pipeline = pipeline_of(conn)
    begin.send(conn)
    actions = _after_commit[conn] = []
    try:
        yield
        if pipeline:
            pipeline.check()
        COMMIT.send(conn)
        _send_queued(conn)
    except BaseException:
        if not pipeline or pipeline.discard():
            with suppress(exc.SQLAlchemyError):
                ROLLBACK.send(conn)
                _send_queued(conn)
        raise
    finally:
        del _after_commit[conn]
    for action in actions:
        action()


def after_commit(conn: Connection, action: Callable[[], None]) -> None:
    """Do something quick if the transaction that `conn` is in commits."""
    _after_commit[conn].append(action)


def patiently(action: Callable[[], T]) -> T:
    """Repeat an action, which must be safe to repeat, until the database is back."""
    pause = 0.05
    while True:
        try:
            return action()
        except DatabaseDown as error:
            log.debug("%s", error)
            time.sleep(pause)
            pause = min(2 * pause, 1)
