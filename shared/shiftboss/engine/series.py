"""The names of the fleet's running totals."""

import json
from enum import StrEnum


class Total(StrEnum):
    """Beside each, its labels. Money is in micro-dollars."""

    JOBS = "jobs"  # status, reason
    ATTEMPTS = "attempts"  # agent
    VERDICTS = "verdicts"  # agent, accepted or rejected
    CONFIRMED = "confirmed"  # agent, model
    UNCONFIRMED = "unconfirmed"  # agent, model
    HELD = "held"  # agent, model
    TOKENS = "tokens"  # agent, model, input or output
    IN_FLIGHT = "in_flight"  # model
    FAULTS = "faults"  # model, fault
    TIMED = "timed"  # model, the upper bound of a bucket of seconds
    MICROSECONDS = "microseconds"  # model
    PERIOD_SPENT = "period_spent"  # period, its start, target
    PERIOD_HELD = "period_held"  # period, its start, target
    RECOVERIES = "recoveries"  # kind


class Recovery(StrEnum):
    EXPIRED_LEASE = "expired_lease"
    RESENT_MESSAGE = "resent_message"
    LOST_CALL = "lost_call"
    LEDGER_REBUILD = "ledger_rebuild"


Series = tuple[str, ...]  # a total's name, then its labels


def to_key(series: Series) -> str:
    return json.dumps(series)


def from_key(key: str) -> Series:
    return tuple(json.loads(key))
