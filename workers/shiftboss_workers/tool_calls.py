"""Carrying out one tool call: checked, timed, on record, and never twice if it has effects."""

import hashlib
import json
import logging
import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import asdict, dataclass, replace
from typing import Literal

from shiftboss.core.schemas import Misfit, read_typed
from shiftboss.core.text import clip, shorten, storable
from shiftboss.crash_points import reach
from shiftboss.errors import ShiftbossError
from shiftboss.llm.messages import Json, ToolCall
from shiftboss.runtime.interruptions import Park
from shiftboss.runtime.work import Work
from shiftboss.store import artifacts, effects
from shiftboss.store.database import patiently
from shiftboss.tool_context import ToolContext
from shiftboss_workers.tools.tool import File, Invocation, OutcomeUnknown, Result, ToolError
from shiftboss_workers.tools.toolbox import Offer

log = logging.getLogger(__name__)

GRACE_SECONDS = 2  # for a tool to stop by itself, and say why
LARGEST_FILE = 20 * 2**20
UNKNOWN = "The outcome is unknown: {} It may have had its effect. Do not repeat it; say so."


@dataclass(frozen=True)
class Outcome:
    text: str
    status: Literal["ok", "error", "unknown"] = "ok"
    seconds: float = 0
    files: Sequence[str] = ()
    shortened_from: int | None = None  # characters
    repeat: bool = False  # not run now: this is what the same call gave before


class Caller:
    """Makes one attempt's calls, in order."""

    def __init__(self, work: Work, offers: Mapping[str, Offer]) -> None:
        self._work, self._offers = work, offers
        self._seen: Counter[str] = Counter()

    def call(self, name: str, call: ToolCall, *, seconds: float) -> Outcome:
        """The outcome that the journal has under this name, got now if it has none."""
        work, key = self._work, self._key(call)
        if saved := work.recall(name):
            return Outcome(**saved)
        if work.services.draining.is_set():
            raise Park(0)
        outcome = self._carry_out(call, key, seconds)
        which = {"candidate": work.step.candidate} if work.step.candidate else {}
        asked = {"attempt": work.step.attempt, "tool": call.name, "arguments": call.arguments}
        told = {k: v for k, v in asdict(outcome).items() if v and k != "text"}
        work.remember(name, asdict(outcome))
        work.note("tool", **asked, **which, result=outcome.text, **told)
        work.save()
        if outcome.status == "unknown":
            log.warning("Job %s: the outcome of a call to %s is unknown.", work.job.id, call.name)
        return outcome

    def _key(self, call: ToolCall) -> str:
        """The same for the nth call with these arguments in each attempt at the subtask."""
        try:
            arguments = json.dumps(read_typed(call.arguments, {}), sort_keys=True)
        except Misfit:
            arguments = call.arguments
        same = json.dumps([self._work.job.id, self._work.step.subtask_id, call.name, arguments])
        self._seen[same] += 1
        return hashlib.sha256(f"{same} {self._seen[same]}".encode()).hexdigest()[:32]

    def _carry_out(self, call: ToolCall, key: str, seconds: float) -> Outcome:
        offer, work = self._offers.get(call.name), self._work
        if offer is None:
            known = ", ".join(self._offers) or "none"
            return _refusal(f"There is no tool {clip(call.name, 80)!r}. Your tools: {known}.")
        try:
            arguments: Json = read_typed(call.arguments, {"type": "object"} | offer.tool.parameters)
        except Misfit as misfit:
            return _refusal(f"The arguments are wrong. {misfit}")
        if seconds <= 0:
            return _refusal("The time for tools is over.")
        if not offer.settings.side_effects:
            work.checkpoint()
        elif earlier := self._earlier(key):
            return earlier
        metadata = work.request.get("metadata", {})
        context = ToolContext(
            job_id=work.job.id, tenant=work.job.tenant, metadata=metadata, key=key
        )
        limit = offer.settings.timeout_seconds
        seconds = limit if offer.settings.side_effects else min(limit, seconds)
        outcome, files = _run(offer, Invocation(arguments, context, seconds))
        reach("after_tool_before_save")
        if files or offer.settings.side_effects:
            patiently(lambda: self._keep(key, outcome, files))
        return outcome

    def _earlier(self, key: str) -> Outcome | None:
        """Put the call on record. If it is there already, it must not run again."""
        work, found = self._work, []
        work.save(lambda t: found.append(effects.begin(t.conn, work.lease, key)))
        earlier = found[-1]
        if earlier is None:
            reach("after_effect_before_tool")
            return None
        if earlier.result:
            return replace(Outcome(**earlier.result), seconds=0, repeat=True)
        if earlier.running:
            raise Park  # another candidate is making the same call
        return Outcome(UNKNOWN.format("Its worker stopped while it ran."), "unknown", repeat=True)

    def _keep(self, key: str, outcome: Outcome, files: Sequence[File]) -> None:
        job_id = self._work.job.id
        with self._work.services.db.transaction() as conn:
            for file in files:
                artifacts.add(conn, job_id, file.name, file.media_type, file.content)
            effects.end(conn, job_id, key, asdict(outcome))


def _refusal(why: str) -> Outcome:
    return Outcome(f"Error: {why}", "error")


def _run(offer: Offer, invocation: Invocation) -> tuple[Outcome, Sequence[File]]:
    started, files = time.monotonic(), list[File]()
    try:
        result = _within_its_time(offer, invocation)
        files = [file for file in result.files if len(file.content) <= LARGEST_FILE]
        dropped = "\nA file over 20 MB was not kept." if len(files) < len(result.files) else ""
        outcome = Outcome((result.text or "(nothing)") + dropped)
    except (ToolError, ShiftbossError) as error:
        unknown = isinstance(error, OutcomeUnknown) and offer.settings.side_effects
        outcome = Outcome(UNKNOWN.format(error), "unknown") if unknown else _refusal(str(error))
    except Exception as error:
        log.exception("The tool %s raised an error.", offer.tool.name)
        outcome = _refusal(f"The tool raised {type(error).__name__}.")
    text, longest = storable(outcome.text), offer.settings.max_result_chars
    return replace(
        outcome,
        text=shorten(text, longest),
        shortened_from=len(text) if len(text) > longest else None,
        seconds=round(time.monotonic() - started, 3),
        files=[file.name for file in files],
    ), files


def _within_its_time(offer: Offer, invocation: Invocation) -> Result:
    """A thread cannot be ended, so a tool that overstays is left behind in one of its own."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(offer.tool.run(invocation))
        except Exception as error:
            future.set_exception(error)

    thread = threading.Thread(target=run, name=f"tool {offer.tool.name}", daemon=True)
    thread.start()
    thread.join(invocation.seconds + GRACE_SECONDS)
    if not future.done():
        raise OutcomeUnknown(f"The tool gave no result within {invocation.seconds:g} seconds.")
    return future.result()
