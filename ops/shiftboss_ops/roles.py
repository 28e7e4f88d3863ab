"""The body of each role's process, whether a user or a parent started it."""

import json
import os
import signal
import socket
import sys
import time
from typing import Any

from shiftboss.settings.schema import Settings
from shiftboss.telemetry.setup import start_tracing
from shiftboss.util.child_process import read_from_parent
from shiftboss.util.logs import log_to_stderr
from shiftboss.util.names import SUPERVISOR_QUEUE, agent_queue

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
    from shiftboss_ops import celery_worker

    agents = options.pop("agents", None) or settings.agent_names
    queues = [SUPERVISOR_QUEUE] if role == "supervisor" else [agent_queue(x) for x in agents]
    celery_worker.serve(settings, queues, **options)


def _follow_parent() -> None:
    """Drain briefly, then give up the running calls, then go whatever happens."""
    for _ in range(2):
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(ORPHAN_GRACE_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    order = json.loads(read_from_parent(when_parent_dies=_follow_parent))
    serve(sys.argv[1], Settings.model_validate_json(order["settings"]), **order["options"])
