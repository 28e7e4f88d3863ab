"""How each queue stands, how many slots it could use, and resizing its running workers."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence

from sqlalchemy import Connection

from shiftboss.api_types import NewSlots, Queue, Scaled, ScaledWorker
from shiftboss.budget.caps import shared_caps
from shiftboss.celery import BROKER_ERRORS, SET_SLOTS, Broker
from shiftboss.engine.lanes import Lane
from shiftboss.errors import Unavailable
from shiftboss.settings.schema import Settings
from shiftboss.settings.team import SUPERVISOR
from shiftboss.states import Blocker, StepState
from shiftboss.store import batches, demand, fleet, holdups
from shiftboss.store.database import Database
from shiftboss.store.demand import StepGroup
from shiftboss.store.fleet import FleetState
from shiftboss.util.names import EVERYTHING, SUPERVISOR_QUEUE, agent_queue, owners, target
from shiftboss_orchestrator.fleet_control import check_names

CALLS_PER_REFUSAL = 10  # with fewer running for each step that backs off, the provider is the limit
WAKE_BY_THEMSELVES = (None, Blocker.PROVIDER)


def read_queues(conn: Connection, settings: Settings) -> list[Queue]:
    """Every queue in the settings, and any other that still has steps or a worker.

    It reads SQL alone, so it is right with no worker and no Redis.
    """
    state, processes = fleet.read_state(conn), fleet.live_processes(conn)
    step_groups = demand.step_groups(conn, eased_at=state.controls.eased_at)
    wanted = _WantedSlots(conn, settings, state, step_groups).by_queue()
    workers = Counter(queue for process in processes for queue in process.queues)
    others = sorted({*workers, *(pile.queue for pile in step_groups)}.difference(settings.queues))

    def queue(name: str) -> Queue:
        ready = [
            pile for pile in step_groups if pile.queue == name and pile.state == StepState.READY
        ]
        oldest = min((pile.since for pile in ready), default=state.now)
        return Queue(
            name=name,
            depth=sum(pile.count for pile in ready),
            oldest_seconds=round(max(state.now - oldest, 0), 3),
            workers=workers[name],
            slots=sum(process.slots for process in processes if name in process.queues),
            wanted_slots=wanted[name],
        )

    return [queue(name) for name in (*settings.queues, *others)]


class _WantedSlots:
    """How many slots each queue could use right now: the figure for an autoscaler.

    It counts the steps that run, those that wait for nothing but a slot, and the steps that queued
    jobs would bring. Work that a pause, a budget or a provider holds back asks for no more slots.
    """

    def __init__(
        self,
        conn: Connection,
        settings: Settings,
        state: FleetState,
        step_groups: Sequence[StepGroup],
    ) -> None:
        self._settings, self._controls, self._now = settings, state.controls, state.now
        self._agents = {agent_queue(name): name for name in settings.agent_names}
        self._piles: defaultdict[tuple[str, str], list[StepGroup]] = defaultdict(list)
        for pile in step_groups:
            self._piles[pile.queue, pile.lane.team].append(pile)
        running, queued = demand.running_by_lane(conn), demand.backlog(conn)
        self._capped = {lane for lane in {*running, *queued} if self._has_cap(conn, lane)}
        self._started: Counter[str] = Counter()  # jobs, by team
        for lane, count in running.items():
            self._started[lane.team] += count
        self._coming: Counter[str] = Counter()  # jobs that more slots would start, by team
        held = holdups.held_lanes(conn)
        for lane, count in queued.items():
            holdup = held.get(lane)
            lacks_slots = lane not in held or (holdup and holdup.blocked_on == Blocker.WORKER)
            if lacks_slots and self._can_be_planned(lane):
                # Only admission knows how far a cap's money goes, so ask in steps of twofold.
                most = max(running[lane], 1) if lane in self._capped else count
                self._coming[lane.team] += min(count, most)

    def by_queue(self) -> Counter[str]:
        wanted: Counter[str] = Counter()
        for (queue, team), step_groups in self._piles.items():
            wanted[queue] += self._for_team(queue, team, step_groups)
        for team, count in self._coming.items():
            if not self._started[team]:  # nothing is known of its jobs but that they need plans
                queue = SUPERVISOR_QUEUE
                limited = self._throttled(queue, team) or self._has_rate(queue, team)
                wanted[queue] += 1 if limited else count
        return wanted

    def _for_team(self, queue: str, team: str, step_groups: Sequence[StepGroup]) -> int:
        running = sum(pile.count for pile in step_groups if pile.state == StepState.RUNNING)
        waiting = [
            pile
            for pile in step_groups
            if pile.state != StepState.RUNNING and not self._paused(queue, pile.lane)
        ]
        # One slot keeps a worker there for the steps that wake.
        least = int(
            any(p.state == StepState.READY or p.blocked_on in WAKE_BY_THEMSELVES for p in waiting)
        )
        if self._throttled(queue, team) or _is_refused(waiting, running):
            return max(running, least)
        unfunded = {pile.lane for pile in waiting if self._lacks_money(pile, running)}
        free = [
            p for p in step_groups if p.lane not in unfunded and not self._paused(queue, p.lane)
        ]
        ready = sum(pile.count for pile in free if pile.state == StepState.READY)
        busy = sum(pile.count for pile in free if pile.state != StepState.PARKED)
        # Queued jobs are taken to need this queue as much as the running ones do.
        coming = -(-self._coming[team] * busy // max(self._started[team], 1))
        wanted = running + ready + coming
        if self._has_rate(queue, team):  # how far the limit is shows only once a line forms
            wanted = min(wanted, 2 * running)
        return max(wanted, least)

    def _lacks_money(self, pile: StepGroup, running: int) -> bool:
        """Steps that have woken are taken at their last word, until some of them get to run."""
        if pile.state == StepState.READY and running:
            return False
        return pile.blocked_on == Blocker.BUDGET or (pile.napping and pile.lane in self._capped)

    def _has_cap(self, conn: Connection, lane: Lane) -> bool:
        team = self._settings.all_teams.get(lane.team)
        agents = [target(agent=name) for name in (SUPERVISOR, *(team.specialists if team else ()))]
        targets = [EVERYTHING, *agents, target(tenant=lane.tenant)]
        by_period = shared_caps(self._settings.budget, self._controls, self._now, targets)
        return bool(by_period) or batches.cap_of(conn, lane.tenant, lane.batch) is not None

    def _can_be_planned(self, lane: Lane) -> bool:
        return lane.team in self._settings.all_teams and not self._paused(SUPERVISOR_QUEUE, lane)

    def _model(self, queue: str, team: str) -> str:
        """Empty for a queue or a team that has left the settings."""
        if queue in self._agents:
            return self._settings.specialists[self._agents[queue]].model
        known = self._settings.all_teams.get(team)
        return known.supervisor.model if known and queue == SUPERVISOR_QUEUE else ""

    def _paused(self, queue: str, lane: Lane) -> bool:
        agent = SUPERVISOR if queue == SUPERVISOR_QUEUE else self._agents.get(queue)
        targets = target(agent=agent), target(model=self._model(queue, lane.team))
        return self._controls.pause_of(*targets, *owners(lane.tenant, lane.batch)) is not None

    def _has_rate(self, queue: str, team: str) -> bool:
        limits = self._settings.model(self._model(queue, team))
        return bool(limits.rpm or limits.tpm)

    def _throttled(self, queue: str, team: str) -> bool:
        """Its model has asked us to wait, or is down with all its failovers."""
        model = self._model(queue, team)
        for choice in model, *self._settings.model(model).failover:
            breaker = self._controls.breakers.get(choice)
            if breaker is None or not breaker.down:
                return breaker is not None and breaker.until > self._now
        return True


def _is_refused(waiting: Sequence[StepGroup], running: int) -> bool:
    """Steps stand in line for a rate limit, or many back off after a provider's errors."""
    backing_off = sum(
        pile.count
        for pile in waiting
        if pile.state == StepState.PARKED and pile.blocked_on == Blocker.PROVIDER
    )
    return any(pile.paced for pile in waiting) or backing_off * CALLS_PER_REFUSAL > running


# Resizing the running workers of one queue.

CONFIRM_SECONDS = 8
REPEAT_SECONDS = 1  # a command is not queued, so a worker that is reconnecting misses it
POLL_SECONDS = 0.05


def scale(db: Database, broker: Broker, settings: Settings, order: NewSlots) -> Scaled:
    """A worker confirms by changing its own row, which is what admission goes by."""
    check_names(settings, agent=order.agent)
    queue = SUPERVISOR_QUEUE if order.agent == SUPERVISOR else agent_queue(order.agent)
    before = after = _serving(db, queue)
    deadline, send_at = time.monotonic() + CONFIRM_SECONDS, 0.0
    while time.monotonic() < deadline and (
        pending := [name for name in before if name in after and after[name].slots != order.slots]
    ):
        if time.monotonic() > send_at:
            _send_command(broker, pending, order.slots)
            send_at = time.monotonic() + REPEAT_SECONDS
        time.sleep(POLL_SECONDS)
        after = _serving(db, queue)
    workers = [
        ScaledWorker(name=name, queues=list(now.queues), slots_before=was.slots, slots=now.slots)
        for name, was in before.items()
        if (now := after.get(name))
    ]
    return Scaled(queue=queue, workers=workers)


def _serving(db: Database, queue: str) -> dict[str, fleet.Process]:
    with db.read() as conn:
        return {each.name: each for each in fleet.live_processes(conn) if queue in each.queues}


def _send_command(broker: Broker, names: list[str], slots: int) -> None:
    try:
        broker.command(SET_SLOTS, to=names, slots=slots)
    except BROKER_ERRORS:
        raise Unavailable(
            "The workers cannot be told, because Redis cannot be used. `shiftboss status` says "
            "why. Try again when it is back."
        ) from None
