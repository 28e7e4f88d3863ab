"""Tools and validators as a user would write them. `equip` puts them beside a settings file."""

import asyncio
import math
import shutil
import time
from pathlib import Path

from shiftboss import ToolContext

MODULE = "shop_tools"
PATIENCE = 60  # seconds


def equip(folder):
    Path(folder).mkdir(parents=True, exist_ok=True)
    shutil.copy(__file__, Path(folder) / f"{MODULE}.py")


def entry(function, **settings):
    return {"function": f"{MODULE}:{function}", **settings}


def lines(folder, job_id):
    """What the tools have written for a job: the outside witness of how often they ran."""
    file = Path(folder) / f"{job_id}.txt"
    return file.read_text().splitlines() if file.exists() else []


def release(folder, job_id):
    """Let this job's `append_and_wait` return."""
    (Path(folder) / f"{job_id}.released").touch()


def append(line: str, context: ToolContext) -> str:
    """Add a line to the job's file."""
    folder = Path(__file__).parent
    with (folder / f"{context.job_id}.txt").open("a") as file:
        file.write(f"{line}\n")
    return f"Wrote line {len(lines(folder, context.job_id))}."


def bill(usd: float, context: ToolContext, note: str = "") -> str:
    """Add an amount to the job's file."""
    return append(f"{usd}{note}", context)


def append_and_wait(line: str, context: ToolContext) -> str:
    """Add a line to the job's file, and take long to say so."""
    said, deadline = append(line, context), time.monotonic() + PATIENCE
    released = Path(__file__).with_name(f"{context.job_id}.released")
    while not released.exists() and time.monotonic() < deadline:
        time.sleep(0.02)
    return said


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def echo(text: str, times: int = 1) -> str:
    """Say it again."""
    return text * times


def count_to(end: int) -> object:
    """List the numbers below this one."""
    import numpy

    return numpy.arange(end)


def distance(to: tuple[float, float]) -> float:
    """Say how far a point is from the shop."""
    return math.hypot(*to)


def explode() -> str:
    """Count the stock."""
    raise LookupError("The shelf is empty.")


def whoami(context: ToolContext) -> dict:
    """Say who is asking."""
    return {"job": context.job_id, "tenant": context.tenant, "key": context.key, **context.metadata}


async def whoami_later(context: ToolContext) -> dict:
    """Say who is asking, from an event loop."""
    await asyncio.sleep(0)
    return whoami(context)


def has_total(output):
    return None if "total" in output else "Give the total."


async def has_total_later(output):
    return has_total(output)


def first_word_is_a_number(output):
    int(output.split()[0])


def answers_yes_or_no(output):
    return "total" in output
