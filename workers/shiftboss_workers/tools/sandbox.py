"""Runs Python that nobody has vetted, under bubblewrap and seccomp, within limits.

`sandbox_main.py` is the script that runs inside.
"""

from __future__ import annotations

import errno
import json
import os
import platform
import re
import secrets
import select
import signal
import socket
import struct
import subprocess
import sys
import sysconfig
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from shiftboss.errors import ConfigError, Unavailable
from shiftboss.util.programs import fetch_package, find_program
from shiftboss.util.text import storable
from shiftboss_workers.tools.tool import SandboxesBusy

MOST_OUTPUT_BYTES = 100_000
MOST_AT_ONCE = max(4, os.cpu_count() or 1)
_slots = threading.BoundedSemaphore(MOST_AT_ONCE)
_checking = threading.Lock()


def run_python(
    code: str,
    *,
    seconds: float,
    memory_mb: int,
    tests: str | None = None,
    most_output_bytes: int = MOST_OUTPUT_BYTES,
) -> RunResult:
    """Run `code` as a script, and print its last expression. Waiting for a turn uses up `seconds`.

    With `tests`, `code` runs as if imported, and `tests` runs as a script among its names. The run
    is ok only if `tests` reaches its end. Both share a process, so this catches an early exit, but
    not code that is written to tamper with the tests. Tests get their whole time after a wait.
    """
    require_sandbox()
    deadline = time.monotonic() + seconds
    if not _slots.acquire(timeout=max(seconds, 0)):
        raise SandboxesBusy(f"Not run: every sandbox was busy for {seconds:g} s.")
    try:
        deadline = deadline if tests is None else time.monotonic() + seconds
        return _Run(code, tests, seconds, memory_mb, most_output_bytes).until(deadline)
    finally:
        _slots.release()


def require_sandbox() -> None:
    """Raise ConfigError unless a sandbox works here. Only a success is remembered."""
    with _checking:
        _try_once(bubblewrap_command())


@cache
def _try_once(command: tuple[str, ...]) -> None:
    try:
        result = _Run("6 * 7", None, 60, 256, 2000).until(time.monotonic() + 60)
    except OSError as error:
        result = RunResult(str(error), False)
    if result != RunResult("42\n", True):
        raise _no_sandbox(
            f"{command[0]} failed: {' '.join(result.output.split())}",
            "It needs user namespaces: allow them in the kernel's settings and in AppArmor, "
            "or in the container's seccomp profile",
        )


# One run: start it, watch its limits, and leave nothing of it behind.

MOST_THREADS = 64
MOST_FILES = 10_000


@dataclass(frozen=True)
class RunResult:
    output: str  # standard output and error together, and the limit that ended the run, if any
    ok: bool


class _Run:
    def __init__(
        self, code: str, tests: str | None, seconds: float, memory_mb: int, most_bytes: int
    ) -> None:
        self._seconds, self._most_bytes, self._has_tests = seconds, most_bytes, tests is not None
        self._proof = secrets.token_hex(16)  # sent back once `tests` has reached its end
        self._request = {
            "code": code,
            "tests": tests,
            "proof": self._proof,
            "seconds": seconds,
            "memory_mb": memory_mb,
            "threads": MOST_THREADS,
            "file_bytes": SCRATCH_BYTES,
        }
        self._output = bytearray()
        self._pid: int | None = None

    def until(self, deadline: float) -> RunResult:
        with self._started() as (process, output, reports):
            limit = self._watch(output, reports, deadline)
            if not limit:
                status = process.wait()
                limit = self._failure(status, reports)
        text = storable(self._output[: self._most_bytes].decode(errors="replace"))
        if limit:
            return RunResult(f"{text.rstrip()}\n{limit}".lstrip("\n"), False)
        return RunResult(text, status == 0)

    @contextmanager
    def _started(self) -> Iterator[tuple[subprocess.Popen[bytes], int, socket.socket]]:
        with ExitStack() as stack:
            reports, theirs = map(stack.enter_context, socket.socketpair())
            reports.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
            reports.setblocking(False)
            request = json.dumps(self._request | {"reports": theirs.fileno()}).encode()
            rules = stack.enter_context(_in_memory(_seccomp_filter()))
            program, *arguments = bubblewrap_command()
            process = subprocess.Popen(
                [program, "--seccomp", str(rules), *arguments],
                stdin=stack.enter_context(_in_memory(request)),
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

    def _failure(self, status: int, reports: socket.socket) -> str | None:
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


# The bubblewrap command: new namespaces, and no file but those that Python needs to run.

SCRATCH_BYTES = 64 * 2**20
ISOLATION = (
    *("--unshare-all", "--unshare-user", "--uid", "65534", "--gid", "65534"),
    *("--cap-drop", "ALL", "--hostname", "sandbox", "--die-with-parent", "--clearenv"),
)
# No /proc and no devices: under root the code would own the host's, and could change their modes.
SCRATCH = (
    *("--size", str(SCRATCH_BYTES), "--tmpfs", "/tmp", "--chdir", "/tmp"),
    *("--symlink", "/tmp/.null", "/dev/null"),
)


def _no_sandbox(cause: str, remedy: str) -> ConfigError:
    return ConfigError(
        f"Python code runs only in a sandbox, and there is none here: {cause.rstrip('.')}. "
        f"{remedy}, or do without the tools and validators that run Python."
    )


@cache
def bubblewrap_command() -> tuple[str, ...]:
    if platform.system() != "Linux" or platform.machine() not in PROCESSORS:
        raise _no_sandbox(
            f"this is {platform.system()} on {platform.machine()}",
            f"Use Linux on {' or '.join(PROCESSORS)}",
        )
    try:
        return (str(_bubblewrap()), *ISOLATION, *SCRATCH, *_python())
    except (Unavailable, OSError, subprocess.SubprocessError) as error:
        raise _no_sandbox(str(error), "Put bwrap (0.7 or later) and ldd on the PATH") from None


def _bubblewrap() -> Path:
    found = find_program("bwrap", package="bubblewrap")
    can_bound_scratch = "--size" in _printed_by(found, "--help")
    return found if can_bound_scratch else fetch_package("bubblewrap") / "bwrap"


def _python() -> list[str]:
    python = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    standard = Path(sysconfig.get_path("stdlib")).resolve()
    libraries = _libraries(python, *standard.glob("lib-dynload/*.so"))
    arguments = []
    for path in (python, standard, *libraries):
        arguments += ["--ro-bind", str(path), str(path)]
    for added in standard.glob("*-packages"):
        if not added.is_symlink():  # a link leads nowhere in the sandbox
            arguments += ["--tmpfs", str(added), "--remount-ro", str(added)]
    folders = dict.fromkeys(str(library.parent) for library in libraries)
    return [
        *arguments,
        *("--remount-ro", "/"),
        *("--setenv", "LD_LIBRARY_PATH", ":".join(folders)),
        *("--setenv", "MALLOC_ARENA_MAX", "1"),  # else each thread reserves 64 MB of the limit
        *(str(python), "-I", "-S", "-B", "-u", "-X", "utf8", "-c"),
        Path(__file__).with_name("sandbox_main.py").read_text(),
    ]


def _libraries(*programs: Path) -> list[Path]:
    listed = re.findall(r"^\s+(?:\S+ => )?(/.*) \(0x", _printed_by("ldd", *programs), re.MULTILINE)
    found = [Path(os.path.normpath(path)) for path in listed]
    # The C library loads this one late, to end a thread.
    found += [path.with_name("libgcc_s.so.1") for path in found if path.name.startswith("libc.")]
    return [path for path in dict.fromkeys(found) if path.exists()]


def _printed_by(*command: str | Path) -> str:
    kept = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
    return subprocess.run(command, capture_output=True, text=True, env=kept, timeout=60).stdout


# The system calls that the code may not make, as a seccomp program. The code stays one process,
# so the limit on a process's memory is the limit for the whole run.

PROCESSORS = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}  # as the kernel's audit.h names them
CLONE = (56, 220)  # each call has a number for each processor, in the order above
REFUSED = {
    # More processes, or a way into the one that bubblewrap keeps beside the code.
    "fork": (57, None),
    "vfork": (58, None),
    "ptrace": (101, 117),
    "process_vm_writev": (311, 271),
    # Memory that the limit would not count.
    "memfd_create": (319, 279),
    "shmget": (29, 194),
    "semget": (64, 190),
    "msgget": (68, 186),
    # Some kinds of socket, and the keyrings, know no namespaces.
    "socket": (41, 198),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    # Large parts of the kernel that a script has no use for.
    "unshare": (272, 97),
    "bpf": (321, 280),
    "perf_event_open": (298, 241),
    "userfaultfd": (323, 282),
    "syslog": (103, 116),
}
# Newer calls (io_uring, clone3 and so on) seem absent, and the C library falls back on older ones.
FIRST_NEW_CALL = 424
CLONE_THREAD = 0x10000

LOAD, IF_EQUAL, IF_AT_LEAST, IF_ANY_BIT, RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
NUMBER, PROCESSOR, FIRST_ARGUMENT = 0, 4, 16  # offsets in seccomp_data
ALLOW, REFUSE, ABSENT = 0x7FFF0000, 0x50000 | errno.EPERM, 0x50000 | errno.ENOSYS


def _seccomp_filter() -> bytes:
    column = list(PROCESSORS).index(platform.machine())
    steps = [
        _step(LOAD, PROCESSOR),
        _step(IF_EQUAL, PROCESSORS[platform.machine()], skip_if_so=1),
        _step(RETURN, ABSENT),
        _step(LOAD, NUMBER),
        _step(IF_AT_LEAST, FIRST_NEW_CALL, skip_if_not=1),
        _step(RETURN, ABSENT),
    ]
    for numbers in REFUSED.values():
        if (number := numbers[column]) is not None:
            steps += [_step(IF_EQUAL, number, skip_if_not=1), _step(RETURN, REFUSE)]
    steps += [
        _step(IF_EQUAL, CLONE[column], skip_if_not=3),
        _step(LOAD, FIRST_ARGUMENT),
        _step(IF_ANY_BIT, CLONE_THREAD, skip_if_so=1),
        _step(RETURN, REFUSE),
        _step(RETURN, ALLOW),
    ]
    return b"".join(steps)


def _step(operation: int, value: int, *, skip_if_so: int = 0, skip_if_not: int = 0) -> bytes:
    return struct.pack("HBBI", operation, skip_if_so, skip_if_not, value)
