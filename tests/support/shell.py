"""Commands as a user types them, in a folder of their own that shows what they leave running."""

import fcntl
import json
import os
import pty
import struct
import subprocess
import termios
import threading
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support import forks
from tests.support.fleet import clean_environment

TERMINAL_SETTINGS = ("COLUMNS", "FORCE_COLOR", "NO_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE")


class Shell:
    """Use it in a `with` block, which ends whatever its commands left behind.

    Each command is a new interpreter, unless `forked`, which saves about a second: see forks.py.
    """

    def __init__(self, folder, *, forked=False):
        self._launch = forks.start if forked else forks.start_afresh
        self.folder = Path(folder).resolve()
        self.temporary = self.folder / "tmp"
        self.temporary.mkdir(parents=True)
        self.config = self.folder / "shiftboss.yaml"
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.running():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        for process in self._started:
            with process:
                process.kill()

    def configure(self, settings):
        self.config.write_text(json.dumps(settings, indent=1))

    def running(self):
        """Every process in this folder: a command's descendants stay in it, even when detached."""
        return [
            process
            for process in psutil.process_iter(["cwd"])
            if process.info["cwd"] and Path(process.info["cwd"]).is_relative_to(self.folder)
        ]

    def start(self, *arguments, env=None, output=subprocess.PIPE):
        inherited = {k: v for k, v in clean_environment().items() if k not in TERMINAL_SETTINGS}
        process = self._launch(
            arguments,
            cwd=self.folder,
            env=inherited | {"TMPDIR": str(self.temporary)} | (env or {}),
            stdout=output,
            stderr=output,
            text=True,
        )
        self._started.append(process)
        return process

    def finish(self, process):
        """Wait for a command, which must end with no traceback and take its processes along."""
        stdout, stderr = process.communicate(timeout=90)
        assert "Traceback" not in (stderr or ""), stderr
        assert self.running() == []
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def run(self, *arguments, env=None):
        return self.finish(self.start(*arguments, env=env))

    def start_on_terminal(self, *arguments):
        controller, terminal = pty.openpty()
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 50, 160, 0, 0))
        env = {"TERM": "xterm-256color", "COLUMNS": "160"}
        process = self.start(*arguments, env=env, output=terminal)
        os.close(terminal)
        return process, Screen(controller)


class Screen:
    """All that a command has written to its terminal."""

    def __init__(self, controller):
        self._chunks = []
        self._reader = threading.Thread(target=self._read, args=(controller,), daemon=True)
        self._reader.start()

    @property
    def text(self):
        return b"".join(self._chunks).decode(errors="replace")

    def final_text(self):
        self._reader.join(30)
        return self.text

    def _read(self, controller):
        with suppress(OSError):  # how Linux says that the other end is closed
            while chunk := os.read(controller, 65536):
                self._chunks.append(chunk)
        os.close(controller)
