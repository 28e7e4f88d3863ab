"""The child process of `isolation.run_apart`."""

import json
import os
import pkgutil
from contextlib import suppress

from shiftboss.lifeline import read_order
from shiftboss.logs import about_step, log_to_stderr
from shiftboss.runtime.interruptions import Superseded
from shiftboss.runtime.runner import perform
from shiftboss.runtime.services import Services
from shiftboss.runtime.work import Work
from shiftboss.settings.schema import Settings
from shiftboss.store.steps import Lease
from shiftboss.tracing.setup import start_tracing


def main() -> None:
    order = json.loads(read_order(when_parent_dies=lambda: os._exit(1)))
    services = Services(Settings.model_validate_json(order["settings"]))
    observability = services.settings.observability
    log_to_stderr("child", observability.log_level, observability.log_format)
    start_tracing(services.settings, "child")
    if work := Work.claim(services, Lease(**order["lease"])):
        with about_step(work.job.id, work.step.name), suppress(Superseded):
            perform(work, pkgutil.resolve_name(order["handler"]))
        services.broker.send(work.callbacks, now=work.now)


if __name__ == "__main__":
    main()
