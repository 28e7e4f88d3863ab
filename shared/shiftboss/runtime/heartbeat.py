"""One heartbeat per process: it renews the leases, and tells the fleet which queues are served."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from sqlalchemy import Connection

from shiftboss.engine.controls import Terms
from shiftboss.engine.job import Step
from shiftboss.runtime.agreement import compare_terms
from shiftboss.runtime.alarm import DatabaseAlarm
from shiftboss.settings.schema import Settings
from shiftboss.store import fleet, recovery, steps
from shiftboss.store.database import Database, DatabaseDown
from shiftboss.store.steps import Lease

log = logging.getLogger(__name__)
BEATS_PER_LEASE = 4


class Heartbeat:
    def __init__(
        self, settings: Settings, name: str, queues: Sequence[str], terms: Callable[[], Terms]
    ) -> None:
        self.name = name
        self.queues = queues
        self._terms = terms
        self._last_beat = time.monotonic()
        self._slots = settings.fleet.concurrency
        self._seconds = settings.fleet.lease_seconds
        # Its own connection, so that it never queues behind the steps that it keeps alive.
        self._db = Database(
            settings.database_url,
            lease_seconds=self._seconds,
            connections=1,
            on_broken=DatabaseAlarm(settings.redis_url).report,
        )
        self._tokens: set[str] = set()
        self._stopped = threading.Event()
        self._news = threading.Event()
        self._thread = threading.Thread(target=self._run, name="heartbeat", daemon=True)

    @contextmanager
    def renewing(self, lease: Lease) -> Iterator[None]:
        self._tokens.add(lease.token)
        try:
            yield
        finally:
            self._tokens.discard(lease.token)

    @property
    def idle(self) -> bool:
        return not self._tokens

    def join(self) -> None:
        """Come under the fleet's caps and prices, and bring it under ours, before any work."""
        with self._db.write() as conn:
            self._report(conn, queues=())
        self._compare()

    def start(self) -> None:
        self._thread.start()

    def report_slots(self, slots: int) -> None:
        """Tell the fleet now, without waiting for the database."""
        self._slots = slots
        self._news.set()

    def stop(self) -> list[Step]:
        """Leave the fleet. Returns the unfinished steps, which another process may take at once."""
        self._stopped.set()
        self._news.set()
        with suppress(DatabaseDown), self._db.write() as conn:
            fleet.report_gone(conn, self.name)
            unfinished = recovery.give_back(conn, self._tokens.copy())
            recovery.charge_orphans(conn)
            return unfinished
        return []

    def _run(self) -> None:
        while not self._stopped.is_set():
            try:
                self._beat()
                pause = self._seconds / BEATS_PER_LEASE
            except Exception as error:
                log.debug("The heartbeat failed: %s", error)
                pause = min(self._seconds / 10, 1)
            self._news.wait(pause)
            self._news.clear()

    def _beat(self) -> None:
        with self._db.write() as conn:
            if tokens := self._tokens.copy():
                steps.renew(conn, tokens, seconds=self._seconds)
            if not self._stopped.is_set():
                self._report(conn, self.queues)
        if time.monotonic() > self._last_beat + self._seconds:  # others may have missed this one
            self._compare()
        self._last_beat = time.monotonic()

    def _compare(self) -> None:
        with self._db.write() as conn:
            compare_terms(conn, lease_seconds=self._seconds)

    def _report(self, conn: Connection, queues: Sequence[str]) -> None:
        fleet.report_alive(
            conn, self.name, queues, slots=self._slots, seconds=self._seconds, terms=self._terms()
        )
