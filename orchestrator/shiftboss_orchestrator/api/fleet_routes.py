"""Routes for the fleet as a whole."""

from typing import TypeVar

from fastapi import APIRouter, Depends

from shiftboss.core.periods import Period
from shiftboss.documents import Agents, BudgetReport, FleetStatus
from shiftboss.inputs import CapTarget, NewCap, Target
from shiftboss_orchestrator import agents_report, operating
from shiftboss_orchestrator.api.access import Caller, Calling, admin_only
from shiftboss_orchestrator.api.desk import AtDesk, Desk

router = APIRouter(prefix="/v1", tags=["fleet"], dependencies=[Depends(admin_only)])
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


@router.post("/unpause")
def unpause(desk: AtDesk, caller: Calling, whom: Target | None = None) -> FleetStatus:
    """Lift the pause that was set with the same body."""
    operating.unpause(desk.db, desk.settings, _with_owner(desk, caller, whom or Target()))
    desk.wake_admission()
    return get_status(desk)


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
