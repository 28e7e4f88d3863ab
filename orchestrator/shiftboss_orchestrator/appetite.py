"""How many slots each queue could use right now: the figure for an autoscaler.

It counts the steps that run, those that wait for nothing but a slot, and the steps that queued
jobs would bring. Work that a pause, a budget or a provider holds back asks for no more slots.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

from sqlalchemy import Connection

from shiftboss.core.caps import shared_caps
from shiftboss.core.lanes import Lane
from shiftboss.core.queues import SUPERVISOR_QUEUE, agent_queue
from shiftboss.core.states import Blocker, StepState
from shiftboss.core.targets import EVERYTHING, owners, target
from shiftboss.settings.schema import Settings
from shiftboss.settings.team import SUPERVISOR
from shiftboss.store import batches, demand, holdups
from shiftboss.store.demand import Pile
from shiftboss.store.fleet import FleetState

CALLS_PER_REFUSAL = 10  # with fewer running for each step that backs off, the provider is the limit
WAKE_BY_THEMSELVES = (None, Blocker.PROVIDER)


class Appetite:
    def __init__(
        self, conn: Connection, settings: Settings, state: FleetState, piles: Sequence[Pile]
    ) -> None:
        self._settings, self._controls, self._now = settings, state.controls, state.now
        self._agents = {agent_queue(name): name for name in settings.agent_names}
        self._piles: defaultdict[tuple[str, str], list[Pile]] = defaultdict(list)
        for pile in piles:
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

    def wanted_slots(self) -> Counter[str]:
        wanted: Counter[str] = Counter()
        for (queue, team), piles in self._piles.items():
            wanted[queue] += self._for_team(queue, team, piles)
        for team, count in self._coming.items():
            if not self._started[team]:  # nothing is known of its jobs but that they need plans
                queue = SUPERVISOR_QUEUE
                limited = self._throttled(queue, team) or self._has_rate(queue, team)
                wanted[queue] += 1 if limited else count
        return wanted

    def _for_team(self, queue: str, team: str, piles: Sequence[Pile]) -> int:
        running = sum(pile.count for pile in piles if pile.state == StepState.RUNNING)
        waiting = [
            pile
            for pile in piles
            if pile.state != StepState.RUNNING and not self._paused(queue, pile.lane)
        ]
        # One slot keeps a worker there for the steps that wake.
        least = int(
            any(p.state == StepState.READY or p.blocked_on in WAKE_BY_THEMSELVES for p in waiting)
        )
        if self._throttled(queue, team) or _is_refused(waiting, running):
            return max(running, least)
        broke = {pile.lane for pile in waiting if self._lacks_money(pile, running)}
        free = [p for p in piles if p.lane not in broke and not self._paused(queue, p.lane)]
        ready = sum(pile.count for pile in free if pile.state == StepState.READY)
        busy = sum(pile.count for pile in free if pile.state != StepState.PARKED)
        # Queued jobs are taken to need this queue as much as the running ones do.
        coming = -(-self._coming[team] * busy // max(self._started[team], 1))
        wanted = running + ready + coming
        if self._has_rate(queue, team):  # how far the limit is shows only once a line forms
            wanted = min(wanted, 2 * running)
        return max(wanted, least)

    def _lacks_money(self, pile: Pile, running: int) -> bool:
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


def _is_refused(waiting: Sequence[Pile], running: int) -> bool:
    """Steps stand in line for a rate limit, or many back off after a provider's errors."""
    backing_off = sum(
        pile.count
        for pile in waiting
        if pile.state == StepState.PARKED and pile.blocked_on == Blocker.PROVIDER
    )
    return any(pile.paced for pile in waiting) or backing_off * CALLS_PER_REFUSAL > running
