"""The queued jobs, as admission reads them. Queries grow with the lanes, not with the jobs."""

from collections.abc import Sequence

from sqlalchemy import Connection, func, select, true

from shiftboss.core.lanes import Lane
from shiftboss.core.states import JobStatus
from shiftboss.engine.job import JobRow
from shiftboss.store.jobs import AT_REST, JOB_COLUMNS, among, job_from
from shiftboss.store.tables import jobs

QUEUED = jobs.c.lane.is_not(None)
RAN_ITS_COURSE = (JobStatus.SUCCEEDED, JobStatus.PARTIAL)

# Each lane is found by one step through the index, from the lane before it.
_lanes = select(func.min(jobs.c.lane).label("key")).where(QUEUED).cte("lanes", recursive=True)
_next = select(func.min(jobs.c.lane)).where(jobs.c.lane > _lanes.c.key).scalar_subquery()
_lanes = _lanes.union_all(select(_next).where(_lanes.c.key.is_not(None)))
_first = (
    select(jobs.c.number).where(jobs.c.lane >= _lanes.c.key).order_by(jobs.c.lane, jobs.c.number)
)
LANES = select(_lanes.c.key, _first.limit(1).scalar_subquery()).where(_lanes.c.key.is_not(None))


def lanes(conn: Connection, *, only: str | None) -> dict[Lane, int]:
    """Each lane that has jobs, with the number of its first."""
    query = select(jobs.c.lane, jobs.c.number).where(QUEUED, among(only)) if only else LANES
    return {Lane.parse(key): number for key, number in conn.execute(query)}


def front(conn: Connection, lane: Lane, count: int, *, only: str | None) -> list[JobRow]:
    """A resumed job waits until the steps that were running when it ended have come to rest."""
    query = (
        select(*JOB_COLUMNS)
        .where(
            jobs.c.lane >= lane.key, jobs.c.lane <= lane.key
        )  # with =, PostgreSQL may scan by number
        .where(among(only), (jobs.c.round == 0) | AT_REST)
        .order_by(jobs.c.lane, jobs.c.number)
    )
    return [job_from(row) for row in conn.execute(query.limit(count))]


def recently_finished(conn: Connection, count: int) -> Sequence[str]:
    """Jobs that show what a job costs."""
    recent = select(jobs.c.id).where(
        jobs.c.finished_at.is_not(None), jobs.c.status.in_(RAN_ITS_COURSE)
    )
    return conn.scalars(recent.order_by(jobs.c.finished_at.desc()).limit(count)).all()


def finished_ahead(
    conn: Connection, count: int, *, before: int, tenant: str, batch: str | None = None
) -> Sequence[str]:
    """The same, among the jobs of a tenant or a batch that stood just ahead of number `before`."""
    ahead = (
        select(jobs.c.id, jobs.c.status)
        .where(jobs.c.tenant == tenant, jobs.c.number < before)
        .where(jobs.c.batch == batch if batch else true())
        .order_by(jobs.c.number.desc())
        .limit(40 * count)
        .subquery()
    )
    return conn.scalars(
        select(ahead.c.id).where(ahead.c.status.in_(RAN_ITS_COURSE)).limit(count)
    ).all()
