"""What the fault tests ask of a fleet."""

import time
from collections import Counter
from contextlib import closing

from shiftboss.budget.caps import shared_scope
from shiftboss.budget.ledger import Ledger
from shiftboss.store.calls import calls_of_job
from shiftboss.store.fleet import read_state
from shiftboss.util.money import Period
from shiftboss.util.names import EVERYTHING
from tests.support.fleet import micro_usd
from tests.support.waiting import wait_for

STANDARD_JOB = {"plan": 1, "attempt": 3, "verdict": 3, "synthesis": 1}


def only(agent):
    """A fixed plan of one subtask, which costs an attempt and a verdict."""
    return [{"id": "t1", "agent": agent, "instruction": "Do it all. <<subtask t1>>"}]


def bought(meter, job):
    """How many calls of each role the server billed."""
    return Counter(call.role for call in meter.calls(job=job))


def statuses(job):
    return {subtask["id"]: subtask["status"] for subtask in job["subtasks"]}


def outcome(job):
    return job["status"], job["reason"] and job["reason"]["code"]


def call_rows(fleet, id):
    """A job's rows in SQL, the open and the freed ones too."""
    with fleet.db.read() as conn:
        return calls_of_job(conn, id)


def holdups(fleet, kind):
    return [each for each in fleet.get("/v1/status")["holdups"] if each["blocked_on"] == kind]


def wait_until_blocked(fleet, id, on):
    """Returns the job as it was then."""
    return wait_for(
        lambda: (job := fleet.job(id))["blocked_on"] == on and job, f"the job to wait on {on}"
    )


def outlast(seconds):
    """For a fault whose length is what the test is about."""
    time.sleep(seconds)


def assert_billed_exactly(job, meter, tag):
    assert (micro_usd(job), job["cost"]["unconfirmed_usd"]) == (meter.bill(job=tag), 0)
    assert job["cost"]["calls"] == len(meter.calls(job=tag))


def wait_until_settled(fleet):
    """No hold is open, and Redis agrees with SQL on the month's spend."""
    with fleet.db.read() as conn:
        state = read_state(conn)
    scope = shared_scope(Period.MONTH, EVERYTHING, state.now)

    def settled():
        report = fleet.get("/v1/budget", period="month")
        accounts, holds = ledger.contents()
        spent = accounts[scope].spent.micro_usd if scope in accounts else 0
        return (
            report["held_usd"] == 0
            and all(hold.lost for hold in holds)
            and not any(account.held.micro_usd for account in accounts.values())
            and spent == round(report["spent_usd"] * 1_000_000)
        )

    with closing(Ledger(fleet.settings.redis_url, state.id)) as ledger:
        wait_for(settled, "every hold to be settled")
