"""A transition: one transaction that changes one job, under the lock on its row."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from sqlalchemy import Connection, bindparam, insert, select, update

from shiftboss.core.states import JobStatus, Reason, StepState
from shiftboss.store.database import Now
from shiftboss.store.jobs import JOB_COLUMNS, JobRow, job_from, no_such_job
from shiftboss.store.steps import Step
from shiftboss.store.subtasks import reason_columns
from shiftboss.store.tables import events, jobs, steps

THIS_JOB = jobs.c.id == bindparam("job")
LOCK = select(*JOB_COLUMNS, Now()).where(THIS_JOB).with_for_update(key_share=True)
CHANGE_JOB = update(jobs).where(THIS_JOB)
ADD_STEPS, ADD_EVENTS = insert(steps), insert(events)


class Transition:
    """Collects new steps, events and changes to the job, and writes them together."""

    def __init__(self, conn: Connection, job: JobRow, now: float) -> None:
        self.conn = conn
        self.job = job  # as it was when locked
        self.now = now
        self.to_send: list[Step] = []  # once the transaction has committed
        self.callbacks: list[Step] = []  # for the running chord to send
        self.ended = False
        self._changes: dict[str, Any] = {}
        self._steps: list[dict[str, Any]] = []
        self._events: list[dict[str, Any]] = []

    def event(self, type: str, subtask_id: str | None = None, /, **data: Any) -> None:
        seq = self.job.last_event + len(self._events) + 1
        row = {"job_id": self.job.id, "seq": seq, "at": self.now, "type": type}
        self._events.append(row | {"subtask_id": subtask_id, "data": data})
        self._changes["last_event"] = seq

    def set_status(self, status: JobStatus, reason: Reason | None = None, **values: Any) -> None:
        self.ended = status.final
        times = {"finished_at": self.now, "deadline_at": None} if status.final else {}
        self._changes |= {"status": status} | reason_columns(reason) | times | values
        self.event("status", status=status, **({"reason": asdict(reason)} if reason else {}))

    def add_step(self, step: Step, *, after_seconds: float = 0) -> None:
        if after_seconds:
            self._add(step, StepState.PARKED, self.now + after_seconds)
        else:
            self._add(step, StepState.READY, self.now)
            self.to_send.append(step)

    def add_callback(self, step: Step) -> None:
        self._add(step, StepState.READY, self.now)
        self.callbacks.append(step)

    def _add(self, step: Step, state: StepState, due_at: float) -> None:
        self._steps.append(vars(step) | {"name": step.name, "state": state, "due_at": due_at})

    def _write(self) -> None:
        if self._steps:
            self.conn.execute(ADD_STEPS, self._steps)
        if self._events:
            self.conn.execute(ADD_EVENTS, self._events)
            self.conn.execute(CHANGE_JOB, self._changes | {"job": self.job.id})


@contextmanager
def transition(conn: Connection, job_id: str) -> Iterator[Transition]:
    """`conn` is in a transaction, which the caller commits before it sends anything."""
    row = conn.execute(LOCK, {"job": job_id}).first()
    if row is None:
        raise no_such_job(job_id)
    change = Transition(conn, job_from(row), now=row[-1])
    yield change
    change._write()
