"""Our fleet over many jobs, and over large plans."""

from collections.abc import Callable
from statistics import median

from bench.fleet import new_fleet
from bench.measuring import Run, Sample, measure, warm_up
from bench.options import Options
from bench.report import Target, say, say_table, spread
from bench.stage import new_stage

GAUGES: dict[str, Callable[[Sample], float]] = {
    "Memory, MB": lambda sample: sample.memory_mb,
    "Redis keys": lambda sample: sample.redis_keys,
    "Database connections": lambda sample: sample.connections,
}
MOST_GROWTH = 1.1  # of a gauge's median, from the first half of the long run to the second


def run(options: Options) -> list[Target]:
    jobs = options.jobs or 1000
    return [*_many_jobs(options, jobs), _large_plans(options, jobs)]


def _many_jobs(options: Options, jobs: int) -> list[Target]:
    say(f"{jobs:,} jobs, then {10 * jobs:,} on the same fleet")
    with (
        new_stage(options.model_url) as stage,
        new_fleet(stage, options) as fleet,
    ):
        warm_up(stage, fleet, jobs)
        say(f"  {(few := measure(stage, fleet, jobs))}")
        say(f"  {(many := measure(stage, fleet, 10 * jobs))}")
    rows = [
        [f"{tenth[-1].seconds:.0f}", *(f"{max(map(read, tenth)):.0f}" for read in GAUGES.values())]
        for tenth in _split(many.samples, 10)
    ]
    say_table([["Peak in the stretch to, s", *GAUGES], *rows])
    change = many.rate / few.rate - 1
    return [
        Target("The rate falls by less than 10%", f"{change:+.1%}", change > -0.1),
        *(_levels_off(name, many) for name in GAUGES),
    ]


def _levels_off(gauge: str, run: Run) -> Target:
    halves = [median(map(GAUGES[gauge], half)) for half in _split(run.samples, 2)]
    return Target(
        f"{gauge}: the median grows by {MOST_GROWTH - 1:.0%} at most",
        f"{halves[0]:.0f} in the first half, {halves[-1]:.0f} in the second",
        halves[-1] <= MOST_GROWTH * halves[0],
    )


def _split(samples: list[Sample], parts: int) -> list[list[Sample]]:
    size = -(-len(samples) // parts)
    return [samples[first : first + size] for first in range(0, len(samples), size)]


def _large_plans(options: Options, jobs: int) -> Target:
    subtasks = 100 * max(1, jobs // 50)
    rounds = [
        [_cpu_per_subtask(options, subtasks, size) for size in (10, 100)]
        for _ in range(options.rounds or 5)
    ]
    small, large = zip(*rounds, strict=True)
    return Target(
        "A plan of 100 costs no more per subtask than one of 10",
        f"{spread(large, 1)} against {spread(small, 1)} ms of CPU, with PostgreSQL and Redis",
        median(large) <= median(small),
    )


def _cpu_per_subtask(options: Options, subtasks: int, plan_size: int) -> float:
    say(f"{subtasks:,} subtasks, in plans of {plan_size}")
    with (
        new_stage(options.model_url) as stage,
        new_fleet(stage, options, big_plans=True) as fleet,
    ):
        warm_up(stage, fleet, subtasks // 10)
        result = measure(stage, fleet, subtasks // plan_size, subtasks=plan_size)
    say(f"  {result}")
    return (result.own_ms + result.storage_ms) / plan_size
