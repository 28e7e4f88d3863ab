"""A plan is priced before it is sent out."""

import json
import re

import pytest

from shiftboss.testing import ScriptedReply
from tests.support.bench import in_turn, open_bench
from tests.support.stage import subtask
from tests.support.teams import team_files
from tests.support.waiting import wait_for

TIGHT = {"max_cost_usd": 0.06}
SMALL = json.dumps({"subtasks": [subtask("t1")]})


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    teams = team_files(tmp_path_factory, careful={"supervisor": {"approve_plan": True}})
    with open_bench(tmp_path_factory, teams=teams) as bench:
        yield bench


def to_the_end(run):
    """Near the cap, an attempt waits for what its siblings have reserved."""
    wait_for(lambda: run.skip_the_wait().finish().job.status != "running", "the job to end")
    return run


def test_plan_that_fits_costs_no_extra_call(bench):
    run = to_the_end(bench.run(plan=None, budget=TIGHT))

    assert (run.outcome, len(run.calls())) == (("succeeded", None), 8)
    assert not run.events("plan_too_dear")


@pytest.mark.parametrize("budget", [TIGHT, {"max_total_tokens": 14_000}])
def test_plan_that_cannot_fit_goes_back_with_the_figures_before_any_of_it_runs(bench, budget):
    run = bench.run(plan=None, tags="fan=12", script=in_turn(plan=[None, SMALL]), budget=budget)

    (price,), (first, second) = run.events("plan_too_dear"), run.calls("plan")
    assert run.roles == ["plan", "plan", "attempt", "verdict"]
    assert run.outcome == ("succeeded", None)
    assert price["left_usd"] == pytest.approx(budget.get("max_cost_usd", 2) - first.micro_usd / 1e6)
    assert f"{price['estimated_tokens']:,} tokens, with $" in second.prompt
    assert re.search(r"Plan at most [23] subtasks", second.prompt)
    assert "<<subtask t12>>" in second.prompt
    run.assert_bill_is_true()


@pytest.mark.parametrize("second", [None, "No cheaper way."])
def test_it_goes_back_only_once_and_then_as_much_runs_as_fits(bench, second):
    script = in_turn(plan=[None, second])

    run = to_the_end(bench.run(plan=None, script=script, budget={"max_cost_usd": 0.048}))

    assert (len(run.calls("plan")), len(run.events("plan_too_dear"))) == (2, 1)
    assert len(run.job.subtasks) == 3
    assert run.job.subtasks[0].status == "accepted"
    assert bench.meter.bill(job=run.name) <= 48_000


def test_first_plan_stands_when_there_is_no_money_for_a_second(bench):
    run = bench.run(plan=None, greedy=True, budget={"max_cost_usd": 0.014})

    assert (run.outcome, run.roles) == (("failed", "budget_exceeded"), ["plan"])

    assert run.resume(max_cost_usd=1).finish().outcome == ("succeeded", None)
    assert len(run.calls()) == 8


def test_plan_that_a_person_was_shown_is_not_made_cheaper_once_there_is_money(bench):
    run = bench.run(plan=None, team="careful", greedy=True, budget={"max_cost_usd": 0.014})
    run.cancel()

    run.resume(max_cost_usd=1).finish()

    assert (run.job.status, run.roles) == ("waiting", ["plan"])
    assert len(run.events("plan_too_dear")) == 1


def test_wait_between_the_two_plans_buys_and_records_nothing_twice(bench):
    script = in_turn(plan=[None, ScriptedReply(status=500), SMALL])

    run = to_the_end(bench.run(plan=None, tags="fan=12", script=script, budget=TIGHT))

    assert run.roles == ["plan", "plan", "attempt", "verdict"]
    assert len(run.events("plan_too_dear")) == 1
