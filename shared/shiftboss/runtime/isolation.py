"""Running a suspect step in a child process, so that its death takes nothing else down."""

import json
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from shiftboss.runtime.interruptions import Park
from shiftboss.runtime.services import Services
from shiftboss.store.steps import Lease

_children = threading.BoundedSemaphore(4)  # each is a whole interpreter


def run_apart(services: Services, handler: Callable[..., Any], lease: Lease) -> int:
    """The child's exit status. The parent keeps the lease alive meanwhile."""
    if services.draining.is_set() or not _children.acquire(blocking=False):
        raise Park
    order = {
        "settings": services.settings.to_json(),
        "handler": f"{handler.__module__}:{handler.__name__}",
        "lease": vars(lease),
    }
    command = [sys.executable, "-P", "-m", "shiftboss.runtime.isolated_child"]
    try:
        with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, process_group=0) as child:
            assert child.stdin
            with suppress(BrokenPipeError):
                child.stdin.write(json.dumps(order).encode() + b"\n")
            return child.wait()
    finally:
        _children.release()
