"""One way to measure a run, whichever system makes it."""

import time
from dataclasses import dataclass
from typing import Protocol

from bench.processes import BenchError, cpu_seconds, resident_mb
from bench.stage import Stage
from bench.systems import standard_task

SAMPLE_SECONDS = 0.25
STALL_SECONDS = 120
WARM_UP_JOBS = 40


class Runner(Protocol):
    """A system that has started, and is ready for jobs."""

    pids: dict[str, int]

    def submit(self, tasks: list[str]) -> None: ...

    def busy(self) -> bool:
        """Asked at every sample, so it has to be cheap."""

    def spans(self) -> list[tuple[float, float]]:
        """When each job of the last submission began to run, and when it succeeded."""


@dataclass(frozen=True)
class Sample:
    seconds: float
    memory_mb: float
    connections: int
    redis_keys: int


@dataclass(frozen=True)
class Run:
    seconds: float  # from the submission to the end of the last job
    latencies: list[float]
    own_cpu_ms: dict[str, float]  # per job, by process
    server_cpu_ms: dict[str, float]
    samples: list[Sample]

    def __str__(self) -> str:
        used = self.own_cpu_ms | self.server_cpu_ms
        shares = ", ".join(f"{name} {ms:.1f}" for name, ms in used.items())
        return f"{len(self.latencies):,} jobs, {self.rate:.1f} a second. CPU, ms a job: {shares}"

    @property
    def rate(self) -> float:
        return len(self.latencies) / self.seconds

    @property
    def own_ms(self) -> float:
        return sum(self.own_cpu_ms.values())

    @property
    def storage_ms(self) -> float:
        return self.server_cpu_ms["PostgreSQL"] + self.server_cpu_ms["Redis"]

    @property
    def peak_mb(self) -> float:
        return max(sample.memory_mb for sample in self.samples)

    def percentile(self, share: float) -> float:
        return sorted(self.latencies)[int(share * len(self.latencies))]


def warm_up(stage: Stage, runner: Runner, jobs: int = WARM_UP_JOBS) -> None:
    """So that late imports, new connections and first statements are not measured."""
    stage.model.reset(latency=0)
    runner.submit([standard_task(f"warm{n}") for n in range(min(jobs, WARM_UP_JOBS))])
    _watch(stage, runner)
    runner.spans()


def measure(
    stage: Stage,
    runner: Runner,
    jobs: int,
    *,
    latency: float = 0,
    subtasks: int = 3,
    calls_per_job: int | None = None,
) -> Run:
    tasks = [standard_task(f"j{n}", subtasks) for n in range(jobs)]
    pids = runner.pids | stage.pids
    stage.model.reset(latency)
    before = {name: cpu_seconds(pid) for name, pid in pids.items()}
    started = time.time()
    runner.submit(tasks)
    samples = _watch(stage, runner)
    cpu_ms = {name: 1000 * (cpu_seconds(pid) - before[name]) / jobs for name, pid in pids.items()}
    spans = runner.spans()
    if len(spans) != jobs:
        raise BenchError(f"Only {len(spans)} of {jobs} jobs succeeded.")
    stage.model.expect_calls(jobs * (calls_per_job or 2 + 2 * subtasks))
    return Run(
        seconds=max(end for _, end in spans) - started,
        latencies=[end - start for start, end in spans],
        own_cpu_ms={name: cpu_ms[name] for name in runner.pids},
        server_cpu_ms={name: cpu_ms[name] for name in stage.pids},
        samples=samples,
    )


def _watch(stage: Stage, runner: Runner) -> list[Sample]:
    """Take samples until the work is done."""
    started = checked = time.monotonic()
    samples: list[Sample] = []
    calls = 0
    while not samples or runner.busy():
        memory = sum(map(resident_mb, runner.pids.values()))
        keys = stage.redis.dbsize()
        samples.append(Sample(time.monotonic() - started, memory, stage.connections(), keys))
        time.sleep(SAMPLE_SECONDS)
        if time.monotonic() - checked > STALL_SECONDS:
            if calls == (calls := stage.model.count("calls")):
                raise BenchError(f"The work stalled: no model call came in {STALL_SECONDS} s.")
            checked = time.monotonic()
    return samples
