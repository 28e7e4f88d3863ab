"""Waiting for jobs to change. However many clients wait, one query looks for all of them."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress

from shiftboss.store import jobs
from shiftboss.store.database import Database, DatabaseDown
from shiftboss.store.jobs import JobRow

POLL_SECONDS = 0.05
Condition = Callable[[JobRow], bool]


class Watcher:
    def __init__(self, db: Database) -> None:
        self.closing = False
        self._db = db
        self._waiting: defaultdict[str, dict[asyncio.Event, Condition]] = defaultdict(dict)
        self._poller: asyncio.Task[None] | None = None

    async def wait(self, job_id: str, condition: Condition, seconds: float | None = None) -> None:
        """Return once the condition holds, the job is gone, time is up or the server closes."""
        met = asyncio.Event()
        self._waiting[job_id][met] = condition
        if self._poller is None or self._poller.done():
            self._poller = asyncio.create_task(self._poll())
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(met.wait(), seconds)
        finally:
            del self._waiting[job_id][met]
            if not self._waiting[job_id]:
                del self._waiting[job_id]

    async def _poll(self) -> None:
        while ids := list(self._waiting):
            with suppress(DatabaseDown):
                found = {} if self.closing else await asyncio.to_thread(self._look, ids)
                for id in ids:
                    for met, condition in self._waiting.get(id, {}).items():
                        if id not in found or condition(found[id]):
                            met.set()
            await asyncio.sleep(POLL_SECONDS)

    def _look(self, ids: Collection[str]) -> dict[str, JobRow]:
        with self._db.read() as conn:
            return {job.id: job for job in jobs.read_jobs(conn, ids)}
