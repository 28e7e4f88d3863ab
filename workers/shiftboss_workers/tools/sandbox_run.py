"""One run in a sandbox: start it, watch its limits, and leave nothing of it behind."""

import json
import os
import secrets
import select
import signal
import socket
import struct
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from shiftboss.core.text import storable
from shiftboss_workers.tools import sandbox_walls as walls
from shiftboss_workers.tools.sandbox_calls import system_call_filter

MOST_THREADS = 64
MOST_FILES = 10_000


@dataclass(frozen=True)
class Ran:
    output: str  # standard output and error together, and the limit that ended the run, if any
    ok: bool


class Run:
    def __init__(
        self, code: str, then: str | None, seconds: float, memory_mb: int, most_bytes: int
    ) -> None:
        self._seconds, self._most_bytes, self._has_tests = seconds, most_bytes, then is not None
        self._proof = secrets.token_hex(16)  # sent back once `then` has reached its end
        self._order = {
            "code": code,
            "then": then,
            "proof": self._proof,
            "seconds": seconds,
            "memory_mb": memory_mb,
            "threads": MOST_THREADS,
            "file_bytes": walls.SCRATCH_BYTES,
        }
        self._output = bytearray()
        self._pid: int | None = None

    def until(self, deadline: float) -> Ran:
        with self._started() as (process, output, reports):
            limit = self._watch(output, reports, deadline)
            if not limit:
                status = process.wait()
                limit = self._fault(status, reports)
        text = storable(self._output[: self._most_bytes].decode(errors="replace"))
        if limit:
            return Ran(f"{text.rstrip()}\n{limit}".lstrip("\n"), False)
        return Ran(text, status == 0)

    @contextmanager
    def _started(self) -> Iterator[tuple[subprocess.Popen[bytes], int, socket.socket]]:
        with ExitStack() as stack:
            reports, theirs = map(stack.enter_context, socket.socketpair())
            reports.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
            reports.setblocking(False)
            order = json.dumps(self._order | {"reports": theirs.fileno()}).encode()
            rules = stack.enter_context(_in_memory(system_call_filter()))
            program, *arguments = walls.command()
            process = subprocess.Popen(
                [program, "--seccomp", str(rules), *arguments],
                stdin=stack.enter_context(_in_memory(order)),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=(rules, theirs.fileno()),
                env={},
                cwd="/",
                start_new_session=True,
            )
            stack.enter_context(process)
            assert process.stdout
            stack.callback(_end, process, process.stdout.fileno())
            yield process, process.stdout.fileno(), reports

    def _watch(self, output: int, reports: socket.socket, deadline: float) -> str | None:
        """Read until the sandbox is gone, or else name the limit that it has reached."""
        while (left := deadline - time.monotonic()) > 0:
            if _readable(output, min(left, 0.02)):
                if not (more := os.read(output, 65536)):
                    return None  # bubblewrap itself holds the pipe to the last
                self._output += more
            if len(self._output) > self._most_bytes:
                return f"Stopped at the output limit of {self._most_bytes} bytes."
            if too_many := self._too_many(reports):
                return f"Stopped at the limit of {too_many}."
        return f"Stopped at the time limit of {self._seconds:g} s."

    def _too_many(self, reports: socket.socket) -> str | None:
        """Counted from outside: no limit binds root's threads, and empty files take no space."""
        with suppress(OSError):  # it has not started yet, or has just ended
            if self._pid is None:  # the kernel adds the sender's id, as we see it, to its greeting
                _, extras, _, _ = reports.recvmsg(1, socket.CMSG_SPACE(12))
                self._pid = struct.unpack("iII", extras[0][2])[0]
            if Path(f"/proc/{self._pid}/task").stat().st_nlink - 2 > MOST_THREADS:
                return f"{MOST_THREADS} threads"
            scratch = os.statvfs(f"/proc/{self._pid}/root/tmp")
            if scratch.f_files - scratch.f_ffree > MOST_FILES:
                return f"{MOST_FILES} files"
        return None

    def _fault(self, status: int, reports: socket.socket) -> str | None:
        """What went wrong, where the output may not show it."""
        if (number := -status if status < 0 else status - 128) in signal.valid_signals():
            return f"Ended by a signal: {signal.strsignal(number)}."
        if status:
            return None if self._output else f"Ended with exit status {status}."
        with suppress(BlockingIOError):
            if self._has_tests and self._proof.encode() in reports.recv(4096):
                return None
        return "The code exited before the tests had run to their end." if self._has_tests else None


def _end(process: subprocess.Popen[bytes], output: int) -> None:
    """The sandbox dies with bubblewrap. The end of its output shows that it has."""
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
    deadline = time.monotonic() + 5
    while _readable(output, 1) and os.read(output, 65536) and time.monotonic() < deadline:
        pass


def _readable(descriptor: int, seconds: float) -> bool:
    poll = select.poll()
    poll.register(descriptor, select.POLLIN)
    return bool(poll.poll(seconds * 1000))


@contextmanager
def _in_memory(content: bytes) -> Iterator[int]:
    with os.fdopen(os.memfd_create("sandbox"), "w+b") as file:
        file.write(content)
        file.seek(0)
        yield file.fileno()
