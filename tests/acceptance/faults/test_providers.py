"""A model that is busy, slow, down or locked costs no attempt and does not fail the backlog."""

import pytest

from shiftboss.llm.retries import MOST_TRIES
from shiftboss.store.fleet import read_state
from shiftboss.testing import ScriptedReply
from tests.acceptance.faults.checks import (
    assert_billed_exactly,
    bought,
    holdups,
    only,
    outcome,
    wait_until_blocked,
    wait_until_settled,
)
from tests.support.fleet import micro_usd
from tests.support.meter import PRICES
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def settings_changes():
    return {
        "models": {"sim-first": {"provider": "meter", "failover": ["sim-worker"], **PRICES}},
        "agents": [
            {"name": "writer", "model": "sim-worker"},
            {"name": "analyst", "model": "sim-worker"},
            {"name": "insured", "model": "sim-first"},
            {"name": "hasty", "model": "sim-worker", "timeout_seconds": 2},
        ],
    }


@pytest.fixture(scope="module")
def roles():
    return "api", "supervisor", "worker --agents writer,insured,hasty", "worker --agents analyst"


def submit_backlog(fleet, name, count=12):
    return [fleet.submit(f"Go. [[job={name}{n} fan=1]]") for n in range(count)]


def assert_waits_on_the_provider(fleet, ids):
    """Only a few start, and their steps send the probes."""
    jobs = [wait_until_blocked(fleet, id, "provider") for id in ids]
    assert sum(job["status"] == "running" for job in jobs) <= 4
    assert sum(job["cost"]["usd"] for job in jobs) == 0


def assert_all_succeed(fleet, ids):
    assert {outcome(fleet.wait(id)) for id in ids} == {("succeeded", None)}
    assert holdups(fleet, "provider") == []


def is_down(fleet, name):
    with fleet.db.read() as conn:
        breaker = read_state(conn).controls.breakers.get(name)
    return breaker and breaker.down


def models_that_answered(fleet, id):
    return [event["data"]["model"] for event in fleet.events(id, "attempt")]


def test_a_retry_after_that_one_worker_gets_holds_back_the_other_too(fleet, model):
    model.play("told", "attempt", ScriptedReply(status=429, retry_after=3))
    told = fleet.submit("Go. [[job=told]]", plan=only("writer"))
    wait_for(lambda: fleet.events(told, "provider_error"), "the 429")

    other = fleet.submit("Go. [[job=other]]", plan=only("analyst"))

    assert_all_succeed(fleet, [told, other])
    refused, retried = model.requests("told", role="attempt")
    [untold] = model.requests("other", role="attempt")
    assert min(retried.at, untold.at) >= refused.at + 2.9


def test_a_call_that_passes_its_time_limit_is_charged_at_its_hold_and_made_again(fleet, model):
    with model.hold(times=1, job="stalled", role="attempt"):
        job = fleet.run("Go. [[job=stalled]]", plan=only("hasty"))

    assert (job["status"], job["subtasks"][0]["attempts"]) == ("succeeded", 1)
    given_up = fleet.trace(job["id"])["calls"][0]
    assert given_up["unconfirmed"]
    assert given_up["seconds"] >= 1.9
    assert "no whole response" in fleet.events(job["id"], "provider_error")[0]["data"]["message"]
    assert micro_usd(job) >= model.bill(job="stalled")
    wait_until_settled(fleet)


def test_a_failover_is_used_while_its_model_is_down_and_no_longer(fleet, model):
    model.fail(503, model="sim-first")

    job = fleet.run("Go. [[job=switched]]", plan=only("insured"))

    assert (job["status"], job["subtasks"][0]["attempts"]) == ("succeeded", 1)
    assert models_that_answered(fleet, job["id"]) == ["sim-worker"]
    assert_billed_exactly(job, model, "switched")
    [down] = holdups(fleet, "provider")
    assert "sim-first" in down["message"]

    def next_model():
        job = fleet.run("Go. [[job=back]]", plan=only("insured"))
        return models_that_answered(fleet, job["id"])

    model.recover()
    wait_for(lambda: next_model() == ["sim-first"], "a probe to find the model well")
    assert next_model() == ["sim-first"]
    assert holdups(fleet, "provider") == []


def test_a_model_with_no_credit_fails_no_job_that_has_a_failover(fleet, model):
    model.fail(429, "insufficient_quota", model="sim-first")

    job = fleet.run("Go. [[job=covered]]", plan=only("insured"))

    assert outcome(job) == ("succeeded", None)
    assert models_that_answered(fleet, job["id"]) == ["sim-worker"]


def test_in_an_outage_the_backlog_waits_behind_a_few_probes_and_then_succeeds(fleet, model):
    model.fail(503)
    first = fleet.submit("Go. [[job=first fan=1]]")
    wait_for(lambda: is_down(fleet, "sim-supervisor"), "the breaker to open")
    before = len(model.requests())

    backlog = submit_backlog(fleet, "outage")

    wait_for(lambda: len(model.requests()) >= before + 2, "two probes")
    assert_waits_on_the_provider(fleet, [first, *backlog])
    one, two, *more = model.requests()[before:]
    assert two.at - one.at >= 1
    assert len(more) < 3
    assert {request.role for request in (one, two, *more)} == {"probe"}
    model.recover()
    assert_all_succeed(fleet, [first, *backlog])
    assert bought(model, "first") == {"plan": 1, "attempt": 1, "verdict": 1}


@pytest.mark.parametrize(
    ("status", "code", "remedy"),
    [(401, "invalid_api_key", "providers.meter.api_key"), (429, "insufficient_quota", "billing")],
)
def test_a_wrong_key_or_empty_credit_fails_one_job_and_the_backlog_survives(
    fleet, model, status, code, remedy
):
    model.fail(status, code)

    first = fleet.run(f"Go. [[job={code} fan=1]]")
    backlog = submit_backlog(fleet, code)

    assert outcome(first) == ("failed", "provider_error")
    assert remedy in first["reason"]["message"]
    assert len(model.requests(code)) == 1
    wait_for(lambda: any(fleet.events(id, "provider_error") for id in backlog), "a probe")
    assert_waits_on_the_provider(fleet, backlog)
    assert any(remedy in each["message"] for each in holdups(fleet, "provider"))

    model.recover()
    fleet.post(f"/v1/jobs/{first['id']}/resume")
    assert_all_succeed(fleet, [first["id"], *backlog])


def test_of_many_calls_that_meet_empty_credit_together_only_one_fails_its_job(fleet, model):
    fleet.post("/v1/pause", {"model": "sim-worker"})
    agents = ["writer", "analyst"] * 4
    ids = [fleet.submit("Go. [[job=together]]", plan=only(agent)) for agent in agents]
    for id in ids:
        wait_until_blocked(fleet, id, "pause")
    model.fail(429, "insufficient_quota")

    fleet.post("/v1/unpause", {"model": "sim-worker"})

    def states():
        return sorted(job["blocked_on"] or job["status"] for job in map(fleet.job, ids))

    wait_for(lambda: states() == ["failed"] + ["provider"] * 7, "one to fail and seven to wait")
    model.recover()
    assert sorted(fleet.wait(id)["status"] for id in ids) == ["failed"] + ["succeeded"] * 7


def test_a_request_that_always_fails_is_given_up_after_ten_tries_or_more(fleet, model):
    model.play("cursed", "attempt", *[ScriptedReply(status=500)] * 100)
    id = fleet.submit("Go. [[job=cursed]]", plan=only("writer"))

    def ended():
        fleet.post("/v1/unpause", {"model": "sim-worker"})  # ends a backoff
        return (job := fleet.job(id))["finished_at"] and job

    job = wait_for(ended, "the job to give up", 60)

    assert outcome(job) == ("failed", "provider_error")
    assert len(model.requests("cursed")) >= MOST_TRIES >= 10
    assert job["cost"]["usd"] == 0
    assert outcome(fleet.run("Go. [[job=spared]]", plan=only("writer"))) == ("succeeded", None)
