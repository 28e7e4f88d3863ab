"""Starting processes, ending them, and reading what they have used."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

MB = 2**20
FOREIGN = ("OPENAI_", "SHIFTBOSS_", "OTEL_", "LANGSMITH_", "LANGCHAIN_", "DBOS")


class BenchError(Exception):
    """A run went wrong, so its figures would mean nothing."""


def environment() -> dict[str, str]:
    """Without the developer's own keys and addresses."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN)}
    return kept | {"no_proxy": "127.0.0.1"}


@contextmanager
def running(
    command: Sequence[str | Path], log: Path, **options: Any
) -> Iterator[subprocess.Popen[str]]:
    """Start a command. It is killed at the end of the block, with whatever it started."""
    with log.open("a") as file:
        usual: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
        process = subprocess.Popen(command, env=environment(), text=True, **usual | options)
    with process:
        try:
            yield process
        finally:
            for member in _family(process.pid) if process.poll() is None else ():
                with suppress(psutil.NoSuchProcess):
                    member.kill()


def failure(what: str, log: Path) -> BenchError:
    return BenchError(f"{what} The log ends:\n{log.read_text()[-4000:]}")


def cpu_seconds(pid: int) -> float:
    """Of a process and its descendants, including those that have ended."""
    total = 0.0
    for member in _family(pid):
        with suppress(psutil.NoSuchProcess):
            used = member.cpu_times()
            total += used.user + used.system + used.children_user + used.children_system
    return total


def resident_mb(pid: int) -> float:
    return float(psutil.Process(pid).memory_info().rss / MB)


def _family(pid: int) -> list[psutil.Process]:
    parent = psutil.Process(pid)
    return [parent, *parent.children(recursive=True)]
