"""Connections and transactions, alike on SQLite and PostgreSQL."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Connection, Double, Table, create_engine, event, exc, make_url, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from shiftboss.core.text import clip
from shiftboss.errors import ConfigError, Unavailable

log = logging.getLogger(__name__)
T = TypeVar("T")
POSTGRESQL_TIMEOUTS = {  # so that a server that vanishes without a word is noticed within 30 s
    "connect_timeout": 4,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
OUTAGES = (exc.OperationalError, exc.InterfaceError, exc.DatabaseError, exc.TimeoutError)

_after_commit: dict[Connection, list[Callable[[], None]]] = {}


class DatabaseDown(Unavailable):
    """The statement may or may not have taken effect. Trying again later can succeed."""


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
        self, url: str, *, lease_seconds: float = 30, connections: int = 8, ping_first: bool = False
    ) -> None:
        address = make_url(url)
        self.is_sqlite = address.get_backend_name() == "sqlite"
        self.file = Path(address.database or "") if self.is_sqlite else None
        self.name = str(self.file or address.set(query={}).render_as_string(hide_password=True))
        self._lease_seconds = lease_seconds
        # SQLite has one writer. Threads queue here, which is fairer than its own polling.
        self._writer: AbstractContextManager[object] = (
            threading.Lock() if self.is_sqlite else nullcontext()
        )
        try:
            self.engine = create_engine(
                address if self.is_sqlite else address.set(drivername="postgresql+psycopg"),
                isolation_level="AUTOCOMMIT",
                connect_args={"timeout": 10} if self.is_sqlite else POSTGRESQL_TIMEOUTS,
                pool_size=connections,
                max_overflow=0,
                pool_reset_on_return=None,
                pool_pre_ping=ping_first,  # for callers that do not try again
                hide_parameters=True,
            )
        except ImportError:
            raise ConfigError(
                "fleet.database_url names PostgreSQL, but its driver is not installed. "
                "Install Shiftboss with the postgres extra: pip install '.[postgres]'"
            ) from None
        event.listen(self.engine, "connect", self._set_up)

    def _set_up(self, connection: Any, _: object) -> None:
        if self.is_sqlite:
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA foreign_keys = ON")
        else:  # a frozen process must lose its locks before it loses its lease
            milliseconds = int(self._lease_seconds * 500)
            connection.execute(f"SET idle_in_transaction_session_timeout = {milliseconds}")

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """For queries that need not agree with each other."""
        try:
            with self.engine.connect() as conn:
                yield conn
        except (exc.DBAPIError, exc.TimeoutError) as error:
            if type(error) not in OUTAGES and not getattr(error, "connection_invalidated", False):
                raise
            cause = clip(str(getattr(error, "orig", error)).partition("\n")[0], 200)
            raise DatabaseDown(
                f"The database {self.name} cannot be used: {cause}. "
                "Check that it is running, and check fleet.database_url."
            ) from error

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """Each statement commits by itself, so no lock outlasts it."""
        with self._writer, self.read() as conn:
            yield conn

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """Queries that all see the same moment."""
        begin = "BEGIN" if self.is_sqlite else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
        with self.read() as conn, _between(conn, begin):
            yield conn

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        with self.write() as conn, _between(conn, "BEGIN IMMEDIATE" if self.is_sqlite else "BEGIN"):
            yield conn

    def close(self) -> None:
        self.engine.dispose()


@contextmanager
def _between(conn: Connection, begin: str) -> Iterator[None]:
    conn.exec_driver_sql(begin)
    actions = _after_commit[conn] = []
    try:
        yield
        conn.exec_driver_sql("COMMIT")
    except BaseException:
        with suppress(exc.SQLAlchemyError):
            conn.exec_driver_sql("ROLLBACK")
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
