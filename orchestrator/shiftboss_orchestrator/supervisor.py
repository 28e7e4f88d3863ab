"""The supervisor role. It holds no state, so any number may run, and any may die."""

import logging
import threading
import time
from collections.abc import Callable
from typing import NoReturn

from redis import RedisError

from shiftboss.core.queues import SUPERVISOR_QUEUE
from shiftboss.core.states import StepKind
from shiftboss.runtime.node import Node
from shiftboss.runtime.services import Services
from shiftboss.settings.schema import Settings
from shiftboss.store.database import DatabaseDown
from shiftboss_orchestrator.admission.admission import Admission
from shiftboss_orchestrator.planner import plan
from shiftboss_orchestrator.sweeper import Sweeper
from shiftboss_orchestrator.synthesis import synthesize
from shiftboss_orchestrator.validation import validate
from shiftboss_orchestrator.webhooks.courier import Courier

log = logging.getLogger(__name__)

HANDLERS = {StepKind.PLAN: plan, StepKind.VALIDATE: validate, StepKind.SYNTHESIZE: synthesize}
TICK_SECONDS = 0.2
ADMISSION_POLL_SECONDS = 0.5  # a wake-up normally comes first
ADMISSION_REST_SECONDS = 0.05  # lets wake-ups gather when the fleet is busy


def serve(settings: Settings, *, only: str | None = None) -> NoReturn:
    """With `only`, admit and recover that one job, and leave the backlog alone."""
    services = Services(settings)
    admission, sweeper = Admission(services, only=only), Sweeper(services, only=only)

    def admit() -> None:
        if not admission.admit():
            time.sleep(ADMISSION_REST_SECONDS)
            services.broker.wait_for_wake(ADMISSION_POLL_SECONDS)

    node = Node(services, "supervisor", [SUPERVISOR_QUEUE], HANDLERS)
    _keep_doing(services, sweeper.tick, rest=TICK_SECONDS, report=True)
    _keep_doing(services, sweeper.sweep, rest=min(services.lease_seconds / 4, 2))
    _keep_doing(services, admit, rest=0)
    _keep_doing(
        services, Courier(services.db, settings.webhooks, only).deliver_due, rest=TICK_SECONDS
    )
    node.serve()


def _keep_doing(
    services: Services, duty: Callable[[], None], *, rest: float, report: bool = False
) -> None:
    """Repeat a duty on a thread of its own, through any outage, until the process drains."""

    def loop() -> None:
        pause, troubled = 0.0, False
        while not services.draining.wait(pause):
            pause = max(rest, TICK_SECONDS)
            try:
                duty()
            except (DatabaseDown, RedisError) as error:
                if report and not troubled:
                    subject = "Redis cannot be used: " if isinstance(error, RedisError) else ""
                    log.warning("%s%s Work waits until it is back.", subject, error)
                troubled = True
            except Exception:
                log.exception("The supervisor's %s failed, and will be tried again.", duty.__name__)
                pause = max(rest, 2)
            else:
                if report and troubled:
                    log.info("The database and Redis answer again.")
                pause, troubled = rest, False

    threading.Thread(target=loop, name=duty.__name__, daemon=True).start()
