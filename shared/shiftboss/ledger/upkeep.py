"""Keeping the ledger true to SQL: rebuilding it, and settling holds that nobody else will."""

import logging
from collections import defaultdict

from sqlalchemy import Connection

from shiftboss.core.caps import job_scope, scopes_of, shared_scope
from shiftboss.core.controls import EVERYTHING, target
from shiftboss.core.money import Cost
from shiftboss.core.periods import Period
from shiftboss.core.states import CallState
from shiftboss.crash_points import reach
from shiftboss.ledger.ledger import Account, Hold, Ledger
from shiftboss.store import calls, fleet, jobs, recovery, spending
from shiftboss.store.calls import Call
from shiftboss.store.database import Database, now, patiently

log = logging.getLogger(__name__)
LATE_USAGE_SECONDS = 86_400  # after this long, a lost call stays in the ledger at its hold


def hold_of(call: Call) -> Hold:
    scopes = scopes_of(call.job_id, call.round, call.agent, call.held_at)
    return Hold(call.id, call.cost, scopes, call.lease, call.held_at, call.state == CallState.LOST)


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

    def end_rebuild() -> None:
        with db.write() as conn:
            fleet.end_rebuild(conn, epoch)

    try:
        reach("after_epoch_before_load")
        with db.snapshot() as conn:
            accounts, holds = books(conn)
        ledger.load(epoch, accounts, holds)
    finally:
        patiently(end_rebuild)
    log.log(logging.INFO if current else logging.DEBUG, "Rebuilt the ledger from the database.")
    return True


def books(conn: Connection) -> tuple[dict[str, Account], list[Hold]]:
    """The ledger as SQL has it: the current periods, the running jobs, and unsettled calls."""
    time = now(conn)
    spent: defaultdict[str, Cost] = defaultdict(Cost)
    held: defaultdict[str, Cost] = defaultdict(Cost)
    for period in Period:
        for each in spending.by_tenant(conn, period.around(time)):
            for whom in () if each.in_flight else (EVERYTHING, target(agent=each.agent)):
                spent[shared_scope(period, whom, time)] += each.cost
    rounds = {job.id: job.round for job in jobs.running_jobs(conn)}
    for each in spending.by_job(conn, rounds):
        if each.round == rounds[each.owner] and not each.in_flight:
            for agent in None, each.agent:
                spent[job_scope(each.owner, each.round, agent)] += each.cost
    unsettled = calls.unsettled_calls(conn, lost_since=time - LATE_USAGE_SECONDS)
    holds = [hold_of(call) for call in unsettled]
    for hold in holds:
        for scope in () if hold.lost else hold.scopes:
            held[scope] += hold.amount
    return {scope: Account(spent[scope], held[scope]) for scope in {*spent, *held}}, holds


def reconcile(db: Database, ledger: Ledger) -> None:
    """Settle each hold whose call has ended, and drop the accounts that are over.

    The ledger is read first, so that SQL is never the older of the two.
    """
    accounts, holds = ledger.contents()
    with db.snapshot() as conn:
        time = now(conn)
        recorded = {call.id: call for call in calls.read_calls(conn, [hold.id for hold in holds])}
        leases = recovery.live_leases(conn)
        running = {job_scope(job.id, job.round) for job in jobs.running_jobs(conn)}
    for hold in holds:
        call = recorded.get(hold.id)
        if call is None:
            if hold.lease not in leases:  # so it never will be recorded, nor sent
                ledger.settle(hold.id, Cost())
        elif call.state != (CallState.LOST if hold.lost else CallState.OPEN):
            ledger.settle(hold.id, call.cost, lost=call.state == CallState.LOST)
    ledger.forget(
        [scope for scope, account in accounts.items() if _is_over(scope, account, running, time)],
        [hold.id for hold in holds if hold.lost and hold.at < time - LATE_USAGE_SECONDS],
    )


def _is_over(scope: str, account: Account, running: set[str], time: float) -> bool:
    kind, name, *rest = scope.split(":")
    if account.held != Cost():
        return False
    if kind == "job":
        return job_scope(name, int(rest[0])) not in running
    return name < Period(kind).around(time).name
