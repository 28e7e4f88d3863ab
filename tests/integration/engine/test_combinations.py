"""Where tools, stand-ins, approvals, nested teams and resumes meet."""

import json
import threading

import pytest

from shiftboss.errors import InvalidRequest
from shiftboss_workers.tools import sandbox
from tests.support.attended import HUMAN, NO_RETRY, begin, nested, team
from tests.support.bench import agent, call, calling, in_turn, score

SUCCEEDED = ("succeeded", None)
CAPABLE = {"capabilities": ["sums"]}
TEAMS = {
    "legal": team("reader", "drafter", retry_policy=NO_RETRY),
    "firm": team("clerk", nested("legal")),
    "replanning": team("clerk", nested("legal"), max_replans=1, retry_policy=NO_RETRY),
    "staffed": team(
        nested("legal"),
        agent("typed", output_schema={"type": "object"}),
        retry_policy=NO_RETRY,
        escalation=HUMAN,
    ),
    "unequal": team(
        agent("checked", validators=[{"pattern": "Total"}], **CAPABLE),
        agent("unchecked", **CAPABLE),
        retry_policy=NO_RETRY,
    ),
    "billing": team(agent("biller", tools=["bill"]), agent("sender", tools=["send"])),
    "rebilling": team(agent("biller", tools=["bill"]), max_replans=1, retry_policy=NO_RETRY),
    "outer": team(nested("billing")),
    "turns": team("clerk", "writer", mode="stepwise", validation={"final": True}),
    "coding": team(agent("coder", validators=[{"python_tests": "assert f() == 1"}])),
}


def plan(*subtasks):
    fields = ("id", "agent", "instruction")
    return json.dumps({"subtasks": [dict(zip(fields, each, strict=True)) for each in subtasks]})


def billing(**arguments):
    return calling(call("bill", **arguments))


def test_resumed_job_does_not_keep_a_synthesis_of_other_parts(bench):
    script = in_turn(
        plan=[plan(("t1", "reader", "Read."), ("t2", "drafter", "Draft."))],
        verdict=[score(9), score(2)],
        synthesis=["Partial.", "Whole."],
    )
    run = begin(bench, "firm", "legal", script=script).finish()
    assert run.job.answer.startswith("Partial.")

    assert (run.resume().finish().outcome, run.job.answer) == (SUCCEEDED, "Whole.")


def test_kept_synthesis_is_judged_before_it_becomes_a_whole_answer(bench):
    names = ["clerk", "writer", "writer", "writer", "FINISH"]
    turns = [json.dumps({"next": name, "instruction": "Work."}) for name in names]
    run = begin(bench, "turns", script=in_turn(route=turns, synthesis=["Merged."])).finish()
    assert run.outcome == ("partial", "stuck")
    before = len(run.roles)

    assert (run.resume().finish().outcome, run.job.answer) == (SUCCEEDED, "Merged.")
    assert run.roles[before:] == ["route", "verdict"]


def test_team_result_that_was_rejected_above_reaches_no_later_prompt(bench):
    plans = [
        plan(each) for each in [("a", "legal", "A."), ("b", "reader", "B."), ("c", "clerk", "C.")]
    ]
    script = in_turn(plan=plans, attempt=["Wrong.", "Right."], verdict=[score(9), score(1)])

    run = begin(bench, "replanning", script=script).finish()

    assert (run.outcome, run.job.answer, run.calls("synthesis")) == (SUCCEEDED, "Right.", [])


def test_team_result_that_a_person_denied_is_in_no_answer(bench):
    script = in_turn(plan=[plan(("t1", "reader", "Read."))], verdict=[score(9), score(1)])

    run = begin(bench, "staffed", "legal", script=script).finish().decide("deny").finish()

    assert (run.outcome, run.job.answer) == (("failed", "denied"), None)


def test_agent_with_fewer_checks_is_no_stand_in(bench):
    run = begin(bench, "unequal", "checked", says=["No sum.", "No sum."]).finish()

    assert (run.outcome, run.events("reassigned")) == (("failed", "max_retries"), [])


@pytest.mark.parametrize("again", [{"usd": 100.0}, {"note": "", "usd": 100}])
def test_side_effect_is_not_repeated_under_another_spelling(bench, again):
    script = in_turn(attempt=[billing(usd=100), "A.", billing(**again), "B."], verdict=[score(1)])

    run = begin(bench, "billing", "biller", script=script).finish()

    assert (run.outcome, run.lines) == (SUCCEEDED, ["100.0"])


def test_call_that_was_sent_back_and_then_approved_is_not_made_again_on_a_retry(bench):
    send = calling(call("send", line="a"))
    script = in_turn(attempt=[send, send, "A.", send, "B."], verdict=[score(1)])
    run = begin(bench, "billing", "sender", script=script).finish()

    run.decide("retry").finish().decide("approve").finish()

    assert (run.outcome, run.lines) == (SUCCEEDED, ["a"])


@pytest.mark.parametrize(
    ("name", "agents", "verdicts"),
    [("outer", ["billing"], [score(9), score(1)]), ("rebilling", [], [score(1)])],
)
def test_side_effect_is_not_repeated_by_a_later_plan(bench, name, agents, verdicts):
    plans = [plan(("t1", "biller", "Bill.")), plan(("t2", "biller", "Bill, and report better."))]
    script = in_turn(
        plan=plans, attempt=[billing(usd=5), "A.", billing(usd=5), "B."], verdict=verdicts
    )

    run = begin(bench, name, *agents, script=script).finish()

    assert (run.outcome, run.lines, len(run.events("tool"))) == (SUCCEEDED, ["5.0"], 2)


def test_person_cannot_accept_what_does_not_fit_the_agents_schema(bench):
    run = begin(bench, "staffed", "typed", says=["Not JSON."]).finish()

    for fields in {}, {"output": "[1]"}, {"output": "Nor this."}:
        with pytest.raises(InvalidRequest, match="output: "):
            run.decide("approve", **fields)
    assert run.decide("approve", output="{}").finish().outcome == SUCCEEDED


def test_code_waits_for_a_free_sandbox_and_is_not_rejected(bench, monkeypatch):
    class Submitted(threading.Semaphore):
        def acquire(self, timeout):
            return False

    run = begin(bench, "coding", "coder", says=["def f(): return 1"])
    with monkeypatch.context() as patch:
        patch.setattr(sandbox, "_slots", Submitted())
        run.deliver("attempt:t1:1")
    assert run.events("attempt") == []

    assert (run.finish().outcome, run.roles) == (SUCCEEDED, ["attempt", "verdict"])
