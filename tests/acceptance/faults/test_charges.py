"""Each call is charged once, to the right job and agent, at what it really cost."""

import socket

import pytest

from tests.acceptance.faults.checks import (
    assert_billed_exactly,
    call_rows,
    only,
    outcome,
    wait_until_settled,
)
from tests.support.fleet import AGENTS
from tests.support.meter import PRICES


@pytest.fixture(scope="module")
def settings_changes():
    """The courier's provider is a port that we keep for ourselves and never listen on."""
    usual = [{"name": name, "model": "sim-worker", "max_tokens_per_call": 1000} for name in AGENTS]
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"
        yield {
            "providers": {"deaf": {"base_url": url, "api_key": "none"}},
            "models": {"sim-deaf": {"provider": "deaf", "failover": ["sim-worker"], **PRICES}},
            "agents": [*usual, {"name": "courier", "model": "sim-deaf"}],
        }


def test_a_call_that_fails_before_it_is_sent_costs_nothing_and_frees_its_hold(fleet, model):
    too_little_for_three_holds = {"max_cost_usd": 0.11}

    job = fleet.run("Go. [[job=unsent]]", plan=only("courier"), budget=too_little_for_three_holds)

    assert outcome(job) == ("succeeded", None)
    unsent = [row for row in call_rows(fleet, job["id"]) if row.model == "sim-deaf"]
    assert len(unsent) >= 2
    assert {(row.state, row.micro_usd) for row in unsent} == {("freed", 0)}
    assert model.calls(job="unsent", role="attempt")[0].request["max_tokens"] == 4000
    assert "can't be reached" in fleet.events(job["id"], "provider_error")[0]["data"]["message"]
    assert_billed_exactly(job, model, "unsent")
    wait_until_settled(fleet)


def test_jobs_and_specialists_that_share_a_model_and_a_process_each_pay_their_own(fleet, model):
    tasks = {
        "short": "Compare. [[job=short]]",
        "long": "Take care. " * 50 + "[[job=long reject=1]]",
    }
    with model.hold(model="sim-worker") as gate:
        ids = {tag: fleet.submit(task) for tag, task in tasks.items()}
        gate.wait(6)

    for tag, id in ids.items():
        job = fleet.wait(id)
        assert_billed_exactly(job, model, tag)
        assert job["cost"]["tokens"] == model.tokens(job=tag)
        for subtask in job["subtasks"]:
            charged = job["cost"]["by_agent"][subtask["agent"]]
            own = {"job": tag, "role": "attempt", "subtask": subtask["id"]}
            assert round(charged["usd"] * 1_000_000) == model.bill(**own)
            assert charged["calls"] == len(model.calls(**own))
    wait_until_settled(fleet)


def test_an_overrun_is_charged_in_full_reported_and_allowed_for_in_later_holds(fleet, model):
    first = fleet.run("Go. [[job=over quirk=overrun]]", plan=only("writer"))

    assert_billed_exactly(first, model, "over")
    [overrun] = fleet.events(first["id"], "overrun")
    assert "3,000 out" in overrun["data"]["message"]
    [warning] = fleet.get("/v1/status")["warnings"]
    assert warning.startswith("sim-worker has billed past its limits")

    with model.hold(job="again", role="attempt") as gate:
        id = fleet.submit("Go. [[job=again quirk=overrun]]", plan=only("analyst"))
        [call] = gate.wait()
        assert fleet.get("/v1/budget")["held_usd"] * 1_000_000 >= call.micro_usd
    assert_billed_exactly(fleet.wait(id), model, "again")
    assert fleet.events(id, "overrun") == []
    wait_until_settled(fleet)

    assert fleet.post("/v1/unpause", {"model": "sim-worker"})["warnings"] == []


def test_a_model_that_is_known_to_overrun_is_kept_within_a_jobs_cap(fleet, model):
    fleet.run("Go. [[job=known quirk=overrun]]", plan=only("writer"))

    job = fleet.run("Compare. [[job=capped quirk=overrun]]", budget={"max_cost_usd": 0.08})

    assert model.calls(job="capped", role="attempt")
    assert model.bill(job="capped") <= 80_000
    assert_billed_exactly(job, model, "capped")
