"""Running a tool within its time, and turning whatever comes of it into text for the model."""

import logging
import time
from asyncio import CancelledError
from collections.abc import Sequence
from concurrent.futures import wait
from dataclasses import dataclass, replace
from typing import Literal

from shiftboss.core.text import shorten, storable
from shiftboss.errors import ShiftbossError
from shiftboss_workers.tools import threads
from shiftboss_workers.tools.tool import File, Invocation, OutcomeUnknown, Result, ToolError
from shiftboss_workers.tools.toolbox import Offer

log = logging.getLogger(__name__)

GRACE_SECONDS = 2  # for a tool to stop by itself, and say why
LARGEST_FILE = 20 * 2**20
UNKNOWN = "The outcome is unknown: {} It may have had its effect. Do not repeat it; say so."


@dataclass(frozen=True)
class Outcome:
    text: str
    status: Literal["ok", "error", "unknown", "denied"] = "ok"
    seconds: float = 0
    files: Sequence[str] = ()
    shortened_from: int | None = None  # characters
    repeat: bool = False  # not run now: this is what the same call gave before
    made: bool = True  # false if it was refused, so that it counts as no call


def refused(why: str) -> Outcome:
    return Outcome(f"Error: {why}", "error", made=False)


def run_tool(offer: Offer, invocation: Invocation) -> tuple[Outcome, Sequence[File]]:
    started, files = time.monotonic(), list[File]()
    try:
        result = _within_its_time(offer, invocation)
        files = [file for file in result.files if len(file.content) <= LARGEST_FILE]
        dropped = "\nA file over 20 MB was not kept." if len(files) < len(result.files) else ""
        outcome = Outcome((result.text or "(nothing)") + dropped)
    except (ToolError, ShiftbossError) as error:
        unknown = isinstance(error, OutcomeUnknown) and offer.settings.side_effects
        outcome = Outcome(UNKNOWN.format(error), "unknown") if unknown else refused(str(error))
    except (Exception, SystemExit, CancelledError) as error:
        log.exception("The tool %s raised an error.", offer.tool.name)
        outcome = refused(f"The tool raised {type(error).__name__}.")
    text, longest = storable(outcome.text), offer.settings.max_result_chars
    return replace(
        outcome,
        made=True,
        text=shorten(text, longest),
        shortened_from=len(text) if len(text) > longest else None,
        seconds=round(time.monotonic() - started, 3),
        files=[file.name for file in files],
    ), files


def _within_its_time(offer: Offer, invocation: Invocation) -> Result:
    owner = threads.Owner(offer.tool.name, invocation.context.tenant)
    call = threads.on_thread(owner, lambda: offer.tool.run(invocation))
    if not wait([call], invocation.seconds + GRACE_SECONDS).done:
        threads.abandon(owner, call)
        raise OutcomeUnknown(f"The tool gave no result within {invocation.seconds:g} seconds.")
    return call.result()
