"""One turn of admission: choose jobs fairly among the lanes, and start them."""

import time
from collections import deque

from shiftboss.core.controls import Controls
from shiftboss.core.lanes import Lane, Shares
from shiftboss.core.states import Holdup
from shiftboss.crash_points import reach
from shiftboss.runtime.agreement import under_strictest_caps
from shiftboss.runtime.services import Services
from shiftboss.store import fleet, holdups, line, tables
from shiftboss.store.jobs import JobRow
from shiftboss.store.transition import transitions
from shiftboss_orchestrator.admission.money import History, Money
from shiftboss_orchestrator.admission.room import Room, Scene, Wait
from shiftboss_orchestrator.admission.starting import start_job

MOST_PER_TURN = 32
Held = dict[Lane, Holdup | None]


class Admission:
    def __init__(self, services: Services, *, only: str | None = None) -> None:
        self._services = services
        self._only = only
        self._history = History(services.db)
        self._last_served: dict[str, float] = {}

    def admit(self) -> bool:
        """Start the jobs that may start now. Returns whether there may be room for more."""
        with self._services.db.read() as conn:
            turn, known = holdups.read_admission(conn)
            lanes = line.lanes(conn, only=self._only)
        scene = Scene.read(self._services.db) if lanes else None
        chosen, held = self._choose(lanes, scene) if scene else ([], {})
        if self._only:
            held |= {lane: holdup for lane, holdup in known.items() if lane not in lanes}
        if chosen or held != known:
            self._start(chosen, turn, held, scene.controls if scene else Controls())
        return len(chosen) == MOST_PER_TURN

    def _choose(self, lanes: dict[Lane, int], scene: Scene) -> tuple[list[JobRow], Held]:
        if self._only:  # the other jobs may have no fleet, and keep their earmarks for ever
            scene.running.clear()
        shares = Shares((job.lane for job in scene.running), self._last_served)
        room = Room(self._services, scene, shares, unlimited=bool(self._only))
        money = Money(self._services, scene, self._history, first_jobs=lanes)
        fronts: dict[Lane, deque[JobRow]] = {}
        chosen: list[JobRow] = []
        held: Held = {}

        def next_of(lane: Lane) -> JobRow | Wait:
            if wait := room.wait_of(lane) or money.wait_of(lane):
                return wait
            if lane not in fronts:
                with self._services.db.read() as conn:
                    fronts[lane] = deque(line.front(conn, lane, MOST_PER_TURN, only=self._only))
            if not fronts[lane]:
                return Wait()
            return money.earmark(fronts[lane][0]) or fronts[lane].popleft()

        open_lanes = dict(lanes)
        while open_lanes and len(chosen) < MOST_PER_TURN:
            for lane in shares.in_turn(open_lanes):
                found = next_of(lane)
                if isinstance(found, JobRow):
                    chosen.append(found)
                    scene.add(found)
                    shares.add(lane)
                    self._last_served[lane.tenant] = time.monotonic()
                    break
                del open_lanes[lane]
                held |= {lane: found.holdup} if found.holdup or found.for_money else {}
        return chosen, held

    def _start(self, chosen: list[JobRow], turn: int, held: Held, controls: Controls) -> None:
        """Nothing starts if another supervisor took a turn meanwhile: our sums would be stale."""
        written = self._services.settings.all_teams
        teams = {x: under_strictest_caps(written[x], controls) for x in {j.team for j in chosen}}
        rounds = {job.id: job.round for job in chosen}
        with self._services.db.transaction() as conn:
            if not holdups.take_turn(conn, turn, held) or not chosen:
                return
            for team in teams.values():
                fleet.save_team(conn, team)
            with transitions(conn, tables.jobs.c.id.in_(rounds)) as changes:
                for t in changes:
                    if t.job.round == rounds[t.job.id]:
                        start_job(t, teams[t.job.team])
        if to_send := [step for t in changes for step in t.to_send]:
            reach("after_admit_before_send")
            self._services.broker.send(to_send, now=changes[-1].now)
