"""Routes for jobs, their events, batches and approvals."""

from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from pydantic import SkipValidation
from sse_starlette import EventSourceResponse, ServerSentEvent

from shiftboss.api_types import (
    Approval,
    ApprovalQuery,
    Approvals,
    Batch,
    BatchReceipt,
    BatchRequest,
    Count,
    Decision,
    Event,
    IdempotencyKey,
    Job,
    JobPage,
    JobQuery,
    JobRequest,
    Label,
    M,
    ResumedSelection,
    Resumption,
    Selection,
    Tenant,
    Trace,
    Usage,
    UsageQuery,
    checked,
)
from shiftboss.engine.job import JobRow
from shiftboss.errors import InvalidRequest
from shiftboss.states import JobStatus
from shiftboss.store import approvals, artifacts, batches, jobs, usage, views
from shiftboss.store.database import DatabaseDown
from shiftboss.util.crash_points import crash_point
from shiftboss.util.names import DEFAULT
from shiftboss_orchestrator import job_control, submitting
from shiftboss_orchestrator.api.access import Caller, CurrentCaller, ExistingJobId, JobId
from shiftboss_orchestrator.api.dependencies import Dependencies, Deps
from shiftboss_orchestrator.approvals import take_decision


async def _job(
    deps: Deps, caller: CurrentCaller, request: SkipValidation[JobRequest]
) -> JobRequest:
    return await _validated(JobRequest, request, deps, caller)


async def _batch(
    deps: Deps, caller: CurrentCaller, batch: SkipValidation[BatchRequest]
) -> BatchRequest:
    return await _validated(BatchRequest, batch, deps, caller)


async def _validated(model: type[M], body: Any, deps: Deps, caller: Caller) -> M:
    """On a thread. FastAPI would use the event loop, which a large schema holds up for seconds."""
    if isinstance(body, bytes):  # it was not sent as JSON
        raise RequestValidationError([], body=body)
    async with deps.tenant_threads[caller.tenant]:
        return await run_in_threadpool(checked, model, body)


SubmittedJob = Annotated[JobRequest, Depends(_job)]
SubmittedBatch = Annotated[BatchRequest, Depends(_batch)]


# Single jobs.

job_router = APIRouter(prefix="/v1/jobs", tags=["jobs"])
LONGEST_WAIT_SECONDS = 60
MOVING = (JobStatus.QUEUED, JobStatus.RUNNING)
# A file may come from any tool, so a browser must not run it as one of our pages.
INERT = {"Content-Security-Policy": "sandbox", "X-Content-Type-Options": "nosniff"}


def _read_job(deps: Dependencies, id: str) -> Job:
    with deps.db.snapshot() as conn:
        return views.read_job(conn, id)


@job_router.post("", status_code=202, responses={200: {"model": Job, "description": "A known key"}})
def submit(
    deps: Deps,
    caller: CurrentCaller,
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
    taken = submitting.submit(deps.db, deps.settings, request, caller.acting_for(request.tenant))
    crash_point("after_submit_before_wake")
    job = _read_job(deps, taken.id)
    deps.wake_admission()
    response.status_code = 202 if taken.is_new else 200
    return job


@job_router.get("")
def list_jobs(deps: Deps, caller: CurrentCaller, query: Annotated[JobQuery, Query()]) -> JobPage:
    """List jobs, newest first unless `order` says otherwise."""
    with deps.db.snapshot() as conn:
        wanted = caller.narrow(conn, query)
        return views.list_jobs(conn, wanted) if wanted else JobPage(jobs=[], next_cursor=None)


@job_router.get("/{id}")
async def get_job(deps: Deps, id: JobId, wait: Annotated[float, Query(ge=0)] = 0) -> Job:
    """Get a job. With `wait`, as soon as it is final or waiting, or after that many seconds."""
    if wait:
        seconds = min(wait, LONGEST_WAIT_SECONDS)
        await deps.watcher.wait(id, lambda job: job.status not in MOVING, seconds)
    return await run_in_threadpool(_read_job, deps, id)


@job_router.get("/{id}/trace")
def get_trace(deps: Deps, id: JobId) -> Trace:
    """A job's events, and the model calls on its bill."""
    with deps.db.snapshot() as conn:
        return views.read_trace(conn, id)


@job_router.get("/{id}/artifacts/{name}", response_class=Response)
def get_artifact(deps: Deps, id: JobId, name: str) -> Response:
    """A file that one of the job's tools made."""
    with deps.db.snapshot() as conn:
        media_type, content = artifacts.read(conn, id, name)
    return Response(content, media_type=media_type, headers=INERT)


@job_router.post("/{id}/cancel")
def cancel_job(deps: Deps, id: JobId) -> Job:
    """Start no more calls for a job. It keeps what was accepted, and can be resumed."""
    job_control.cancel(deps.db, id)
    deps.wake_admission()
    return _read_job(deps, id)


@job_router.post("/{id}/resume")
def resume_job(
    deps: Deps, caller: CurrentCaller, id: JobId, resumption: Resumption | None = None
) -> Job:
    """Go on with a job, and buy only what is missing. New caps count what it has spent."""
    with deps.db.transaction() as conn:
        teams = [job.team for job in jobs.read_jobs(conn, [id])]
        caller.check_teams(teams, "Leave the job to someone else")
        job_control.resume(conn, id, resumption.budget if resumption else None)
        job = views.read_job(conn, id)
    deps.wake_admission()
    return job


# A job's events, as they happen.

EVENTS_AT_ONCE = 200
STREAM = {"content": {"text/event-stream": {}}, "description": "Each event's `id` is its `seq`."}


@job_router.get("/{id}/events", response_class=EventSourceResponse, responses={200: STREAM})
async def stream_events(
    deps: Deps, id: ExistingJobId, last_event_id: Annotated[int, Header(ge=0, lt=2**31)] = 0
) -> EventSourceResponse:
    """Server-sent events from the start, or after `Last-Event-ID`. The stream ends with the job."""
    return EventSourceResponse(_follow(deps, id, last_event_id))


async def _follow(deps: Dependencies, id: str, seen: int) -> AsyncIterator[ServerSentEvent]:
    over = False
    while not (over or deps.watcher.closing):
        try:
            events, over = await run_in_threadpool(_read_events, deps, id, seen)
        except DatabaseDown:
            events = []  # the watcher waits until it is back
        for event in events:
            yield ServerSentEvent(event.model_dump_json(), event=event.type, id=str(event.seq))
            seen = event.seq
        if not over:
            await deps.watcher.wait(id, partial(_has_news, seen))


def _has_news(seen: int, job: JobRow) -> bool:
    return job.last_event > seen or job.status.final


def _read_events(deps: Dependencies, id: str, seen: int) -> tuple[list[Event], bool]:
    """The next events, and whether they are the last."""
    with deps.db.snapshot() as conn:
        events = views.read_events(conn, id, after=seen, limit=EVENTS_AT_ONCE)
        ended = all(job.status.final for job in jobs.read_jobs(conn, [id]))
    return events, ended and len(events) < EVENTS_AT_ONCE


# Many jobs at once, and what they cost.

batch_router = APIRouter(prefix="/v1", tags=["batches"])


@batch_router.post("/jobs/batch", status_code=202)
def submit_batch(
    deps: Deps,
    caller: CurrentCaller,
    batch: SubmittedBatch,
    idempotency_key: Annotated[IdempotencyKey | None, Header()] = None,
) -> BatchReceipt:
    """Submit up to 1,000 jobs, all or none. The same name adds to the batch."""
    if idempotency_key:
        for index, request in enumerate(batch.jobs):
            request.idempotency_key = request.idempotency_key or f"{idempotency_key}/{index}"
    tenant = _tenant_of(batch, caller)
    _check_teams(deps, batch, caller)
    receipt = submitting.submit_batch(
        deps.db, deps.settings, batch, tenant, by_operator=caller.admin
    )
    deps.wake_admission()
    return receipt


@batch_router.post("/jobs/check")
def check_batch(deps: Deps, caller: CurrentCaller, batch: SubmittedBatch) -> Count:
    """Check a batch against the fleet's settings, and submit nothing."""
    _tenant_of(batch, caller)
    _check_teams(deps, batch, caller)
    submitting.check_batch(batch, deps.settings)
    return Count(count=len(batch.jobs))


def _tenant_of(batch: BatchRequest, caller: Caller) -> str:
    tenant, *others = {caller.acting_for(request.tenant) for request in batch.jobs}
    if others:
        raise InvalidRequest("A batch belongs to one tenant. Send each tenant's jobs separately.")
    return tenant


def _check_teams(deps: Dependencies, batch: BatchRequest, caller: Caller) -> None:
    """Those of the jobs that are in the batch already too, since a request can raise their cap."""
    if caller.teams is None:
        return
    caller.check_teams((job.team or DEFAULT for job in batch.jobs), "Name another team")
    with deps.db.read() as conn:
        if name := batch.batch or submitting.earlier_name(conn, batch.jobs, caller.tenant):
            remedy = f"The batch {name!r} has jobs of that team. Name another batch"
            caller.check_teams(batches.teams_in(conn, caller.tenant, name), remedy)


@batch_router.get("/batches/{name:path}")
def get_batch(
    deps: Deps, caller: CurrentCaller, name: Label, tenant: Tenant | None = None
) -> Batch:
    """A batch's jobs by status, its cost, and what holds it up."""
    with deps.db.snapshot() as conn:
        return views.read_batch(conn, caller.owner_of_batch(conn, name, tenant), name)


@batch_router.post("/jobs/cancel")
def cancel_jobs(deps: Deps, caller: CurrentCaller, selection: Selection) -> Count:
    """Cancel the unfinished jobs that match."""
    with deps.db.read() as conn:
        wanted = caller.narrow(conn, selection.filter)
    count = job_control.cancel_matching(deps.db, wanted) if wanted else 0
    deps.wake_admission()
    return Count(count=count)


@batch_router.post("/jobs/resume")
def resume_jobs(deps: Deps, caller: CurrentCaller, selection: ResumedSelection) -> Count:
    """Resume the partial, failed and cancelled jobs that match."""
    with deps.db.read() as conn:
        wanted = caller.narrow(conn, selection.filter)
    check = partial(caller.check_teams, remedy="Narrow the filter to one of your teams")
    count = job_control.resume_matching(deps.db, wanted, selection.budget, check) if wanted else 0
    deps.wake_admission()
    return Count(count=count)


@batch_router.get("/usage", response_model_exclude_none=True)
def get_usage(deps: Deps, caller: CurrentCaller, query: Annotated[UsageQuery, Query()]) -> Usage:
    """What was charged from `since` up to `until`. A tenant sees only its own rows."""
    with deps.db.read() as conn:
        return usage.read_usage(conn, query, tenant=caller.confined_to)


# Approvals.

approval_router = APIRouter(prefix="/v1/approvals", tags=["approvals"])


@approval_router.get("")
def list_approvals(
    deps: Deps, caller: CurrentCaller, query: Annotated[ApprovalQuery, Query()]
) -> Approvals:
    """The pending approvals, oldest first."""
    with deps.db.snapshot() as conn:
        return Approvals(
            approvals=approvals.pending(conn, tenant=caller.confined_to, **dict(query))
        )


@approval_router.get("/{id}")
def get_approval(deps: Deps, caller: CurrentCaller, id: Label) -> Approval:
    """One approval, with its decision if it has one."""
    with deps.db.snapshot() as conn:
        return approvals.document(approvals.read_row(conn, id, caller.confined_to))


@approval_router.post("/{id}")
def decide(deps: Deps, caller: CurrentCaller, id: Label, decision: Decision) -> Approval:
    """Approve, deny or retry. The same decision again changes nothing; another one is a 409."""
    with deps.db.transaction() as conn:
        row = approvals.read_row(conn, id, caller.confined_to)
        caller.check_approver(approvals.document(row))
        caller.check_teams([row.team], "Leave the decision to someone else")
        return take_decision(conn, id, decision, by=caller.name)
