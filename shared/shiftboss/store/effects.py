"""Calls of tools with side effects: each is on record before it runs, so that it runs once."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, exists, insert, select, update

from shiftboss.store.steps import Lease
from shiftboss.store.tables import effects, steps


@dataclass(frozen=True)
class Earlier:
    """The same call, begun by another run of a step."""

    result: dict[str, Any] | None
    running: bool  # its step still holds the lease, so the result may yet come


def begin(conn: Connection, lease: Lease, key: str) -> Earlier | None:
    """None if the call is this lease's to make. The caller holds the job's lock and the lease."""
    running = exists().where(steps.c.job_id == effects.c.job_id, steps.c.lease == effects.c.lease)
    found = select(effects.c.lease, effects.c.result, running).where(
        effects.c.job_id == lease.job_id, effects.c.key == key
    )
    row = conn.execute(found).first()
    if row is None:
        conn.execute(insert(effects).values(job_id=lease.job_id, key=key, lease=lease.token))
    return None if row is None or row.lease == lease.token else Earlier(row.result, row[2])


def known(conn: Connection, job_id: str) -> set[str]:
    return set(conn.scalars(select(effects.c.key).where(effects.c.job_id == job_id)))


def end(conn: Connection, job_id: str, key: str, result: dict[str, Any]) -> None:
    """Needs no lease: what has happened is recorded, whoever has the step by now."""
    this = update(effects).where(effects.c.job_id == job_id, effects.c.key == key)
    conn.execute(this.values(result=result))
