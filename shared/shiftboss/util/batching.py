"""A thread that serves many other threads' requests at once, to share the round trips."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

R = TypeVar("R")
Waiting = tuple[R, SimpleQueue[Any]]  # a request, and where its answer goes
LARGEST_BATCH = 200
CLOSING_SECONDS = 1
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.001, 0.05
LATER = object()  # in place of an answer: put the request in the next batch


class Batcher(Generic[R]):
    """It takes whatever is waiting, and never waits to fill a batch.

    So it is as quick as a plain call while the process is idle, and batches grow with the load.
    `serve` returns an answer for each request. One that is an exception is raised to its caller.
    """

    def __init__(self, name: str, serve: Callable[[Sequence[R]], Sequence[Any]]) -> None:
        self._serve = serve
        self._inbox: SimpleQueue[Waiting[R] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def ask(self, request: R) -> Any:
        reply: SimpleQueue[Any] = SimpleQueue()
        self._inbox.put((request, reply))
        if isinstance(answer := reply.get(), Exception):
            raise answer
        return answer

    def close(self) -> None:
        """It serves those that have asked by now, and no later caller."""
        self._inbox.put(None)
        self._thread.join(CLOSING_SECONDS)

    def _run(self) -> None:
        left: list[Waiting[R]] = []
        pause = FIRST_RETRY_SECONDS
        is_open = True
        while is_open:
            new = self._take(timeout=pause if left else None)
            pause = FIRST_RETRY_SECONDS if new else min(2 * pause, LONGEST_RETRY_SECONDS)
            is_open, left = None not in new, [*left, *filter(None, new)]
            del new  # or the last requests would stay in memory while the thread is idle
            left = left and self._answer(left)

    def _take(self, *, timeout: float | None) -> list[Waiting[R] | None]:
        new = []
        with suppress(Empty):
            new.append(self._inbox.get(timeout=timeout))
            while len(new) < LARGEST_BATCH:
                new.append(self._inbox.get_nowait())
        return new

    def _answer(self, batch: list[Waiting[R]]) -> list[Waiting[R]]:
        """Returns those that are left for later."""
        try:
            answers = self._serve([request for request, _ in batch])
        except Exception as error:
            answers = [error] * len(batch)
        for (_, reply), answer in zip(batch, answers, strict=True):
            if answer is not LATER:
                reply.put(answer)
        return [each for each, answer in zip(batch, answers, strict=True) if answer is LATER]
