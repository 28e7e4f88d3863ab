"""Finding out whether an event is on record, after a commit whose answer never came.

The caller holds the job's lock, so that commit is over by now, one way or the other.
"""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, exists, select

from shiftboss.store.tables import events


def was_written(conn: Connection, event: Mapping[str, Any]) -> bool:
    """Another transition may have used the same number since, but not at the same time."""
    same = (events.c[name] == event[name] for name in ("job_id", "seq", "at"))
    return bool(conn.scalar(select(exists().where(*same))))


def has_alike(conn: Connection, job_id: str, type: str, data: Mapping[str, Any]) -> bool:
    of_type = select(events.c.data).where(events.c.job_id == job_id, events.c.type == type)
    return data in conn.scalars(of_type).all()
