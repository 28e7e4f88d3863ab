"""Which model may be called now, and what a failed request means for the step and the fleet.

Only a probe, which is a small request of our own, can show that a model is down. A job's error
may be that job's fault, and may quote its text, so it never reaches the fleet.
"""

import logging
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from shiftboss.engine.controls import Breaker, Controls
from shiftboss.engine.outcomes import Park, StepFailed
from shiftboss.llm.caller import Caller
from shiftboss.llm.probe import check_model
from shiftboss.llm.rate_limits import rate_limited
from shiftboss.llm.types import ErrorKind, Failure, Request
from shiftboss.states import Blocker, Holdup, Reason, ReasonCode
from shiftboss.store import calls, fleet
from shiftboss.store.database import patiently
from shiftboss.util.names import owners, target

log = logging.getLogger(__name__)

MOST_TRIES = 12
TRIES_PER_TIMEOUT = 4  # each one is paid for, and a request that is too slow stays so
TRIES_PER_DENIAL = 6  # one more is made, in case the key was mended just before the probe
MOST_BUSY_TRIES = 60  # a small probe may pass a limit on tokens that real requests must wait for
BUSY_TRIES = "busy tries"  # in the journal
FIRST_BACKOFF_SECONDS, LONGEST_BACKOFF_SECONDS = 0.25, 30
RECENT_SECONDS = 2  # an answer this fresh spares a probe, unless a job is about to fail
YIELD_SECONDS = 0.75
RECHECK_PAUSE_SECONDS = 3600  # `unpause` wakes the step at once
NEEDS_A_PERSON = (ErrorKind.LOCKED_OUT, ErrorKind.BAD_REQUEST)


@dataclass(frozen=True)
class Choice:
    model: str
    trial: bool = False  # the model is down and no probe can tell more, so this call may try it


def change_controls(work: Caller, change: Callable[[Controls], bool]) -> bool:
    """Change the fleet's controls, and go on under the latest."""
    changed = patiently(lambda: fleet.change_controls(work.services.db, change))
    work.controls = patiently(lambda: work.services.controls(work.controls.revision + 1))
    return changed


# Choosing a model


@contextmanager
def chosen_model(work: Caller, request: Request) -> Iterator[Choice]:
    """Wraps all that may yet stop the call, so that a trial is not wasted on a step that parks."""
    choice = _choose(work, request)
    try:
        _respect_pauses(work, request, choice.model)  # choosing may have brought newer controls
        yield choice
    except (Park, StepFailed):
        if choice.trial:
            change_controls(
                work, lambda controls: controls.return_probe(choice.model, now=work.now)
            )
        raise


def _choose(work: Caller, request: Request) -> Choice:
    """The model that was asked for or, while that is down, a failover. Otherwise park."""
    _respect_pauses(work, request, request.model)
    waits = []
    for model in work.services.models.choices(request.model):
        if target(model=model) in work.controls.paused:
            continue
        breaker = work.controls.breakers.get(model)
        if breaker is None or (breaker.until <= work.now and not breaker.down):
            return Choice(model)
        if breaker.until <= work.now and (choice := _try_again(work, model)):
            return choice
        waits.append(work.controls.breakers.get(model) or breaker)
        if not breaker.down:
            break  # a model that is merely busy is worth waiting for
    first = min(waits, key=lambda breaker: breaker.until)
    seconds = max(0, first.until - work.now) + random.uniform(0, FIRST_BACKOFF_SECONDS)
    raise Park(seconds, Holdup(Blocker.PROVIDER, first.message))


def _try_again(work: Caller, model: str) -> Choice | None:
    """Probe a model that is down, if no other step has just done so."""
    if not change_controls(work, lambda controls: controls.take_probe(model, now=work.now)):
        return None
    found = check_model(work, model, since=time.monotonic(), tries=1)
    if found is None:
        _recover(work, model)
        return Choice(model)
    if isinstance(found, Holdup) or found.fault == ErrorKind.BAD_REQUEST:
        return Choice(model, trial=True)
    work.note("provider_error", model=model, message=found.message)
    _trip(work, model, found)
    return None


def _respect_pauses(work: Caller, request: Request, model: str) -> None:
    targets = target(agent=request.agent), target(model=request.model), target(model=model)
    if pause := work.controls.pause_of(*targets, *owners(work.job.tenant, work.job.batch)):
        raise Park(RECHECK_PAUSE_SECONDS, pause)


# After a request. A provider's error is not a rejection: it spends no attempt.


def after_reply(work: Caller, choice: Choice) -> None:
    work.provider_errors = 0
    work.forget(BUSY_TRIES)
    if choice.trial:
        _recover(work, choice.model)


def after_failure(
    work: Caller, request: Request, choice: Choice, failure: Failure, *, at_the_limit: bool
) -> Park | StepFailed:
    if failure.fault == ErrorKind.BUSY and failure.retry_after != 0:
        return _after_busy(work, choice.model, failure, at_the_limit)
    tries = work.provider_errors + _weight(failure)
    last = tries >= MOST_TRIES
    if failure.retry_after == 0 or (work.provider_errors == 0 and failure.fault == ErrorKind.DOWN):
        found = None  # the request needs another form, or it is too early to pay for a probe
    else:
        work.checkpoint()
        lenient = failure.fault == ErrorKind.DOWN and not last
        since = time.monotonic() - RECENT_SECONDS * lenient
        found = check_model(work, choice.model, since=since, tries=2)
        if found is None and choice.trial:  # the outage may have ended only just now
            _recover(work, choice.model)
            return Park(0)
    # With no word from a probe, an error that costs nothing and may pass is waited out.
    unsure = (
        isinstance(found, Holdup) and failure.fault == ErrorKind.DOWN and not failure.maybe_billed
    )
    if not (isinstance(found, Failure) or unsure):
        work.provider_errors = tries
        return _give_up(failure) if last else _back_off(choice, failure, tries)
    # The provider's fault costs no try, unless the request was billed or may be the cause.
    work.provider_errors = tries if failure.maybe_billed else work.provider_errors + choice.trial
    if isinstance(found, Failure) and _trip(work, choice.model, found):
        if found.fault in NEEDS_A_PERSON and not _has_failover(work, request):
            return StepFailed(Reason(ReasonCode.PROVIDER_ERROR, found.message), ends_job=True)
    elif work.provider_errors >= 2 * MOST_TRIES:  # it may be what brings the server down
        return _give_up(failure)
    return _wait_out(work, request, choice, found)


def _weight(failure: Failure) -> int:
    """How many of its tries a request uses up by failing in this way."""
    weights = {ErrorKind.BAD_REQUEST: MOST_TRIES, ErrorKind.LOCKED_OUT: TRIES_PER_DENIAL}
    return weights.get(failure.fault, TRIES_PER_TIMEOUT if failure.timed_out else 1)


def _give_up(failure: Failure) -> StepFailed:
    lead = {
        ErrorKind.BAD_REQUEST: "",
        ErrorKind.LOCKED_OUT: "The provider turns down this job's request. ",
    }.get(failure.fault, "The request failed too often. ")
    return StepFailed(Reason(ReasonCode.PROVIDER_ERROR, lead + failure.message))


def _backoff(tries: int) -> float:
    longest = min(FIRST_BACKOFF_SECONDS * 2 ** min(tries - 1, 16), LONGEST_BACKOFF_SECONDS)
    return longest * random.uniform(0.5, 1)


def _back_off(choice: Choice, failure: Failure, tries: int) -> Park:
    seconds = _backoff(1 if failure.fault == ErrorKind.LOCKED_OUT else tries)
    message = f"A request to {choice.model} failed, and will be sent again. Its trace says why."
    return Park(max(seconds, failure.retry_after or 0), Holdup(Blocker.PROVIDER, message))


def _wait_out(
    work: Caller, request: Request, choice: Choice, found: Failure | Holdup | None
) -> Park:
    breaker = work.controls.breakers.get(choice.model)
    if breaker is None:
        message = f"Requests to {choice.model} fail, and the caps leave no room to probe it."
        seconds = LONGEST_BACKOFF_SECONDS if isinstance(found, Holdup) else FIRST_BACKOFF_SECONDS
        return Park(seconds, Holdup(Blocker.PROVIDER, message))
    # After a trial the fault may lie in this request, so any other step gets the next one.
    yields = choice.trial and len(work.services.models.choices(request.model)) == 1
    seconds = max(0, breaker.until - work.now) + YIELD_SECONDS if yields else 0
    return Park(seconds, Holdup(Blocker.PROVIDER, breaker.message))


def _after_busy(
    work: Caller, model: str, failure: Failure, at_the_limit: bool
) -> Park | StepFailed:
    tries = (work.forget(BUSY_TRIES) or 0) + 1
    holdup = rate_limited(model)
    if failure.retry_after:
        until = work.now + failure.retry_after
        change_controls(
            work, lambda controls: controls.slow_down(model, holdup.message, until=until)
        )
    last, explained = tries >= MOST_BUSY_TRIES, at_the_limit or failure.retry_after
    others_are_refused = (last or not explained) and _cut_back(work, model)
    if last and not others_are_refused:
        return _give_up(failure)
    work.remember(BUSY_TRIES, 1 if others_are_refused else tries)
    seconds = _backoff(1 if others_are_refused else tries)
    return Park(min(seconds, failure.retry_after or seconds), holdup)


def _cut_back(work: Caller, model: str) -> bool:
    """Lower the fleet's limit to the calls in flight, unless this job alone is refused.

    Returns whether a probe was refused too.
    """
    provider_of = work.services.settings.provider_name

    def in_flight() -> dict[str, int]:
        with work.services.db.read() as conn:
            counts = calls.open_by_model(conn)
        return {name: n for name, n in counts.items() if provider_of(name) == provider_of(model)}

    work.checkpoint()
    crowded = patiently(in_flight)  # with no call in flight, a refusal is an outage
    found = check_model(work, model, since=time.monotonic(), tries=1 if crowded else 2)
    if not isinstance(found, Failure):
        return False
    if not crowded:
        _trip(work, model, found)
    elif found.fault == ErrorKind.BUSY:
        known = work.services.settings.models_in_use | {model}
        models = {name for name in known if provider_of(name) == provider_of(model)}
        limit = sum((patiently(in_flight) or crowded).values())
        work.services.ledger.permits.set_limit(provider_of(model), limit)
        change_controls(work, lambda controls: controls.throttle(models))
    return True


# Telling the fleet


def _trip(work: Caller, model: str, probed: Failure) -> bool:
    """Returns whether this is the first sign that the provider is out of use."""
    before: dict[str, Breaker] = {}
    locked_out = probed.fault in NEEDS_A_PERSON

    def trip(controls: Controls) -> bool:
        nonlocal before
        before = dict(controls.breakers)
        return controls.trip(model, probed.message, now=work.now, locked_out=locked_out)

    tripped = change_controls(work, trip)
    if tripped:
        log.warning("Calls to %s wait until it answers a probe. %s", model, probed.message)
    if probed.retry_after:
        until = work.now + probed.retry_after
        change_controls(
            work, lambda controls: controls.slow_down(model, probed.message, until=until)
        )
    provider_of = work.services.settings.provider_name
    known_from_another = any(
        breaker.locked_out and other != model and provider_of(other) == provider_of(model)
        for other, breaker in before.items()
    )
    return tripped and not known_from_another


def _recover(work: Caller, model: str) -> None:
    if change_controls(work, lambda controls: controls.recover(model)):
        log.info("The model %s answers again.", model)


def _has_failover(work: Caller, request: Request) -> bool:
    breakers = (work.controls.breakers.get(m) for m in work.services.models.choices(request.model))
    return any(breaker is None or not breaker.locked_out for breaker in breakers)
