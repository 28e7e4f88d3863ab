"""Measure what `shiftboss scale` gains: `python -m tests.scaling [--sqlite]`."""

import argparse
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from tests.support.fleet import Fleet, micro_usd, team_settings
from tests.support.meter import Meter
from tests.support.servers import PostgresServer, RedisServer
from tests.support.stage import subtask
from tests.support.waiting import wait_for

FEW, MANY, LEAST_GAIN = 2, 16, 5
SUBTASKS = 4  # in each job, all for the writer
# The attempts over which each rate is measured, and those that are left for after scaling back.
AT_FEW, AT_MANY, LEFT = 10 * FEW, 12 * MANY, 20
JOBS = (2 * FEW + AT_FEW + 2 * MANY + AT_MANY + MANY + LEFT) // SUBTASKS


def attempts(meter):
    return meter.calls(role="attempt")


def scale(fleet, slots):
    [worker] = fleet.post("/v1/scale", {"agent": "writer", "slots": slots})["workers"]
    assert worker["slots"] == slots, worker


def rate(meter, slots, count):
    """Attempts a second, over `count` of them, once the slots have filled."""
    first = len(attempts(meter)) + slots
    meter.wait_for(first, timeout=300, role="attempt")
    started = time.monotonic()
    meter.wait_for(first + count, timeout=300, role="attempt")
    return count / (time.monotonic() - started)


def measure(fleet, meter):
    """Returns the faults that it found."""
    fleet.start("api", "supervisor", "worker --agents writer")
    scale(fleet, FEW)
    plan = [subtask(f"t{n}") for n in range(SUBTASKS)]
    with meter.hold(role="attempt"):  # so that submitting takes nothing from the first rate
        ids = [fleet.submit(f"Write. [[job=j{n}]]", plan=plan) for n in range(JOBS)]
        wait_for(lambda: fleet.get("/v1/queues")["queues"][0]["wanted_slots"] == 0, "plans", 300)

    slow = rate(meter, FEW, AT_FEW)
    print(f"{FEW} slots: {slow:.2f} attempts a second", flush=True)
    scale(fleet, MANY)
    fast = rate(meter, MANY, AT_MANY)
    print(
        f"{MANY} slots: {fast:.2f} attempts a second, {fast / slow:.1f} times as fast", flush=True
    )
    scale(fleet, FEW)
    left = JOBS * SUBTASKS - len(attempts(meter))

    jobs = [fleet.wait(id, 300) for id in ids]
    made = Counter((call.job, call.subtask) for call in attempts(meter))
    lost, repeated = JOBS * SUBTASKS - len(made), made.total() - len(made)
    print(f"Back at {FEW} slots with {left} attempts to go: {lost} lost, {repeated} repeated")
    checks = {
        f"The gain is below {LEAST_GAIN}.": fast / slow >= LEAST_GAIN,
        "The backlog was gone before scaling back.": left > 0,
        "Attempts were lost or repeated.": not (lost or repeated),
        "Not every job succeeded.": all(job["status"] == "succeeded" for job in jobs),
        "The jobs' costs are not the meter's bill.": sum(map(micro_usd, jobs)) == meter.bill(),
    }
    return [fault for fault, sound in checks.items() if not sound]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sqlite", action="store_true", help="in place of PostgreSQL")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        meter = stack.enter_context(Meter(latency=1))
        servers = {"redis_url": stack.enter_context(RedisServer(folder / "redis")).url}
        if not options.sqlite:
            postgres = stack.enter_context(PostgresServer(folder / "postgres"))
            servers["database_url"] = postgres.new_database()
        fleet = stack.enter_context(
            Fleet(folder / "fleet", team_settings(meter.url, fleet=servers))
        )
        faults = measure(fleet, meter)
    sys.exit("\n".join(faults) or 0)


if __name__ == "__main__":
    main()
