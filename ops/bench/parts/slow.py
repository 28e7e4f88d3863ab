"""Our fleet with a slow model: its rate, and what many calls in flight take."""

from bench.fleet import new_fleet
from bench.measuring import Run, measure, warm_up
from bench.options import Options
from bench.report import Target, say
from bench.stage import new_stage

IN_FLIGHT = 500
HOLD_SECONDS = 10  # a call lasts this long, so that the first is still open when the last starts


def run(options: Options) -> list[Target]:
    steady, _ = _one_run(options, options.jobs or 1000, options.slots or 256, latency=1)
    slots = options.slots or IN_FLIGHT
    crowded, most_open = _one_run(options, slots, slots, latency=HOLD_SECONDS)
    per_minute, memory = 60 * steady.rate, crowded.peak_mb
    connections = max(sample.connections for sample in crowded.samples)
    return [
        Target("At least 1,000 jobs a minute", f"{per_minute:,.0f}", per_minute >= 1000),
        Target(
            f"{IN_FLIGHT} calls in flight, in under 1 GB and on fewer than 50 connections",
            f"{most_open} calls, {memory:.0f} MB, {connections} connections",
            most_open >= IN_FLIGHT and memory < 1024 and connections < 50,
        ),
    ]


def _one_run(options: Options, jobs: int, slots: int, latency: float) -> tuple[Run, int]:
    """Also returns the most calls that the model had open at once."""
    say(f"{latency} s a call, with {slots} slots in the supervisor and in the worker")
    with (
        new_stage(options.model_url) as stage,
        new_fleet(stage, options, slots=slots) as fleet,
    ):
        warm_up(stage, fleet, jobs)
        result = measure(stage, fleet, jobs, latency=latency)
        say(f"  {result}")
        return result, stage.model.count("most_open_calls")
