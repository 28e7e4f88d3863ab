"""Celery's thread pool, made to change size, and to take a message as soon as a slot is free."""

import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from celery.concurrency.thread import TaskPool

from shiftboss.core.queues import MOST_SLOTS


class WakingPool(TaskPool):  # type: ignore[misc]
    """A full worker stops reading its queues, and would not look again until its next timer.

    Without prefetch, Celery takes a message only while fewer than `limit` tasks are unfinished,
    and the executor starts a thread only when none is idle. So `limit` alone is the pool's size,
    and lowering it interrupts nothing.
    """

    limit: int

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.executor = ThreadPoolExecutor(max_workers=MOST_SLOTS)
        self.on_resize: Callable[[int], None] = lambda _: None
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

    def resize(self, slots: int) -> None:
        self.limit = min(max(slots, 1), MOST_SLOTS)
        self.on_resize(self.limit)
        self.wake()

    def grow(self, n: int = 1) -> None:
        self.resize(self.limit + n)

    def shrink(self, n: int = 1) -> None:
        self.resize(self.limit - n)
