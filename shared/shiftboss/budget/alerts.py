"""Telling people that a cap is nearly or wholly used up, or that a subtask has escalated."""

import logging

from sqlalchemy import Connection

from shiftboss.budget.caps import Cap, SharedCap
from shiftboss.engine.changes import Changes
from shiftboss.engine.outcomes import BudgetWarning
from shiftboss.settings.schema import Settings
from shiftboss.store import outbox, transitions, views
from shiftboss.store.database import Database, now

log = logging.getLogger(__name__)


def warn(db: Database, settings: Settings, cap: Cap, job_id: str, threshold: float) -> None:
    """Safe to repeat."""
    warning = BudgetWarning(cap.scope, f"{threshold:.0%} of {cap} is spent.")
    with db.transaction() as conn:
        job = transitions.lock_job(conn, job_id)
        if not views.has_event(conn, job_id, "budget_warning", vars(warning)):
            transitions.apply(conn, [(job, warning)])
        if settings.webhooks.alert_url:
            _post(conn, "budget.warning", cap, job_id, warning.message)
    log.warning("Job %s: %s", job_id, warning.message)


def alert_exhausted(db: Database, settings: Settings, cap: Cap, job_id: str) -> None:
    if settings.webhooks.alert_url:
        with db.write() as conn:
            _post(conn, "budget.exhausted", cap, job_id, f"Too little is left of {cap}.")


def log_escalations(settings: Settings, changes: Changes) -> None:
    for event in changes.events if settings.observability.alert_on_escalation else ():
        if event.type == "escalated":
            facts = event.subtask_id, event.data["target"], event.data["reason"]["code"]
            log.warning("Job %s: subtask %s escalated to %s: %s.", changes.row.id, *facts)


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
