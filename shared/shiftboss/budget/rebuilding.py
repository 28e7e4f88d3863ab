"""Keeping the ledger true to SQL: rebuilding it, and settling holds that nobody else will."""

import logging
from collections import defaultdict

from sqlalchemy import Connection

from shiftboss.budget.caps import job_scope, shared_scope
from shiftboss.budget.ledger import Account, Hold, Ledger, Unopened, hold_of
from shiftboss.engine.series import Recovery
from shiftboss.states import CallState
from shiftboss.store import backlog, calls, fleet, jobs, recovery, spending, totals
from shiftboss.store.database import Database, now, patiently_on
from shiftboss.util.crash_points import crash_point
from shiftboss.util.money import Cost, Period
from shiftboss.util.names import EVERYTHING, parts, target

log = logging.getLogger(__name__)
LATE_USAGE_SECONDS = 86_400  # after this long, a lost call stays in the ledger at its hold


def rebuild_if_stale(db: Database, ledger: Ledger, *, seconds: float) -> bool:
    """Whether this process rebuilt the ledger. Others leave that to it for `seconds`.

    The epoch is raised before the calls are read. So a hold from the old ledger is either
    recorded by then, and counted here, or can never be recorded.
    """
    with db.read() as conn:
        current = fleet.read_state(conn).epoch
    found = ledger.epoch()
    if found == current:
        return False
    epoch = max(current, found or 0) + 1
    with db.write() as conn:
        if not fleet.raise_epoch(conn, seen=current, to=epoch, seconds=seconds):
            return False
    try:
        crash_point("after_epoch_before_load")
        with db.snapshot() as conn:
            accounts, holds = books(conn)
        ledger.load(epoch, accounts, holds)
        if current:  # a new database's first ledger is no recovery
            with db.write() as conn:
                totals.count_recoveries(conn, Recovery.LEDGER_REBUILD, 1)
    finally:
        patiently_on(db.write, fleet.end_rebuild, epoch)
    log.log(logging.INFO if current else logging.DEBUG, "Rebuilt the ledger from the database.")
    return True


def books(conn: Connection) -> tuple[dict[str, Account], list[Hold]]:
    """The ledger as SQL has it: the current periods, the running jobs, and unsettled calls."""
    time = now(conn)
    spent: defaultdict[str, Cost] = defaultdict(Cost)
    held: defaultdict[str, Cost] = defaultdict(Cost)
    for period in Period:
        for each in spending.by_tenant(conn, period.around(time)):
            targets = (EVERYTHING, target(agent=each.agent), target(tenant=each.owner))
            for whom in () if each.in_flight else targets:
                spent[shared_scope(period, whom, time)] += each.cost
    rounds = {job.id: job.round for job in jobs.running_jobs(conn)}
    for each in spending.by_job(conn, rounds):
        if each.round == rounds[each.owner] and not each.in_flight:
            for agent in None, each.agent:
                spent[job_scope(each.owner, each.round, agent)] += each.cost
    unsettled = calls.unsettled_calls(conn, lost_since=time - LATE_USAGE_SECONDS)
    holds = [hold_of(call) for call in unsettled]
    for scope in {target(tenant=c.tenant, batch=c.batch) for c in unsettled if c.batch}:
        spent[scope] = _spent_by_batch(conn, scope)
    for hold in holds:
        for scope in () if hold.lost else hold.scopes:
            held[scope] += hold.amount
    return {scope: Account(spent[scope], held[scope]) for scope in {*spent, *held}}, holds


def open_batch_account(db: Database, ledger: Ledger, account: Unopened) -> Cost:
    """A batch with no account has no hold, so SQL knows all that it has spent."""
    with db.read() as conn:
        spent = _spent_by_batch(conn, account.scope)
    ledger.open(account.scope, spent, epoch=account.epoch)
    return spent


def _spent_by_batch(conn: Connection, scope: str) -> Cost:
    return spending.charged(spending.of_batch(conn, **parts(scope)))


def reconcile(db: Database, ledger: Ledger) -> None:
    """Settle each hold whose call has ended, and drop the accounts that are over.

    The ledger is read first, so that SQL is never the older of the two.
    """
    accounts, holds = ledger.contents()
    with db.snapshot() as conn:
        time = now(conn)
        recorded = {call.id: call for call in calls.read_calls(conn, [hold.id for hold in holds])}
        leases = recovery.live_leases(conn)
        running = jobs.running_jobs(conn)
        lanes = [*backlog.lanes(conn, only=None), *(job.lane for job in running)]
    in_use = {job_scope(job.id, job.round) for job in running}
    in_use |= {target(tenant=lane.tenant, batch=lane.batch) for lane in lanes}
    in_use |= {hold.scopes[-1] for hold in holds}
    for hold in holds:
        call = recorded.get(hold.id)
        if call is None:
            if hold.lease not in leases:  # so it never will be recorded, nor sent
                ledger.settle(hold.id, Cost())
        elif call.state != (CallState.LOST if hold.lost else CallState.OPEN):
            ledger.settle(hold.id, call.cost, lost=call.state == CallState.LOST)
    ledger.forget(
        {scope: account for scope, account in accounts.items() if _is_over(scope, in_use, time)},
        [hold.id for hold in holds if hold.lost and hold.at < time - LATE_USAGE_SECONDS],
    )


def _is_over(scope: str, in_use: set[str], time: float) -> bool:
    kind, name, *rest = scope.split(":")
    if kind == "job":
        return job_scope(name, int(rest[0])) not in in_use
    if kind == "batch":
        return scope not in in_use
    return name < Period(kind).around(time).name
