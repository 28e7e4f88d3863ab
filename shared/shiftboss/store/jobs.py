"""Jobs' rows: taking them in, and finding those that need attention."""

import secrets
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, func, insert, select, true

from shiftboss.core.money import Cost, to_micro
from shiftboss.core.states import JobStatus, StepState
from shiftboss.errors import Conflict, NotFound
from shiftboss.inputs import JobRequest
from shiftboss.settings.team import JobBudget
from shiftboss.store.database import now, upsert
from shiftboss.store.tables import events, jobs, steps

DEFAULT = "default"  # the tenant and the team of a job that names none
PRIORITIES = {"high": 0, "normal": 1, "low": 2}


@dataclass(frozen=True)
class JobRow:
    """A job without its texts."""

    id: str
    tenant: str
    team: str
    batch: str | None
    priority: int
    status: JobStatus
    budget: Mapping[str, Any]
    config_version: str | None  # set when it starts
    round: int
    carried: Mapping[str, Sequence[int]]
    last_event: int
    deadline_at: float | None

    def cap(self, team: JobBudget) -> Cost:
        usd = self.budget.get("max_cost_usd", team.max_cost_usd)
        return Cost(to_micro(usd), self.budget.get("max_total_tokens", team.max_total_tokens))


JOB_COLUMNS = [jobs.c[field.name] for field in fields(JobRow)]


def job_from(row: Row[*tuple[Any, ...]]) -> JobRow:
    """From a row that begins with JOB_COLUMNS."""
    return JobRow(*row[: len(JOB_COLUMNS)])


def no_such_job(id: str) -> NotFound:
    return NotFound(f"There is no job {id!r}. `shiftboss jobs` lists those that exist.")


def new_id() -> str:
    """Begins with the time, so that new rows land at the end of each index."""
    return f"{time.time_ns() // 1_000_000:011x}{secrets.token_hex(7)}"


def add_job(conn: Connection, request: JobRequest) -> tuple[str, bool]:
    """The job's id, and whether it is new rather than found by its idempotency key."""
    id, at = new_id(), now(conn)
    written = request.model_dump(mode="json", exclude_defaults=True)
    row = {
        "id": id,
        "tenant": DEFAULT,
        "team": request.team or DEFAULT,
        "idempotency_key": request.idempotency_key,
        "priority": PRIORITIES[request.priority],
        "request": written,
        "budget": written.get("budget", {}),
        "status": JobStatus.QUEUED,
        "round": 0,
        "carried": {},
        "last_event": 1,
        "created_at": at,
        "deadline_at": request.deadline_seconds and at + request.deadline_seconds,
    }
    add = upsert(conn, jobs).on_conflict_do_nothing().returning(jobs.c.id)
    if conn.execute(add, row).first():
        queued = {"job_id": id, "seq": 1, "at": at, "type": "status", "data": {"status": "queued"}}
        conn.execute(insert(events), queued)
        return id, True
    same_key = (jobs.c.tenant == DEFAULT) & (jobs.c.idempotency_key == request.idempotency_key)
    first = conn.execute(select(jobs.c.id, jobs.c.request).where(same_key)).one()
    if first.request != written:
        raise Conflict(
            f"The idempotency key {request.idempotency_key!r} belongs to job {first.id}, "
            "whose request was different. Use a new key for a new request."
        )
    return first.id, False


def among(only: str | None, id: ColumnElement[str] = jobs.c.id) -> ColumnElement[bool]:
    """A fleet that was started for one task looks after that job only."""
    return id == only if only else true()


def next_in_line(conn: Connection, count: int, *, only: str | None) -> list[JobRow]:
    """A resumed job waits until the steps that were running when it ended have come to rest."""
    astir = select(steps.c.name).where(
        steps.c.job_id == jobs.c.id, steps.c.state != StepState.STOPPED
    )
    line = (
        select(*JOB_COLUMNS)
        .where(jobs.c.status == JobStatus.QUEUED, jobs.c.tenant == DEFAULT, among(only))
        .where((jobs.c.round == 0) | ~astir.exists())
        .order_by(jobs.c.priority, jobs.c.number)
    )
    return [job_from(row) for row in conn.execute(line.limit(count))]


def running_jobs(conn: Connection) -> list[JobRow]:
    running = select(*JOB_COLUMNS).where(jobs.c.status == JobStatus.RUNNING)
    return [job_from(row) for row in conn.execute(running)]


def recently_finished(conn: Connection, count: int) -> Sequence[str]:
    """Jobs that ran their course, and so show what a job costs."""
    recent = (
        select(jobs.c.id)
        .where(jobs.c.finished_at.is_not(None))
        .where(jobs.c.status.in_([JobStatus.SUCCEEDED, JobStatus.PARTIAL]))
        .order_by(jobs.c.finished_at.desc())
    )
    return conn.scalars(recent.limit(count)).all()


def overdue(conn: Connection, *, only: str | None) -> Sequence[str]:
    late = select(jobs.c.id).where(jobs.c.deadline_at < now(conn), among(only))
    return conn.scalars(late.limit(500)).all()


def count_jobs(conn: Connection, status: JobStatus) -> int:
    return conn.execute(select(func.count()).where(jobs.c.status == status)).scalar_one()


def read_jobs(conn: Connection, ids: Collection[str]) -> list[JobRow]:
    return [job_from(row) for row in conn.execute(select(*JOB_COLUMNS).where(jobs.c.id.in_(ids)))]


def request_of(conn: Connection, id: str) -> dict[str, Any]:
    return dict(conn.execute(select(jobs.c.request).where(jobs.c.id == id)).scalar_one())
