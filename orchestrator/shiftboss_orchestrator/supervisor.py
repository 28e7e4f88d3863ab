"""The supervisor role. It holds no state, so any number may run, and any may die."""

import time
from typing import NoReturn

from shiftboss.core.queues import SUPERVISOR_QUEUE
from shiftboss.core.states import StepKind
from shiftboss.runtime.node import Node
from shiftboss.runtime.services import Services
from shiftboss.settings.schema import Settings
from shiftboss.store import totals
from shiftboss_orchestrator.admission.admission import Admission
from shiftboss_orchestrator.consulting import consult
from shiftboss_orchestrator.duties import Duties
from shiftboss_orchestrator.planner import plan
from shiftboss_orchestrator.sweeper import Sweeper
from shiftboss_orchestrator.synthesis import synthesize
from shiftboss_orchestrator.validation import validate
from shiftboss_orchestrator.webhooks import WebhookSender

HANDLERS = {
    StepKind.PLAN: plan,
    StepKind.VALIDATE: validate,
    StepKind.CONSULT: consult,
    StepKind.SYNTHESIZE: synthesize,
}
TICK_SECONDS = 0.2
COUNTING_SECONDS = 5
ADMISSION_POLL_SECONDS = 0.5  # a wake-up normally comes first
SHORTEST_REST_SECONDS, LONGEST_REST_SECONDS = 0.05, 0.4  # of admission, while wake-ups gather


def serve(settings: Settings, *, only: str | None = None) -> NoReturn:
    """With `only`, admit and recover that one job, and leave the backlog alone."""
    services = Services(settings)
    admission, sweeper = Admission(services, only=only), Sweeper(services, only=only)

    def admit() -> None:
        began = time.monotonic()
        if not admission.admit():
            rest = 8 * (time.monotonic() - began)  # a turn is slow when the process is busy
            time.sleep(min(max(rest, SHORTEST_REST_SECONDS), LONGEST_REST_SECONDS))
            services.broker.wait_for_wake(ADMISSION_POLL_SECONDS)

    def counting() -> None:
        totals.catch_up(services.db)

    node = Node(services, "supervisor", [SUPERVISOR_QUEUE], HANDLERS)
    duties = Duties(until=services.draining)
    duties.repeat(sweeper.tick, rest=TICK_SECONDS)
    duties.repeat(sweeper.sweep, rest=min(services.lease_seconds / 4, 2))
    duties.repeat(admit, rest=0)
    duties.repeat(counting, rest=COUNTING_SECONDS)
    duties.repeat(
        WebhookSender(services.db, settings.webhooks, only).deliver_due, rest=TICK_SECONDS
    )
    node.serve()
