"""What a process can be told through Celery's remote control: to resize, and to send events."""

import time
from typing import Any

from celery.signals import task_received
from celery.utils.sysinfo import load_average
from celery.worker import state as worker_state
from celery.worker.control import control_command, ok

from shiftboss.transport import ENABLE_EVENTS, SET_SLOTS

ASKED_EVERY_SECONDS = 5  # by any Flower, at the least
WATCHED_SECONDS = 3 * ASKED_EVERY_SECONDS


class Remote:
    """Events cost round trips, so none is sent unless a monitor has just asked for them."""

    def __init__(self, consumer: Any) -> None:
        self._consumer = consumer
        self._watched_until = 0.0
        consumer.event_dispatcher.groups = {"worker"}  # Celery keeps this over a reconnection
        control_command(name=SET_SLOTS)(self._set_slots)
        control_command(name=ENABLE_EVENTS)(self._enable_events)
        task_received.connect(self._lapse, weak=False)

    def _set_slots(self, _: object, slots: int) -> Any:
        self._consumer.pool.resize(slots)
        return ok("resized")

    def _enable_events(self, _: object) -> Any:
        """The answer is a heartbeat, by which the monitor knows that this process lives."""
        self._watched_until = time.monotonic() + WATCHED_SECONDS
        if dispatcher := self._consumer.event_dispatcher:
            dispatcher.groups.add("task")
            dispatcher.send(
                "worker-heartbeat",
                freq=ASKED_EVERY_SECONDS,
                active=len(worker_state.active_requests),
                processed=worker_state.all_total_count[0],
                loadavg=load_average(),
                **worker_state.SOFTWARE_INFO,
            )
        return ok("task events enabled")

    def _lapse(self, **_: object) -> None:
        if time.monotonic() > self._watched_until:
            self._consumer.event_dispatcher.groups.discard("task")
