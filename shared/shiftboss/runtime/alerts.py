"""Telling people that a cap is nearly or wholly used up, or that a subtask has escalated."""

import logging

from sqlalchemy import Connection

from shiftboss.core.caps import Cap, SharedCap
from shiftboss.runtime.services import Services
from shiftboss.store import events, outbox
from shiftboss.store.database import now
from shiftboss.store.transition import Transition, transition

log = logging.getLogger(__name__)


def warn(services: Services, cap: Cap, job_id: str, threshold: float) -> None:
    """Safe to repeat."""
    message = f"{threshold:.0%} of {cap} is spent."
    data = {"message": message, "scope": cap.scope}
    with services.db.transaction() as conn, transition(conn, job_id) as t:
        if not events.has_alike(conn, job_id, "budget_warning", data):
            t.event("budget_warning", **data)
        if services.settings.webhooks.alert_url:
            _post(conn, "budget.warning", cap, job_id, message)
    log.warning("Job %s: %s", job_id, message)


def alert_exhausted(services: Services, cap: Cap, job_id: str) -> None:
    if services.settings.webhooks.alert_url:
        with services.db.write() as conn:
            _post(conn, "budget.exhausted", cap, job_id, f"Too little is left of {cap}.")


def post_escalations(services: Services, t: Transition) -> None:
    settings = services.settings
    if settings.observability.alert_on_escalation and settings.webhooks.alert_url:
        for data in t.escalations:
            outbox.add(
                t.conn, type="job.escalated", data=data, now=t.now, url=None, job_id=t.job.id
            )


def log_escalations(services: Services, committed: Transition) -> None:
    for data in (
        committed.escalations if services.settings.observability.alert_on_escalation else ()
    ):
        facts = data["job_id"], data["subtask"], data["target"], data["reason"]["code"]
        log.warning("Job %s: subtask %s escalated to %s: %s.", *facts)


def _post(conn: Connection, type: str, cap: Cap, job_id: str, message: str) -> None:
    """Once for each cap, however many jobs and processes meet it."""
    data = {
        "scope": cap.scope,
        "message": message,
        "shared": isinstance(cap, SharedCap),
        "job_id": job_id,
    }
    once = f"{type} {cap.scope} {cap.limit}"
    outbox.add(conn, type=type, data=data, now=now(conn), url=None, job_id=job_id, once=once)
