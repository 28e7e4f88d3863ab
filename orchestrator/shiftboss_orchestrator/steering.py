"""Cancelling and resuming jobs, one at a time or by filter. It needs only SQL."""

from collections.abc import Callable, Collection
from functools import partial

from sqlalchemy import Connection, select

from shiftboss.core.states import UNFINISHED, JobStatus
from shiftboss.errors import Conflict
from shiftboss.inputs import JobFilter, RequestBudget
from shiftboss.store.database import Database, in_parts
from shiftboss.store.ending import end_job
from shiftboss.store.tables import jobs
from shiftboss.store.transition import Transition, transition, transitions
from shiftboss.store.views import matching

RESUMABLE = (JobStatus.PARTIAL, JobStatus.FAILED, JobStatus.CANCELLED)


def cancel(conn: Connection, job_id: str) -> None:
    """No call starts after this commits. Cancelling a job that is over changes nothing."""
    with transition(conn, job_id) as t:
        if not t.job.status.final:
            _cancel(t)


def resume(conn: Connection, job_id: str, budget: RequestBudget | None) -> None:
    """Put a job back in line. Admission starts it again, under the settings of that moment."""
    with transition(conn, job_id) as t:
        if t.job.status in RESUMABLE:
            _resume(budget, t)
        elif t.job.status == JobStatus.SUCCEEDED:
            raise Conflict(f"Job {job_id} has succeeded, so there is nothing to resume.")
        elif new_caps(t, budget) != t.job.budget:  # otherwise it is the same resume again
            raise Conflict(
                f"Job {job_id} is still {t.job.status}. To change its budget, cancel it, "
                "then resume it. For a shared cap, use `shiftboss budget set`."
            )


def cancel_matching(db: Database, wanted: JobFilter) -> int:
    return _change_all(db, _find(db, wanted, UNFINISHED), UNFINISHED, _cancel)


def resume_matching(
    db: Database,
    wanted: JobFilter,
    budget: RequestBudget | None,
    check_teams: Callable[[Collection[str]], None],
) -> int:
    """If `check_teams` refuses the jobs' teams, none is resumed."""
    found = _find(db, wanted, RESUMABLE)
    check_teams(set(found.values()))
    return _change_all(db, found, RESUMABLE, partial(_resume, budget))


def _find(db: Database, wanted: JobFilter, statuses: Collection[JobStatus]) -> dict[int, str]:
    """The jobs that match now: each one's team, by its number."""
    query = select(jobs.c.number, jobs.c.team).where(*matching(wanted), jobs.c.status.in_(statuses))
    with db.read() as conn:
        return dict(conn.execute(query).all())


def _change_all(
    db: Database,
    numbers: Collection[int],
    statuses: Collection[JobStatus],
    change: Callable[[Transition], None],
) -> int:
    """Those that still have one of the statuses, oldest first, in short transactions."""
    count = 0
    for part in in_parts(sorted(numbers)):
        with db.transaction() as conn, transitions(conn, jobs.c.number.in_(part)) as changes:
            for t in changes:
                if t.job.status in statuses:
                    change(t)
                    count += 1
    return count


def _cancel(t: Transition) -> None:
    end_job(t, cancelled=True)


def _resume(budget: RequestBudget | None, t: Transition) -> None:
    t.set_status(
        JobStatus.QUEUED,
        round=t.job.round + 1,
        budget=new_caps(t, budget),
        answer=None,
        output=None,
        finished_at=None,
        deadline_at=t.job.deadline_seconds and t.now + t.job.deadline_seconds,
    )


def new_caps(t: Transition, budget: RequestBudget | None) -> dict[str, float]:
    return {**t.job.budget, **(budget.model_dump(exclude_none=True) if budget else {})}
