"""Routes for the fleet as a whole."""

from typing import TypeVar

from fastapi import APIRouter, Depends

from shiftboss.core.periods import Period
from shiftboss.core.states import JobStatus
from shiftboss.documents import Agents, BudgetReport, FleetStatus
from shiftboss.inputs import CapTarget, NewCap, Target
from shiftboss.store import batches, views
from shiftboss_orchestrator import agents_report, operating
from shiftboss_orchestrator.api.access import Caller, Calling, admin_only
from shiftboss_orchestrator.api.desk import AtDesk, Desk

router = APIRouter(prefix="/v1", tags=["fleet"], dependencies=[Depends(admin_only)])
for_tenants_too = APIRouter(prefix="/v1", tags=["fleet"])
T = TypeVar("T", Target, CapTarget, NewCap)


def _with_owner(desk: Desk, caller: Caller, whom: T) -> T:
    if whom.batch:
        with desk.db.read() as conn:
            whom.tenant = caller.owner_of_batch(conn, whom.batch, whom.tenant)
    return whom


@router.get("/status")
def get_status(desk: AtDesk) -> FleetStatus:
    """What holds work up: pauses, caps, models that are down and queues with no worker."""
    redis_fault = desk.redis_fault()
    database_fault = desk.database_fault(ask_others=not redis_fault)
    with desk.db.snapshot() as conn:
        return operating.fleet_status(
            conn, desk.settings, redis_fault=redis_fault, database_fault=database_fault
        )


@router.get("/agents")
def get_agents(desk: AtDesk) -> Agents:
    """Each agent's availability, and how its attempts of the past week have done."""
    with desk.db.snapshot() as conn:
        return Agents(agents=agents_report.report(conn, desk.settings))


@router.post("/pause")
def pause(desk: AtDesk, caller: Calling, whom: Target | None = None) -> FleetStatus:
    """Start no new model call, at all or for one agent, model, tenant or batch."""
    operating.pause(desk.db, desk.settings, _with_owner(desk, caller, whom or Target()))
    return get_status(desk)


@for_tenants_too.post("/unpause")
def unpause(desk: AtDesk, caller: Calling, whom: Target | None = None) -> FleetStatus:
    """Lift the pause that was set with the same body.

    A tenant's key may lift the pause that its batch set on itself, and is told of that batch alone.
    """
    whom = whom or Target()
    if not whom.batch:
        caller.check_admin()
    whom = _with_owner(desk, caller, whom)
    if whom.batch and not caller.admin:
        return _unpause_own(desk, caller, whom, whom.batch)
    operating.unpause(desk.db, desk.settings, whom)
    desk.wake_admission()
    return get_status(desk)


def _unpause_own(desk: Desk, caller: Caller, whom: Target, name: str) -> FleetStatus:
    with desk.db.read() as conn:
        teams = batches.teams_in(conn, caller.tenant, name)
    caller.check_teams(teams, "Ask an operator to unpause the batch")
    operating.unpause(desk.db, desk.settings, whom, by_operator=False)
    desk.wake_admission()
    with desk.db.snapshot() as conn:
        batch = views.read_batch(conn, caller.tenant, name)
    unfinished = {each.value: batch.counts.get(each, 0) for each in JobStatus if not each.final}
    return FleetStatus(**unfinished, holdups=batch.holdups, warnings=[])


@router.get("/budget")
def get_budget(desk: AtDesk, period: Period = Period.DAY) -> BudgetReport:
    """Caps, spend and holds in the current hour, day or month, by UTC."""
    with desk.db.snapshot() as conn:
        return operating.budget_report(conn, desk.settings, period)


@router.post("/budget/set")
def set_cap(desk: AtDesk, caller: Calling, cap: NewCap) -> BudgetReport:
    """Change a shared cap at once, over the file's value."""
    operating.set_cap(desk.db, desk.settings, _with_owner(desk, caller, cap), cap.max_cost_usd)
    desk.wake_admission()
    return get_budget(desk, cap.period)


@router.post("/budget/unset")
def unset_cap(desk: AtDesk, caller: Calling, cap: CapTarget | None = None) -> BudgetReport:
    """Go back to the file's value for a shared cap."""
    cap = cap or CapTarget()
    operating.set_cap(desk.db, desk.settings, _with_owner(desk, caller, cap), None)
    desk.wake_admission()
    return get_budget(desk, cap.period)
