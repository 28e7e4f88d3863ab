"""A transition: one transaction that changes one job, under the lock on its row."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, exists, insert, select, update

from shiftboss.core.approvals import NEEDED
from shiftboss.core.series import Total, to_key
from shiftboss.core.states import Blocker, JobStatus, Reason, StepKind, StepState
from shiftboss.store import outbox
from shiftboss.store.database import Now, after_commit
from shiftboss.store.jobs import JOB_COLUMNS, JobRow, job_from, no_such_job
from shiftboss.store.prepared import Prepared
from shiftboss.store.steps import FAIR_SHARE, Step
from shiftboss.store.subtasks import reason_columns
from shiftboss.store.tables import events, jobs, steps
from shiftboss.store.views import read_job
from shiftboss.tracing.jobs import trace_endings

log = logging.getLogger(__name__)

THIS_JOB = jobs.c.id == bindparam("job")
LOCK = select(*JOB_COLUMNS, Now()).with_for_update(key_share=True)
LOCK_ONE = Prepared(LOCK.where(THIS_JOB))
CHANGE_JOB = Prepared(update(jobs).where(THIS_JOB))
ADD_STEP, ADD_EVENT = Prepared(insert(steps)), Prepared(insert(events))
MOVES = select(
    exists().where(
        steps.c.job_id == bindparam("job"),
        steps.c.state != StepState.STOPPED,
        steps.c.blocked_on.is_distinct_from(Blocker.APPROVAL),
    )
)


class Transition:
    """Collects new steps, events and changes to the job, and writes them together."""

    def __init__(self, conn: Connection, job: JobRow, now: float) -> None:
        self.conn = conn
        self.job = job  # as it was when locked
        self.now = now
        self.to_send: list[Step] = []  # once the transaction has committed
        self.callbacks: list[Step] = []  # for the running chord to send
        self.ended = self.failed = False
        self.pending_approvals = job.pending_approvals
        self.escalations: list[dict[str, Any]] = []  # for alerts
        self._attempts = 0
        self._changes: dict[str, Any] = {}
        self._steps: list[dict[str, Any]] = []
        self._events: list[dict[str, Any]] = []

    @property
    def new_events(self) -> Sequence[Mapping[str, Any]]:
        return self._events

    def event(self, type: str, subtask_id: str | None = None, /, **data: Any) -> None:
        seq = self.job.last_event + len(self._events) + 1
        row = {"job_id": self.job.id, "seq": seq, "at": self.now, "type": type}
        self._events.append(row | {"subtask_id": subtask_id, "data": data, "uncounted": None})
        self._changes["last_event"] = seq

    def count_as(self, *series: str) -> None:
        """Have the last event add one to a running total."""
        self._events[-1]["uncounted"] = to_key(series)

    def set_status(self, status: JobStatus, reason: Reason | None = None, **values: Any) -> None:
        self.ended, self.failed = status.final, status == JobStatus.FAILED
        if status in (JobStatus.FAILED, JobStatus.PARTIAL):
            after_commit(self.conn, partial(_log_failure, self.job, status, reason))
        times = {"finished_at": self.now, "deadline_at": None} if status.final else {}
        lane = self.job.lane.key if status == JobStatus.QUEUED else None
        self._changes |= {"status": status, "lane": lane} | reason_columns(reason) | times | values
        self.event("status", status=status, **({"reason": asdict(reason)} if reason else {}))
        if status.final:
            self.count_as(Total.JOBS, status, reason.code if reason else "")

    def keep_synthesis(self, text: str, *, made_of: str) -> None:
        self._changes |= {"merged": text, "merged_from": made_of}

    def keep_plan_under(self, key: str | None) -> None:
        self._changes["plan_key"] = key

    def set_budget(self, budget: Mapping[str, Any]) -> None:
        self._changes["budget"] = dict(budget)

    def count_approvals(self, change: int) -> None:
        self.pending_approvals += change
        self._changes["pending_approvals"] = self.pending_approvals

    def wait_if_idle(self) -> None:
        """A job is `waiting` once nothing in it can move without a person."""
        if not self.pending_approvals or self._steps or "status" in self._changes:
            return
        if self.job.status == JobStatus.RUNNING and not self.conn.scalar(
            MOVES, {"job": self.job.id}
        ):
            self.set_status(JobStatus.WAITING, NEEDED)

    def keep_artifacts(self, names: Collection[str]) -> None:
        kept = self._changes.get("artifacts") or self.job.artifacts or ()
        self._changes["artifacts"] = list(dict.fromkeys([*kept, *names]))

    def add_step(self, step: Step, *, after_seconds: float = 0) -> None:
        self._attempts += step.kind == StepKind.ATTEMPT
        if step.kind == StepKind.ATTEMPT and self._attempts > FAIR_SHARE:
            step = step.deferred()
        if after_seconds:
            self._add(step, StepState.PARKED, self.now + after_seconds)
        else:
            self._add(step, StepState.READY, self.now)
            self.to_send.append(step)

    def add_callback(self, step: Step) -> None:
        self._add(step, StepState.READY, self.now)
        self.callbacks.append(step)

    def add_shelved(self, step: Step) -> None:
        self._add(step, StepState.STOPPED, self.now)

    def _add(self, step: Step, state: StepState, due_at: float) -> None:
        self._steps.append(vars(step) | {"name": step.name, "state": state, "due_at": due_at})


@contextmanager
def transition(
    conn: Connection, job_id: str, opening: Callable[[Connection], None] | None = None
) -> Iterator[Transition]:
    """`conn` is in a transaction, which the caller commits before it sends anything.

    The statements of `opening` run under the lock, and travel with it.
    """
    locked = LOCK_ONE.send(conn, {"job": job_id})
    if opening:
        opening(conn)
    if (row := locked.first) is None:
        raise no_such_job(job_id)
    change = Transition(conn, job_from(row), now=row[-1])
    yield change
    change.wait_if_idle()
    _write(conn, [change])


@contextmanager
def transitions(conn: Connection, *which: ColumnElement[bool]) -> Iterator[list[Transition]]:
    """The same for many jobs at once, in a few statements."""
    rows = conn.execute(LOCK.where(*which).order_by(jobs.c.number))
    changes = [Transition(conn, job_from(row), now=row[-1]) for row in rows]
    yield changes
    _write(conn, changes)


def _log_failure(job: JobRow, status: JobStatus, reason: Reason | None) -> None:
    """Without the reason's message, which may quote the task."""
    batch = f" in batch {job.batch!r}" if job.batch else ""
    code = reason.code if reason else "no reason"
    log.warning("Job %s of tenant %s%s ended %s: %s.", job.id, job.tenant, batch, status, code)


def _write(conn: Connection, changes: list[Transition]) -> None:
    ADD_STEP.send_each(conn, [row for t in changes for row in t._steps])
    ADD_EVENT.send_each(conn, [row for t in changes for row in t._events])
    CHANGE_JOB.send_each(conn, [t._changes | {"job": t.job.id} for t in changes if t._changes])
    trace_endings(conn, [t.job.id for t in changes if t.ended])
    for t in changes:
        if t.job.webhook_url and (t.ended or t._changes.get("status") == JobStatus.WAITING):
            job = read_job(conn, t.job.id).model_dump(mode="json")
            outbox.add(
                conn,
                type="job.finished" if t.ended else "job.waiting",
                data=job,
                now=t.now,
                url=t.job.webhook_url,
                job_id=t.job.id,
            )
