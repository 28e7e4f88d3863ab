"""How figures are printed."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    wanted: str
    found: str
    held: bool

    def __str__(self) -> str:
        return f"{'held  ' if self.held else 'MISSED'}  {self.wanted}: {self.found}"


def say(line: str = "") -> None:
    print(line, flush=True)


def spread(values: Iterable[float], digits: int = 1) -> str:
    """The median, and the range if there is more than one value."""
    ordered = sorted(values)
    median = f"{statistics.median(ordered):.{digits}f}"
    if len(ordered) == 1:
        return median
    return f"{median} ({ordered[0]:.{digits}f}-{ordered[-1]:.{digits}f})"


def say_table(rows: Sequence[Sequence[str]]) -> None:
    """In Markdown, ready for the docs. The first row is the heading."""
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    say()
    for row in (rows[0], ["-" * width for width in widths], *rows[1:]):
        say("| " + " | ".join(map(str.ljust, row, widths)) + " |")
    say()
