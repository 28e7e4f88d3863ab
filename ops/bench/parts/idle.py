"""One job on an idle fleet, at one second a call, as its client sees it."""

import time
from statistics import median

from bench.fleet import Fleet, new_fleet
from bench.measuring import warm_up
from bench.options import Options
from bench.processes import BenchError
from bench.report import Target, say, spread
from bench.stage import new_stage
from bench.systems import OURS, SYSTEMS, standard_task

MODEL_SECONDS = 4  # the job is four calls deep
REST_SECONDS = 1.37  # out of step with whatever the fleet does at round intervals


def run(options: Options) -> list[Target]:
    rounds = options.rounds or 5
    with (
        new_stage(options.model_url) as stage,
        new_fleet(stage, options) as fleet,
    ):
        warm_up(stage, fleet, jobs=3)
        stage.model.reset(latency=1)
        seconds = [_time_one_job(fleet, f"idle{n}") for n in range(rounds)]
        stage.model.expect_calls(rounds * SYSTEMS[OURS].calls_per_job)
    say(f"Seconds from submission to answer: {spread(seconds, 3)}")
    ratio = median(seconds) / MODEL_SECONDS
    return [Target(f"At most 1.05 times {MODEL_SECONDS} s", f"{ratio:.3f} times", ratio <= 1.05)]


def _time_one_job(fleet: Fleet, name: str) -> float:
    time.sleep(REST_SECONDS)
    started = time.perf_counter()
    job = fleet.http.post("/v1/jobs", json={"task": standard_task(name)}).raise_for_status().json()
    job = fleet.http.get(f"/v1/jobs/{job['id']}?wait=60").raise_for_status().json()
    if job["status"] != "succeeded":
        raise BenchError(f"The job did not succeed within a minute: {job}")
    return time.perf_counter() - started
