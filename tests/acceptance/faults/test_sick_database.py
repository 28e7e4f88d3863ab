"""PostgreSQL answers, but refuses writes. One fleet lives through all of it."""

from contextlib import contextmanager

import psycopg
import pytest

from tests.acceptance.faults.checks import (
    STANDARD_JOB,
    assert_billed_exactly,
    bought,
    holdups,
    outcome,
    outlast,
    wait_until_settled,
)
from tests.support.fleet import Fleet, team_settings
from tests.support.waiting import wait_for

LEASE = 4


@pytest.fixture(scope="module")
def shared_fleet(tmp_path_factory, model, broker, postgres):
    """The worker has a role of its own, so the API cannot find that role's faults by itself."""
    url = postgres.new_database()
    own = {"redis_url": broker.url, "database_url": url, "lease_seconds": LEASE}
    with Fleet(tmp_path_factory.mktemp("fleet"), team_settings(model.url, fleet=own)) as fleet:
        fleet.start("api", "supervisor")
        administer(
            fleet, "CREATE ROLE hand LOGIN; GRANT ALL ON ALL TABLES IN SCHEMA public TO hand"
        )
        fleet.configure(fleet={"database_url": url.replace("shiftboss@", "hand@")})
        fleet.start("worker")
        fleet.configure(fleet={"database_url": url})
        yield fleet


def administer(fleet, statement):
    with psycopg.connect(fleet.settings.database_url, autocommit=True) as connection:
        connection.execute(statement)


@contextmanager
def revoked(fleet, privilege):
    administer(fleet, f"REVOKE {privilege} FROM hand")
    try:
        yield
    finally:
        administer(fleet, f"GRANT {privilege} TO hand")


def test_six_read_only_seconds_cost_no_call(fleet, model, postgres):
    jobs = [{"task": f"Compare. [[job=ro{number}]]"} for number in range(100)]
    with model.hold(role="attempt", times=4) as slow, model.hold(role="verdict") as answered:
        ids = [job["id"] for job in fleet.post("/v1/jobs/batch", {"jobs": jobs})["jobs"]]
        slow.wait(4)
        answered.wait(4)
        with postgres.read_only():
            answered.release()
            refusal = fleet.http.post("/v1/jobs", json={"task": "Compare. [[job=refused]]"})
            assert refusal.status_code == fleet.http.get("/readyz").status_code == 503
            assert "read-only" in refusal.json()["detail"]
            assert "read-only" in holdups(fleet, "database")[0]["message"]
            outlast(6)
            assert fleet.job(ids[0])["status"] == "running"
        assert fleet.get("/readyz") == {"status": "ready"}
        fleet.wait(ids[-1])  # the slow calls outlast many sweeps

    ended = [fleet.wait(id) for id in ids]
    assert {outcome(job) for job in ended} == {("succeeded", None)}
    assert sum(len(model.calls(job=f"ro{number}")) for number in range(100)) == 800
    wait_until_settled(fleet)
    assert "Traceback" not in fleet.log


def test_a_missing_privilege_is_logged_and_shown_and_buys_no_call_twice(fleet, model):
    cause = "permission denied for table events"
    with model.hold(job="denied", role="attempt") as gate:
        id = fleet.submit("Compare. [[job=denied]]")
        gate.wait(3)
        with revoked(fleet, "INSERT ON events"):
            gate.release()
            [holdup] = wait_for(lambda: holdups(fleet, "database"), "the fault to be shown")
            unready = fleet.http.get("/readyz")

    assert cause in holdup["message"] and "Grant" in holdup["message"]
    assert holdup["jobs"] == 1
    assert (unready.status_code, unready.json()["detail"]) == (503, holdup["message"])
    [logged] = [line for line in fleet.log.splitlines() if cause in line]
    assert "error" in logged.lower()
    job = fleet.wait(id)
    assert (outcome(job), bought(model, "denied")) == (("succeeded", None), STANDARD_JOB)
    assert_billed_exactly(job, model, "denied")
    wait_for(lambda: fleet.http.get("/readyz").is_success, "the fleet to be ready again")
