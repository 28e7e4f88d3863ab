"""One `ByHand` for a whole module, with users' tools. Each job has a name of its own."""

import json
from contextlib import closing, contextmanager
from itertools import count

from sqlalchemy import update

from shiftboss.api_types import RequestBudget
from shiftboss.runtime.runner import run_step
from shiftboss.states import StepState
from shiftboss.store import views
from shiftboss.store.tables import steps
from shiftboss.testing import ScriptedReply, ScriptedToolCall
from shiftboss_orchestrator import job_control
from shiftboss_orchestrator.admission import Admission
from shiftboss_orchestrator.sweeper import Sweeper
from tests.support import user_tools
from tests.support.by_hand import ByHand
from tests.support.fleet import Fleet, merged, team_settings
from tests.support.meter import Meter
from tests.support.servers import RedisServer
from tests.support.stage import subtask


def agent(name, **settings):
    return {"name": name, "model": "sim-worker", "max_tokens_per_call": 1000, **settings}


def call(name, **arguments):
    return ScriptedToolCall(name, arguments)


def calling(*calls):
    return ScriptedReply(tool_calls=calls)


def score(points):
    return json.dumps({"feedback": f"It is worth {points}.", "score": points})


def in_turn(**replies):
    """A script with a list of replies for each role. None, or the list's end, is the usual one."""
    left = {role: iter(each) for role, each in replies.items()}
    return lambda call: next(left.get(call.role, iter(())), None)


def tool_results(entry):
    return [each["content"] for each in entry.request["messages"] if each["role"] == "tool"]


@contextmanager
def open_bench(tmp_path_factory, **changes):
    folder = tmp_path_factory.mktemp("bench")
    user_tools.equip(folder / "fleet")
    with Meter() as meter, RedisServer(folder / "redis") as redis:
        settings = team_settings(meter.url, **merged({"fleet": {"redis_url": redis.url}}, changes))
        with Fleet(folder / "fleet", settings) as fleet, closing(Bench(fleet, meter)) as bench:
            bench.redis = redis.client
            yield bench


class Bench(ByHand):
    def __init__(self, fleet, meter):
        super().__init__(fleet)
        self.folder, self.meter = fleet.folder, meter
        self._numbers = count(1)

    def begin(self, *agents, tags="", says=(), script=None, greedy=False, **fields):
        """A planned job with a subtask for each agent. `says` are the specialists' replies."""
        self.meter.script, self.meter.greedy = script or in_turn(attempt=says), greedy
        name = f"job{next(self._numbers)}"
        plan = [subtask(f"t{n}", each) for n, each in enumerate(agents, 1)]
        id = self.start(f"Count the crates. [[job={name} {tags}]]", **{"plan": plan} | fields)
        self.deliver(id, "plan")
        return Run(self, id, name)

    def run(self, *agents, **options):
        return self.begin(*agents, **options).finish()

    def deliver(self, id, name):
        """Returns whether the step's chord would now send its callback."""
        return run_step(self.services, self._heartbeat, self.handler(name), id, name)


class Run:
    """A job on the bench."""

    def __init__(self, bench, id, name):
        self.bench, self.id, self.name = bench, id, name

    @property
    def job(self):
        with self.bench.db.snapshot() as conn:
            return views.read_job(conn, self.id)

    @property
    def outcome(self):
        job = self.job
        return job.status, job.reason and job.reason.code

    @property
    def lines(self):
        return user_tools.lines(self.bench.folder, self.id)

    @property
    def roles(self):
        return [each.role for each in self.calls()]

    def calls(self, role=None):
        return self.bench.meter.calls(job=self.name, **{"role": role} if role else {})

    def events(self, type):
        with self.bench.db.snapshot() as conn:
            return [each.data for each in views.read_events(conn, self.id) if each.type == type]

    def assert_bill_is_true(self):
        assert round(self.job.cost.usd * 1_000_000) == self.bench.meter.bill(job=self.name)

    def deliver(self, name):
        assert name in self.bench.ready(self.id)
        return self.bench.deliver(self.id, name)

    def finish(self):
        self.bench.finish(self.id)
        return self

    def release(self):
        user_tools.release(self.bench.folder, self.id)

    def skip_the_wait(self):
        parked = (steps.c.job_id == self.id) & (steps.c.state == StepState.PARKED)
        with self.bench.db.write() as conn:
            conn.execute(update(steps).where(parked).values(due_at=0))
        Sweeper(self.bench.services).tick()
        return self

    def cancel(self):
        job_control.cancel(self.bench.db, self.id)

    def resume(self, **budget):
        with self.bench.db.transaction() as conn:
            job_control.resume(conn, self.id, RequestBudget(**budget) if budget else None)
        self.bench.services.broker.wake_admission()
        Admission(self.bench.services).admit()
        return self
