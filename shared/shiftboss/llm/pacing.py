"""Holding a model's calls to its `rpm` and `tpm`, across the whole fleet."""

import random

from shiftboss.core.states import Blocker, Holdup
from shiftboss.llm.sizes import Fitted, likely_tokens
from shiftboss.runtime.interruptions import Park
from shiftboss.runtime.work import Work
from shiftboss.store.steps import PLACE_IN_LINE

SLACK_SECONDS = 1  # lets a step that wakes a little late keep its place
MINUTE = 60 + 2 * SLACK_SECONDS  # stretched, so that no true minute holds too many even with slack
LONGEST_LINE_SECONDS = 60  # places of cancelled jobs stay empty, so the line is kept short


def keep_pace(work: Work, model: str, fitted: Fitted) -> None:
    """Return if the call may go now; otherwise park until its turn.

    A call counts with its whole output limit, as it does in providers' own limiters.
    """
    limits = work.services.settings.model(model)
    if not (limits.rpm or limits.tpm):
        return
    tokens = likely_tokens(fitted.messages) + fitted.output_tokens
    uses = [
        MINUTE / limits.rpm if limits.rpm else 0,
        MINUTE * tokens / limits.tpm if limits.tpm else 0,
    ]
    has_place = work.forget(PLACE_IN_LINE) == model
    wait = work.services.ledger.pace(
        model, uses, slack=SLACK_SECONDS, has_place=has_place, longest=LONGEST_LINE_SECONDS
    )
    if wait > LONGEST_LINE_SECONDS:
        why = Holdup(Blocker.PROVIDER, f"Calls to {model} wait for its rpm or tpm limit.")
        raise Park(random.uniform(0.5, 1) * LONGEST_LINE_SECONDS, why)
    if wait:
        work.remember(PLACE_IN_LINE, model)
        raise Park(wait)
