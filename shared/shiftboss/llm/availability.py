"""Which model may be called now, and what a failed request means for the step and the fleet."""

import logging
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from shiftboss.core.controls import Breaker, Controls
from shiftboss.core.states import Blocker, Holdup, Reason, ReasonCode
from shiftboss.core.targets import owners, target
from shiftboss.llm.context import Fitted, likely_tokens
from shiftboss.llm.models import HostedModel
from shiftboss.llm.types import Failure, Fault, Request
from shiftboss.runtime.interruptions import Park, StepFailed
from shiftboss.runtime.work import Work
from shiftboss.store import fleet
from shiftboss.store.database import patiently
from shiftboss.store.steps import PLACE_IN_LINE

log = logging.getLogger(__name__)

MOST_TRIES = 12
TRIES_PER_TIMEOUT = 4  # each one is paid for, and a request that is too slow stays so
FIRST_BACKOFF_SECONDS, LONGEST_BACKOFF_SECONDS = 0.25, 60
FAILURES_TO_TRIP = 4  # in a row, in one process
YIELD_SECONDS = 0.75
RECHECK_PAUSE_SECONDS = 3600  # `unpause` wakes the step at once
SLACK_SECONDS = 1  # lets a step that wakes a little late keep its place under a rate limit
MINUTE = 60 + 2 * SLACK_SECONDS  # stretched, so that no true minute holds too many even with slack
LONGEST_LINE_SECONDS = 60  # places of cancelled jobs stay empty, so the line is kept short


@dataclass(frozen=True)
class Choice:
    model: str
    probe: bool = False  # the model is down, and this call is the one that may try it


def steer(work: Work, change: Callable[[Controls], bool]) -> bool:
    """Change the fleet's controls, and go on under the latest."""
    changed = patiently(lambda: fleet.change_controls(work.services.db, change))
    work.controls = patiently(lambda: work.services.controls(work.controls.revision + 1))
    return changed


def _choose(work: Work, request: Request) -> Choice:
    """The model that was asked for or, while that is down, a failover. Otherwise park."""
    _respect_pauses(work, request, request.model)
    waits = []
    for model in work.services.models.choices(request.model):
        if target(model=model) in work.controls.paused:
            continue
        breaker = work.controls.breakers.get(model)
        if breaker is None or (breaker.until <= work.now and not breaker.down):
            return Choice(model)
        if breaker.until <= work.now and _take_probe(work, model):
            return Choice(model, probe=True)
        waits.append(work.controls.breakers.get(model) or breaker)
        if not breaker.down:
            break  # a model that is merely busy is worth waiting for
    first = min(waits, key=lambda breaker: breaker.until)
    seconds = max(0, first.until - work.now) + random.uniform(0, FIRST_BACKOFF_SECONDS)
    raise Park(seconds, Holdup(Blocker.PROVIDER, first.message))


@contextmanager
def chosen_model(work: Work, request: Request) -> Iterator[Choice]:
    """Wraps all that may yet stop the call, so that a probe is not wasted on a step that parks."""
    choice = _choose(work, request)
    try:
        _respect_pauses(work, request, choice.model)  # choosing may have brought newer controls
        yield choice
    except (Park, StepFailed):
        if choice.probe:
            steer(work, lambda controls: controls.return_probe(choice.model, now=work.now))
        raise


def _respect_pauses(work: Work, request: Request, model: str) -> None:
    targets = target(agent=request.agent), target(model=request.model), target(model=model)
    if pause := work.controls.pause_of(*targets, *owners(work.job.tenant, work.job.batch)):
        raise Park(RECHECK_PAUSE_SECONDS, pause)


def _take_probe(work: Work, model: str) -> bool:
    return steer(work, lambda controls: controls.take_probe(model, now=work.now))


def keep_pace(work: Work, model: HostedModel, fitted: Fitted) -> None:
    """Return if `rpm` and `tpm` let the call go now; otherwise park until its turn.

    A call counts with its whole output limit, as it does in providers' own limiters.
    """
    name, rpm, tpm = model.name, model.settings.rpm, model.settings.tpm
    if not (rpm or tpm):
        return
    tokens = likely_tokens(fitted.messages) + fitted.output_tokens
    uses = [MINUTE / rpm if rpm else 0, MINUTE * tokens / tpm if tpm else 0]
    has_place = work.forget(PLACE_IN_LINE) == name
    wait = work.services.ledger.pace(
        name, uses, slack=SLACK_SECONDS, has_place=has_place, longest=LONGEST_LINE_SECONDS
    )
    if wait > LONGEST_LINE_SECONDS:
        why = Holdup(Blocker.PROVIDER, f"Calls to {name} wait for its rpm or tpm limit.")
        raise Park(random.uniform(0.5, 1) * LONGEST_LINE_SECONDS, why)
    if wait:
        work.remember(PLACE_IN_LINE, name)
        raise Park(wait)


def after_reply(work: Work, choice: Choice) -> None:
    work.provider_errors = work.services.models.failures_in_a_row[choice.model] = 0
    if choice.probe and steer(work, lambda controls: controls.recover(choice.model)):
        log.info("The model %s answers again.", choice.model)


def after_failure(
    work: Work, request: Request, choice: Choice, failure: Failure
) -> Park | StepFailed:
    """A provider's error is not a rejection: it spends no attempt."""
    reason = Reason(ReasonCode.PROVIDER_ERROR, failure.message)
    if failure.fault == Fault.BAD_REQUEST:
        return StepFailed(reason)
    first_to_know = _tell_the_fleet(work, choice.model, failure)
    if failure.fault == Fault.LOCKED_OUT and first_to_know and not _has_failover(work, request):
        return StepFailed(reason, ends_job=True)
    if failure.timed_out and not choice.probe:
        work.provider_errors += TRIES_PER_TIMEOUT
    elif failure.maybe_billed or not choice.probe:  # an outage is waited out, if waiting is free
        work.provider_errors += 1
    if work.provider_errors >= MOST_TRIES:
        return StepFailed(Reason(reason.code, f"The request failed too often. {failure.message}"))
    backoff = FIRST_BACKOFF_SECONDS * 2 ** max(0, work.provider_errors - 1)
    seconds = min(backoff, LONGEST_BACKOFF_SECONDS) * random.uniform(0.5, 1)
    if choice.probe and len(work.services.models.choices(request.model)) == 1:
        # The fault may lie in this request, so let any other step have the next probe.
        breaker = work.controls.breakers.get(choice.model)
        seconds = max(seconds, breaker.until - work.now + YIELD_SECONDS) if breaker else seconds
    return Park(seconds, Holdup(Blocker.PROVIDER, failure.message))


def _tell_the_fleet(work: Work, model: str, failure: Failure) -> bool:
    """Returns whether this failure is the first to show that the provider is out of use."""
    if failure.retry_after == 0:
        return False  # the request only needs another form, or another try
    if failure.retry_after:
        until = work.now + failure.retry_after
        steer(work, lambda controls: controls.slow_down(model, failure.message, until=until))
    streaks, locked_out = work.services.models.failures_in_a_row, failure.fault == Fault.LOCKED_OUT
    streaks[model] += 1
    if not locked_out and streaks[model] < FAILURES_TO_TRIP:
        return False
    before: dict[str, Breaker] = {}

    def trip(controls: Controls) -> bool:
        nonlocal before
        before = dict(controls.breakers)
        return controls.trip(model, failure.message, now=work.now, locked_out=locked_out)

    tripped = steer(work, trip)
    if tripped:
        log.warning("Calls to %s wait until it answers a probe. %s", model, failure.message)
    provider_of = work.services.settings.provider_name
    known_from_another = any(
        breaker.locked_out and other != model and provider_of(other) == provider_of(model)
        for other, breaker in before.items()
    )
    return tripped and not known_from_another


def _has_failover(work: Work, request: Request) -> bool:
    breakers = (work.controls.breakers.get(m) for m in work.services.models.choices(request.model))
    return any(breaker is None or not breaker.locked_out for breaker in breakers)
