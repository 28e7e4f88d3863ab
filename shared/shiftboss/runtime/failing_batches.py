"""A batch that mostly fails pauses itself, before the rest of its money is spent the same way."""

import logging
from functools import partial

from sqlalchemy import Connection

from shiftboss.engine.controls import Controls
from shiftboss.states import JobStatus
from shiftboss.store import batches, fleet
from shiftboss.store.database import Database
from shiftboss.util.names import parts, target

log = logging.getLogger(__name__)
FEWEST_ENDED, LATEST = 20, 50
LATELY_SECONDS = 10


def pause_failing_batches(db: Database) -> None:
    """For failures that no step saw, such as deadlines, or whose process died before it looked."""
    with db.read() as conn:
        suspects = batches.lately_failing(conn, seconds=LATELY_SECONDS)
    for tenant, name in suspects:
        pause_if_failing(db, tenant, name)


def lift_idle_pauses(db: Database, controls: Controls) -> None:
    """Those of batches that paused themselves, and whose other jobs were then cancelled."""
    for whom in controls.causes:
        with db.read() as conn:
            idle = not batches.has_work(conn, parts(whom)["tenant"], parts(whom)["batch"])
        if idle:
            fleet.change_controls(db, partial(Controls.drop_own_pause, name=whom))


def pause_if_failing(db: Database, tenant: str, name: str) -> None:
    whom = target(tenant=tenant, batch=name)

    def pause(controls: Controls) -> bool:
        """It counts after reading the controls, so that it cannot undo a later `unpause`."""
        cause = None if whom in controls.paused else _cause(conn, tenant, name)
        return cause is not None and controls.pause_for(whom, cause)

    with db.write() as conn:
        if fleet.change_controls_on(conn, pause):
            log.warning("The batch %r of tenant %s fails too often, and is paused.", name, tenant)


def _cause(conn: Connection, tenant: str, name: str) -> str | None:
    most, ended = batches.latest_endings(conn, tenant, name, LATEST)
    failed = ended.count(JobStatus.FAILED)
    too_many = len(ended) >= FEWEST_ENDED and failed / len(ended) > most
    too_many = too_many and batches.has_work(conn, tenant, name)
    return f"{failed} of its latest {len(ended)} jobs failed" if too_many else None
