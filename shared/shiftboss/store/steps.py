"""Steps' rows: the one kind of work, with its claim, its lease and its journal."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    bindparam,
    delete,
    exists,
    func,
    or_,
    select,
    tuple_,
    update,
)

from shiftboss.core.levels import Level, parent_of
from shiftboss.core.states import Blocker, StepKind, StepState
from shiftboss.settings.team import Team
from shiftboss.store.database import Now, SkipDiskWait
from shiftboss.store.prepared import Prepared, Reply
from shiftboss.store.tables import steps

PLACE_IN_LINE = "place in line"  # in the journal of a step that waits for a rate limit
# So that a very wide job starves no small one, only this many of its attempts wait in line at its
# own priority. The rest wait behind all other work, and move up as those are taken.
FAIR_SHARE, LAST_PRIORITY = 4, 3


@dataclass(frozen=True)
class Step:
    job_id: str
    kind: StepKind
    queue: str
    priority: int  # 0 goes first
    subtask_id: str | None = None
    attempt: int | None = None
    input: Mapping[str, Any] = field(default_factory=dict)
    journal: Mapping[str, Any] = field(default_factory=dict)  # what it has paid for, by name
    naps: int = 0  # short waits since its last call
    provider_errors: int = 0  # since its last reply
    lost_leases: int = 0
    deaths: int = 0  # crashes that were surely its own

    @property
    def name(self) -> str:
        name = step_name(self.kind, self.subtask_id, self.attempt)
        return f"{name}:{self.candidate}" if self.candidate else name

    @property
    def candidate(self) -> int | None:
        """Its number, if it is one of several attempts that run side by side."""
        return self.input.get("candidate")

    @property
    def job_priority(self) -> int:
        return int(self.input.get("job_priority", self.priority))

    def deferred(self) -> "Step":
        input = {**self.input, "job_priority": self.job_priority}
        return replace(self, priority=LAST_PRIORITY, input=input)

    def level(self, root: Team) -> Level:
        """A nested team's plan and synthesis bear the id of the subtask that they serve."""
        leads = self.kind in (StepKind.PLAN, StepKind.SYNTHESIZE)
        parent = self.subtask_id if leads else parent_of(self.subtask_id or "")
        return Level(root, tuple(self.input.get("teams", ())), parent)


def step_name(kind: StepKind, subtask_id: str | None, attempt: int | None) -> str:
    """Unique in its job, and known in advance, so that a chord can name its callback's step."""
    return f"{kind}:{subtask_id}:{attempt}" if subtask_id else str(kind)


STEP_COLUMNS = [steps.c[each.name] for each in fields(Step)]
THIS = (steps.c.job_id == bindparam("job")) & (steps.c.name == bindparam("step"))
MINE = steps.c.lease == bindparam("token")
# A claim that a crash of the server undoes was never acted on: money is spent only after a later
# commit, which takes this one to the disk with it.
CLAIM = Prepared(
    update(steps)
    .where(THIS, or_(steps.c.state == StepState.READY, MINE))
    .values(state=StepState.RUNNING, lease=bindparam("token"), due_at=Now() + bindparam("seconds"))
    .returning(*STEP_COLUMNS, SkipDiskWait().label("unsynced"))
)
CHANGE = Prepared(update(steps).where(THIS, MINE))
REMOVE = Prepared(delete(steps).where(THIS, MINE))


class LeaseGone(Exception):
    """The step is another's by now, so the transaction must change nothing."""


@dataclass(frozen=True)
class Lease:
    """The right to run a step. Every write by its holder is guarded by the token."""

    job_id: str
    step: str
    token: str

    @property
    def subtask_id(self) -> str | None:
        return self.step.split(":")[1] if ":" in self.step else None

    @property
    def guard(self) -> dict[str, str]:
        return {"job": self.job_id, "step": self.step, "token": self.token}


def claim(conn: Connection, lease: Lease, *, seconds: float) -> Reply:
    """No row if the step is not ready: its message came twice, late or early. Safe to repeat."""
    return CLAIM.send(conn, lease.guard | {"seconds": seconds})


def change(conn: Connection, lease: Lease, /, **values: Any) -> None:
    CHANGE.send(conn, lease.guard | values, if_none=LeaseGone)


def remove(conn: Connection, lease: Lease) -> None:
    """Finish the step."""
    REMOVE.send(conn, lease.guard, if_none=LeaseGone)


def unlocked(*conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    """Matching steps that no transition is changing, so that a bulk update never waits."""
    key = (steps.c.job_id, steps.c.name)
    return tuple_(*key).in_(select(*key).where(*conditions).with_for_update(skip_locked=True))


def renew(conn: Connection, tokens: Collection[str], *, seconds: float) -> None:
    held = unlocked(steps.c.state == StepState.RUNNING, steps.c.lease.in_(tokens))
    conn.execute(update(steps).where(held).values(due_at=Now() + seconds))


TOUCH_LATE = Prepared(
    update(steps)
    .where(
        unlocked(
            steps.c.state == StepState.RUNNING, steps.c.due_at < Now() + bindparam("seconds_left")
        )
    )
    .values(due_at=steps.c.due_at)
)


def touch_late(conn: Connection, *, seconds_left: float) -> None:
    """Rewrite, unchanged, the leases that have missed a renewal. It fails if a renewal would."""
    TOUCH_LATE.send(conn, {"seconds_left": seconds_left})


def stop_waiting(conn: Connection, job_id: str) -> None:
    """Shelve a job's steps. Those that run will shelve themselves, with what they paid for."""
    waiting = steps.c.state.in_([StepState.READY, StepState.PARKED])
    conn.execute(
        update(steps).where(steps.c.job_id == job_id, waiting).values(state=StepState.STOPPED)
    )


def any_at_work(conn: Connection, job_id: str, subtask_id: str) -> bool:
    live = (steps.c.subtask_id == subtask_id) & (steps.c.state != StepState.STOPPED)
    return bool(conn.scalar(select(exists().where(steps.c.job_id == job_id, live))))


def with_people(conn: Connection, job_id: str) -> set[str]:
    """The subtasks that have a step waiting for a person."""
    asking = (steps.c.state == StepState.PARKED) & (steps.c.blocked_on == Blocker.APPROVAL)
    return set(conn.scalars(select(steps.c.subtask_id).where(steps.c.job_id == job_id, asking)))


def drop_stopped_plan(conn: Connection, job_id: str, parent: str | None) -> None:
    plan = (steps.c.kind == StepKind.PLAN) & steps.c.subtask_id.is_not_distinct_from(parent)
    stopped = (steps.c.job_id == job_id) & (steps.c.state == StepState.STOPPED)
    conn.execute(delete(steps).where(stopped, plan))


def take_stopped(conn: Connection, job_id: str, under: str | None = None) -> list[Step]:
    """Remove a job's shelved steps, or those of one subtask and its team, and return them."""
    stopped = delete(steps).where(steps.c.job_id == job_id, steps.c.state == StepState.STOPPED)
    if under:
        start = func.substr(steps.c.subtask_id + "/", 1, len(under) + 1)
        stopped = stopped.where(start == f"{under}/")
    return [Step(*row) for row in conn.execute(stopped.returning(*STEP_COLUMNS))]
