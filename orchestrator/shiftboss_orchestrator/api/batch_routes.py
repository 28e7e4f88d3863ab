"""Routes for many jobs at once, and for what they cost."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Header, Query

from shiftboss.core.targets import DEFAULT
from shiftboss.documents import Batch, BatchReceipt, Count, Usage
from shiftboss.errors import InvalidRequest
from shiftboss.inputs import (
    BatchRequest,
    IdempotencyKey,
    Label,
    ResumedSelection,
    Selection,
    Tenant,
    UsageQuery,
)
from shiftboss.store import batches, usage, views
from shiftboss_orchestrator import steering, submitting
from shiftboss_orchestrator.api.access import Caller, Calling
from shiftboss_orchestrator.api.desk import AtDesk, Desk
from shiftboss_orchestrator.api.submissions import SubmittedBatch

router = APIRouter(prefix="/v1", tags=["batches"])


@router.post("/jobs/batch", status_code=202)
def submit_batch(
    desk: AtDesk,
    caller: Calling,
    batch: SubmittedBatch,
    idempotency_key: Annotated[IdempotencyKey | None, Header()] = None,
) -> BatchReceipt:
    """Submit up to 1,000 jobs, all or none. The same name adds to the batch."""
    if idempotency_key:
        for index, request in enumerate(batch.jobs):
            request.idempotency_key = request.idempotency_key or f"{idempotency_key}/{index}"
    tenant = _tenant_of(batch, caller)
    _check_teams(desk, batch, caller)
    receipt = submitting.submit_batch(
        desk.db, desk.settings, batch, tenant, by_operator=caller.admin
    )
    desk.wake_admission()
    return receipt


@router.post("/jobs/check")
def check_batch(desk: AtDesk, caller: Calling, batch: SubmittedBatch) -> Count:
    """Check a batch against the fleet's settings, and submit nothing."""
    _tenant_of(batch, caller)
    _check_teams(desk, batch, caller)
    submitting.check_batch(batch, desk.settings)
    return Count(count=len(batch.jobs))


def _tenant_of(batch: BatchRequest, caller: Caller) -> str:
    tenant, *others = {caller.acting_for(request.tenant) for request in batch.jobs}
    if others:
        raise InvalidRequest("A batch belongs to one tenant. Send each tenant's jobs separately.")
    return tenant


def _check_teams(desk: Desk, batch: BatchRequest, caller: Caller) -> None:
    """Those of the jobs that are in the batch already too, since a request can raise their cap."""
    if caller.teams is None:
        return
    caller.check_teams((job.team or DEFAULT for job in batch.jobs), "Name another team")
    with desk.db.read() as conn:
        if name := batch.batch or submitting.earlier_name(conn, batch.jobs, caller.tenant):
            remedy = f"The batch {name!r} has jobs of that team. Name another batch"
            caller.check_teams(batches.teams_in(conn, caller.tenant, name), remedy)


@router.get("/batches/{name:path}")
def get_batch(desk: AtDesk, caller: Calling, name: Label, tenant: Tenant | None = None) -> Batch:
    """A batch's jobs by status, its cost, and what holds it up."""
    with desk.db.snapshot() as conn:
        return views.read_batch(conn, caller.owner_of_batch(conn, name, tenant), name)


@router.post("/jobs/cancel")
def cancel_jobs(desk: AtDesk, caller: Calling, selection: Selection) -> Count:
    """Cancel the unfinished jobs that match."""
    with desk.db.read() as conn:
        wanted = caller.narrow(conn, selection.filter)
    count = steering.cancel_matching(desk.db, wanted) if wanted else 0
    desk.wake_admission()
    return Count(count=count)


@router.post("/jobs/resume")
def resume_jobs(desk: AtDesk, caller: Calling, selection: ResumedSelection) -> Count:
    """Resume the partial, failed and cancelled jobs that match."""
    with desk.db.read() as conn:
        wanted = caller.narrow(conn, selection.filter)
    check = partial(caller.check_teams, remedy="Narrow the filter to one of your teams")
    count = steering.resume_matching(desk.db, wanted, selection.budget, check) if wanted else 0
    desk.wake_admission()
    return Count(count=count)


@router.get("/usage", response_model_exclude_none=True)
def get_usage(desk: AtDesk, caller: Calling, query: Annotated[UsageQuery, Query()]) -> Usage:
    """What was charged from `since` up to `until`. A tenant sees only its own rows."""
    with desk.db.read() as conn:
        return usage.read_usage(conn, query, tenant=caller.confined_to)
