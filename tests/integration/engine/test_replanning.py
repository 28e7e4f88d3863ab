"""New plans for what is left, and plans that come with the request."""

import json

import pytest

from shiftboss.errors import InvalidRequest
from tests.support.bench import in_turn, open_bench, score
from tests.support.stage import subtask

SUPERVISOR = {
    "max_replans": 2,
    "max_subtasks": 4,
    "retry_policy": {"max_retries_per_subtask": 0},
    "escalation": {"fallback_model": None},
}
FIRST = [subtask("t1"), subtask("t2", after=["t1"]), subtask("t3", after=["t2"])]


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with open_bench(tmp_path_factory, supervisor=SUPERVISOR) as bench:
        yield bench


def written(plan):
    return plan if isinstance(plan, str) else json.dumps({"subtasks": plan})


def planned(bench, *plans, verdicts=(9, 2), **fields):
    """By default t1 is accepted, t2 fails, t3 is skipped, and all that follows is accepted."""
    script = in_turn(plan=map(written, [FIRST, *plans]), verdict=map(score, verdicts))
    return bench.run(plan=None, script=script, **fields)


def statuses(run):
    return {each.id: each.status for each in run.job.subtasks}


def attempted(run):
    return [each.subtask for each in run.calls("attempt")]


def test_planner_sees_what_was_accepted_and_what_went_wrong_and_the_job_succeeds(bench):
    run = planned(bench, [subtask("t4", after=["t1"])])

    prompt = run.calls("plan")[1].prompt
    assert "t1 is done" in prompt
    assert "<<result t1 try=1 ok=1>>" in prompt
    assert "It is worth 2." in prompt
    assert "It depends on a subtask that failed." in prompt
    assert "<<result t2" not in prompt + run.calls("synthesis")[0].prompt
    assert "<<result t1" in run.calls("attempt")[-1].prompt
    assert run.outcome == ("succeeded", None)
    assert "Missing" not in run.job.answer
    assert statuses(run) == {"t1": "accepted", "t2": "failed", "t3": "skipped", "t4": "accepted"}
    assert run.events("plan")[1]["replaces"] == ["t2", "t3"]
    assert not run.events("escalated")
    run.assert_bill_is_true()


def test_accepted_work_is_not_redone_when_the_planner_repeats_the_old_plan(bench):
    run = planned(bench, FIRST)

    assert run.outcome == ("succeeded", None)
    assert attempted(run) == ["t1", "t2", "t2", "t3"]
    assert [(each.id, each.depends_on) for each in run.job.subtasks[3:]] == [
        ("t2.2", ["t1"]),
        ("t3.2", ["t2.2"]),
    ]


def test_new_work_under_an_accepted_id_leaves_the_accepted_output_alone(bench):
    run = planned(bench, [subtask("t9", after=["t1"]) | {"id": "t1"}])

    outputs = {each.id: each.output for each in run.job.subtasks}
    assert run.outcome == ("succeeded", None)
    assert outputs["t1"].startswith("<<result t1")
    assert outputs["t1.2"].startswith("<<result t9")
    assert attempted(run) == ["t1", "t2", "t9"]


def test_new_plans_are_bounded_and_a_resume_retries_only_the_last(bench):
    run = planned(bench, FIRST, FIRST, FIRST, verdicts=[9, 2, 2, 2])

    assert run.outcome == ("partial", "max_retries")
    assert (len(run.calls("plan")), len(run.events("escalated"))) == (3, 1)
    assert run.job.answer.partition("Missing from this answer:")[2].count("\n- ") == 2

    assert run.resume().finish().outcome == ("succeeded", None)
    assert attempted(run) == ["t1", "t2", "t2", "t2", "t2", "t3"]
    assert len(run.calls("plan")) == 3


@pytest.mark.parametrize("plans", [[[]], [FIRST[:1]], ["No idea."] * 3])
def test_new_plan_that_brings_nothing_does_not_pass_for_success(bench, plans):
    run = planned(bench, *plans)

    assert run.outcome == ("partial", "max_retries")
    assert "- t2" in run.job.answer
    assert len(run.calls("plan")) == 1 + len(plans)


def test_new_plan_that_builds_on_a_failure_is_sent_back(bench):
    run = planned(bench, [subtask("t4", after=["t2"])], [subtask("t4")])

    assert run.outcome == ("succeeded", None)
    assert "depends on 't2'" in run.calls("plan")[2].prompt


def test_new_plan_waits_for_the_subtasks_that_can_still_run(bench):
    run = bench.run(plan=None, script=in_turn(verdict=[score(2)]))

    assert run.outcome == ("succeeded", None)
    assert attempted(run) == ["t1", "t2", "t3", "t1"]


def test_no_new_plan_is_bought_for_want_of_money(bench):
    run = bench.run(plan=None, tags="fan=1", greedy=True, budget={"max_cost_usd": 0.02})

    assert run.outcome == ("failed", "budget_exceeded")
    assert len(run.calls("plan")) == 1


def test_fixed_plan_never_meets_the_planner_even_when_it_fails(bench):
    run = bench.run(plan=FIRST, script=in_turn(verdict=[score(9), score(2)]))

    assert run.outcome == ("partial", "max_retries")
    assert not run.calls("plan")


@pytest.mark.parametrize(
    ("plan", "words"),
    [
        ([], "no subtasks"),
        ([subtask(f"t{n}") for n in range(5)], "at most 4"),
        ([subtask("t1"), subtask("t1")], "used 2 times"),
        ([subtask("t1", "astrologer")], "unknown agent"),
        ([subtask("t1", after=["t1"])], "cycle"),
        ([subtask("t1", after=["t0"])], "depends on 't0'"),
        ([subtask("t1/t2")], "short id"),
    ],
)
def test_fixed_plan_gets_the_planners_checks_before_it_is_a_job(bench, plan, words):
    with pytest.raises(InvalidRequest, match=words):
        bench.start("Count the crates.", plan=plan)
