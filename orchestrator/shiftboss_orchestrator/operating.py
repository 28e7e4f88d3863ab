"""What operators do to the fleet: pause it, change its caps, and see how it stands."""

from collections import Counter, defaultdict

from sqlalchemy import Connection

from shiftboss import documents
from shiftboss.core.caps import shared_caps
from shiftboss.core.controls import EVERYTHING, Controls, target
from shiftboss.core.money import to_micro, to_usd
from shiftboss.core.periods import Period
from shiftboss.core.queues import SUPERVISOR_QUEUE, agent_queue
from shiftboss.core.states import Blocker, Holdup, JobStatus
from shiftboss.documents import Balance, BudgetReport, FleetStatus
from shiftboss.errors import InvalidRequest
from shiftboss.inputs import CapTarget, Target
from shiftboss.settings.schema import Settings
from shiftboss.settings.team import SUPERVISOR
from shiftboss.store import fleet, holdups, jobs, spending
from shiftboss.store.database import Database
from shiftboss.store.spending import Sum


def pause(db: Database, settings: Settings, whom: Target) -> None:
    _check_names(settings, agent=whom.agent, model=whom.model)

    def change(controls: Controls) -> bool:
        controls.paused.add(target(agent=whom.agent, model=whom.model))
        return True

    fleet.change_controls(db, change)


def unpause(db: Database, settings: Settings, whom: Target) -> None:
    """For a model, this also forgets its outage and its overruns."""
    name = target(agent=whom.agent, model=whom.model)

    def change(controls: Controls) -> bool:
        if name not in controls.paused:
            _check_names(settings, agent=whom.agent, model=whom.model)
        controls.paused.discard(name)
        if whom.model:
            controls.breakers.pop(whom.model, None)
            controls.overruns.pop(whom.model, None)
        return controls.ease()

    fleet.change_controls(db, change)


def set_cap(db: Database, settings: Settings, whom: CapTarget, usd: float | None) -> None:
    """With None, the file's cap holds again."""
    key = f"{whom.period}:{target(agent=whom.agent)}"

    def change(controls: Controls) -> bool:
        if controls.caps.pop(key, None) is None:
            _check_names(settings, agent=whom.agent)
        if usd is not None:
            controls.caps[key] = to_micro(usd)
        return controls.ease()

    fleet.change_controls(db, change)


def _check_names(settings: Settings, *, agent: str | None, model: str | None = None) -> None:
    """A mistyped name must not look like an emergency stop that worked."""
    agents = {SUPERVISOR, *settings.team.by_name}
    for kind, name, known in ("agent", agent, agents), ("model", model, settings.models_in_use):
        if name and name not in known:
            choices = ", ".join(sorted(known))
            raise InvalidRequest(f"There is no {kind} {name!r}. Choose from: {choices}.")


def budget_report(conn: Connection, settings: Settings, period: Period) -> BudgetReport:
    state = fleet.read_state(conn)
    caps = {
        cap.target: to_usd(cap.limit.micro_usd)
        for cap in shared_caps(settings.budget, state.controls, state.now)
        if cap.period == period
    }
    sums = spending.by_tenant(conn, period.around(state.now))
    by_agent: dict[str, list[Sum]] = {name: [] for name in (SUPERVISOR, *settings.team.by_name)}
    by_tenant: defaultdict[str, list[Sum]] = defaultdict(list)
    for each in sums:
        by_agent.setdefault(each.agent, []).append(each)
        by_tenant[each.owner].append(each)
    return BudgetReport(
        **dict(_balance(sums, caps.get(EVERYTHING))),
        period=period,
        agents={
            name: _balance(own, caps.get(target(agent=name))) for name, own in by_agent.items()
        },
        tenants={name: _balance(own, None) for name, own in by_tenant.items()},
    )


def _balance(sums: list[Sum], cap: float | None) -> Balance:
    return Balance(
        max_cost_usd=cap,
        spent_usd=to_usd(sum(each.cost.micro_usd for each in sums if not each.in_flight)),
        held_usd=to_usd(sum(each.cost.micro_usd for each in sums if each.in_flight)),
    )


def fleet_status(conn: Connection, settings: Settings, *, redis_fault: str | None) -> FleetStatus:
    controls, served = fleet.read_state(conn).controls, fleet.slots_by_queue(conn)
    queued = jobs.count_jobs(conn, JobStatus.QUEUED)
    queues = [SUPERVISOR_QUEUE, *map(agent_queue, settings.team.by_name)]
    down = [breaker for breaker in controls.breakers.values() if breaker.down]
    standing = [
        *map(controls.pause_on, sorted(controls.paused)),
        *(Holdup(Blocker.PROVIDER, breaker.message) for breaker in down),
        *(holdups.unserved(queue) for queue in queues if queue not in served),
    ]
    held: Counter[Holdup] = Counter(dict.fromkeys(standing, 0))
    for of_job in holdups.of_running_jobs(conn, served).values():
        held.update({holdup for holdup in of_job if holdup})
    if queued and (in_line := holdups.of_queued_jobs(conn, served)):
        held[in_line] += queued
    overruns = [
        f"{model} has billed past its limits, so its holds are larger. "
        f"`shiftboss unpause --model {model}` forgets that."
        for model in controls.overruns
    ]
    return FleetStatus(
        queued=queued,
        running=jobs.count_jobs(conn, JobStatus.RUNNING),
        holdups=[documents.Holdup(**vars(holdup), jobs=count) for holdup, count in held.items()],
        warnings=[redis_fault, *overruns] if redis_fault else overruns,
    )
