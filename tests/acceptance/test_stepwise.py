"""Stepwise mode on real processes."""

import json
from statistics import mean

import pytest

from tests.support.bench import in_turn, score
from tests.support.fleet import micro_usd
from tests.support.meter import Meter
from tests.support.stage import outcome, running_fleet, statuses, subtask

SUPERVISOR = {
    "mode": "stepwise",
    "max_subtasks": 4,
    "retry_policy": {"max_retries_per_subtask": 1},
    "escalation": {"fallback_model": None},
}
TURN = ["route", "attempt", "verdict"]
FINISH = json.dumps({"next": "FINISH", "instruction": ""})


@pytest.fixture(scope="module")
def shared_meter():
    with Meter() as meter:
        yield meter


@pytest.fixture
def meter(shared_meter):
    shared_meter.script, shared_meter.greedy = None, False
    return shared_meter


@pytest.fixture(scope="module")
def fleet(request, shared_meter):
    with running_fleet(
        request, shared_meter.url, database="postgresql", supervisor=SUPERVISOR
    ) as fleet:
        yield fleet


def roles(meter, job):
    return [each.role for each in meter.calls(job=job)]


def resume(fleet, job, **body):
    fleet.post(f"/v1/jobs/{job['id']}/resume", body)
    return fleet.wait(job["id"])


@pytest.mark.parametrize("quirk", ["none", "fence", "think"])
def test_three_steps_take_three_turns_each_judged_and_billed(fleet, meter, quirk):
    job = fleet.run(f"Count the crates. [[job={quirk} fan=3 quirk={quirk}]]")

    assert outcome(job) == ("succeeded", None)
    assert job["answer"].startswith(f"FINAL {quirk}")
    assert roles(meter, quirk) == [*TURN * 3, "route", "synthesis"]
    assert [each["role"] for each in fleet.trace(job["id"])["calls"]] == roles(meter, quirk)
    assert [(each["agent"], each["depends_on"]) for each in job["subtasks"]] == [
        ("researcher", []),
        ("analyst", ["t1"]),
        ("writer", ["t1", "t2"]),
    ]
    assert micro_usd(job) == meter.bill(job=quirk)


def test_repeated_turn_is_noticed_before_it_is_paid_for(fleet, meter):
    job = fleet.run("Count the crates. [[job=stuck stuck=1]]")

    assert outcome(job) == ("partial", "stuck")
    assert job["answer"].startswith("<<result t1 try=1 ok=1>>")
    assert roles(meter, "stuck") == [*TURN, "route", "route"]
    assert "has had that instruction" in meter.prompts(job="stuck")[-1]

    meter.script = in_turn(route=[FINISH])
    assert outcome(resume(fleet, job)) == ("succeeded", None)
    assert roles(meter, "stuck") == [*TURN, "route", "route", "route"]


def test_turn_limit_ends_in_a_merged_partial_answer_that_is_bought_once(fleet, meter):
    job = fleet.run("Count the crates. [[job=limit fan=9]]")

    assert outcome(job) == ("partial", "turn_limit")
    assert job["answer"].startswith("FINAL limit")
    assert roles(meter, "limit") == [*TURN * 4, "route", "synthesis"]

    again = resume(fleet, job)
    assert (outcome(again), again["answer"]) == (outcome(job), job["answer"])
    assert len(meter.calls(job="limit", role="synthesis")) == 1


def test_supervisor_hears_why_a_turn_failed_and_may_go_another_way(fleet, meter):
    meter.script = in_turn(verdict=[score(2), score(3)])

    job = fleet.run("Count the crates. [[job=detour fan=2]]")

    assert outcome(job) == ("succeeded", None)
    assert statuses(job) == {"t1": "failed", "t2": "accepted"}
    assert "It is worth 3." in meter.prompts(job="detour", role="route")[1]
    assert "<<result t1" not in job["answer"] + "".join(meter.prompts(job="detour")[5:])


def test_finish_after_a_failed_turn_says_what_is_missing_and_a_resume_makes_it_up(fleet, meter):
    meter.script = in_turn(verdict=[None, score(2), score(3)])

    job = fleet.run("Count the crates. [[job=short fan=2]]")

    assert outcome(job) == ("partial", "max_retries")
    assert "Missing from this answer:\n- t2" in job["answer"]

    assert statuses(resume(fleet, job)) == {"t1": "accepted", "t2": "accepted"}
    assert len(meter.calls(job="short", role="attempt", subtask="t1")) == 1


def test_finish_before_any_turn_is_sent_back_once(fleet, meter):
    meter.script = in_turn(route=[FINISH])
    mended = fleet.run("Count the crates. [[job=hasty fan=1]]")
    idle = fleet.run("Count the crates. [[job=idle fan=0]]")

    assert outcome(mended) == ("succeeded", None)
    assert roles(meter, "hasty") == ["route", *TURN, "route"]
    assert (outcome(idle), idle["answer"]) == (("failed", "invalid_plan"), None)
    assert roles(meter, "idle") == ["route", "route"]


def test_job_out_of_money_goes_on_from_its_last_turn(fleet, meter):
    meter.greedy = True

    job = fleet.run("Count the crates. [[job=poor fan=3]]", budget={"max_cost_usd": 0.07})

    assert outcome(job) == ("partial", "budget_exceeded")
    assert micro_usd(job) == meter.bill(job="poor") <= 70_000

    job = resume(fleet, job, budget={"max_cost_usd": 1})
    assert outcome(job) == ("succeeded", None)
    assert [each.subtask for each in meter.calls(job="poor", role="attempt")] == ["t1", "t2", "t3"]
    assert len(meter.calls(job="poor", role="route")) == 4


def test_fixed_plan_takes_no_turns(fleet, meter):
    job = fleet.run("Count the crates. [[job=fixed]]", plan=[subtask("t1")])

    assert outcome(job) == ("succeeded", None)
    assert roles(meter, "fixed") == ["attempt", "verdict"]


def test_agents_route_counts_every_turn_as_the_meter_does(fleet, meter):
    fleet.run("Count the crates. [[job=counted fan=2 reject=1]]")

    calls = [each for each in meter.calls(role="attempt") if "You are analyst" in each.prompt]
    analyst = {each["name"]: each for each in fleet.get("/v1/agents")["agents"]}["analyst"]

    assert (analyst["available"], analyst["attempts"]) == (True, len(calls))
    assert analyst["mean_usd"] * 1e6 == pytest.approx(mean(c.micro_usd for c in calls), abs=1)
    assert 0 < analyst["acceptance_rate"] < 1
