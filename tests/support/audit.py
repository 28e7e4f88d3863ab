"""Compare the ledger in Redis with the calls in SQL, by sums that the product does not make."""

from collections import Counter
from contextlib import closing
from datetime import UTC, datetime

from sqlalchemy import select

from shiftboss.budget.ledger import Ledger
from shiftboss.store.fleet import read_state
from shiftboss.store.tables import calls

PERIOD_NAMES = {"hour": "%Y-%m-%dT%H", "day": "%Y-%m-%d", "month": "%Y-%m"}


def call_rows(db, *conditions):
    with db.read() as conn:
        return conn.execute(select(calls).where(*conditions)).all()


def audit(db, redis_url):
    """What is amiss in a fleet at rest: holds left open, and current accounts that differ."""
    with db.read() as conn:
        state = read_state(conn)
    with closing(Ledger(redis_url, state.id)) as ledger:
        epoch, (accounts, holds) = ledger.epoch(), ledger.contents()
    if epoch != state.epoch:
        return [f"The ledger has epoch {epoch}, and SQL has {state.epoch}."]
    rows = call_rows(db)
    amiss = [f"Call {row.id} is open in SQL." for row in rows if row.state == "open"]
    amiss += [f"Hold {hold.id} is open in Redis." for hold in holds if not hold.lost]
    in_redis, in_sql = Counter(), Counter()
    for scope, account in accounts.items():
        if account.held.micro_usd or account.held.tokens:
            amiss.append(f"{scope} still holds {account.held}.")
        in_redis[scope, "micro-dollars"] = account.spent.micro_usd
        in_redis[scope, "tokens"] = account.spent.tokens
    for row in rows:
        for period in _periods(row.held_at):
            for whom in "fleet", f"agent:{row.agent}", f"tenant:{row.tenant}":
                scope = f"{period}:{whom}"
                in_sql[scope, "micro-dollars"] += row.micro_usd
                in_sql[scope, "tokens"] += row.input_tokens + row.output_tokens
    current = _periods(state.now)
    return amiss + [
        f"{scope} has {in_redis[scope, unit]} {unit} in Redis and {in_sql[scope, unit]} in SQL."
        for scope, unit in sorted({*in_redis, *in_sql})
        if scope.startswith(current) and in_redis[scope, unit] != in_sql[scope, unit]
    ]


def _periods(time):
    moment = datetime.fromtimestamp(time, UTC)
    return tuple(f"{period}:{moment:{name}}" for period, name in PERIOD_NAMES.items())
