"""Celery's thread pool, made to change size, and to take a message as soon as a slot is free."""

import os
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from celery.concurrency.base import apply_target
from celery.concurrency.thread import ApplyResult, TaskPool

from shiftboss.util.names import MOST_SLOTS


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
        self._unfinished, self._counting = 0, threading.Lock()
        self._bell, self._ear = socket.socketpair()
        self._bell.setblocking(False)

    def register_with_event_loop(self, hub: Any) -> None:
        hub.add_reader(self._ear.fileno(), self._ear.recv, 4096)

    def on_apply(
        self, target: Any, args: Any, kwargs: Any, *, callback: Any, accept_callback: Any, **_: Any
    ) -> ApplyResult:
        accept_callback(os.getpid(), time.monotonic())  # here, its ack need not wake the loop
        with self._counting:
            self._unfinished += 1
        return ApplyResult(self.executor.submit(self._run, target, args, kwargs, callback))

    def _run(self, *task: Any) -> None:
        try:
            apply_target(*task)
        finally:
            with self._counting:
                was_full = self._unfinished >= self.limit
                self._unfinished -= 1
            if was_full:
                self.wake()

    def wake(self) -> None:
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
