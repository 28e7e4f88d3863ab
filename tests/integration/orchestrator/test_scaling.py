"""What each queue reports, and above all how many slots it asks for."""

from contextlib import ExitStack, closing
from functools import partial

import pytest

from shiftboss.api_types import BatchRequest, CapTarget, JobQuery, Target
from shiftboss.store import fleet, jobs, steps, views
from shiftboss_orchestrator import fleet_control, scaling
from shiftboss_orchestrator.admission import Admission
from shiftboss_orchestrator.submitting import submit_batch
from shiftboss_orchestrator.sweeper import Sweeper
from tests.support.by_hand import ByHand
from tests.support.stage import subtask

WRITER = "agent.writer"
on_both_databases = pytest.mark.parametrize("database", ["sqlite", "postgresql"])


class Yard(ByHand):
    """Jobs of one subtask for the writer, on a fleet whose record shows 8 slots for each queue."""

    def queue(self, name=WRITER):
        with self.db.snapshot() as conn:
            return {q.name: q for q in scaling.read_queues(conn, self.services.settings)}[name]

    @property
    def wanted(self):
        return self.queue().wanted_slots

    def serve(self, *queues, slots=8):
        with self.db.write() as conn:
            fleet.report_alive(conn, "by-hand", queues, slots=slots, seconds=3600)

    def add(self, count, tenant="default", **fields):
        job = {"task": "Write. [[job=w]]", "plan": [subtask("t1")], **fields}
        submit_batch(self.db, self.services.settings, BatchRequest(jobs=[job] * count), tenant)

    def plan(self):
        """Admit and plan what may start, and return the running jobs' ids."""
        Admission(self.services).admit()
        with self.db.read() as conn:
            ids = [job.id for job in jobs.running_jobs(conn)]
        for id in ids:
            self.deliver(id, "plan")
        Admission(self.services).admit()
        return ids

    def attempt(self, ids):
        for id in ids:
            self.deliver(id, "attempt:t1:1")

    def occupy(self, ids):
        with self.db.write() as conn:
            for id in ids:
                assert steps.claim(conn, steps.Lease(id, "attempt:t1:1", id), seconds=3600).rows

    def operate(self, action, *arguments):
        action(self.db, self.services.settings, *arguments)


@pytest.fixture
def new_yard(request, new_fleet):
    def make(database="sqlite", **changes):
        if database == "postgresql":
            changes["fleet"] = {"database_url": request.getfixturevalue("postgres").new_database()}
        return stack.enter_context(closing(Yard(new_fleet(**changes))))

    with ExitStack() as stack:
        yield make


@on_both_databases
def test_five_subtasks_of_mixed_priority_read_as_five_with_no_worker(new_yard, database):
    yard = new_yard(database)
    yard.serve("supervisor")
    for priority in "high", "normal", "low", "high", "low":
        yard.add(1, priority=priority)
    yard.plan()

    queue, idle = yard.queue(), yard.queue("agent.analyst")

    assert (queue.depth, queue.workers, queue.slots, queue.wanted_slots) == (5, 0, 0, 5)
    assert queue.oldest_seconds > 0
    assert (idle.depth, idle.oldest_seconds, idle.wanted_slots) == (0, 0, 0)
    assert yard.services.broker.lengths([WRITER]) == {WRITER: 5}


def test_the_backlog_counts_so_that_an_autoscaler_climbs_from_zero_and_keeps_climbing(new_yard):
    yard = new_yard()
    yard.serve()
    yard.add(30)
    assert (yard.queue("supervisor").wanted_slots, yard.wanted) == (30, 0)

    yard.serve("supervisor")
    yard.plan()
    ids = yard.plan()
    assert (yard.queue().depth, yard.wanted) == (16, 30)

    yard.serve("supervisor", WRITER, slots=16)
    yard.occupy(ids)
    queue = yard.queue()
    assert (queue.depth, queue.slots, queue.wanted_slots) == (0, 16, 30)
    assert yard.queue("agent.analyst").wanted_slots == 0


@pytest.mark.parametrize("whom", [{}, {"agent": "writer"}, {"model": "sim-worker"}])
def test_a_pause_asks_for_no_slots_until_it_is_lifted(new_yard, whom):
    yard = new_yard()
    yard.add(12)
    ids = yard.plan()

    yard.operate(fleet_control.pause, Target(**whom))
    yard.attempt(ids[:3])
    assert (yard.queue().depth, yard.wanted) == (5, 0)

    yard.operate(fleet_control.unpause, Target(**whom))
    Sweeper(yard.services).tick()
    assert yard.wanted == 12


def test_a_lifted_pause_holds_nothing_up_before_a_supervisor_has_looked(new_yard):
    def blocked_on():
        with yard.db.snapshot() as conn:
            return [job.blocked_on for job in views.list_jobs(conn, JobQuery()).jobs]

    yard = new_yard()
    yard.add(1)
    running = yard.plan()
    yard.operate(fleet_control.pause, Target())
    yard.attempt(running)
    yard.add(2)
    Admission(yard.services).admit()
    assert blocked_on() == ["pause"] * 3

    yard.operate(fleet_control.unpause, Target())

    assert blocked_on() == [None] * 3


def test_a_backlog_that_was_paused_asks_for_a_supervisor_once_the_pause_is_lifted(new_yard):
    yard = new_yard()
    yard.add(3)
    yard.operate(fleet_control.pause, Target())
    assert yard.plan() == []
    yard.serve()
    assert yard.queue("supervisor").wanted_slots == 0

    yard.operate(fleet_control.unpause, Target())

    assert yard.queue("supervisor").wanted_slots == 3


def test_one_tenants_pause_leaves_the_others_asking(new_yard):
    yard = new_yard()
    yard.add(3, "acme")
    yard.add(2, "other")
    yard.plan()
    yard.add(20, "acme")

    yard.operate(fleet_control.pause, Target(tenant="acme"))

    assert yard.wanted == 2


@on_both_databases
def test_a_rate_limit_asks_for_no_more_slots(new_yard, database):
    yard = new_yard(database, models={"sim-worker": {"rpm": 2}})
    yard.add(20)
    ids = yard.plan()
    assert yard.wanted == 1, "enough to start a worker"
    yard.occupy(ids[:2])
    assert yard.wanted == 4, "twofold, while the limit has not been met"

    yard.attempt(ids[2:4])  # the second must stand in line

    assert (yard.queue().depth, yard.wanted) == (4, 2)


def test_a_provider_that_says_to_wait_asks_for_no_more_slots(new_yard, meter):
    yard = new_yard()
    yard.add(20)
    ids = yard.plan()
    meter.fail(429, "rate_limit_exceeded", retry_after=50)

    yard.attempt(ids[:1])

    assert (yard.queue().depth, yard.wanted) == (7, 1)


@on_both_databases
def test_a_cap_that_is_used_up_asks_for_no_more_slots_until_it_is_raised(new_yard, database):
    yard = new_yard(database)
    yard.add(12)
    ids = yard.plan()
    set_cap = partial(yard.operate, fleet_control.set_cap, CapTarget(agent="writer"))

    set_cap(0)
    yard.attempt(ids)
    Admission(yard.services).admit()
    assert yard.wanted == 0

    set_cap(1000)
    Sweeper(yard.services).tick()
    yard.plan()
    assert yard.wanted == 12


def test_jobs_that_a_cap_has_no_money_for_are_not_counted(new_yard):
    yard = new_yard(budget={"day": {"max_cost_usd": 0.3}})
    yard.add(20)

    assert (len(yard.plan()), yard.wanted) == (2, 2)


def test_under_a_cap_with_money_left_the_figure_doubles(new_yard):
    yard = new_yard(budget={"day": {"max_cost_usd": 1000}})
    yard.add(40)

    assert (len(yard.plan()), yard.wanted) == (8, 16)
