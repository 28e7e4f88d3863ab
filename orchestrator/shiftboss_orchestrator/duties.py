"""The supervisor's loops, each on a thread of its own, which outlast any outage."""

import logging
import threading
from collections.abc import Callable

from redis import RedisError

from shiftboss.store.outages import DatabaseBroken, DatabaseDown

log = logging.getLogger(__name__)
AFTER_OUTAGE_SECONDS, AFTER_ERROR_SECONDS = 0.2, 2


class Duties:
    def __init__(self, *, until: threading.Event) -> None:
        self._until = until
        self._troubled: set[str] = set()  # an outage is reported once, not by every duty

    def repeat(self, duty: Callable[[], None], *, rest: float) -> None:
        def loop() -> None:
            pause = 0.0
            while not self._until.wait(pause):
                pause = max(rest, self._try(duty))

        threading.Thread(target=loop, name=duty.__name__, daemon=True).start()

    def _try(self, duty: Callable[[], None]) -> float:
        """Returns the least time to wait before the next try."""
        name = duty.__name__
        try:
            duty()
        except (DatabaseDown, RedisError) as error:
            if not (self._troubled or isinstance(error, DatabaseBroken)):  # that has its own alarm
                subject = "Redis cannot be used: " if isinstance(error, RedisError) else ""
                log.warning("%s%s Work waits until it is back.", subject, error)
            self._troubled.add(name)
            return AFTER_OUTAGE_SECONDS
        except Exception:
            log.exception("The supervisor's %s failed, and will be tried again.", name)
            return AFTER_ERROR_SECONDS
        if self._troubled == {name}:
            log.info("The database and Redis answer again.")
        self._troubled.discard(name)
        return 0
