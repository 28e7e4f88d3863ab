"""What the routes share."""

import threading
from collections.abc import Collection
from typing import Annotated

from fastapi import Depends, Request

from shiftboss.celery import Broker
from shiftboss.errors import ShiftbossError
from shiftboss.redis_client import check_redis
from shiftboss.runtime.alarm import DatabaseAlarm
from shiftboss.settings.schema import Settings
from shiftboss.store.database import Database, DatabaseDown
from shiftboss.store.schema import check_writable
from shiftboss_orchestrator.api.watcher import Watcher


class Desk:
    def __init__(self, settings: Settings, *, expected_queues: Collection[str]) -> None:
        self.settings = settings
        self.expected_queues = expected_queues  # not ready until each of them is served
        self._alarm = DatabaseAlarm(settings.redis_url)
        self.db = Database(
            settings.database_url,
            lease_seconds=settings.fleet.lease_seconds,
            ping_first=True,
            on_broken=self._alarm.sound,
        )
        self.watcher = Watcher(self.db)
        self.broker = Broker(settings.redis_url)
        self._wake = threading.Event()
        threading.Thread(target=self._relay_wakes, name="waker", daemon=True).start()

    def wake_admission(self) -> None:
        """Returns at once, even if Redis hangs."""
        self._wake.set()

    def redis_fault(self) -> str | None:
        try:
            check_redis(self.settings.redis_url)
        except ShiftbossError as error:
            return str(error)
        return None

    def database_fault(self, *, ask_others: bool) -> str | None:
        """What stops this process from writing or, by way of Redis, what stops another."""
        try:
            check_writable(self.db)
        except DatabaseDown as error:
            return error.summary
        return self._alarm.heard() if ask_others else None

    def _relay_wakes(self) -> None:
        while self._wake.wait():
            self._wake.clear()
            self.broker.wake_admission()


async def _desk(request: Request) -> Desk:
    desk: Desk = request.app.state.desk
    return desk


AtDesk = Annotated[Desk, Depends(_desk)]
