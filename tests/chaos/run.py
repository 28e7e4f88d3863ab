"""One seeded run: a fleet of its own, a stream of jobs, and faults while they are in flight.

The seed fixes the jobs, the order of the faults and their victims. Timing is left to chance.
"""

import time
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from io import StringIO
from random import Random

import httpx2

from shiftboss.states import UNFINISHED
from shiftboss.store.jobs import count_jobs
from tests.chaos.clients import Person, Submitter
from tests.chaos.faults import FAULTS, LEASE_SECONDS, draw_faults
from tests.chaos.gated_tool import ToolGate
from tests.chaos.orders import ToolLoop
from tests.chaos.teams import add_teams, script
from tests.chaos.workload import LEAST_PER_CALL, draw_orders
from tests.support.audit import audit
from tests.support.fleet import Fleet, team_settings
from tests.support.meter import Meter
from tests.support.servers import PostgresServer, RedisServer
from tests.support.waiting import wait_for

PATIENCE = 60  # seconds without a job ending, after which the fleet counts as stuck
FEWEST_JOBS_PER_FAULT = 4


class Stuck(Exception):
    pass


@contextmanager
def chaos_run(folder, *, seed, jobs, faults):
    """Yield a run that has been played to its end, with its fleet still up."""
    with ExitStack() as stack:
        run = Run(stack, folder, seed, jobs, faults)
        try:
            run.play()
        except Stuck as error:
            run.stuck = str(error)
        yield run


class Run:
    def __init__(self, stack, folder, seed, jobs, faults):
        self.seed, self.random = seed, Random(seed)
        self.orders = draw_orders(self.random, jobs)
        self.schedule = draw_faults(self.random, faults)
        self.landed = []  # the faults so far
        self.stranded = set()  # ids of calls whose process was killed or frozen under them
        self.bad = []  # ids of jobs that the provider always refuses
        self.holdups = set()  # that the fleet showed meanwhile
        self.stuck = None
        self.fleet_cap = sum(order.calls for order in self.orders) * LEAST_PER_CALL // 2
        self.bill_at_cap = None  # just before the cap was raised
        self.processes = {"api": [], "supervisor": [], "worker": []}
        self.snapshot = None
        self.began = time.monotonic()

        self.postgres = stack.enter_context(PostgresServer(folder / "postgres"))
        self.redis = stack.enter_context(RedisServer(folder / "redis"))
        self.meter = stack.enter_context(
            Meter(greedy=True, latency=0.05, error_rate=0.1, drop_rate=0.02, seed=seed)
        )
        self.meter.script = script
        self.fleet = Fleet(folder / "fleet", add_teams(folder / "fleet", self._settings()))
        stack.callback(_close_quietly, self.fleet)
        self.client = stack.enter_context(Submitter(self.fleet.url, self.orders))
        self.person = stack.enter_context(Person(self.fleet.url, self.client.ordered, self.meter))

    def _settings(self):
        return team_settings(
            self.meter.url,
            fleet={
                "database_url": self.postgres.new_database(),
                "redis_url": self.redis.url,
                "lease_seconds": LEASE_SECONDS,
                "concurrency": 16,
            },
            budget={"month": {"max_cost_usd": self.fleet_cap / 1_000_000}},
        )

    def start(self, *roles):
        for role, process in zip(roles, self.fleet.start(*roles), strict=True):
            self.processes[role].append(process)

    def play(self):
        """Each fault has a wave of jobs: half go in before it, and half as it strikes."""
        self.start("api", "supervisor", "supervisor", "worker", "worker")
        self.wait(lambda: not audit(self.fleet.db, self.redis.url), "the first ledger")
        self.snapshot = self.redis.save_snapshot()
        wave = len(self.orders) / len(self.schedule)
        for number, name in enumerate(self.schedule):
            self._wait_for_jobs(int((number - 1) * wave))
            snapshot = self.redis.save_snapshot()
            self._strike(name, before=int((number + 0.5) * wave), during=round((number + 1) * wave))
            self.snapshot = snapshot
        self._wait_for_jobs(len(self.orders))
        self.wait(lambda: not self.person.busy, "the last decision to be acknowledged")
        with suppress(Stuck):  # the checks say what is amiss
            self.wait(lambda: not audit(self.fleet.db, self.redis.url), "the last holds")

    def _strike(self, name, *, before, during):
        """A few calls, to the meter and to tools, stay open so that the fault never lands idle."""
        role = "attempt" if name.endswith("worker") else "verdict"
        with self.meter.hold(times=4, role=role) as gate, ToolGate(self.fleet.folder) as tools:
            fresh = self.orders[self.client.allowed : before]
            self.client.allow(before)
            self.wait(lambda: gate.held, f"a call in flight, to {name}")
            with suppress(AssertionError):  # with more of them, the victim is likelier to have one
                gate.wait(4, timeout=0.3)
            if any(isinstance(order, ToolLoop) for order in fresh):
                with suppress(AssertionError):
                    wait_for(tools.held, "a tool call in flight", seconds=3)
            self.client.allow(during)
            with FAULTS[name](self):
                gate.release()
                tools.release()
        self.landed.append(name)

    def _wait_for_jobs(self, count):
        self.wait(lambda: self._ended() - len(self.bad) >= count, f"{count} jobs to end")

    def _ended(self):
        acknowledged = len(self.client.ids) + len(self.bad)
        with self.fleet.db.snapshot() as conn:
            return acknowledged - sum(count_jobs(conn, status) for status in UNFINISHED)

    def wait(self, condition, what):
        """Wait for as long as jobs keep ending, and raise the fleet's cap if it stops them."""
        most, deadline = self._ended(), time.monotonic() + PATIENCE
        while not condition():
            if self.bill_at_cap is None and self._is_at_cap():
                self._raise_cap()
            if (ended := self._ended()) > most:
                most, deadline = ended, time.monotonic() + PATIENCE
            if time.monotonic() > deadline:
                raise Stuck(f"No job ended in {PATIENCE} s, while the run waited for {what}.")
            time.sleep(0.1)

    def _is_at_cap(self):
        try:
            status = self.fleet.get("/v1/status")
        except httpx2.TransportError:  # a thawed API closes the connections that went idle
            return False
        waiting = sum(each["jobs"] for each in status["holdups"] if each["blocked_on"] == "budget")
        return 0 < status["queued"] + status["running"] <= waiting

    def _raise_cap(self):
        """First wipe the ledger and leave the fleet time to spend, should it forget the total."""
        self.redis.client.flushall()
        time.sleep(LEASE_SECONDS / 2)
        self.bill_at_cap = self.meter.bill()
        higher = 10 * self.fleet_cap / 1_000_000
        self.fleet.post("/v1/budget/set", {"period": "month", "max_cost_usd": higher})


def _close_quietly(fleet):
    """Its log stays in its folder."""
    with redirect_stdout(StringIO()):
        fleet.__exit__()
