"""`run` and `up` on the embedded servers share one database, one ledger and one set of controls."""

import json

import pytest

from tests.acceptance.faults.checks import STANDARD_JOB, assert_billed_exactly, bought, outcome
from tests.support.fleet import Fleet, micro_usd, team_settings
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def shared_fleet(tmp_path_factory, model):
    with Fleet(tmp_path_factory.mktemp("fleet"), team_settings(model.url)) as fleet:
        up = fleet.spawn("up")
        wait_for(lambda: fleet.serves("up", up), "up to start", 90)
        yield fleet


def run(fleet, task):
    done = fleet.command("run", task, "--json")
    assert done.stdout, done.stderr
    return done, json.loads(done.stdout)


def spent(fleet):
    return round(fleet.get("/v1/budget", period="month")["spent_usd"] * 1_000_000)


def test_under_a_pause_run_ends_with_status_3_and_up_finishes_the_job_later(fleet, model):
    fleet.post("/v1/pause", {"agent": "analyst"})

    done, job = run(fleet, "Compare. [[job=paused]]")

    assert (done.returncode, job["status"], job["blocked_on"]) == (3, "running", "pause")
    assert "shiftboss unpause --agent analyst" in done.stderr
    fleet.post("/v1/unpause", {"agent": "analyst"})
    assert outcome(fleet.wait(job["id"])) == ("succeeded", None)
    assert bought(model, "paused") == STANDARD_JOB


def test_what_run_and_up_spend_counts_against_the_same_cap(fleet, model):
    before = spent(fleet)
    by_up = fleet.run("Compare. [[job=up]]")
    done, by_run = run(fleet, "Compare. [[job=run]]")

    assert done.returncode == 0
    assert_billed_exactly(by_run, model, "run")
    assert spent(fleet) - before == micro_usd(by_up) + micro_usd(by_run)

    cap = {"period": "month", "max_cost_usd": spent(fleet) / 1_000_000}
    fleet.post("/v1/budget/set", cap)
    done, job = run(fleet, "Compare. [[job=capped]]")

    assert (done.returncode, job["status"], job["blocked_on"]) == (3, "queued", "budget")
    assert "shiftboss budget set" in done.stderr
    assert model.requests("capped") == []
    fleet.post("/v1/budget/unset", {"period": "month"})
    assert outcome(fleet.wait(job["id"])) == ("succeeded", None)


def test_run_does_not_wait_for_ever_on_credit_that_is_known_to_be_used_up(fleet, model):
    first = fleet.run("Compare. [[job=first quirk=quota]]")
    assert outcome(first) == ("failed", "provider_error")

    done = fleet.command("run", "Compare. [[job=second quirk=quota]]", timeout=45)

    assert done.returncode in (1, 3)
    assert "billing" in done.stderr


def test_run_alone_ends_with_status_3_under_the_files_shared_cap(tmp_path, meter):
    with Fleet(tmp_path, team_settings(meter.url, budget={"day": {"max_cost_usd": 0}})) as fleet:
        done = fleet.command("run", "Compare. [[job=a]]")

    assert (done.returncode, done.stdout) == (3, "")
    assert "$0.00 per day for the fleet" in done.stderr
    assert meter.calls() == []
