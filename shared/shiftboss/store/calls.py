"""Calls' rows: one for each request to a provider, written before it is sent."""

from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    and_,
    bindparam,
    func,
    insert,
    or_,
    select,
    true,
    update,
)

from shiftboss.core.money import Cost
from shiftboss.core.periods import Period
from shiftboss.core.states import CallState, JobStatus
from shiftboss.store.database import Now, in_parts
from shiftboss.store.prepared import Prepared
from shiftboss.store.steps import MINE, THIS, Lease
from shiftboss.store.tables import calls, fleet, jobs, steps


@dataclass(frozen=True)
class Call:
    id: str
    job_id: str
    round: int
    lease: str
    tenant: str
    team: str
    batch: str | None
    role: str
    agent: str
    model: str
    subtask_id: str | None
    attempt: int | None
    state: CallState
    input_tokens: int
    output_tokens: int
    micro_usd: int
    held_at: float
    seconds: float | None = None
    fault: str | None = None

    @property
    def cost(self) -> Cost:
        return Cost(self.micro_usd, self.input_tokens + self.output_tokens)

    def unconfirmed(self) -> "Call":
        return replace(self, state=CallState.UNCONFIRMED)

    def freed(self) -> "Call":
        return replace(self, state=CallState.FREED, input_tokens=0, output_tokens=0, micro_usd=0)


UNCOUNTED = calls.c.uncounted.is_not(None)  # as every open or lost call is
NAMES = [field.name for field in fields(Call)]
VALUES = {name: bindparam(f"new_{name}", type_=calls.c[name].type) for name in NAMES}
# With =, PostgreSQL may look for the job among all that run, and keep that plan.
STILL_RUNS = jobs.c.status.is_not_distinct_from(JobStatus.RUNNING)
RECORD = Prepared(
    insert(calls)
    .from_select(
        [*NAMES, "uncounted"],
        select(*VALUES.values(), true())
        .select_from(fleet.join(jobs, true()).join(steps, steps.c.job_id == jobs.c.id))
        .where(THIS, MINE)
        .where(STILL_RUNS, jobs.c.round == VALUES["round"])
        .where(or_(jobs.c.deadline_at.is_(None), jobs.c.deadline_at > Now()))
        .where(fleet.c.epoch == bindparam("epoch"))
        .where(fleet.c.revision == bindparam("revision"))
        .where(Now() < bindparam("period_end"))
        .where(~select(calls.c.id).where(calls.c.id == VALUES["id"]).exists())
        .with_for_update(read=True),
    )
    .returning(calls.c.id)
)
SAVE = Prepared(update(calls).where(calls.c.id == bindparam("call")))


def record(conn: Connection, call: Call, lease: Lease, *, epoch: int, revision: int) -> bool:
    """The last check before money is spent. Safe to repeat.

    False if the lease is gone, the job is over, or the hold was taken in a ledger, under
    controls or in an hour that has since been replaced. The share locks make a change to any
    of those rows either wait for this one, and then see it, or come first and refuse it.
    """
    checks = {
        "epoch": epoch,
        "revision": revision,
        "period_end": Period.HOUR.around(call.held_at).end,
    }
    values = {f"new_{name}": value for name, value in vars(call).items()}
    if RECORD.send(conn, lease.guard | checks | values).rows:
        return True
    return any(earlier.state == CallState.OPEN for earlier in read_calls(conn, [call.id]))


def add(conn: Connection, call: Call) -> None:
    """For a call that belongs to no step."""
    conn.execute(insert(calls).values(vars(call)))


def save(conn: Connection, call: Call) -> None:
    """Needs no lease: money that was spent is recorded, whoever has the step by now."""
    outcome = ("state", "input_tokens", "output_tokens", "micro_usd", "seconds", "fault")
    SAVE.send(conn, {"call": call.id} | {name: getattr(call, name) for name in outcome})


def _read(conn: Connection, which: ColumnElement[Any]) -> list[Call]:
    query = select(*(calls.c[name] for name in NAMES)).where(which).order_by(calls.c.held_at)
    return [Call(*row) for row in conn.execute(query)]


def read_calls(conn: Connection, ids: Collection[str]) -> list[Call]:
    return [call for part in in_parts(ids) for call in _read(conn, calls.c.id.in_(part))]


def open_by_model(conn: Connection) -> dict[str, int]:
    query = select(calls.c.model, func.count()).where(UNCOUNTED, calls.c.state == CallState.OPEN)
    return dict(conn.execute(query.group_by(calls.c.model)).all())


def calls_of_job(conn: Connection, job_id: str) -> list[Call]:
    return _read(conn, calls.c.job_id == job_id)


def unsettled_calls(conn: Connection, *, lost_since: float) -> list[Call]:
    """Calls whose cost may still change."""
    lost = and_(calls.c.state == CallState.LOST, calls.c.held_at >= lost_since)
    return _read(conn, UNCOUNTED & or_(calls.c.state == CallState.OPEN, lost))
