"""A database's open connections. They stay checked out, to spare SQLAlchemy's work each time."""

from collections import deque
from contextlib import suppress
from queue import Empty, SimpleQueue

from sqlalchemy import Connection, Engine, exc

PATIENCE_SECONDS = 30


class Pool:
    def __init__(self, engine: Engine, size: int, *, ping_first: bool) -> None:
        self._engine = engine
        self._ping_first = ping_first  # for callers that do not try again
        self._idle: deque[Connection] = deque()
        self._places: SimpleQueue[None] = SimpleQueue()
        for _ in range(size):
            self._places.put(None)

    def take(self) -> Connection:
        try:
            self._places.get(timeout=PATIENCE_SECONDS)
        except Empty:
            raise exc.TimeoutError(f"no connection came free in {PATIENCE_SECONDS} s") from None
        try:
            return self._reuse() or self._engine.connect()
        except BaseException:
            self._places.put(None)
            raise

    def give_back(self, conn: Connection) -> None:
        if conn.invalidated:
            conn.close()
            self.close()  # the others have most likely been cut off as well
        else:
            self._idle.append(conn)
        self._places.put(None)

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                conn = self._idle.pop()
                with suppress(exc.SQLAlchemyError):
                    conn.close()

    def _reuse(self) -> Connection | None:
        try:
            conn = self._idle.pop()
        except IndexError:
            return None
        if self._ping_first and not _is_sound(conn):
            conn.invalidate()
            conn.close()
            return None
        return conn


def _is_sound(conn: Connection) -> bool:
    """A read-only connection may lead to a server that is no longer the primary."""
    if conn.dialect.name == "sqlite":
        return True
    with suppress(exc.DBAPIError):
        return conn.exec_driver_sql("SHOW transaction_read_only").scalar() == "off"
    return False
