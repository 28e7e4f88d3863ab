"""Admission: submitted jobs wait in SQL until there is room and money to finish them."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from sqlalchemy import Connection

from shiftboss.core.caps import SharedCap, shared_caps
from shiftboss.core.controls import EVERYTHING, LONGEST_COOLDOWN_SECONDS, target
from shiftboss.core.earmarks import Earmarks, Prospect, Spend
from shiftboss.core.queues import SUPERVISOR_QUEUE, agent_queue
from shiftboss.core.states import Blocker, Holdup
from shiftboss.crash_points import reach
from shiftboss.runtime.services import Services
from shiftboss.settings.team import SUPERVISOR
from shiftboss.store import fleet, holdups, jobs, spending
from shiftboss.store.fleet import FleetState
from shiftboss.store.jobs import JobRow
from shiftboss.store.steps import Step
from shiftboss.store.transition import transition
from shiftboss_orchestrator.starting import start_job

FEWEST_AT_ONCE = 8
WITH_NO_WORKER = 16  # planned all the same, so that an autoscaler sees a queue
WHILE_A_MODEL_IS_DOWN = 4  # their calls are the probes
MOST_STALLED = 1000  # jobs that wait on a pause, a cap or an unserved queue
MOST_PER_TURN = 32
HISTORY_JOBS, HISTORY_SECONDS = 50, 2


class Admission:
    def __init__(self, services: Services, *, only: str | None = None) -> None:
        self._services = services
        self._team = services.settings.team
        self._only = only
        self._history: list[Spend] = []
        self._history_read = float("-inf")

    def admit(self) -> bool:
        """Start the jobs that may start now. Returns whether there may be room for more."""
        with self._services.db.read() as conn:
            turn, known = holdups.read_admission(conn)
            line = jobs.next_in_line(conn, MOST_PER_TURN, only=self._only)
        chosen, holdup = self._choose(line) if line else ([], None)
        if chosen or (holdup != known and (line or not self._only)):
            self._start(chosen, turn, holdup)
        return len(chosen) == MOST_PER_TURN

    def _choose(self, line: list[JobRow]) -> tuple[list[JobRow], Holdup | None]:
        with self._services.db.read() as conn:
            state, slots = fleet.read_state(conn), fleet.slots_by_queue(conn)
            running = jobs.running_jobs(conn)
            moving = holdups.count_moving(conn, served=slots, only=self._only)
        planner = (target(agent=SUPERVISOR), target(model=self._team.supervisor.model))
        if pause := state.controls.pause_of(*planner):
            return [], pause
        room, holdup = self._room(state, slots, len(running), moving)
        if room <= 0:
            return [], holdup
        if caps := shared_caps(self._services.settings.budget, state.controls, state.now):
            return self._affordable(line[:room], running, caps, moving)
        return line[:room], None

    def _room(
        self, state: FleetState, slots: Counter[str], running: int, moving: int
    ) -> tuple[int, Holdup | None]:
        """A job for each slot keeps the slots busy and the queues short."""
        if self._only:
            return 1, None
        worker_slots = max(slots[agent_queue(name)] for name in self._team.by_name)
        if not worker_slots:
            return WITH_NO_WORKER - running, holdups.unserved("any specialist's queue")
        if outage := self._outage(state):
            return WHILE_A_MODEL_IS_DOWN - moving, outage
        at_once = max(FEWEST_AT_ONCE, worker_slots, slots[SUPERVISOR_QUEUE])
        return min(at_once - moving, at_once + MOST_STALLED - running), None

    def _outage(self, state: FleetState) -> Holdup | None:
        """One of the team's models is down, with all its failovers, and is still being probed."""
        down = {
            model: breaker
            for model, breaker in state.controls.breakers.items()
            if breaker.down and breaker.until + 2 * LONGEST_COOLDOWN_SECONDS > state.now
        }
        for model in self._team.models:
            if all(choice in down for choice in self._services.models.choices(model)):
                return Holdup(Blocker.PROVIDER, down[model].message)
        return None

    def _affordable(
        self, line: list[JobRow], running: list[JobRow], caps: list[SharedCap], moving: int
    ) -> tuple[list[JobRow], Holdup | None]:
        """Jobs are read before the ledger, so no call that ends in between is missed."""
        with self._services.db.read() as conn:
            history = self._recent_costs(conn)
            spends = _spends(conn, [job.id for job in running + line])
        spent = self._services.ledger.spent([cap.scope for cap in caps])
        if spent is None:
            return [], None

        def prospect(job: JobRow) -> Prospect:
            return Prospect(job.cap(self._team.budget).micro_usd, spends[job.id])

        usd = {scope: cost.micro_usd for scope, cost in spent.items()}
        earmarks = Earmarks(caps, usd, history, [prospect(job) for job in running])
        for count, job in enumerate(line):
            if cap := earmarks.take(prospect(job)):
                stuck = earmarks.out_of_reach(prospect(job), cap) or not (moving or count)
                return line[:count], cap.holdup if stuck else None
        return line, None

    def _recent_costs(self, conn: Connection) -> Sequence[Spend]:
        stale = time.monotonic() > self._history_read + HISTORY_SECONDS
        if stale or len(self._history) < HISTORY_JOBS:
            recent = jobs.recently_finished(conn, HISTORY_JOBS)
            self._history = list(_spends(conn, recent).values())
            self._history_read = time.monotonic()
        return self._history

    def _start(self, chosen: list[JobRow], turn: int, holdup: Holdup | None) -> None:
        """Nothing starts if another supervisor took a turn meanwhile: our sums would be stale."""
        to_send: list[Step] = []
        with self._services.db.transaction() as conn:
            if not holdups.take_turn(conn, turn, holdup):
                return
            fleet.save_team(conn, self._team)
            for job in chosen:
                with transition(conn, job.id) as t:
                    if t.job.round == job.round:
                        start_job(t, self._team)
                to_send += t.to_send
        if to_send:
            reach("after_admit_before_send")
            self._services.broker.send(to_send, now=t.now)


def _spends(conn: Connection, job_ids: Collection[str]) -> defaultdict[str, Counter[str]]:
    spends: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for each in spending.by_job(conn, job_ids):
        for whom in () if each.in_flight else (EVERYTHING, target(agent=each.agent)):
            spends[each.owner][whom] += each.cost.micro_usd
    return spends
