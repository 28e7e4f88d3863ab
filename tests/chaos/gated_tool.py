"""The run's tool, which can be kept waiting until a fault lands.

A copy stands beside the fleet's settings, as a user's own would.
"""

import time
from pathlib import Path

from shiftboss import ToolContext

LONGEST_SHUT = 10  # seconds; well within the tool's timeout


def append(line: str, context: ToolContext) -> str:
    """Add a line to the job's file."""
    folder, waits_first = Path(__file__).parent, int(context.key, 16) % 2
    if waits_first:
        _pass_gate(folder)
    with (folder / f"{context.job_id}.txt").open("a") as file:
        file.write(f"{line}\n")
    if not waits_first:
        _pass_gate(folder)
    return "Written."


def _pass_gate(folder):
    while _is_shut(folder):
        (folder / "held").touch()
        time.sleep(0.05)


def _is_shut(folder):
    try:
        return time.time() - (folder / "shut").stat().st_mtime < LONGEST_SHUT
    except FileNotFoundError:
        return False


class ToolGate:
    """Keeps calls open, half before their effect and half after it, until it is released."""

    def __init__(self, folder):
        self._shut, self._held = folder / "shut", folder / "held"

    def __enter__(self):
        self._held.unlink(missing_ok=True)
        self._shut.touch()
        return self

    def __exit__(self, *_):
        self.release()

    def held(self):
        return self._held.exists()

    def release(self):
        self._shut.unlink(missing_ok=True)
