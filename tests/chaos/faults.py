"""The faults. Each breaks something as its `with` block begins, and mends it as the block ends."""

import signal
import time
from contextlib import contextmanager
from functools import partial

from shiftboss.celery import PRIORITY_STEPS, list_key
from shiftboss.store.tables import calls
from shiftboss.util.names import SUPERVISOR_QUEUE, agent_queue
from tests.support.audit import call_rows

LEASE_SECONDS = 3
CALLS_OF = {"worker": ["attempt"], "supervisor": ["plan", "verdict", "synthesis"], "api": []}
MOST_MESSAGES = 10
BAD, POISONS = "secret", ["500", "403", "funds"] * 3


@contextmanager
def kill(run, role):
    victim = run.random.choice(run.processes[role])
    with _stranding(run, role, victim, signal.SIGKILL):
        victim.wait()
        yield
        run.processes[role].remove(victim)
        run.start(role)


@contextmanager
def freeze(run, role):
    """For longer than a lease, so that it wakes to find its work taken over."""
    victim = run.random.choice(run.processes[role])
    with _stranding(run, role, victim, signal.SIGSTOP):
        yield
        time.sleep(LEASE_SECONDS * run.random.uniform(1.3, 1.7))
    victim.send_signal(signal.SIGCONT)


@contextmanager
def _stranding(run, role, victim, number):
    """Signal a process, and note the calls that it had in flight: only those may be repeated.

    No row names its process. But by the end of the block, others have saved the calls that they
    began before the signal, and the victim has not.
    """
    lost_before = {row.id for row in call_rows(run.fleet.db, calls.c.state == "lost")}
    victim.send_signal(number)
    struck_at = time.time()
    yield
    unsaved = calls.c.state.in_(["open", "lost"]) & calls.c.role.in_(CALLS_OF[role])
    rows = call_rows(run.fleet.db, unsaved, calls.c.held_at <= struck_at)
    run.stranded |= {row.id for row in rows} - lost_before


@contextmanager
def flush_redis(run):
    run.redis.client.flushall()
    yield


@contextmanager
def restart_redis(run, *, from_snapshot):
    """The snapshot is as old as the fault before this one, or older."""
    run.redis.kill()
    yield
    time.sleep(run.random.uniform(0, 1))
    run.redis.start(run.snapshot if from_snapshot else None)


@contextmanager
def restart_postgres(run):
    """It strands no call: a process keeps the reply until it can be saved."""
    run.postgres.crash()
    yield
    time.sleep(run.random.uniform(0, LEASE_SECONDS))
    run.postgres.start()


@contextmanager
def make_read_only(run):
    """For longer than a lease. As in a restart, it strands no call."""
    with run.postgres.read_only():
        yield
        time.sleep(LEASE_SECONDS * run.random.uniform(1.3, 2))


@contextmanager
def take_the_provider_down(run):
    run.meter.fail(503)
    yield
    time.sleep(run.random.uniform(2, 5))
    run.meter.recover()


@contextmanager
def send_bad_jobs(run):
    """Their backoffs are cut short, so that they use up their tries beside this wave."""
    jobs = [{"task": f"Go. [[job={BAD} poison={poison}]]"} for poison in POISONS]
    ids = [run.fleet.submit(**job, priority="high") for job in jobs]
    run.bad += ids
    yield

    def ended():
        run.fleet.post("/v1/unpause", {"tenant": "nobody"})
        run.holdups |= {each["message"] for each in run.fleet.get("/v1/status")["holdups"]}
        return all(run.fleet.job(id)["finished_at"] for id in ids)

    run.wait(ended, "the bad jobs to end")


@contextmanager
def meddle(run, *, copies):
    """Take messages as a consumer would, and put back this many of each."""
    queues = [SUPERVISOR_QUEUE, *map(agent_queue, run.fleet.settings.agent_names)]
    lists = [list_key(queue, step) for queue in queues for step in range(len(PRIORITY_STEPS))]

    def take_one():
        taken = run.redis.client.brpop(lists, timeout=0.2)
        if taken and copies:
            key, message = taken
            run.redis.client.lpush(key, *[message] * copies)
        return taken

    yield
    run.wait(take_one, "a message to meddle with")
    for _ in range(MOST_MESSAGES - 1):
        take_one()


FAULTS = {
    **{f"kill {role}": partial(kill, role=role) for role in CALLS_OF},
    **{f"freeze {role}": partial(freeze, role=role) for role in CALLS_OF},
    "flush Redis": flush_redis,
    "restart Redis empty": partial(restart_redis, from_snapshot=False),
    "restart Redis from an old snapshot": partial(restart_redis, from_snapshot=True),
    "restart PostgreSQL": restart_postgres,
    "read-only PostgreSQL": make_read_only,
    "provider outage": take_the_provider_down,
    "bad jobs": send_bad_jobs,
    "delete messages": partial(meddle, copies=0),
    "duplicate messages": partial(meddle, copies=3),
}


def draw_faults(random, count):
    """Every kind comes once before any comes again."""
    rounds = range(count // len(FAULTS) + 1)
    return [name for _ in rounds for name in random.sample(list(FAULTS), len(FAULTS))][:count]
