"""Wait for a condition rather than for a time."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def wait_for(condition: Callable[[], T | None], what: str, seconds: float = 30) -> T:
    """Return the first truthy value of `condition()`, or fail the test, naming `what`."""
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Waited {seconds:g} s for {what}; last saw {value!r}.")
        time.sleep(0.02)
    return value
