"""The detached process that keeps one embedded Redis running for as long as it has users.

Everyone agrees through locks in the server's folder:

    users.lock   shared by each user; the keeper takes it exclusively to stop the server
    keeper.lock  held by the keeper, which inherits it from the user that starts it
    server.lock  held by the server, so a new keeper can adopt the server of a killed one
    door.lock    held by a user while it joins or leaves

This module is on the path of every start, so it imports only the standard library.
"""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from shiftboss.locks import is_held, try_lock

POLL_SECONDS = 0.05


def keep(program: str, folder: Path, socket: Path) -> int:
    """Return 0 once the last user has gone, or the server's status if it refuses to run."""
    server = None
    with (folder / "users.lock").open("a") as users:
        while not try_lock(users):
            if server is None or server.poll() is not None:
                if server is not None and server.returncode > 0:
                    return server.returncode
                server = _start_unless_running(program, folder, socket)
            time.sleep(POLL_SECONDS)
        _stop(server, folder, socket)
    return 0


def _start_unless_running(
    program: str, folder: Path, socket: Path
) -> subprocess.Popen[bytes] | None:
    with (folder / "server.lock").open("a") as lock:
        if not try_lock(lock):
            return None
        for leftover in ("server.pid", "dump.rdb"):
            (folder / leftover).unlink(missing_ok=True)
        settings = {
            "port": "0",
            "unixsocket": str(socket),
            "unixsocketperm": "600",
            "save": "",
            "appendonly": "no",
            "maxmemory-policy": "noeviction",
            "pidfile": "server.pid",
            "loglevel": "warning",
        }
        return subprocess.Popen(
            [program, *(word for key, value in settings.items() for word in (f"--{key}", value))],
            cwd=folder,
            env=os.environ | {"LC_ALL": "C"},  # the server will not start in an unknown locale
            pass_fds=[lock.fileno()],
        )


def _stop(server: subprocess.Popen[bytes] | None, folder: Path, socket: Path) -> None:
    """Kill the server outright: it has nothing to save."""
    if server is not None:
        server.kill()
        server.wait()
    while server is None and is_held(folder / "server.lock"):
        with suppress(FileNotFoundError, ValueError, ProcessLookupError):  # starting, or dying
            os.kill(int((folder / "server.pid").read_text()), signal.SIGKILL)
        time.sleep(POLL_SECONDS)
    (folder / "server.pid").unlink(missing_ok=True)
    socket.unlink(missing_ok=True)
    if socket.parent != folder:
        with suppress(OSError):
            socket.parent.rmdir()


if __name__ == "__main__":
    sys.exit(keep(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])))
