"""Holding a model's calls to its `rpm` and `tpm`, across the whole fleet."""

from shiftboss.llm.sizes import Fitted, likely_tokens
from shiftboss.runtime.interruptions import Park
from shiftboss.runtime.work import Work

SLACK_SECONDS = 1  # lets a step that wakes a little late keep its place
MINUTE = 60 + 2 * SLACK_SECONDS  # stretched, so that no true minute holds too many even with slack
PLACE = "place in line"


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
    has_place = work.forget(PLACE) == model
    if wait := work.services.ledger.pace(model, uses, slack=SLACK_SECONDS, has_place=has_place):
        work.remember(PLACE, model)
        raise Park(wait)
