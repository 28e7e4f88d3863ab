"""Cancel and the deadline stop a job's spending. Resume buys only what is missing."""

import json

import pytest

from shiftboss.testing import ScriptedReply
from tests.acceptance.faults.checks import (
    STANDARD_JOB,
    assert_billed_exactly,
    bought,
    only,
    outcome,
    statuses,
    wait_until_blocked,
    wait_until_settled,
)
from tests.support.fleet import micro_usd
from tests.support.waiting import wait_for

TWO_OF_THREE = {"max_cost_usd": 0.085}  # of a chain, when every call is billed at its limit


def cancel(fleet, id):
    return fleet.post(f"/v1/jobs/{id}/cancel")


def resume(fleet, id, **budget):
    """The job, once it has ended again."""
    assert fleet.post(f"/v1/jobs/{id}/resume", {"budget": budget})["status"] == "queued"
    return fleet.wait(id)


def wait_for_charges(fleet, id, count):
    wait_for(lambda: fleet.job(id)["cost"]["calls"] == count, f"{count} calls on the job's bill")


def test_cancel_starts_no_queued_subtask_and_a_late_result_does_not_undo_it(new_fleet, meter):
    fleet = new_fleet(fleet={"concurrency": 1})
    fleet.start()
    with meter.hold(job="many", role="attempt") as gate:
        id = fleet.submit("Compare. [[job=many fan=11]]")
        gate.wait()
        assert sorted(statuses(fleet.job(id)).values()) == ["pending"] * 10 + ["running"]
        assert cancel(fleet, id)["status"] == "cancelled"

    # A later job that needs each queue gets through only after the ten messages.
    assert fleet.run("Compare. [[job=later]]")["status"] == "succeeded"
    job = fleet.job(id)
    assert (job["status"], job["answer"]) == ("cancelled", None)
    assert bought(meter, "many") == {"plan": 1, "attempt": 1}
    assert_billed_exactly(job, meter, "many")
    wait_until_settled(fleet)


def test_the_commands_cancel_a_job_with_its_accepted_work_and_resume_it(fleet, model):
    with model.hold(job="typed", role="attempt", subtask="t2") as gate:
        id = fleet.submit("Compare. [[job=typed shape=chain]]")
        gate.wait()
        cancelled = fleet.command("cancel", id, "--json")
    job = json.loads(cancelled.stdout)

    assert (cancelled.returncode, job["status"]) == (0, "cancelled")
    assert statuses(job) == {"t1": "accepted", "t2": "skipped", "t3": "skipped"}
    assert job["subtasks"][0]["output"] in job["answer"]
    assert "t2" in job["answer"].partition("Missing from this answer")[2]

    assert fleet.command("resume", id).returncode == 0
    assert outcome(fleet.wait(id)) == ("succeeded", None)
    assert bought(model, "typed") == STANDARD_JOB


@pytest.mark.parametrize("role", ["plan", "attempt", "verdict", "synthesis"])
@pytest.mark.parametrize("reply_comes", ["before", "after"])
def test_a_call_in_flight_at_a_cancel_is_not_bought_again_by_a_resume(
    fleet, model, role, reply_comes
):
    tag = f"{role}-{reply_comes}"
    with model.hold(job=tag, role=role) as gate:
        id = fleet.submit(f"Compare. [[job={tag} shape=chain]]")
        gate.wait()
        cancel(fleet, id)
        if reply_comes == "before":
            gate.release()
            wait_for_charges(fleet, id, len(model.calls(job=tag)))
            assert fleet.job(id)["status"] == "cancelled"
        fleet.post(f"/v1/jobs/{id}/resume")
    job = fleet.wait(id)

    assert outcome(job) == ("succeeded", None)
    assert bought(model, tag) == STANDARD_JOB
    assert_billed_exactly(job, model, tag)


def test_a_job_that_is_cancelled_in_the_line_costs_nothing_and_can_be_resumed(fleet, model):
    fleet.post("/v1/pause")
    id = fleet.submit("Compare. [[job=early]]")
    assert cancel(fleet, id)["status"] == "cancelled"
    fleet.post("/v1/unpause")
    fleet.run("Go. [[job=behind]]", plan=only("writer"))

    assert model.requests("early") == []
    assert outcome(resume(fleet, id)) == ("succeeded", None)
    assert bought(model, "early") == STANDARD_JOB


def test_a_job_that_succeeded_is_changed_by_neither_cancel_nor_resume(fleet):
    job = fleet.run("Go. [[job=done]]", plan=only("writer"))

    assert cancel(fleet, job["id"]) == job
    refusal = fleet.http.post(f"/v1/jobs/{job['id']}/resume")
    assert refusal.status_code == 409
    assert "nothing to resume" in refusal.json()["detail"]
    assert fleet.job(job["id"]) == job


def test_resuming_a_running_job_starts_nothing_twice_and_cannot_change_its_caps(fleet, model):
    with model.hold(job="busy", role="attempt") as gate:
        id = fleet.submit("Compare. [[job=busy]]")
        gate.wait(3)
        path = f"/v1/jobs/{id}/resume"
        assert fleet.post(path)["status"] == "running"
        assert fleet.http.post(path, json={"budget": {"max_cost_usd": 9}}).status_code == 409

    assert outcome(fleet.wait(id)) == ("succeeded", None)
    assert bought(model, "busy") == STANDARD_JOB


def test_at_its_deadline_a_job_gives_what_is_accepted_and_a_resume_gets_a_new_one(fleet, model):
    with model.hold(job="late", role="attempt", subtask="t2") as gate:
        id = fleet.submit("Compare. [[job=late shape=chain]]", deadline_seconds=5)
        gate.wait()
        job = fleet.wait(id)
    wait_for_charges(fleet, id, 4)

    assert outcome(job) == ("partial", "deadline")
    assert job["subtasks"][0]["output"] in job["answer"]
    assert bought(model, "late") == {"plan": 1, "attempt": 2, "verdict": 1}
    assert outcome(resume(fleet, id)) == ("succeeded", None)
    assert bought(model, "late") == STANDARD_JOB


def test_the_deadline_also_ends_a_job_that_never_got_to_start(fleet, model):
    fleet.post("/v1/pause")

    job = fleet.run("Compare. [[job=stale]]", deadline_seconds=0.3)

    assert outcome(job) == ("failed", "deadline")
    assert model.requests("stale") == []


def test_after_a_budget_stop_a_higher_cap_buys_only_the_missing_subtask(fleet, model):
    model.greedy = True
    stopped = fleet.run("Compare. [[job=poor shape=chain]]", budget=TWO_OF_THREE)
    assert outcome(stopped) == ("partial", "budget_exceeded")
    assert statuses(stopped) == {"t1": "accepted", "t2": "accepted", "t3": "failed"}

    assert fleet.command("resume", stopped["id"], "--max-cost-usd", 0.5).returncode == 0
    job = fleet.wait(stopped["id"])

    assert outcome(job) == ("succeeded", None)
    assert job["subtasks"][:2] == stopped["subtasks"][:2]
    assert bought(model, "poor") == STANDARD_JOB | {"synthesis": 2}
    assert_billed_exactly(job, model, "poor")
    wait_until_settled(fleet)


@pytest.mark.parametrize("unit", ["max_cost_usd", "max_total_tokens"])
def test_the_caps_of_a_resume_count_what_the_job_has_spent(fleet, model, unit):
    model.greedy = True
    stopped = fleet.run(f"Compare. [[job={unit} fan=20 shape=chain]]", budget={"max_cost_usd": 0.2})
    spent = stopped["cost"]["usd" if unit == "max_cost_usd" else "tokens"]
    before = bought(model, unit)

    job = resume(fleet, stopped["id"], **{"max_cost_usd": 2, unit: spent})

    assert outcome(job) == ("partial", "budget_exceeded")
    assert unit in job["reason"]["message"]
    assert bought(model, unit) == before
    assert micro_usd(job) == micro_usd(stopped)


@pytest.mark.parametrize("cap", [0.01, 0.09])
def test_a_resume_that_gains_no_subtask_keeps_the_answer_that_was_paid_for(fleet, model, cap):
    model.greedy, tag = True, f"futile{cap}"
    stopped = fleet.run(f"Compare. [[job={tag} shape=chain]]", budget=TWO_OF_THREE)
    assert stopped["answer"].startswith(f"FINAL {tag}")

    job = resume(fleet, stopped["id"], max_cost_usd=cap)

    assert statuses(job) == statuses(stopped)
    assert job["answer"].startswith(f"FINAL {tag}")
    assert bought(model, tag)["synthesis"] == 1


def test_after_max_retries_a_resume_has_fresh_retries_and_the_last_feedback(fleet, model):
    low = {"feedback": "Name the genres.", "score": 2}
    with model.hold(job="stubborn", role="attempt", subtask="t2") as gate:
        id = fleet.submit("Compare. [[job=stubborn shape=chain]]")
        gate.wait()
        model.play("stubborn", "verdict", *[json.dumps(low)] * 5)
    stopped = fleet.wait(id)
    assert outcome(stopped) == ("partial", "max_retries")
    assert statuses(stopped) == {"t1": "accepted", "t2": "failed", "t3": "skipped"}
    before = len(model.calls(job="stubborn"))

    job = resume(fleet, id)

    assert outcome(job) == ("succeeded", None)
    assert [subtask["attempts"] for subtask in job["subtasks"]] == [1, 6, 1]
    attempts = [call for call in model.calls(job="stubborn")[before:] if call.role == "attempt"]
    assert [call.model for call in attempts] == ["sim-worker"] * 3
    assert "Name the genres." in attempts[0].prompt
    assert bought(model, "stubborn")["plan"] == 1


def test_after_a_failed_plan_a_resume_plans_afresh(fleet, model):
    model.play("planless", "plan", *["I would rather not."] * 3)
    failed = fleet.run("Compare. [[job=planless]]")
    assert outcome(failed) == ("failed", "invalid_plan")

    job = resume(fleet, failed["id"])

    assert outcome(job) == ("succeeded", None)
    assert bought(model, "planless") == STANDARD_JOB | {"plan": 4}


@pytest.mark.parametrize(
    ("reason", "replies", "syntheses"),
    [("synthesis_failed", [""] * 3, 4), ("provider_error", [ScriptedReply(status=400)], 1)],
)
def test_after_a_failed_synthesis_a_resume_buys_only_that(fleet, model, reason, replies, syntheses):
    model.play(reason, "synthesis", *replies)
    stopped = fleet.run(f"Compare. [[job={reason}]]")
    assert outcome(stopped) == ("partial", reason)

    job = resume(fleet, stopped["id"])

    assert outcome(job) == ("succeeded", None)
    assert job["answer"].startswith(f"FINAL {reason}")
    assert bought(model, reason) == STANDARD_JOB | {"synthesis": syntheses}


def test_after_a_failed_verdict_a_resume_judges_the_output_that_was_paid_for(fleet, model):
    model.play("unjudged", "verdict", ScriptedReply(status=400))
    failed = fleet.run("Go. [[job=unjudged]]", plan=only("writer"))
    assert (outcome(failed), failed["answer"]) == (("failed", "provider_error"), None)

    assert outcome(resume(fleet, failed["id"])) == ("succeeded", None)
    assert bought(model, "unjudged") == {"attempt": 1, "verdict": 1}


def test_a_cancel_outlasts_the_end_of_the_pause_that_its_job_waited_on(fleet, model):
    fleet.post("/v1/pause", {"agent": "writer"})
    id = fleet.submit("Go. [[job=parked]]", plan=only("writer"))
    wait_until_blocked(fleet, id, "pause")

    assert cancel(fleet, id)["blocked_on"] is None
    fleet.post("/v1/unpause", {"agent": "writer"})
    fleet.run("Go. [[job=unparked]]", plan=only("writer"))

    assert fleet.job(id)["status"] == "cancelled"
    assert model.requests("parked") == []
