"""Claiming a step, and reading what its handler needs, in one round trip."""

from typing import Any, NamedTuple

from sqlalchemy import Connection, Integer, Text, bindparam, case, cast, func, select, true

from shiftboss.core.answer import Subtask
from shiftboss.core.graph import Extent
from shiftboss.store import steps, subtasks
from shiftboss.store.batches import CAP
from shiftboss.store.database import Database, Now
from shiftboss.store.jobs import JOB_COLUMNS
from shiftboss.store.prepared import Prepared
from shiftboss.store.steps import Lease, Step
from shiftboss.store.tables import batches, fleet, jobs

OF_BATCH = (batches.c.name == jobs.c.batch) & (batches.c.tenant == jobs.c.tenant)
SMALL_REQUEST = 2**20  # bytes; a larger one is read only once the process has room for it
# Measuring a large request is slow, so a caller that knows its size passes it in.
SIZE = func.coalesce(bindparam("size", type_=Integer), func.length(cast(jobs.c.request, Text)))
LOAD = Prepared(
    select(
        *JOB_COLUMNS,
        case((SIZE <= SMALL_REQUEST, jobs.c.request)).label("request"),
        SIZE.label("request_bytes"),
        fleet.c.revision,
        Now().label("now"),
        CAP.label("batch_cap"),
    )
    .select_from(jobs.join(fleet, true()).outerjoin(batches, OF_BATCH))
    .where(jobs.c.id == bindparam("job"))
)


class Claim(NamedTuple):
    step: Step
    job_row: Any  # of LOAD
    subject: tuple[Subtask, Extent] | None


def claim_step(db: Database, lease: Lease, *, seconds: float, size: int | None) -> Claim | None:
    """None unless the step is ready, or runs under this very lease. So it is safe to repeat."""
    with db.write() as conn:
        step = steps.claim(conn, lease, seconds=seconds)
        job = LOAD.send(conn, {"job": lease.job_id, "size": size})
        id = lease.subtask_id
        subject = subtasks.send_for(conn, lease.job_id, id) if id else None
    if not step.rows:
        return None
    *columns, _unsynced = step.first
    return Claim(Step(*columns), job.first, subject() if subject else None)


def read_request(conn: Connection, job_id: str) -> dict[str, Any]:
    return dict(conn.execute(select(jobs.c.request).where(jobs.c.id == job_id)).scalar_one())
