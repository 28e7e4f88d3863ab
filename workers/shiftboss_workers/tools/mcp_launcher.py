"""Runs an MCP server, and ends it and all that it started once it or the worker is gone.

A closed standard input asks a server to end, but not every server listens. This is a script, run
as the leader of a process group: mcp_launcher.py WORKER_PID COMMAND...
"""

import os
import signal
import subprocess
import sys
import threading
import time

GRACE_SECONDS = 1


def main(worker: int, command: list[str]) -> None:
    signal.signal(signal.SIGTERM, lambda *_: None)  # the launcher is the last to go
    try:
        server = subprocess.Popen(command)
    except OSError as error:
        sys.exit(f"It could not be run: {error.strerror}")
    os.close(0)
    os.close(1)
    threading.Thread(target=_watch, args=(worker,), daemon=True).start()
    server.wait()
    os.killpg(os.getpid(), signal.SIGKILL)


def _watch(worker: int) -> None:
    while os.getppid() == worker:
        time.sleep(0.25)
    for ending in (signal.SIGTERM, signal.SIGKILL):
        time.sleep(GRACE_SECONDS)
        os.killpg(os.getpid(), ending)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
