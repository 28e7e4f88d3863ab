"""Measure the service under a large backlog: `python -m tests.soak [--jobs N] [--sqlite]`."""

import argparse
import bisect
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import httpx2
import psutil
from sqlalchemy import select

from shiftboss.store.tables import calls
from tests.support.fleet import Fleet, team_settings
from tests.support.meter import Meter
from tests.support.servers import PostgresServer, RedisServer
from tests.support.waiting import wait_for

SMALL_BACKLOG = 1000
SLOTS = 8
MB = 2**20


def median_ms(action, times):
    def once():
        started = time.perf_counter()
        action()
        return 1000 * (time.perf_counter() - started)

    return statistics.median(once() for _ in range(times))


def submit_file(fleet, rows):
    """Seconds until the file is accepted, and the most memory that the command took."""
    file = fleet.folder / "tasks.csv"
    file.write_text("task,row\n" + "".join(f"Describe {n}. [[job=row]],{n}\n" for n in range(rows)))
    started, peak = time.perf_counter(), 0
    command = fleet.spawn("submit", "--file", file, "--batch", "soak")
    while command.poll() is None:
        peak = max(peak, psutil.Process(command.pid).memory_info().rss)
        time.sleep(0.2)
    assert command.returncode == 0, fleet.log
    return time.perf_counter() - started, peak / MB


def next_start_ms(fleet, meter):
    """From the cancel of a running job, which makes room, to the start of the next in line."""
    oldest = {"status": "running", "order": "oldest", "limit": 1}
    [running] = fleet.get("/v1/jobs", **oldest)["jobs"]
    [waiting] = fleet.get("/v1/jobs", **oldest | {"status": "queued"})["jobs"]
    plans = len(meter.calls(role="plan"))
    time.sleep(0.2)  # lets admission come to rest, so that each sample starts alike
    freed = fleet.post(f"/v1/jobs/{running['id']}/cancel")["finished_at"]
    meter.wait_for(plans + 1, role="plan")
    started = fleet.events(waiting["id"], "status")[1]["at"]
    return 1000 * (datetime.fromisoformat(started) - datetime.fromisoformat(freed)).total_seconds()


def measure(fleet, meter, redis, processes):
    [newest] = fleet.get("/v1/jobs", limit=1)["jobs"]
    return {
        "get, ms": median_ms(lambda: fleet.job(newest["id"]), 100),
        "list, ms": median_ms(lambda: fleet.get("/v1/jobs"), 50),
        "list by batch and status, ms": median_ms(
            lambda: fleet.get("/v1/jobs", batch="soak", status="queued"), 50
        ),
        "next job's start, ms": statistics.median(next_start_ms(fleet, meter) for _ in range(15)),
        "Redis, MB": redis.client.info()["used_memory"] / MB,
        **{f"{role}, MB": psutil.Process(p.pid).memory_info().rss / MB for role, p in processes},
    }


def backlog(fleet, meter, redis, jobs):
    """The model holds every attempt, so that the same few jobs run while the backlog grows."""
    roles = ("api", "supervisor", "worker")
    processes = list(zip(roles, fleet.start(*roles), strict=True))
    with meter.hold(role="attempt"):
        submit_file(fleet, SMALL_BACKLOG)
        meter.wait_for(SLOTS, role="attempt")
        small = measure(fleet, meter, redis, processes)
        seconds, megabytes = submit_file(fleet, SMALL_BACKLOG + jobs)
        large = measure(fleet, meter, redis, processes)
        cancel = median_ms(lambda: fleet.post("/v1/jobs/cancel", {"filter": {"batch": "soak"}}), 1)
    print(f"{jobs:,} jobs accepted in {seconds:.1f} s, by a command of {megabytes:.0f} MB")
    print(f"and cancelled by filter in {cancel / 1000:.1f} s")
    print(f"{'with a backlog of':30}{SMALL_BACKLOG:>10,}{SMALL_BACKLOG + jobs:>10,}")
    for name in small:
        print(f"{name:30}{small[name]:10.1f}{large[name]:10.1f}")
    steady = all(large[name] <= (2 if "ms" in name else 1.5) * small[name] for name in small)
    return seconds < 120 and large["Redis, MB"] < 50 and steady


def rate_limit(fleet, meter):
    fleet.start("api", "supervisor", "worker", "worker")
    fleet.post("/v1/jobs/batch", {"batch": "paced", "jobs": [{"task": "Go. [[job=p]]"}] * 130})
    wait_for(lambda: not fleet.get("/v1/batches/paced")["moving"], "the paced batch", 120)
    with fleet.db.read() as conn:
        times = sorted(conn.scalars(select(calls.c.held_at).where(calls.c.model == "sim-worker")))
    assert len(times) == len(meter.calls(model="sim-worker"))
    counts = [bisect.bisect(times, t + 10) - n for n, t in enumerate(times) if t + 10 < times[-1]]
    print(f"at rpm 600, any 10 s held from {min(counts)} to {max(counts)} calls")
    return min(counts) >= 80 and max(counts) <= 120


def crowd(fleet, meter):
    fleet.start()
    with ThreadPoolExecutor(500) as pool, ExitStack() as stack, meter.hold(role="plan"):
        ids = [fleet.submit("Wait. [[job=w fan=1]]") for _ in range(250)]
        limits = httpx2.Limits(max_connections=None)
        http = stack.enter_context(httpx2.Client(base_url=fleet.url, limits=limits, timeout=90))
        paths = [f"/v1/jobs/{id}{tail}" for id in ids for tail in ("?wait=60", "/events")]
        replies = [pool.submit(http.get, path) for path in paths]
        time.sleep(5)
        health = median_ms(lambda: fleet.get("/healthz"), 200)
        waiting = sum(not reply.done() for reply in replies)
        fleet.post("/v1/jobs/cancel", {"filter": {"team": "default"}})
        answered = sum(reply.result().is_success for reply in replies)
    print(f"with {waiting} clients waiting or streaming, /healthz took {health:.1f} ms")
    return waiting == answered == 500 and health < 100


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=100_000)
    parser.add_argument("--sqlite", action="store_true", help="instead of PostgreSQL")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, PostgresServer(Path(name) / "postgres") as postgres:

        def on_new_fleet(check, *, slots=64, **changes):
            folder = Path(tempfile.mkdtemp(dir=name))
            with Meter() as meter, RedisServer(folder / "redis") as redis:
                own = {"redis_url": redis.url, "concurrency": slots}
                own |= {} if options.sqlite else {"database_url": postgres.new_database()}
                with Fleet(folder, team_settings(meter.url, fleet=own, **changes)) as fleet:
                    return check(fleet, meter, redis)

        held = [
            on_new_fleet(lambda *parts: backlog(*parts, options.jobs), slots=SLOTS),
            on_new_fleet(lambda f, m, _: rate_limit(f, m), models={"sim-worker": {"rpm": 600}}),
            on_new_fleet(lambda f, m, _: crowd(f, m)),
        ]
    print("Every target held." if all(held) else "A target was missed.")
    sys.exit(not all(held))


if __name__ == "__main__":
    main()
