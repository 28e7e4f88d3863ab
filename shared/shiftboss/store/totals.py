"""Running totals for the metrics, which cost a job no statement and a reader no long scan.

A call, or an event that counts, is written as uncounted. Supervisors move such rows into the
totals, and a reader adds those that are left. So a figure is the same before and after the move.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Select,
    case,
    cast,
    delete,
    func,
    select,
    update,
)

from shiftboss.engine.series import Recovery, Series, Total, from_key, to_key
from shiftboss.states import CHARGED, CallState
from shiftboss.store.bulk import Writes
from shiftboss.store.calls import UNCOUNTED
from shiftboss.store.database import Database, Now, now, upsert
from shiftboss.store.tables import calls, events, totals
from shiftboss.util.money import Period
from shiftboss.util.names import EVERYTHING, target

ROWS_AT_ONCE = 500  # short transactions, so that a running fleet hardly notices
NEW_EVENT = events.c.uncounted.is_not(None)
# An open or a lost call is never moved: its cost may still change.
ENDED_CALLS = select(calls.c.id).where(
    UNCOUNTED, calls.c.state.not_in([CallState.OPEN, CallState.LOST])
)
NEW_EVENTS = select(events.c.job_id, events.c.seq, events.c.uncounted).where(NEW_EVENT)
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


def read(conn: Connection, *, now: float) -> Counter[Series]:
    """`conn` is in a snapshot, or a row that is being moved could count twice or not at all."""
    found = totals_of(conn, UNCOUNTED, now=now)
    new = select(events.c.uncounted, func.count()).where(NEW_EVENT).group_by(events.c.uncounted)
    for query in select(totals.c.series, totals.c.amount), new:
        for key, amount in conn.execute(query):
            found[from_key(key)] += amount
    return found


def count_recoveries(conn: Connection, kind: Recovery, number: int) -> None:
    _add(conn, {(Total.RECOVERIES, kind): number})


def catch_up(db: Database) -> None:
    """Move what is new into the totals. Any number of processes may do so at once."""
    some_calls = ENDED_CALLS.order_by(calls.c.uncounted).limit(ROWS_AT_ONCE)
    some_events = NEW_EVENTS.order_by(events.c.uncounted).limit(ROWS_AT_ONCE)
    for query, move in (some_calls, _move_calls), (some_events, _move_events):
        more = _finds_any(db, query)
        while more:
            with db.transaction() as conn:
                rows = conn.execute(query.with_for_update(skip_locked=True)).all()
                move(conn, rows)
            more = len(rows) == ROWS_AT_ONCE
    over = totals.c.until < select(Now()).scalar_subquery()
    if _finds_any(db, select(totals.c.series).where(over)):
        with db.write() as conn:
            unlocked = select(totals.c.series).where(over).with_for_update(skip_locked=True)
            conn.execute(delete(totals).where(totals.c.series.in_(unlocked)))


def keep_counts_of(conn: Connection, job_ids: Collection[str]) -> None:
    """For the transaction that deletes these jobs, and their events with them."""
    theirs = NEW_EVENTS.where(events.c.job_id.in_(job_ids))
    _move_events(conn, conn.execute(theirs.with_for_update()).all())


def _finds_any(db: Database, query: Select[Any]) -> bool:
    """Asked first, so that an idle fleet writes nothing."""
    with db.read() as conn:
        return conn.execute(query.limit(1)).first() is not None


def _move_calls(conn: Connection, rows: Collection[Any]) -> None:
    these = calls.c.id.in_([row.id for row in rows])
    conn.execute(update(calls).where(these).values(uncounted=None))
    _add(conn, totals_of(conn, these, now=now(conn)))


def _move_events(conn: Connection, rows: Collection[Any]) -> None:
    writes = Writes(conn)
    for row in rows:
        writes.update(events, {"uncounted": None}, job_id=row.job_id, seq=row.seq)
    writes.send()
    _add(conn, Counter(from_key(row.uncounted) for row in rows))


def _add(conn: Connection, amounts: Mapping[Series, int]) -> None:
    """In one order, so that two transactions never wait for each other."""
    rows = [
        {"series": to_key(series), "amount": amount, "until": _end_of(series)}
        for series, amount in sorted(amounts.items())
        if amount
    ]
    if rows:
        insert = upsert(conn, totals)
        added = {"amount": totals.c.amount + insert.excluded.amount}
        conn.execute(insert.on_conflict_do_update(index_elements=["series"], set_=added), rows)


def _end_of(series: Series) -> float | None:
    if series[0] != Total.PERIOD_SPENT:
        return None
    return Period(series[1]).around(float(series[2])).end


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
