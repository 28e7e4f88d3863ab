"""Commands forked from a process that has done the imports, which are most of a start's cost.

Each is a real process with its own folder, environment, session and exit status. It is not the
test's own child, and it shares a hash seed with the others. `Shell` tests the real start-up.
"""

import atexit
import json
import os
import select
import socket
import subprocess
import sys
import threading
from functools import cache
from pathlib import Path

SHIFTBOSS = [sys.executable, "-P", "-m", "shiftboss_ops"]
READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ", "LD_", "OPENAI_LOG", "PYDANTIC_")
_asking = threading.Lock()


def start(arguments, *, env, **options):
    """Like `Popen`, in a new session. Forked, unless `env` asks for another kind of interpreter."""
    if "PYTEST_CURRENT_TEST" not in os.environ:  # a soak or chaos run measures what users get
        return start_afresh(arguments, env=env, **options)
    with _asking:
        kind = _Forked if _read_at_start(env) == _server().variables else subprocess.Popen
        return _start(kind, arguments, env=env, **options)


def start_afresh(arguments, **options):
    return _start(subprocess.Popen, arguments, **options)


def _start(kind, arguments, **options):
    command = [*SHIFTBOSS, *map(str, arguments)]
    return kind(command, stdin=subprocess.DEVNULL, start_new_session=True, **options)


def _read_at_start(env):
    return {k: v for k, v in env.items() if k.startswith(READ_AT_START) and k != "PYTHONPATH"}


class _Server:
    """Ends when its socket is closed, so also when the tests are killed."""

    def __init__(self):
        self.variables = _read_at_start(os.environ)
        self.socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("fork_server.py")],
                cwd="/",
                env=self.variables,
                stdin=theirs,
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
        atexit.register(self._stop)

    def _stop(self):
        self.socket.close()
        self._process.wait()


_server = cache(_Server)


class _Forked(subprocess.Popen):
    def _execute_child(self, args, _program, _before, _close, _keep, cwd, env, *rest):
        """`Popen` has opened the streams, and calls this to start the process."""
        ends = rest[3:9]  # the two ends of each of stdin, stdout and stderr
        self._line, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(_server().socket, [b"."], [theirs.fileno(), ends[0], ends[3], ends[5]])
        self._close_pipe_fds(*ends)
        order = {"arguments": args[len(SHIFTBOSS) :], "cwd": cwd, "env": env}
        self._line.sendall(json.dumps(order, default=os.fspath).encode() + b"\n")
        self._waiting = threading.Lock()
        self.pid = self._number()

    def poll(self):
        with self._waiting:
            if self.returncode is None and self._ended(0):
                self.returncode = self._number()
                self._line.close()
        return self.returncode

    def wait(self, timeout=None):
        if self.poll() is None and not self._ended(timeout):
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def _ended(self, seconds):
        watch = select.poll()
        watch.register(self._line, select.POLLIN)
        return watch.poll(None if seconds is None else max(seconds, 0) * 1000)

    def _number(self):
        number = self._line.recv(8, socket.MSG_WAITALL)
        assert number, "The fork server has failed."
        return int(number)
