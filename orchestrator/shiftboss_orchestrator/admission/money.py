"""Whether there is money to finish another job, under every shared cap that it falls under."""

import sys
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache

from shiftboss.core.caps import SharedCap, batch_caps, shared_caps
from shiftboss.core.earmarks import FULL_HISTORY, Earmarks, Prospect, Spend, usual_cost
from shiftboss.core.lanes import Lane
from shiftboss.core.targets import EVERYTHING, owners, parts, target
from shiftboss.ledger.ledger import NoLedger, Unopened
from shiftboss.ledger.upkeep import open_batch
from shiftboss.runtime.alerts import alert_exhausted
from shiftboss.runtime.services import Services
from shiftboss.settings.team import SUPERVISOR
from shiftboss.store import batches, line, spending
from shiftboss.store.database import Database
from shiftboss.store.jobs import JobRow
from shiftboss_orchestrator.admission.room import Scene, Wait
from shiftboss_orchestrator.pricing import full_cost

HISTORY_SECONDS = 2
FEWEST_ALIKE = 3


class History:
    """What recent jobs cost. Once there are enough of them, it is read only now and then."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._known: dict[str, Sequence[Spend]] = {}
        self._expires = 0.0

    def of(self, whom: str, *, before: int) -> Sequence[Spend]:
        """A tenant or a batch is judged by its own jobs, and anything else by the fleet's."""
        owner = parts(whom) if "tenant" in parts(whom) else {}
        key = whom if owner else EVERYTHING
        if time.monotonic() > self._expires:
            self._known, self._expires = {}, time.monotonic() + HISTORY_SECONDS
        if len(self._known.get(key, ())) < FULL_HISTORY:
            with self._db.read() as conn:
                if owner:
                    ids = line.finished_ahead(conn, FULL_HISTORY, before=before, **owner)
                else:
                    ids = line.recently_finished(conn, FULL_HISTORY)
            self._known[key] = list(_spends(self._db, ids).values())
        return self._known[key]


class Money:
    """Lasts one turn, and reads nothing until a job under a cap asks to start."""

    def __init__(
        self, services: Services, scene: Scene, history: History, first_jobs: Mapping[Lane, int]
    ) -> None:
        self._services, self._scene, self._history = services, scene, history
        self._first_jobs = first_jobs
        self._caps: dict[Lane, list[SharedCap]] = {}
        self._earmarks: dict[SharedCap, Earmarks] = {}
        self._may_cost = cache(self._read_may_cost)
        self._full: dict[SharedCap, Wait] = {}

    def wait_of(self, lane: Lane) -> Wait | None:
        """A cap that has refused one job refuses the rest, so that none jumps the line."""
        return next((self._full[cap] for cap in self._caps_of(lane) if cap in self._full), None)

    def earmark(self, job: JobRow) -> Wait | None:
        caps = self._caps_of(job.lane)
        if not caps:
            return None
        [prospect] = self._prospects([job])
        for cap in caps:
            earmarks = self._earmarks.get(cap) or self._read_earmarks(cap, job.lane)
            if earmarks is None:
                return Wait()  # the ledger is being rebuilt
            if not earmarks.fits(prospect):
                return self._refuse(cap, job, hopeless=earmarks.out_of_reach(prospect))
        for cap in caps:
            self._earmarks[cap].add(prospect)
        return None

    def _refuse(self, cap: SharedCap, job: JobRow, *, hopeless: bool) -> Wait:
        """It is a holdup, unless running jobs may yet leave enough."""
        if hopeless or self._scene.moving.isdisjoint(each.id for each in self._running_under(cap)):
            alert_exhausted(self._services, cap, job.id)
            return self._full.setdefault(cap, Wait(cap.holdup))
        return self._full.setdefault(cap, Wait(for_money=True))

    def _targets(self, lane: Lane) -> list[str]:
        team = self._services.settings.all_teams.get(lane.team)
        agents = [SUPERVISOR, *team.specialists] if team else []
        return [EVERYTHING, *(target(agent=name) for name in agents), target(tenant=lane.tenant)]

    def _caps_of(self, lane: Lane) -> list[SharedCap]:
        if lane not in self._caps:
            budget, scene = self._services.settings.budget, self._scene
            caps = shared_caps(budget, scene.controls, scene.now, self._targets(lane))
            with self._services.db.read() as conn:
                limit = batches.cap_of(conn, lane.tenant, lane.batch)
            self._caps[lane] = caps + batch_caps(lane.tenant, lane.batch, limit)
        return self._caps[lane]

    def _running_under(self, cap: SharedCap) -> list[JobRow]:
        """Paused jobs keep no earmark, or they would lock others out of money that nobody uses."""
        paused = self._scene.controls.paused
        lanes = {job.lane for job in self._scene.running}
        lanes = {x for x in lanes if paused.isdisjoint(owners(x.tenant, x.batch))}
        under = {x for x in lanes if cap.target in (*self._targets(x), *owners(x.tenant, x.batch))}
        return [job for job in self._scene.running if job.lane in under]

    def _read_earmarks(self, cap: SharedCap, lane: Lane) -> Earmarks | None:
        """Jobs are read before the ledger, so no call that ends in between is missed."""
        history = self._history.of(cap.target, before=self._first_jobs[lane])
        running = self._prospects(self._running_under(cap))
        spent = self._services.ledger.spent(cap.scope)
        if isinstance(spent, NoLedger):
            return None
        if isinstance(spent, Unopened):
            spent = open_batch(self._services.db, self._services.ledger, spent)
        return self._earmarks.setdefault(cap, Earmarks(cap, spent.micro_usd, history, running))

    def _prospects(self, jobs: Sequence[JobRow]) -> list[Prospect]:
        settings = self._services.settings
        spends = _spends(self._services.db, [job.id for job in jobs if job.config_version])
        budgets = (settings.all_teams.get(job.team, settings.team).budget for job in jobs)
        return [
            Prospect(job.cap(budget).micro_usd, spends[job.id], self._may_cost(job.lane))
            for job, budget in zip(jobs, budgets, strict=True)
        ]

    def _read_may_cost(self, lane: Lane) -> int:
        """Rows of one batch are alike. Other jobs that ended lately say little about this one."""
        whom, before = target(tenant=lane.tenant, batch=lane.batch), self._first_jobs.get(lane)
        alike = self._history.of(whom, before=before or sys.maxsize) if lane.batch else ()
        if len(alike) >= FEWEST_ALIKE:
            return usual_cost(alike)
        team = self._services.settings.all_teams.get(lane.team)
        return full_cost(team, self._services.models, self._scene.controls) if team else 0


def _spends(db: Database, job_ids: Collection[str]) -> defaultdict[str, Counter[str]]:
    spends: defaultdict[str, Counter[str]] = defaultdict(Counter)
    if job_ids:
        with db.read() as conn:
            for each in spending.by_job(conn, job_ids):
                for whom in () if each.in_flight else (EVERYTHING, target(agent=each.agent)):
                    spends[each.owner][whom] += each.cost.micro_usd
    return spends
