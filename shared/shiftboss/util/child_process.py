"""A child's standard input: it brings the settings, and closes when the parent dies."""

import os
import sys
import threading
from collections.abc import Callable


def read_from_parent(*, when_parent_dies: Callable[[], object]) -> str:
    """Read the parent's one line. A pipe keeps its keys out of `ps` and off the disk."""
    order = sys.stdin.readline()
    if not order.endswith("\n"):
        raise SystemExit(1)

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        when_parent_dies()

    threading.Thread(target=watch, name="parent-watch", daemon=True).start()
    return order
