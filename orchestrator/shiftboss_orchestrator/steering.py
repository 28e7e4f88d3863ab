"""What users do to jobs: submit, cancel and resume. All of it needs only SQL."""

from dataclasses import replace

from sqlalchemy import Connection

from shiftboss.core.answer import conclude
from shiftboss.core.plan import UnsoundPlan, check_plan
from shiftboss.core.states import JobStatus
from shiftboss.errors import Conflict, InvalidRequest
from shiftboss.inputs import JobRequest, RequestBudget
from shiftboss.settings.team import Team
from shiftboss.store import jobs
from shiftboss.store.progress import close
from shiftboss.store.subtasks import read_subtasks
from shiftboss.store.transition import transition


def check_request(request: JobRequest, team: Team) -> None:
    """What the request's own shape cannot tell."""
    if request.team not in (None, jobs.DEFAULT):
        raise InvalidRequest(f"team: there is no team {request.team!r}. Leave it out.")
    if request.plan is not None:
        try:
            check_plan(request.plan, team)
        except UnsoundPlan as error:
            raise InvalidRequest(f"plan: {error}") from None


def cancel(conn: Connection, job_id: str) -> None:
    """No call starts after this commits. Cancelling a job that is over changes nothing."""
    with transition(conn, job_id) as t:
        if not t.job.status.final:
            ending = conclude(read_subtasks(conn, job_id))
            close(t, replace(ending, status=JobStatus.CANCELLED, reason=None))


def resume(conn: Connection, job_id: str, budget: RequestBudget | None) -> None:
    """Put a job back in line. Admission starts it again, under the settings of that moment."""
    with transition(conn, job_id) as t:
        if t.job.status == JobStatus.SUCCEEDED:
            raise Conflict(f"Job {job_id} has succeeded, so there is nothing to resume.")
        caps = {**t.job.budget, **(budget.model_dump(exclude_none=True) if budget else {})}
        if not t.job.status.final:
            if caps == t.job.budget:
                return  # the same resume again
            raise Conflict(
                f"Job {job_id} is still {t.job.status}. To change its budget, cancel it, "
                "then resume it. For a shared cap, use `shiftboss budget set`."
            )
        seconds = jobs.request_of(conn, job_id).get("deadline_seconds")
        t.set_status(
            JobStatus.QUEUED,
            round=t.job.round + 1,
            budget=caps,
            answer=None,
            finished_at=None,
            deadline_at=seconds and t.now + seconds,
        )
