"""`shiftboss up`: the API, a supervisor and a worker under one parent."""

import logging
import time

from shiftboss.settings.schema import Settings
from shiftboss_ops.children import Role, Signals, children
from shiftboss_ops.startup import address_of, check_models, check_tools, listen, storage

log = logging.getLogger(__name__)


def up(settings: Settings, host: str, port: int) -> None:
    with listen(settings, host, port) as listener:
        check_models(
            settings, {model for team in settings.all_teams.values() for model in team.models}
        )
        check_tools(settings)
        api = Role("api", {"listener": listener.fileno(), "whole_fleet": True})
        with storage(settings, create=True) as settings:
            signals = Signals()
            roles = [Role("supervisor"), Role("worker"), api]
            with children(settings, roles, hurry=lambda: signals.count > 1) as running:
                log.info("The API is at %s. Ctrl-C stops the fleet.", address_of(listener))
                while not signals.count:
                    for child in running:
                        child.restart_if_dead()
                    time.sleep(0.05)
                log.info("Stopping.")
                listener.close()
