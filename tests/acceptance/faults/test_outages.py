"""Redis or PostgreSQL goes away. One fleet lives through all of it, and is never restarted."""

from contextlib import contextmanager

import pytest

from tests.acceptance.faults.checks import (
    STANDARD_JOB,
    assert_billed_exactly,
    bought,
    outcome,
    outlast,
    wait_until_settled,
)
from tests.support.servers import PostgresServer

LEASE = 3


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    with PostgresServer(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture(scope="module")
def settings_changes(database):
    return {"fleet": {"database_url": database.new_database(), "lease_seconds": LEASE}}


@contextmanager
def outage(begin, end):
    begin()
    try:
        yield
    finally:
        end()


def assert_ends_as_usual(fleet, model, id, tag):
    job = fleet.wait(id)
    assert outcome(job) == ("succeeded", None)
    assert bought(model, tag) == STANDARD_JOB
    assert_billed_exactly(job, model, tag)
    wait_until_settled(fleet)
    assert fleet.get("/readyz") == {"status": "ready"}
    assert [process.poll() for process in fleet.processes] == [None] * 3


@pytest.mark.parametrize("fault", ["down", "frozen"])
def test_a_job_that_is_submitted_while_redis_is_away_runs_once_it_is_back(
    fleet, model, broker, fault
):
    moves = (broker.kill, broker.start) if fault == "down" else (broker.freeze, broker.thaw)
    with outage(*moves):
        response = fleet.http.post("/v1/jobs", json={"task": f"Compare. [[job={fault}]]"})

        assert response.status_code == 202
        assert fleet.http.get("/readyz").status_code == 503
        [warning] = fleet.get("/v1/status")["warnings"]
        assert f"Redis at 127.0.0.1:{broker.port} cannot be used" in warning
        assert model.requests(fault) == []

    assert_ends_as_usual(fleet, model, response.json()["id"], fault)


def test_a_worker_with_calls_in_flight_lives_through_a_restart_of_redis(fleet, model, broker):
    with model.hold(job="restart", role="attempt", subtask="t1") as gate:
        id = fleet.submit("Compare. [[job=restart shape=chain]]")
        gate.wait()
        broker.restart()

    assert_ends_as_usual(fleet, model, id, "restart")


def test_while_the_database_is_down_a_job_is_refused_and_later_taken(fleet, model, database):
    request = {"task": "Compare. [[job=refused]]", "idempotency_key": "refused"}
    with outage(database.crash, database.start):
        refusal = fleet.http.post("/v1/jobs", json=request)

        assert refusal.status_code == fleet.http.get("/readyz").status_code == 503
        assert refusal.headers["content-type"] == "application/problem+json"
        assert "retry-after" in refusal.headers
        assert "database" in refusal.json()["detail"]
        assert fleet.get("/healthz") == {"status": "ok"}

    response = fleet.http.post("/v1/jobs", json=request)
    assert response.status_code == 202
    assert_ends_as_usual(fleet, model, response.json()["id"], "refused")


@pytest.mark.parametrize("leases", [0.1, 2])
def test_replies_that_come_while_the_database_is_down_are_kept_and_saved(
    fleet, model, database, leases
):
    """One attempt and one verdict are answered in the outage, and one attempt outlasts it."""
    tag = f"kept{leases}"
    with (
        model.hold(job=tag, role="verdict", subtask="t1") as verdict,
        model.hold(job=tag, role="attempt", subtask="t2") as attempt,
        model.hold(job=tag, role="attempt", subtask="t3") as slow_attempt,
    ):
        id = fleet.submit(f"Compare. [[job={tag}]]")
        for gate in verdict, attempt, slow_attempt:
            gate.wait()
        with outage(database.crash, database.start):
            verdict.release()
            attempt.release()
            outlast(leases * LEASE)
        model.wait_for(job=tag, role="verdict", subtask="t2")
        outlast(LEASE / 2)  # two sweeps, either of which might take the slow attempt's lease

    assert_ends_as_usual(fleet, model, id, tag)
