"""Making it known that the database needs a person: in the log, and through Redis to the API."""

import logging
import math
import threading
import time
from contextlib import suppress

from redis import RedisError

from shiftboss.store.database import DatabaseBroken
from shiftboss.store.redis_client import connect

log = logging.getLogger(__name__)
KEY = "shiftboss:database-alarm"
KEPT_SECONDS = 3  # a process that is held up tries again sooner than this
SEND_EVERY_SECONDS, LOG_EVERY_SECONDS = 0.5, 60


class DatabaseAlarm:
    def __init__(self, redis_url: str) -> None:
        self._redis_url = redis_url
        self._lock = threading.Lock()
        self._quiet_until: dict[str, float] = {}

    def report(self, error: DatabaseBroken) -> None:
        if self._is_due(str(error), LOG_EVERY_SECONDS):
            log.error("%s Work waits until then.", error)
        if self._is_due(KEY, SEND_EVERY_SECONDS):
            with suppress(RedisError), connect(self._redis_url) as redis:
                redis.set(KEY, error.summary, ex=KEPT_SECONDS)

    def current(self) -> str | None:
        """What some process of the fleet is held up by now."""
        with suppress(RedisError), connect(self._redis_url) as redis:
            return str(redis.get(KEY) or "") or None
        return None

    def _is_due(self, what: str, every: float) -> bool:
        with self._lock:
            if is_due := time.monotonic() > self._quiet_until.get(what, -math.inf):
                self._quiet_until[what] = time.monotonic() + every
        return is_due
