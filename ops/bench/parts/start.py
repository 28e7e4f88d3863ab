"""How soon the command answers, and how soon `up` is ready on an empty database."""

import subprocess
import time
from contextlib import ExitStack
from statistics import median

from bench.fleet import SHIFTBOSS, Fleet, write_settings
from bench.options import Options
from bench.processes import environment
from bench.report import Target, spread
from bench.stage import new_stage
from tests.support.waiting import wait_for


def run(options: Options) -> list[Target]:
    rounds = range(options.rounds or 5)
    _time_help()  # compiles the modules, as installing does
    helps = [_time_help() for _ in rounds]
    ups = [_time_up(options) for _ in rounds]
    return [
        Target("`shiftboss --help` in under 0.5 s", spread(helps, 2), median(helps) < 0.5),
        Target("`shiftboss up` ready in under 5 s", spread(ups, 2), median(ups) < 5),
    ]


def _time_help() -> float:
    started = time.perf_counter()
    subprocess.run([SHIFTBOSS, "--help"], env=environment(), capture_output=True, check=True)
    return time.perf_counter() - started


def _time_up(options: Options) -> float:
    with new_stage(options.model_url) as stage, ExitStack() as stack:
        write_settings(stage, slots=options.slots)
        fleet = Fleet(stage, stack)
        started = time.perf_counter()
        fleet.start(SHIFTBOSS, "up", "--port", str(fleet.port))
        wait_for(fleet.is_ready, "the fleet", 120)
        return time.perf_counter() - started
