"""Runs a program, and all that it starts, for no longer than the process that asked for it.

This file is also the group's leader, run as a script, so it imports only the standard library.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

GRACE_SECONDS = 3


@contextmanager
def process_group(
    command: Sequence[str | Path], *, env: Mapping[str, str], log: Path
) -> Iterator[subprocess.Popen[bytes]]:
    """Yield a process that runs as long as `command` does.

    It waits on a pipe from us, which the kernel closes even if we are killed.
    """
    with log.open("w") as output:
        leader = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, *command],
            env=env,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield leader
    finally:
        leader.communicate()


def _lead(command: Sequence[str]) -> None:
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL)

    def stop_when_released() -> None:
        sys.stdin.read()
        child.terminate()
        time.sleep(GRACE_SECONDS)
        child.kill()

    threading.Thread(target=stop_when_released, daemon=True).start()
    child.wait()
    os.killpg(os.getpid(), signal.SIGKILL)  # whatever the child left running, and this process


if __name__ == "__main__":
    _lead(sys.argv[1:])
