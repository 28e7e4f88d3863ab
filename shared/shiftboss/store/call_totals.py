"""What calls add to the running totals."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Connection, case, cast, func, select

from shiftboss.core.periods import Period
from shiftboss.core.series import Series, Total
from shiftboss.core.states import CHARGED, CallState
from shiftboss.core.targets import EVERYTHING, target
from shiftboss.store.tables import calls

HOUR_SECONDS = 3600
BUCKETS = ("0.25", "0.5", "1", "2.5", "5", "10", "20", "40", "80", "160", "320", "+Inf")
BUCKET = case(
    *((calls.c.seconds <= float(bound), bound) for bound in BUCKETS[:-1]),
    (calls.c.seconds.is_not(None), BUCKETS[-1]),
)
GROUPS = (
    *(calls.c[name] for name in ("agent", "model", "tenant", "state", "fault")),
    func.floor(calls.c.held_at / HOUR_SECONDS).label("hour"),
    BUCKET.label("bucket"),
)
AMOUNTS = (
    *(calls.c[name] for name in ("micro_usd", "input_tokens", "output_tokens")),
    # Rounded call by call, so that a sum is the same however the calls are grouped.
    cast(calls.c.seconds * 1e6, BigInteger).label("microseconds"),
)


def totals_of(conn: Connection, which: ColumnElement[bool], *, now: float) -> Counter[Series]:
    rows = select(*GROUPS, *AMOUNTS).where(which).subquery()
    groups = [rows.c[each.name] for each in GROUPS]
    sums = [cast(func.sum(rows.c[each.name]), BigInteger).label(each.name) for each in AMOUNTS]
    found: Counter[Series] = Counter()
    for alike in conn.execute(select(*groups, *sums, func.count().label("n")).group_by(*groups)):
        for series, amount in (*_of_requests(alike), *_of_money(alike), *_of_periods(alike, now)):
            found[series] += amount
    return found


def _of_requests(alike: Any) -> Iterator[tuple[Series, int]]:
    if alike.state == CallState.OPEN:
        yield (Total.IN_FLIGHT, alike.model), alike.n
    if alike.bucket:
        yield (Total.TIMED, alike.model, alike.bucket), alike.n
        yield (Total.MICROSECONDS, alike.model), alike.microseconds
    if alike.fault:
        yield (Total.FAULTS, alike.model, alike.fault), alike.n


def _of_money(alike: Any) -> Iterator[tuple[Series, int]]:
    whose = alike.agent, alike.model
    if alike.state == CallState.CONFIRMED:
        yield (Total.CONFIRMED, *whose), alike.micro_usd
        yield (Total.TOKENS, *whose, "input"), alike.input_tokens
        yield (Total.TOKENS, *whose, "output"), alike.output_tokens
    elif alike.state in CHARGED:
        yield (Total.UNCONFIRMED, *whose), alike.micro_usd
    elif alike.state == CallState.OPEN:
        yield (Total.HELD, *whose), alike.micro_usd


def _of_periods(alike: Any, now: float) -> Iterator[tuple[Series, int]]:
    """A call counts in the period in which it started, as it does in the ledger."""
    total = Total.PERIOD_HELD if alike.state == CallState.OPEN else Total.PERIOD_SPENT
    for period in Period:
        span = period.around(alike.hour * HOUR_SECONDS)
        if span.end > now:
            for whom in EVERYTHING, target(agent=alike.agent), target(tenant=alike.tenant):
                yield (total, period, str(span.start), whom), alike.micro_usd
