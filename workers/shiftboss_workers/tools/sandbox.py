"""Run Python that nobody has vetted, within limits. `sandbox_walls` says what it can reach."""

import os
import threading
import time
from functools import cache

from shiftboss_workers.tools import sandbox_walls as walls
from shiftboss_workers.tools.sandbox_run import Ran, Run
from shiftboss_workers.tools.tool import SandboxesBusy

__all__ = ["MOST_OUTPUT_BYTES", "Ran", "require_sandbox", "run_python"]

MOST_OUTPUT_BYTES = 100_000
MOST_AT_ONCE = max(4, os.cpu_count() or 1)
_places = threading.BoundedSemaphore(MOST_AT_ONCE)
_checking = threading.Lock()


def run_python(
    code: str,
    *,
    seconds: float,
    memory_mb: int,
    then: str | None = None,
    most_output_bytes: int = MOST_OUTPUT_BYTES,
) -> Ran:
    """Run `code` as a script, and print its last expression. Waiting for a turn uses up `seconds`.

    With `then`, `code` runs as if imported, and `then` runs as a script among its names. The run
    is ok only if `then` reaches its end. Both share a process, so this catches an early exit, but
    not code that is written to tamper with the tests. Tests get their whole time after a wait.
    """
    require_sandbox()
    deadline = time.monotonic() + seconds
    if not _places.acquire(timeout=max(seconds, 0)):
        raise SandboxesBusy(f"Not run: every sandbox was busy for {seconds:g} s.")
    try:
        deadline = deadline if then is None else time.monotonic() + seconds
        return Run(code, then, seconds, memory_mb, most_output_bytes).until(deadline)
    finally:
        _places.release()


def require_sandbox() -> None:
    """Raise ConfigError unless a sandbox works here. Only a success is remembered."""
    with _checking:
        _try_once(walls.command())


@cache
def _try_once(command: tuple[str, ...]) -> None:
    try:
        ran = Run("6 * 7", None, 60, 256, 2000).until(time.monotonic() + 60)
    except OSError as error:
        ran = Ran(str(error), False)
    if ran != Ran("42\n", True):
        raise walls.no_sandbox(
            f"{command[0]} failed: {' '.join(ran.output.split())}",
            "It needs user namespaces: allow them in the kernel's settings and in AppArmor, "
            "or in the container's seccomp profile",
        )
