"""Celery's thread pool, made to take the next message as soon as a slot is free."""

import socket
from contextlib import suppress
from typing import Any

from celery.concurrency.thread import TaskPool


class WakingPool(TaskPool):  # type: ignore[misc]
    """A full worker stops reading its queues, and would not look again until its next timer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._bell, self._ear = socket.socketpair()
        self._bell.setblocking(False)

    def register_with_event_loop(self, hub: Any) -> None:
        hub.add_reader(self._ear.fileno(), self._ear.recv, 4096)

    def on_apply(self, *args: Any, **kwargs: Any) -> Any:
        result = super().on_apply(*args, **kwargs)
        result.f.add_done_callback(self.wake)
        return result

    def wake(self, *_: object) -> None:
        with suppress(BlockingIOError):
            self._bell.send(b".")
