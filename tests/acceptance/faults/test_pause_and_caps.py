"""The operator's controls: pause, changing a shared cap, and seeing what holds work up."""

import json
import signal

import pytest

from tests.acceptance.faults.checks import (
    STANDARD_JOB,
    assert_billed_exactly,
    bought,
    holdups,
    only,
    outcome,
    statuses,
    wait_until_blocked,
)

FILE_CAP = 50


@pytest.fixture(scope="module")
def settings_changes():
    return {"budget": {"day": {"max_cost_usd": FILE_CAP}}}


def printed(fleet, *arguments):
    done = fleet.command(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def assert_ends_as_usual(fleet, model, id, tag):
    job = fleet.wait(id)
    assert outcome(job) == ("succeeded", None)
    assert bought(model, tag) == STANDARD_JOB
    assert_billed_exactly(job, model, tag)


def test_a_pause_lets_running_calls_finish_starts_no_others_and_loses_nothing(fleet, model):
    with model.hold(job="running", role="attempt") as gate:
        running = fleet.submit("Compare. [[job=running]]")
        gate.wait(3)
        assert "Calls are paused for the fleet" in printed(fleet, "pause")
    queued = fleet.submit("Compare. [[job=queued]]")

    assert wait_until_blocked(fleet, running, "pause")["cost"]["calls"] == 4
    assert wait_until_blocked(fleet, queued, "pause")["status"] == "queued"
    assert bought(model, "running") == {"plan": 1, "attempt": 3}
    assert model.requests("queued") == []
    assert printed(fleet, "status").splitlines() == [
        "Jobs: 1 running, 1 queued.",
        "pause: Calls are paused for the fleet. `shiftboss unpause` carries on. Jobs held up: 2.",
    ]

    assert fleet.post("/v1/unpause")["holdups"] == []
    assert_ends_as_usual(fleet, model, running, "running")
    assert_ends_as_usual(fleet, model, queued, "queued")
    assert "Nothing holds work up." in printed(fleet, "status")


def test_a_paused_agent_waits_while_the_others_work(fleet, model):
    printed(fleet, "pause", "--agent", "analyst")
    id = fleet.submit("Compare. [[job=agent]]")

    job = wait_until_blocked(fleet, id, "pause")

    assert statuses(job) == {"t1": "accepted", "t2": "pending", "t3": "accepted"}
    assert model.calls(job="agent", subtask="t2") == []
    [pause] = fleet.post("/v1/unpause")["holdups"]  # the fleet's pause is another one
    assert "`shiftboss unpause --agent analyst`" in pause["message"]
    printed(fleet, "unpause", "--agent", "analyst")
    assert_ends_as_usual(fleet, model, id, "agent")


def test_a_paused_model_gets_no_call_and_what_it_would_judge_is_not_accepted(fleet, model):
    printed(fleet, "pause", "--model", "sim-judge")
    id = fleet.submit("Compare. [[job=model]]")

    job = wait_until_blocked(fleet, id, "pause")

    assert set(statuses(job).values()) == {"validating"}
    assert bought(model, "model") == {"plan": 1, "attempt": 3}
    printed(fleet, "unpause", "--model", "sim-judge")
    assert_ends_as_usual(fleet, model, id, "model")


@pytest.mark.parametrize(("kind", "valid"), [("agent", "analyst"), ("model", "sim-judge")])
def test_a_pause_of_a_mistyped_name_is_refused_with_the_valid_ones(fleet, kind, valid):
    done = fleet.command("pause", f"--{kind}", "nobody")

    assert done.returncode == 2
    assert valid in done.stderr
    assert holdups(fleet, "pause") == []


def test_pauses_and_caps_outlast_a_restart_of_every_process_and_of_redis(
    new_fleet, meter, redis_server
):
    fleet = new_fleet()
    processes = fleet.start()
    pauses = [{"agent": "analyst"}, {"model": "sim-judge"}, {}]
    fleet.post("/v1/budget/set", {"max_cost_usd": 7})
    for whom in pauses[:2]:
        fleet.post("/v1/pause", whom)
    id = fleet.submit("Compare. [[job=a]]")
    wait_until_blocked(fleet, id, "pause")
    fleet.post("/v1/pause")

    for process in processes:
        fleet.stop(process, signal.SIGKILL)
    redis_server.restart()
    fleet.start()

    wait_until_blocked(fleet, fleet.submit("Compare. [[job=b]]"), "pause")
    assert len(holdups(fleet, "pause")) == 3
    assert fleet.get("/v1/budget")["max_cost_usd"] == 7
    assert [call.role for call in meter.calls()] == ["plan", "attempt", "attempt"]
    for whom in pauses:
        fleet.post("/v1/unpause", whom)
    assert_ends_as_usual(fleet, meter, id, "a")


def test_a_lowered_cap_stops_the_next_call_and_unset_brings_back_the_files(fleet, model):
    with model.hold(job="lowered", role="plan") as gate:
        running = fleet.submit("Compare. [[job=lowered]]")
        gate.wait()
        report = json.loads(printed(fleet, "budget", "set", "--max-cost-usd", 0, "--json"))
    queued = fleet.submit("Compare. [[job=unstarted]]")

    assert report["max_cost_usd"] == 0
    assert wait_until_blocked(fleet, running, "budget")["status"] == "running"
    assert wait_until_blocked(fleet, queued, "budget")["status"] == "queued"
    assert (bought(model, "lowered"), bought(model, "unstarted")) == ({"plan": 1}, {})
    [cap] = holdups(fleet, "budget")
    assert cap["jobs"] == 2
    assert "$0.00 per day for the fleet" in cap["message"]

    assert json.loads(printed(fleet, "budget", "unset", "--json"))["max_cost_usd"] == FILE_CAP
    assert_ends_as_usual(fleet, model, running, "lowered")
    assert_ends_as_usual(fleet, model, queued, "unstarted")


def test_one_agents_cap_holds_up_only_that_agent_until_it_is_raised(fleet, model):
    with model.hold(job="share", role="plan") as gate:
        id = fleet.submit("Compare. [[job=share]]")
        gate.wait()
        printed(fleet, "budget", "set", "--agent", "writer", "--period=hour", "--max-cost-usd=0")

    job = wait_until_blocked(fleet, id, "budget")

    assert statuses(job) == {"t1": "accepted", "t2": "accepted", "t3": "pending"}
    [cap] = holdups(fleet, "budget")
    assert "per hour for agent writer" in cap["message"]
    assert fleet.get("/v1/budget", period="day")["agents"]["writer"]["max_cost_usd"] is None
    raised = {"agent": "writer", "period": "hour", "max_cost_usd": 5}
    assert fleet.post("/v1/budget/set", raised)["agents"]["writer"]["max_cost_usd"] == 5
    assert_ends_as_usual(fleet, model, id, "share")


def test_status_names_the_queues_that_nobody_serves(new_fleet):
    fleet = new_fleet()
    fleet.start("api")
    id = fleet.submit("Go. [[job=a]]", plan=only("writer"))

    assert fleet.job(id)["blocked_on"] == "worker"
    assert {each["message"]: each["jobs"] for each in holdups(fleet, "worker")} == {
        "No process serves supervisor. Start `shiftboss supervisor`.": 1,
        "No process serves agent.researcher. Start `shiftboss worker`.": 0,
        "No process serves agent.analyst. Start `shiftboss worker`.": 0,
        "No process serves agent.writer. Start `shiftboss worker`.": 0,
    }
