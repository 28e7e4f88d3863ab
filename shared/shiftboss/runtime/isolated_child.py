"""The child process of `isolation.run_apart`."""

import json
import os
import pkgutil
from contextlib import suppress

from shiftboss.lifeline import read_order
from shiftboss.logs import log_to_stderr
from shiftboss.runtime.interruptions import Superseded
from shiftboss.runtime.runner import perform
from shiftboss.runtime.services import Services
from shiftboss.runtime.work import Work
from shiftboss.settings.schema import Settings
from shiftboss.store.steps import Lease


def main() -> None:
    order = json.loads(read_order(when_parent_dies=lambda: os._exit(1)))
    services = Services(Settings.model_validate_json(order["settings"]))
    log_to_stderr("child", services.settings.observability.log_level)
    if work := Work.claim(services, Lease(**order["lease"])):
        with suppress(Superseded):
            perform(work, pkgutil.resolve_name(order["handler"]))
        services.broker.send(work.callbacks, now=work.now)


if __name__ == "__main__":
    main()
