"""Runs first in each process that has this folder on its PYTHONPATH, and arms every crash point.

A point does nothing until a test lays a wire for it: see `Tripwires`.
"""

import os
import signal
import time
from functools import partial
from pathlib import Path
from typing import get_args

from shiftboss.util import crash_points

LONGEST_BLOCK_SECONDS = 120


def trip(point):
    wire = Path(os.environ["TRIPWIRES"]) / point
    try:
        tripped = wire.rename(f"{wire}.tripped")  # only one thread can
    except FileNotFoundError:
        return
    if tripped.read_text() == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    deadline = time.monotonic() + LONGEST_BLOCK_SECONDS
    while tripped.exists() and time.monotonic() < deadline:
        time.sleep(0.02)


for point in get_args(crash_points.Point):
    crash_points.armed[point] = partial(trip, point)
