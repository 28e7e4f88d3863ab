"""Resizing the running workers of one queue."""

import time

from shiftboss.celery import BROKER_ERRORS, SET_SLOTS, Broker
from shiftboss.core.queues import SUPERVISOR_QUEUE, agent_queue
from shiftboss.documents import Scaled, ScaledWorker
from shiftboss.errors import Unavailable
from shiftboss.inputs import NewSlots
from shiftboss.settings.schema import Settings
from shiftboss.settings.team import SUPERVISOR
from shiftboss.store import fleet
from shiftboss.store.database import Database
from shiftboss_orchestrator.operating import check_names

PATIENCE_SECONDS = 8
REPEAT_SECONDS = 1  # a command is not queued, so a worker that is reconnecting misses it
POLL_SECONDS = 0.05


def scale(db: Database, broker: Broker, settings: Settings, order: NewSlots) -> Scaled:
    """A worker confirms by changing its own row, which is what admission goes by."""
    check_names(settings, agent=order.agent)
    queue = SUPERVISOR_QUEUE if order.agent == SUPERVISOR else agent_queue(order.agent)
    before = after = _serving(db, queue)
    deadline, tell_at = time.monotonic() + PATIENCE_SECONDS, 0.0
    while time.monotonic() < deadline and (
        pending := [name for name in before if name in after and after[name].slots != order.slots]
    ):
        if time.monotonic() > tell_at:
            _tell(broker, pending, order.slots)
            tell_at = time.monotonic() + REPEAT_SECONDS
        time.sleep(POLL_SECONDS)
        after = _serving(db, queue)
    workers = [
        ScaledWorker(name=name, queues=list(now.queues), slots_before=was.slots, slots=now.slots)
        for name, was in before.items()
        if (now := after.get(name))
    ]
    return Scaled(queue=queue, workers=workers)


def _serving(db: Database, queue: str) -> dict[str, fleet.Process]:
    with db.read() as conn:
        return {each.name: each for each in fleet.live_processes(conn) if queue in each.queues}


def _tell(broker: Broker, names: list[str], slots: int) -> None:
    try:
        broker.command(SET_SLOTS, to=names, slots=slots)
    except BROKER_ERRORS:
        raise Unavailable(
            "The workers cannot be told, because Redis cannot be used. `shiftboss status` says "
            "why. Try again when it is back."
        ) from None
