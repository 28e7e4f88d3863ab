"""Routes for single jobs."""

from typing import Annotated

from fastapi import APIRouter, Header, Query, Response
from fastapi.concurrency import run_in_threadpool

from shiftboss.core.states import JobStatus
from shiftboss.core.targets import DEFAULT
from shiftboss.crash_points import reach
from shiftboss.documents import Job, JobPage, Trace
from shiftboss.errors import InvalidRequest
from shiftboss.inputs import IdempotencyKey, JobQuery, Resumption
from shiftboss.store import artifacts, jobs, views
from shiftboss_orchestrator import steering, submitting
from shiftboss_orchestrator.api.access import Calling, JobId
from shiftboss_orchestrator.api.desk import AtDesk, Desk
from shiftboss_orchestrator.api.submissions import SubmittedJob

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])
LONGEST_WAIT_SECONDS = 60
MOVING = (JobStatus.QUEUED, JobStatus.RUNNING)
# A file may come from any tool, so a browser must not run it as one of our pages.
INERT = {"Content-Security-Policy": "sandbox", "X-Content-Type-Options": "nosniff"}


def _read(desk: Desk, id: str) -> Job:
    with desk.db.snapshot() as conn:
        return views.read_job(conn, id)


@router.post("", status_code=202, responses={200: {"model": Job, "description": "A known key"}})
def submit(
    desk: AtDesk,
    caller: Calling,
    request: SubmittedJob,
    response: Response,
    idempotency_key: Annotated[IdempotencyKey | None, Header()] = None,
) -> Job:
    """Submit a job. The reply comes once the job is committed."""
    if idempotency_key:
        if request.idempotency_key not in (None, idempotency_key):
            raise InvalidRequest(
                "The header and the body give different idempotency keys. Give one."
            )
        request.idempotency_key = idempotency_key
    caller.check_teams([request.team or DEFAULT], "Name another team")
    taken = submitting.submit(desk.db, desk.settings, request, caller.acting_for(request.tenant))
    reach("after_submit_before_wake")
    job = _read(desk, taken.id)
    desk.wake_admission()
    response.status_code = 202 if taken.is_new else 200
    return job


@router.get("")
def list_jobs(desk: AtDesk, caller: Calling, query: Annotated[JobQuery, Query()]) -> JobPage:
    """List jobs, newest first unless `order` says otherwise."""
    with desk.db.snapshot() as conn:
        wanted = caller.narrow(conn, query)
        return views.list_jobs(conn, wanted) if wanted else JobPage(jobs=[], next_cursor=None)


@router.get("/{id}")
async def get_job(desk: AtDesk, id: JobId, wait: Annotated[float, Query(ge=0)] = 0) -> Job:
    """Get a job. With `wait`, as soon as it is final or waiting, or after that many seconds."""
    if wait:
        seconds = min(wait, LONGEST_WAIT_SECONDS)
        await desk.watcher.wait(id, lambda job: job.status not in MOVING, seconds)
    return await run_in_threadpool(_read, desk, id)


@router.get("/{id}/trace")
def get_trace(desk: AtDesk, id: JobId) -> Trace:
    """A job's events, and the model calls on its bill."""
    with desk.db.snapshot() as conn:
        return views.read_trace(conn, id)


@router.get("/{id}/artifacts/{name}", response_class=Response)
def get_artifact(desk: AtDesk, id: JobId, name: str) -> Response:
    """A file that one of the job's tools made."""
    with desk.db.snapshot() as conn:
        media_type, content = artifacts.read(conn, id, name)
    return Response(content, media_type=media_type, headers=INERT)


@router.post("/{id}/cancel")
def cancel_job(desk: AtDesk, id: JobId) -> Job:
    """Start no more calls for a job. It keeps what was accepted, and can be resumed."""
    steering.cancel(desk.db, id)
    desk.wake_admission()
    return _read(desk, id)


@router.post("/{id}/resume")
def resume_job(
    desk: AtDesk, caller: Calling, id: JobId, resumption: Resumption | None = None
) -> Job:
    """Go on with a job, and buy only what is missing. New caps count what it has spent."""
    with desk.db.transaction() as conn:
        teams = [job.team for job in jobs.read_jobs(conn, [id])]
        caller.check_teams(teams, "Leave the job to someone else")
        steering.resume(conn, id, resumption.budget if resumption else None)
        job = views.read_job(conn, id)
    desk.wake_admission()
    return job
