"""What is holding work up, worked out from the steps and from admission's last turn."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, func, or_, select, true, update

from shiftboss.core.queues import SUPERVISOR_QUEUE
from shiftboss.core.states import Blocker, Holdup, StepState
from shiftboss.store.jobs import among
from shiftboss.store.tables import admission, steps

AT_WORK = steps.c.state.in_([StepState.READY, StepState.RUNNING, StepState.PARKED])


def unserved(queue: str) -> Holdup:
    role = "supervisor" if queue == SUPERVISOR_QUEUE else "worker"
    return Holdup(Blocker.WORKER, f"No process serves {queue}. Start `shiftboss {role}`.")


def read_admission(conn: Connection) -> tuple[int, Holdup | None]:
    row = conn.execute(select(admission)).one()
    return row.turn, Holdup(row.blocked_on, row.why) if row.blocked_on else None


def take_turn(conn: Connection, turn: int, holdup: Holdup | None) -> bool:
    why = {"blocked_on": holdup and holdup.blocked_on, "why": holdup and holdup.message}
    take = update(admission).where(admission.c.turn == turn).values(turn=turn + 1, **why)
    return conn.execute(take).rowcount == 1


def of_queued_jobs(conn: Connection, served: Collection[str]) -> Holdup | None:
    return read_admission(conn)[1] if SUPERVISOR_QUEUE in served else unserved(SUPERVISOR_QUEUE)


def count_moving(conn: Connection, *, served: Collection[str], only: str | None) -> int:
    """Jobs that take up room. Those that wait for an operator or a new period do not."""
    patient = or_(steps.c.blocked_on.is_(None), steps.c.blocked_on == Blocker.PROVIDER)
    moving = or_(steps.c.state != StepState.PARKED, patient) & steps.c.queue.in_(served)
    count = select(func.count(steps.c.job_id.distinct()))
    return conn.execute(count.where(AT_WORK, moving, among(only, steps.c.job_id))).scalar_one()


def of_running_jobs(
    conn: Connection, served: Collection[str], ids: Collection[str] | None = None
) -> dict[str, list[Holdup | None]]:
    """For each job, what holds up each of its steps. None stands for a step that is moving."""
    which: ColumnElement[bool] = true() if ids is None else steps.c.job_id.in_(ids)
    columns = (steps.c.job_id, steps.c.state, steps.c.queue, steps.c.blocked_on, steps.c.why)
    found: dict[str, list[Holdup | None]] = {}
    for row in conn.execute(select(*columns).where(AT_WORK, which)):
        holdup = None
        if row.state == StepState.PARKED and row.blocked_on:
            holdup = Holdup(row.blocked_on, row.why)
        elif row.queue not in served:
            holdup = unserved(row.queue)
        found.setdefault(row.job_id, []).append(holdup)
    return found
