"""The ways in which a step can end before its handler returns."""

from collections.abc import Sequence
from dataclasses import dataclass

from shiftboss.core.approvals import Petition
from shiftboss.core.states import Holdup, Reason


@dataclass
class Park(Exception):
    """Wait in SQL, in no slot. The handler then starts over, and replays its journal."""

    seconds: float | None = None  # None is a nap: short, and longer each time in a row
    holdup: Holdup | None = None  # if set, a change to the controls also wakes the step
    petitions: Sequence[Petition] = ()  # if there are any, only people's decisions wake it


@dataclass
class StepFailed(Exception):
    """Trying again will not help. The journal is kept, in case the job is resumed."""

    reason: Reason
    ends_job: bool = False  # rather than only this step's subtask


class Superseded(Exception):
    """The lease is gone or the job is over. All that could be saved has been."""
