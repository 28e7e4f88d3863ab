"""The body of each role's process, whether a user or a parent started it."""

import json
import os
import signal
import socket
import sys
import time
from typing import Any

from shiftboss.lifeline import read_order
from shiftboss.logs import log_to_stderr
from shiftboss.settings.schema import Settings
from shiftboss.tracing.process import start_tracing

ORPHAN_GRACE_SECONDS = 2


def serve(role: str, settings: Settings, **options: Any) -> None:
    log_to_stderr(role, settings.observability.log_level, settings.observability.log_format)
    start_tracing(settings, role)
    if role == "api":
        from shiftboss_orchestrator.api import app

        app.serve(settings, socket.socket(fileno=options.pop("listener")), **options)
        return
    if role == "flower":
        from shiftboss_ops import flower

        flower.serve(settings, socket.socket(fileno=options["listener"]), options["login"])
        return
    if role == "supervisor":
        from shiftboss_orchestrator import supervisor

        supervisor.serve(settings, **options)
    else:
        from shiftboss_workers import worker

        worker.serve(settings, **options)


def _follow_parent() -> None:
    """Drain briefly, then give up the running calls, then go whatever happens."""
    for _ in range(2):
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(ORPHAN_GRACE_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    order = json.loads(read_order(when_parent_dies=_follow_parent))
    serve(sys.argv[1], Settings.model_validate_json(order["settings"]), **order["options"])
