"""Whether the fleet has room for another job of a lane."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

from shiftboss.core.controls import LONGEST_COOLDOWN_SECONDS, Controls
from shiftboss.core.lanes import Lane, Shares
from shiftboss.core.queues import agent_queue
from shiftboss.core.states import Blocker, Holdup
from shiftboss.core.targets import owners, target
from shiftboss.runtime.services import Services
from shiftboss.settings.team import SUPERVISOR, Team
from shiftboss.store import fleet, holdups, jobs
from shiftboss.store.database import Database
from shiftboss.store.jobs import JobRow

FEWEST_AT_ONCE = 8
WITH_NO_WORKER = 16  # a team's jobs that are planned all the same, so that a queue shows the need
WHILE_A_MODEL_IS_DOWN = 4  # of a team's jobs; their steps send the probes
MOST_STALLED = 1000  # of a tenant's jobs, which wait on a pause, a cap or an unserved queue


@dataclass(frozen=True)
class Wait:
    """No more of a lane's jobs start in this turn."""

    holdup: Holdup | None = None  # None if they only wait for their turn
    for_money: bool = False  # so more slots would not start them


@dataclass
class Scene:
    """The fleet at the start of a turn, with the jobs that were chosen since."""

    now: float
    controls: Controls
    slots: Counter[str]
    running: list[JobRow]
    moving: set[str]
    failing: set[str]  # of those, the ones whose own requests keep failing

    @classmethod
    def read(cls, db: Database) -> Self:
        with db.read() as conn:
            state, slots = fleet.read_state(conn), fleet.slots_by_queue(conn)
            running = jobs.running_jobs(conn)
            moving, failing = holdups.moving_jobs(conn, served=slots)
        moving &= {job.id for job in running}  # a cancelled job may still be in a call
        return cls(state.now, state.controls, slots, running, moving, failing)

    def add(self, job: JobRow) -> None:
        self.running.append(job)
        self.moving.add(job.id)


class Room:
    """One moving job for each slot keeps the slots busy and the queues short."""

    def __init__(
        self, services: Services, scene: Scene, shares: Shares, *, unlimited: bool
    ) -> None:
        self._services, self._scene, self._shares = services, scene, shares
        self._unlimited = unlimited
        self._at_once = max([FEWEST_AT_ONCE, *scene.slots.values()])
        # Jobs of a team whose model is down take no room from other teams.
        teams = services.settings.all_teams.values()
        down = {team.name for team in teams if self._outage(team)}
        self._becalmed = sum(job.team in down and job.id in scene.moving for job in scene.running)
        failing = (job for job in scene.running if job.id in scene.failing and job.team not in down)
        self._failing = Counter((job.tenant, job.batch) for job in failing)

    def wait_of(self, lane: Lane) -> Wait | None:
        team = self._services.settings.all_teams.get(lane.team)
        if team is None:
            message = f"No supervisor has the team {lane.team}. Put it back in the settings."
            return Wait(Holdup(Blocker.WORKER, message))
        planner = target(agent=SUPERVISOR), target(model=team.supervisor.model)
        if pause := self._scene.controls.pause_of(*planner, *owners(lane.tenant, lane.batch)):
            return Wait(pause)
        return None if self._unlimited else self._team_wait(team) or self._crowd_wait(lane)

    def _team_wait(self, team: Team) -> Wait | None:
        scene = self._scene
        running = (job.id for job in scene.running if job.team == team.name)
        queues = [agent_queue(name) for name in team.specialists]
        if not any(queue in scene.slots for queue in queues):
            full = len(list(running)) >= WITH_NO_WORKER
            return Wait(holdups.unserved(queues[0])) if full else None
        if outage := self._outage(team):
            full = len(scene.moving.intersection(running)) >= WHILE_A_MODEL_IS_DOWN
            return Wait(outage) if full else None
        return None

    def _crowd_wait(self, lane: Lane) -> Wait | None:
        """A tenant with less than an even share need not wait for another's long jobs to end.

        Jobs that keep failing hold back only the rest of their batch, which is likely to fail too.
        """
        tenant = lane.tenant
        own, others = self._shares.by_tenant[tenant], len(self._shares.by_tenant.keys() - {tenant})
        is_short = not own or (others and own < self._at_once // (others + 1))
        most = 2 * self._at_once if is_short else self._at_once
        busy = len(self._scene.moving) - self._becalmed - self._failing.total()
        busy += self._failing[tenant, lane.batch] if lane.batch else 0
        crowded = busy >= most or own >= self._at_once + MOST_STALLED
        return Wait() if crowded else None

    def _outage(self, team: Team) -> Holdup | None:
        """One of the team's models is down, with all its failovers, and is still being probed."""
        down = {
            model: breaker
            for model, breaker in self._scene.controls.breakers.items()
            if breaker.down and breaker.until + 2 * LONGEST_COOLDOWN_SECONDS > self._scene.now
        }
        for model in sorted(team.models & down.keys()):
            if all(choice in down for choice in self._services.models.choices(model)):
                return Holdup(Blocker.PROVIDER, down[model].message)
        return None
