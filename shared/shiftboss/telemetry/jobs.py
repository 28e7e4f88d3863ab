"""A job's end, in the log and as its root span. Whichever process ends the job reports it."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, select

from shiftboss.engine.changes import Changes
from shiftboss.states import JobStatus
from shiftboss.store import spending
from shiftboss.store.database import Database, DatabaseDown, in_parts
from shiftboss.store.tables import events, jobs
from shiftboss.telemetry.spans import Span, excerpt, root_id, sink
from shiftboss.util.money import Cost, to_usd

log = logging.getLogger(__name__)
FACTS = ("id", "tenant", "team", "batch", "status", "reason_code", "round", "config_version")
TIMES = ("created_at", "finished_at")
TEXTS = ("request", "answer")


def report_endings(db: Database, committed: Iterable[Changes]) -> None:
    """The log gets no reason's message, which may quote the task."""
    ended = [changes for changes in committed if changes.ended]
    for changes in ended:
        job, code = changes.row, changes.job_values["reason_code"] or "no reason"
        if job.status in (JobStatus.FAILED, JobStatus.PARTIAL):
            batch = f" in batch {job.batch!r}" if job.batch else ""
            log.warning(
                "Job %s of tenant %s%s ended %s: %s.", job.id, job.tenant, batch, job.status, code
            )
    if ended and sink.is_open:
        with suppress(DatabaseDown), db.snapshot() as conn:
            _trace(conn, [changes.row.id for changes in ended])


def _trace(conn: Connection, ids: Collection[str]) -> None:
    names = (*FACTS, *TIMES, *(TEXTS if sink.wants_text else ()))
    for part in in_parts(ids):
        still_over = jobs.c.id.in_(part), jobs.c.finished_at.is_not(None)
        rows = conn.execute(select(*(jobs.c[n] for n in names)).where(*still_over)).all()
        resumed_at = _last_resumes(conn, [row.id for row in rows if row.round])
        costs: defaultdict[str, Cost] = defaultdict(Cost)
        for each in spending.by_job(conn, part):
            costs[each.owner] += spending.charged([each])
        for row in rows:
            sink.send(_span(row, costs[row.id], resumed_at.get(row.id)))


def _last_resumes(conn: Connection, ids: list[str]) -> dict[str, float]:
    """A job goes back in line only when it is resumed."""
    if not ids:
        return {}
    changes = select(events.c.job_id, events.c.at, events.c.data).order_by(events.c.seq)
    rows = conn.execute(changes.where(events.c.job_id.in_(ids), events.c.type == "status"))
    begun, resumed_at = set(), {}
    for id, at, data in rows:
        if data["status"] != JobStatus.QUEUED:
            begun.add(id)
        elif id in begun:
            resumed_at[id] = at
    return resumed_at


def _span(job: Any, cost: Cost, resumed_at: float | None) -> Span:
    """A span is sent only once, so each ending after the first is a child of the root."""
    reason = job.reason_code and str(job.reason_code)
    attributes = {
        "shiftboss.tenant": job.tenant,
        "shiftboss.team": job.team,
        "shiftboss.batch": job.batch,
        "shiftboss.config_version": job.config_version,
        "shiftboss.job.status": str(job.status),
        "shiftboss.job.reason": reason,
        "shiftboss.job.cost_usd": to_usd(cost.micro_usd),
        "shiftboss.job.tokens": cost.tokens,
    }
    if resumed_at is None:
        span = Span("job", "job", job.id, None, attributes, root_id(job.id), job.created_at)
    else:
        span = Span("job", "resumed job", job.id, root_id(job.id), attributes, start=resumed_at)
    span.end, span.error = job.finished_at, reason
    if sink.wants_text:
        span.input = attributes["shiftboss.job.task"] = excerpt(job.request["task"])
        span.output = attributes["shiftboss.job.answer"] = excerpt(job.answer or "")
    return span
