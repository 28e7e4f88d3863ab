"""Calls that run on past their time limit. A thread cannot be ended, so their number is limited.

They are counted for each tool or validator and each tenant, so that one tenant's input cannot
take a tool away from the others.
"""

import logging
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from typing import Any, NamedTuple, TypeVar

from shiftboss_workers.tools.tool import ToolError

log = logging.getLogger(__name__)
T = TypeVar("T")
MOST_OVERDUE = 16

_lock = threading.Lock()
_counts: Counter["Owner"] = Counter()


class Owner(NamedTuple):
    name: str  # of the tool or validator
    tenant: str


class TooManyOverdue(ToolError):
    """The call was not started."""


def on_thread(owner: Owner, function: Callable[[], T]) -> Future[T]:
    if (count := _counts[owner]) >= MOST_OVERDUE:
        refusal = (
            f"{owner.name} was not run, because {count} earlier calls to it hang in this worker. "
            "Give it a timeout of its own, and restart the worker."
        )
        log.warning("%s", refusal)
        raise TooManyOverdue(refusal)
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(function())
        except BaseException as error:
            outcome.set_exception(error)

    name = f"call of {owner.name}"
    threading.Thread(target=copy_context().run, args=[run], name=name, daemon=True).start()
    return outcome


def abandon(owner: Owner, call: Future[Any]) -> None:
    """Count the call until it ends."""
    _count(owner, 1)
    call.add_done_callback(lambda _: _count(owner, -1))


def _count(owner: Owner, change: int) -> None:
    with _lock:
        _counts[owner] += change
