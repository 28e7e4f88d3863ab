"""A real fleet on a scripted model, for the length of a `with` block."""

import logging
import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Self

import httpx2

from shiftboss.client import Client
from shiftboss.errors import Unavailable
from shiftboss.settings.loader import load_built_in
from shiftboss.settings.providers import HOSTS
from shiftboss.testing.model import ScriptedModel
from shiftboss.testing.script import Script
from shiftboss.testing.settings import load_without_secrets, write_scripted

log = logging.getLogger("shiftboss.testing")
START_SECONDS = 180  # the first start on a machine may have to fetch Redis
PYTHON = (sys.executable, "-P", "-m")
ADDRESS = re.compile(r"API is at (http://127\.0\.0\.1:\d+)")


class EmbeddedFleet:
    """Runs the teams of a settings file, or the built-in team, with no key and at no cost.

    Every model is played by `script`, as in ScriptedModel, and billed at its real price. The
    fleet has a Redis and a database of its own, which go when the `with` block ends.
    """

    client: Client
    model: ScriptedModel
    url: str

    def __init__(
        self, config: str | os.PathLike[str] | None = None, script: Script | None = None
    ) -> None:
        self._config = None if config is None else Path(config)
        self._script = script

    def __enter__(self) -> Self:
        settings = load_without_secrets(self._config) if self._config else load_built_in()
        with ExitStack() as stack:
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="shiftboss-")))
            self.model = stack.enter_context(ScriptedModel(self._script))
            config = write_scripted(settings, self.model.url, folder)
            self.url = stack.enter_context(_up(config, settings.folder))
            self.client = stack.enter_context(Client(self.url, api_key=""))
            log.warning("The fleet at %s uses a scripted model, so no money is spent.", self.url)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()


@contextmanager
def _up(config: Path, users_code: Path) -> Iterator[str]:
    """Yield the URL of a fleet that is ready. It stops even if we are killed."""
    up = (*PYTHON, "shiftboss_ops", "up", "--port", "0", "--config", config)
    keys = {host.key_variable for host in HOSTS.values()}
    env = {name: value for name, value in os.environ.items() if name not in keys}
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [env.get("PYTHONPATH"), str(users_code)]))
    process = subprocess.Popen(
        [*PYTHON, "shiftboss_ops.embedded.process_group", *up],
        env=env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    assert process.stdin
    lines: list[str] = []
    reader = threading.Thread(target=_read_log, args=(process.stdout, lines), daemon=True)
    reader.start()
    try:
        yield _wait_until_ready(reader, lines)
    finally:
        process.stdin.close()
        process.wait()
        reader.join()  # every role writes to this pipe, so it ends when the last has gone


def _read_log(stream: IO[bytes], lines: list[str]) -> None:
    with stream:
        for line in stream:
            lines.append(line.decode(errors="replace").rstrip())
            log.info("%s", lines[-1])


def _wait_until_ready(reader: threading.Thread, lines: list[str]) -> str:
    deadline = time.monotonic() + START_SECONDS
    with httpx2.Client(trust_env=False, timeout=1) as http:
        while reader.is_alive() and time.monotonic() < deadline:
            if address := ADDRESS.search("\n".join(lines)):
                with suppress(httpx2.TransportError):
                    if http.get(f"{address[1]}/readyz").is_success:
                        return address[1]
            reader.join(0.05)
    fault = f"was not ready after {START_SECONDS} s" if reader.is_alive() else "did not start"
    raise Unavailable("\n".join([f"The embedded fleet {fault}. Its log:", *lines[-100:]]))
