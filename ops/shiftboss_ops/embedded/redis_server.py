"""A real Redis, private to one user and one data folder, shared by the commands that use it.

The locks that this rests on are described in `redis_keeper`.
"""

import fcntl
import hashlib
import os
import re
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
from shiftboss.folders import make_private_folder, prepare_data_dir
from shiftboss.locks import is_held, locked, try_lock
from shiftboss.programs import find_program
from shiftboss_ops.embedded import redis_keeper

PATIENCE_SECONDS = 20
# macOS allows a socket's path 103 bytes, and clients disagree on how to unquote a URL.
PLAIN_SOCKET_PATH = re.compile(r"[A-Za-z0-9_./-]{1,100}")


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
        self.keeper: subprocess.Popen[bytes] | None = None  # if this user started one

    @contextmanager
    def joined(self) -> Iterator[None]:
        with (self.folder / "users.lock").open("a") as users:
            with locked(self.folder / "door.lock"):
                fcntl.flock(users, fcntl.LOCK_SH)
            try:
                make_private_folder(self.socket.parent)
                yield
            finally:
                # If the data folder was deleted meanwhile, the keeper still sees us go.
                with suppress(FileNotFoundError), locked(self.folder / "door.lock"):
                    if _leave(users):
                        self._wait_until_stopped()

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Replace the keeper if it is killed."""
        leaving = threading.Event()

        def watch() -> None:
            while not leaving.wait(0.5):
                with suppress(OSError):  # such as no memory to fork: try again next time
                    self._ensure_keeper()

        watcher = threading.Thread(target=watch, name="embedded-redis", daemon=True)
        watcher.start()
        try:
            yield
        finally:
            leaving.set()
            watcher.join()

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        self._ensure_keeper()
        while not self._answers():
            gave_up = self.keeper is not None and (self.keeper.poll() or 0) > 0
            if gave_up or time.monotonic() > deadline:
                said = self.log.read_text(errors="replace").strip()[-500:] or "no answer"
                raise Unavailable(
                    f"The embedded Redis ({self.program}) did not start: {said}\n"
                    "Repair that, or set fleet.redis_url to a server of your own."
                )
            self._ensure_keeper()
            time.sleep(0.005)

    def _answers(self) -> bool:
        with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(1)
            connection.connect(str(self.socket))
            connection.sendall(b"PING\r\n")
            return connection.recv(16).startswith(b"+PONG")
        return False

    def _ensure_keeper(self) -> None:
        with (self.folder / "keeper.lock").open("a") as lock:
            if not try_lock(lock):
                return
            arguments = [self.program, self.folder, self.socket]
            with self.log.open("w") as log:
                self.keeper = subprocess.Popen(
                    [sys.executable, "-P", "-m", redis_keeper.__name__, *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[lock.fileno()],
                    start_new_session=True,  # out of reach of Ctrl-C, and of a closed terminal
                )
        # The keeper may end long after this user has left, and must not linger as a zombie.
        threading.Thread(target=self.keeper.wait, name="redis-keeper", daemon=True).start()

    def _wait_until_stopped(self) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            if is_held(self.folder / "server.lock"):
                self._ensure_keeper()
            elif not is_held(self.folder / "keeper.lock"):
                break
            time.sleep(0.005)
        if self.keeper is not None:
            with suppress(subprocess.TimeoutExpired):
                self.keeper.wait(1)


def _leave(users: IO[str]) -> bool:
    """Give up a share of the users' lock, and return whether it was the last."""
    fcntl.flock(users, fcntl.LOCK_UN)
    # If not even a share is to be had, the keeper has already seen that nobody is left.
    last = try_lock(users, fcntl.LOCK_EX) or not try_lock(users, fcntl.LOCK_SH)
    fcntl.flock(users, fcntl.LOCK_UN)
    return last
