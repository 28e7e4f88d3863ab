"""Connections and transactions, alike on SQLite and PostgreSQL."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Connection, Double, Table, create_engine, event, exc, make_url, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from shiftboss import keepalive
from shiftboss.errors import ConfigError
from shiftboss.quick_json import decode
from shiftboss.store.outages import READ_ONLY, DatabaseBroken, as_outage
from shiftboss.store.outages import DatabaseDown as DatabaseDown

log = logging.getLogger(__name__)
T = TypeVar("T")
POSTGRESQL_TIMEOUTS = {  # so that a server that vanishes without a word is noticed within 30 s
    "connect_timeout": 4,
    "keepalives_idle": keepalive.IDLE_SECONDS,
    "keepalives_interval": keepalive.INTERVAL_SECONDS,
    "keepalives_count": keepalive.PROBES,
    "tcp_user_timeout": 30_000,
}
POSTGRESQL_OPTIONS = {
    "client_encoding": "utf8",
    "prepare_threshold": None,  # PgBouncer gives each transaction another session
    **POSTGRESQL_TIMEOUTS,
}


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
        # A frozen process must lose its locks before it loses its lease.
        limit = f"SET LOCAL idle_in_transaction_session_timeout = {int(lease_seconds * 500)}"
        self._begin = "BEGIN IMMEDIATE" if self.is_sqlite else f"BEGIN; {limit}"
        snapshot = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {limit}"
        self._begin_reading = "BEGIN" if self.is_sqlite else snapshot
        self._on_broken = on_broken
        self._writer = threading.Lock()
        try:
            self.engine = create_engine(
                address if self.is_sqlite else address.set(drivername="postgresql+psycopg"),
                isolation_level="AUTOCOMMIT",
                connect_args={"timeout": 10} if self.is_sqlite else POSTGRESQL_OPTIONS,
                pool_size=connections,
                max_overflow=0,
                pool_use_lifo=True,
                hide_parameters=True,
                json_deserializer=decode,
            )
        except ImportError:
            from shiftboss.extras import how_to_install

            raise ConfigError(
                "fleet.database_url names PostgreSQL, but its driver is not installed. "
                + how_to_install("postgres")
            ) from None
        if self.is_sqlite:
            event.listen(self.engine, "connect", _set_up_sqlite)
            return
        event.listen(self.engine, "handle_error", _drop_if_read_only)
        if ping_first:  # for callers that do not try again
            event.listen(self.engine, "checkout", _refuse_unless_primary)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """For queries that need not agree with each other."""
        try:
            with self.engine.connect() as conn:
                yield conn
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
        with self.read() as conn, conn.begin():
            conn.exec_driver_sql(self._begin_reading)
            yield conn

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        with self.write() as conn, conn.begin():
            conn.exec_driver_sql(self._begin)
            yield conn

    def close(self) -> None:
        self.engine.dispose()


def _set_up_sqlite(connection: Any, _: object) -> None:
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA foreign_keys = ON")


def _drop_if_read_only(context: ExceptionContext) -> None:
    """After a failover, only a new connection reaches the primary."""
    if getattr(context.original_exception, "sqlstate", None) == READ_ONLY:
        context.is_disconnect = True


def _refuse_unless_primary(connection: Any, record: Any, _: object) -> None:
    """The pool replaces a used connection that is cut off, or leads to a former primary."""
    is_used, record.info["used"] = "used" in record.info, True
    with suppress(connection.Error):
        if not is_used or connection.execute("SHOW transaction_read_only").fetchone() == ("off",):
            return
    raise exc.DisconnectionError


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
