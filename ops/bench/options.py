"""The command line."""

import argparse
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

import bench
from bench.systems import SYSTEMS

PARTS = ("compare", "slow", "idle", "long", "start")


@dataclass(frozen=True)
class Options:
    only: list[str]
    systems: list[str]
    jobs: int | None
    rounds: int | None
    slots: int | None
    peer_jobs: int
    chart: Path | None
    wrap: str
    model_url: str | None


def parse_options() -> Options:
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=bench.__doc__)
    for flag, names in (("--only", PARTS), ("--systems", SYSTEMS)):
        listed = ",".join(names)
        parser.add_argument(
            flag, type=_some_of(names), default=listed, metavar="A,B", help=f"of {listed}"
        )
    counts = {
        "--jobs": "jobs in a run (compare: 500; slow: 1,000; long: 1,000, then ten times as many)",
        "--rounds": "runs behind each median (compare: 3; the others: 5)",
        "--slots": "of our supervisor and our worker (the fleet's default; slow: 256, then 500)",
    }
    for flag, meaning in counts.items():
        parser.add_argument(flag, type=_positive, metavar="N", help=meaning)
    parser.add_argument(
        "--peer-jobs",
        type=_positive,
        default=32,
        metavar="N",
        help="jobs that each process of an alternative runs at once (%(default)s)",
    )
    parser.add_argument(
        "--chart",
        type=Path,
        nargs="?",
        const="docs/bench.svg",
        metavar="FILE",
        help="draw the comparison, as .svg or .png (%(const)s)",
    )
    parser.add_argument(
        "--wrap",
        default="",
        metavar="COMMAND",
        help="put before our supervisor and worker, as in 'py-spy record -o /tmp/{role}.svg --'",
    )
    parser.add_argument(
        "--model-url",
        metavar="URL",
        help="a running server to use in place of model_server.py, with the same routes and tags",
    )
    return Options(**vars(parser.parse_args()))


def _some_of(known: Collection[str]) -> Callable[[str], list[str]]:
    def names(text: str) -> list[str]:
        chosen = list(dict.fromkeys(text.split(",")))
        if unknown := [name for name in chosen if name not in known]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(known)}")
        return chosen

    return names


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)
