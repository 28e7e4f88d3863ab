"""Keeping to a model's rate limits: those in the settings, and one that nobody states."""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from redis import RedisError

from shiftboss.core.states import Blocker, Holdup
from shiftboss.llm.context import Fitted, likely_tokens
from shiftboss.llm.models import HostedModel
from shiftboss.runtime.interruptions import Park
from shiftboss.runtime.work import Work
from shiftboss.store.steps import PLACE_IN_LINE

SLACK_SECONDS = 1  # lets a step that wakes a little late keep its place under a rate limit
MINUTE = 60 + 2 * SLACK_SECONDS  # stretched, so that no true minute holds too many even with slack
LONGEST_LINE_SECONDS = 60  # places of cancelled jobs stay empty, so the line is kept short
LONGEST_STANDBY_SECONDS, POLL_SECONDS = 5, 0.04
PARKED_SECONDS = 2, 4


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


@dataclass
class Permit:
    answered: bool = False


@contextmanager
def permitted(work: Work, model: str) -> Iterator[Permit]:
    """Wraps a call, which parks if the fleet has as many in flight as the model will take."""
    permit = Permit()
    in_flight = _wait_for_permit(work, model) if model in work.controls.throttled else 0
    try:
        yield permit
    finally:
        if in_flight > 0:
            with suppress(RedisError):  # the sweeper revokes it
                proven = in_flight if permit.answered else 0
                work.services.ledger.permits.give_back(model, work.lease.token, proven=proven)


def _wait_for_permit(work: Work, model: str) -> int:
    """A few steps wait in their slots, so that a permit is never idle for long. The rest park."""
    services = work.services
    in_flight = services.ledger.permits.take(model, work.lease.token)
    if not in_flight and services.models.standby.acquire(blocking=False):
        try:
            until = time.monotonic() + LONGEST_STANDBY_SECONDS
            while not in_flight and time.monotonic() < until:
                if services.draining.wait(POLL_SECONDS):
                    break
                in_flight = services.ledger.permits.take(model, work.lease.token)
        finally:
            services.models.standby.release()
    if not in_flight:
        raise Park(random.uniform(*PARKED_SECONDS), rate_limited(model))
    return in_flight


def rate_limited(model: str) -> Holdup:
    remedy = "If this lasts, ask the provider for a higher one."
    return Holdup(Blocker.PROVIDER, f"Calls to {model} wait for its rate limit. {remedy}")
