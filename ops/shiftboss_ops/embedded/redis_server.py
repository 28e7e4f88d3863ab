"""A real Redis, private to one user and one data folder, shared by the commands that use it.

Run as a script, this file is the watchdog: a detached process that keeps the server running for as
long as it has users. Every start waits for it, so keep its imports light.

Everyone agrees through locks in the server's folder:

    users.lock   shared by each user; the watchdog takes it exclusively to stop the server
    keeper.lock  held by the watchdog, which inherits it from the user that starts it
    server.lock  held by the server, so a new watchdog can adopt the server of a killed one
    door.lock    held by a user while it joins or leaves
"""

import fcntl
import hashlib
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from shiftboss.errors import Unavailable
from shiftboss.util.files import is_held, locked, make_private_folder, prepare_data_dir, try_lock
from shiftboss.util.programs import find_program

TIMEOUT_SECONDS = 20
# macOS allows a socket's path 103 bytes, and clients disagree on how to unquote a URL.
PLAIN_SOCKET_PATH = re.compile(r"[A-Za-z0-9_./-]{1,100}")

POLL_SECONDS = 0.05


def redis_program() -> Path:
    """A Redis or Valkey server, fetched if there is none."""
    return find_program("redis-server", "valkey-server", package="valkey-server")


@contextmanager
def embedded_redis(data_dir: Path) -> Iterator[str]:
    """Yield the `unix://` URL of the data folder's server, which lives while anyone is inside."""
    folder = prepare_data_dir(data_dir) / "redis"
    make_private_folder(folder)
    server = _Server(redis_program(), folder)
    with server.joined():
        server.wait_until_ready()
        with server.watched():
            yield f"unix://{server.socket}"


def _socket_path(folder: Path) -> Path:
    beside_data = folder / "redis.sock"
    if PLAIN_SOCKET_PATH.fullmatch(str(beside_data)):
        return beside_data
    # Not TMPDIR: commands started from different shells must arrive at the same path.
    digest = hashlib.sha256(bytes(folder)).hexdigest()[:20]
    return Path("/tmp") / f"shiftboss-{os.geteuid()}-{digest}" / "redis.sock"


class _Server:
    """One user's hold on the shared server."""

    def __init__(self, program: Path, folder: Path) -> None:
        self.program = program
        self.folder = folder
        self.socket = _socket_path(folder)
        self.log = folder / "server.log"
        self.watchdog: subprocess.Popen[bytes] | None = None  # if this user started one

    @contextmanager
    def joined(self) -> Iterator[None]:
        with (self.folder / "users.lock").open("a") as users:
            with locked(self.folder / "door.lock"):
                fcntl.flock(users, fcntl.LOCK_SH)
            try:
                make_private_folder(self.socket.parent)
                yield
            finally:
                # If the data folder was deleted meanwhile, the watchdog still sees us go.
                with suppress(FileNotFoundError), locked(self.folder / "door.lock"):
                    if _leave(users):
                        self._wait_until_stopped()

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Replace the watchdog if it is killed."""
        leaving = threading.Event()

        def watch() -> None:
            while not leaving.wait(0.5):
                with suppress(OSError):  # such as no memory to fork: try again next time
                    self._ensure_watchdog()

        watcher = threading.Thread(target=watch, name="embedded-redis", daemon=True)
        watcher.start()
        try:
            yield
        finally:
            leaving.set()
            watcher.join()

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        self._ensure_watchdog()
        while not self._answers():
            gave_up = self.watchdog is not None and (self.watchdog.poll() or 0) > 0
            if gave_up or time.monotonic() > deadline:
                said = self.log.read_text(errors="replace").strip()[-500:] or "no answer"
                raise Unavailable(
                    f"The embedded Redis ({self.program}) did not start: {said}\n"
                    "Repair that, or set fleet.redis_url to a server of your own."
                )
            self._ensure_watchdog()
            time.sleep(0.005)

    def _answers(self) -> bool:
        with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(1)
            connection.connect(str(self.socket))
            connection.sendall(b"PING\r\n")
            return connection.recv(16).startswith(b"+PONG")
        return False

    def _ensure_watchdog(self) -> None:
        with (self.folder / "keeper.lock").open("a") as lock:
            if not try_lock(lock):
                return
            arguments = [self.program, self.folder, self.socket]
            with self.log.open("w") as log:
                self.watchdog = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__, *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[lock.fileno()],
                    start_new_session=True,  # out of reach of Ctrl-C, and of a closed terminal
                )
        # The watchdog may end long after this user has left, and must not linger as a zombie.
        threading.Thread(target=self.watchdog.wait, name="redis-watchdog", daemon=True).start()

    def _wait_until_stopped(self) -> None:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            if is_held(self.folder / "server.lock"):
                self._ensure_watchdog()
            elif not is_held(self.folder / "keeper.lock"):
                break
            time.sleep(0.005)
        if self.watchdog is not None:
            with suppress(subprocess.TimeoutExpired):
                self.watchdog.wait(1)


def _leave(users: IO[str]) -> bool:
    """Give up a share of the users' lock, and return whether it was the last."""
    fcntl.flock(users, fcntl.LOCK_UN)
    # If not even a share is to be had, the watchdog has already seen that nobody is left.
    last = try_lock(users, fcntl.LOCK_EX) or not try_lock(users, fcntl.LOCK_SH)
    fcntl.flock(users, fcntl.LOCK_UN)
    return last


def _run_watchdog(program: str, folder: Path, socket: Path) -> int:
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
    sys.exit(_run_watchdog(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])))
