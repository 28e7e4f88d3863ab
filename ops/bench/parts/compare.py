"""The standard job on each system in turn, with a model that answers at once."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from statistics import median

from bench.fleet import new_fleet
from bench.measuring import Run, Runner, measure, warm_up
from bench.options import Options
from bench.pair import install_peers, new_pair
from bench.report import Target, say, say_table, spread
from bench.stage import Stage, new_stage
from bench.systems import SYSTEMS

Results = dict[str, list[Run]]

COLUMNS: dict[str, tuple[Callable[[Run], float], int]] = {
    "Jobs a second": (lambda run: run.rate, 1),
    "Own CPU, ms a job": (lambda run: run.own_ms, 1),
    "PostgreSQL and Redis, ms a job": (lambda run: run.storage_ms, 1),
    "Peak MB": (lambda run: run.peak_mb, 0),
    "p50, s": (lambda run: run.percentile(0.50), 2),
    "p95, s": (lambda run: run.percentile(0.95), 2),
    "p99, s": (lambda run: run.percentile(0.99), 2),
}


def run(options: Options) -> list[Target]:
    names = options.systems
    if not all(SYSTEMS[name].supervisors for name in names):
        install_peers()
    results: Results = {name: [] for name in names}
    for number in range(options.rounds or 3):
        first = number % len(names)  # so that no system always follows the same other
        for name in names[first:] + names[:first]:
            say(f"Round {number + 1}, {SYSTEMS[name].title}")
            results[name].append(_one_run(name, options))
    _summarise(results)
    if options.chart:
        from bench.chart import draw

        draw(results, options.chart)
        say(f"The chart is in {options.chart}.")
    ours = [name for name in names if SYSTEMS[name].supervisors]
    return [target for name in ours for target in _targets(results, name)]


def _one_run(name: str, options: Options) -> Run:
    jobs = options.jobs or 500
    with new_stage(options.model_url) as stage, _start(name, stage, options) as runner:
        warm_up(stage, runner, jobs)
        result = measure(stage, runner, jobs, calls_per_job=SYSTEMS[name].calls_per_job)
    say(f"  {result}")
    return result


def _start(name: str, stage: Stage, options: Options) -> AbstractContextManager[Runner]:
    if supervisors := SYSTEMS[name].supervisors:
        return new_fleet(stage, options, supervisors=supervisors)
    return new_pair(stage, name, at_once=options.peer_jobs)


def _summarise(results: Results) -> None:
    rows = [
        [SYSTEMS[name].title, *(spread(map(read, runs), n) for read, n in COLUMNS.values())]
        for name, runs in results.items()
    ]
    say_table([["System", *COLUMNS], *rows])
    say("Medians of the rounds, with their ranges. A job's latency counts from when it begins to")
    say("run, not from its submission, so it grows with the jobs that a system runs at once.")


def _targets(results: Results, ours: str) -> list[Target]:
    rates = {name: median(run.rate for run in runs) for name, runs in results.items()}
    peers = [name for name in rates if SYSTEMS[name].durable and not SYSTEMS[name].supervisors]
    if not peers:
        return []

    def against(peer: str, least: float, whom: str) -> Target:
        ratio = rates[ours] / rates[peer]
        rounds = [a.rate / b.rate for a, b in zip(results[ours], results[peer], strict=True)]
        found = f"{ratio:.2f} times; round by round, {spread(rounds, 2)}"
        wanted = f"{SYSTEMS[ours].title}: at least {least:g} times the rate of {whom}"
        return Target(wanted, found, ratio >= least)

    best = max(peers, key=rates.__getitem__)
    targets = [against(best, 1, f"the best durable alternative that ran, {SYSTEMS[best].title}")]
    if "langgraph-supervisor" in rates:
        targets.append(against("langgraph-supervisor", 3, "langgraph-supervisor"))
    return targets
