"""Jobs' rows, and finding those that need attention."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, exists, func, select, true

from shiftboss.core.lanes import Lane
from shiftboss.core.money import Cost, to_micro
from shiftboss.core.states import JobStatus, StepState
from shiftboss.errors import NotFound
from shiftboss.settings.team import JobBudget
from shiftboss.store.database import Now
from shiftboss.store.prepared import Prepared
from shiftboss.store.tables import jobs, steps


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
    merged_from: str | None
    last_event: int
    deadline_seconds: float | None
    deadline_at: float | None
    webhook_url: str | None
    typed: bool
    fixed: bool
    pending_approvals: int
    artifacts: Sequence[str] | None

    @property
    def lane(self) -> Lane:
        return Lane(self.tenant, self.priority, self.team, self.batch)

    def cap(self, team: JobBudget) -> Cost:
        usd = self.budget.get("max_cost_usd", team.max_cost_usd)
        return Cost(to_micro(usd), self.budget.get("max_total_tokens", team.max_total_tokens))


JOB_COLUMNS = [jobs.c[field.name] for field in fields(JobRow)]
RUNNING = Prepared(select(*JOB_COLUMNS).where(jobs.c.status == JobStatus.RUNNING))
# No step of the job runs or is about to. Some still may, for a while after it has ended.
AT_REST = ~exists().where(steps.c.job_id == jobs.c.id, steps.c.state != StepState.STOPPED)


def job_from(row: Row[*tuple[Any, ...]]) -> JobRow:
    """From a row that begins with JOB_COLUMNS."""
    return JobRow(*row[: len(JOB_COLUMNS)])


def no_such_job(id: str) -> NotFound:
    return NotFound(f"There is no job {id!r}. `shiftboss jobs` lists those that exist.")


def among(only: str | None, id: ColumnElement[str] = jobs.c.id) -> ColumnElement[bool]:
    """A fleet that was started for one task looks after that job only."""
    return id == only if only else true()


def of_tenant(tenant: str) -> ColumnElement[bool]:
    """For a query that has a better index, which stale statistics could hide from the planner."""
    return jobs.c.tenant.concat("") == tenant


def running_jobs(conn: Connection) -> list[JobRow]:
    return [job_from(row) for row in RUNNING.send(conn).rows]


def overdue(conn: Connection, *, only: str | None) -> Sequence[str]:
    return [row.id for row in _overdue(only).send(conn).rows]


@cache
def _overdue(only: str | None) -> Prepared:
    """As a subquery the clock is read once, so PostgreSQL can bound its index scan by it."""
    late = jobs.c.deadline_at < select(Now()).scalar_subquery()
    return Prepared(select(jobs.c.id).where(late, among(only)).limit(500))


def count_jobs(conn: Connection, status: JobStatus) -> int:
    return conn.execute(select(func.count()).where(jobs.c.status == status)).scalar_one()


def read_jobs(conn: Connection, ids: Collection[str]) -> list[JobRow]:
    return [job_from(row) for row in conn.execute(select(*JOB_COLUMNS).where(jobs.c.id.in_(ids)))]


def merged_of(conn: Connection, id: str) -> str | None:
    merged: str | None = conn.scalar(select(jobs.c.merged).where(jobs.c.id == id))
    return merged


def output_schema_of(conn: Connection, id: str) -> dict[str, Any]:
    request = conn.execute(select(jobs.c.request).where(jobs.c.id == id)).scalar_one()
    return dict(request["output_schema"])
