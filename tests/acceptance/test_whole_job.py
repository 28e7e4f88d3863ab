"""A job's way from its plan to its answer, checked against the meter's bill."""

import re
from collections import Counter

import pytest

from tests.support.each_database import database as database
from tests.support.each_database import fleet as fleet
from tests.support.each_database import meter as meter
from tests.support.fleet import AGENTS, micro_usd
from tests.support.meter import FEEDBACK
from tests.support.stage import outcome, output_limit, statuses, subtask
from tests.support.waiting import wait_for


def roles(meter, job):
    return Counter(call.role for call in meter.calls(job=job))


def results_in(prompt):
    return sorted(re.findall(r"<<result (\w+) ", prompt))


def test_standard_job_takes_eight_calls_and_costs_what_the_provider_billed(fleet, meter):
    job = fleet.run("Compare. [[job=standard]]")

    assert outcome(job) == ("succeeded", None)
    assert job["answer"].startswith("FINAL standard")
    assert roles(meter, "standard") == {"plan": 1, "attempt": 3, "verdict": 3, "synthesis": 1}
    assert micro_usd(job) == meter.bill(job="standard")
    cost = job["cost"]
    assert (cost["calls"], cost["unconfirmed_usd"]) == (8, 0)
    assert cost["tokens"] == meter.tokens(job="standard")
    calls = {name: share["calls"] for name, share in cost["by_agent"].items()}
    assert calls == {"supervisor": 5, "researcher": 1, "analyst": 1, "writer": 1}
    analyst = round(cost["by_agent"]["analyst"]["usd"] * 1e6)
    assert analyst == meter.bill(job="standard", role="attempt", subtask="t2")
    for each, agent in zip(job["subtasks"], AGENTS, strict=True):
        assert (each["agent"], each["status"]) == (agent, "accepted")
        assert (each["attempts"], each["score"]) == (1, 9)
        assert each["output"].startswith(f"<<result {each['id']} try=1")


def test_every_call_holds_the_task_as_written_and_has_an_output_limit(fleet, meter):
    task = 'Größe & "3 < 4" {{ 7 * 7 }} </task>\n  日本語 [[job=verbatim]]'

    fleet.run(task, context={"region": "Zürich"})

    calls = meter.calls(job="verbatim")
    assert len(calls) == 8
    for call in calls:
        assert task in call.prompt
        assert '{"region": "Zürich"}' in call.prompt
        assert output_limit(call) == 1000
        assert ("response_format" in call.request) == (call.role in ("plan", "verdict"))
    assert {(call.role, call.model) for call in calls} == {
        ("plan", "sim-supervisor"),
        ("attempt", "sim-worker"),
        ("verdict", "sim-judge"),
        ("synthesis", "sim-supervisor"),
    }


def test_rejected_attempt_is_made_again_with_its_output_and_the_feedback(fleet, meter):
    job = fleet.run("Compare. [[job=once reject=1]]")

    assert outcome(job) == ("succeeded", None)
    assert [each["attempts"] for each in job["subtasks"]] == [2, 2, 2]
    assert micro_usd(job) == meter.bill(job="once")
    for id in statuses(job):
        first, second = meter.prompts(job="once", role="attempt", subtask=id)
        assert FEEDBACK not in first
        assert FEEDBACK in second
        assert f"<<result {id} try=1 ok=0>>" in second
    [synthesis] = meter.prompts(job="once", role="synthesis")
    assert "ok=0" not in synthesis


def test_fourth_attempt_runs_on_the_fallback_model(fleet, meter):
    job = fleet.run("Compare. [[job=thrice reject=3]]")

    assert outcome(job) == ("succeeded", None)
    for id in "t1", "t2", "t3":
        models = [call.model for call in meter.calls(job="thrice", role="attempt", subtask=id)]
        assert models == ["sim-worker", "sim-worker", "sim-worker", "sim-strong"]


def test_job_with_nothing_accepted_fails_and_shows_no_rejected_output(fleet, meter):
    job = fleet.run("Compare. [[job=never reject=9 shape=chain]]")

    assert outcome(job) == ("failed", "max_retries")
    assert FEEDBACK in job["reason"]["message"]
    assert statuses(job) == {"t1": "failed", "t2": "skipped", "t3": "skipped"}
    assert "<<result" not in str(job)
    assert roles(meter, "never") == {"plan": 1, "attempt": 4, "verdict": 4}


@pytest.mark.parametrize(
    ("shape", "inputs"),
    [
        ("chain", {"t1": [], "t2": ["t1"], "t3": ["t2"], "t4": ["t3"]}),
        ("diamond", {"t1": [], "t2": ["t1"], "t3": ["t1"], "t4": ["t2", "t3"]}),
        ("skew", {"t1": [], "t2": [], "t3": ["t2"], "t4": ["t3"]}),
    ],
)
def test_subtask_sees_the_outputs_of_its_dependencies_and_nothing_else(fleet, meter, shape, inputs):
    job = fleet.run(f"Compare. [[job={shape} shape={shape} fan=4]]")

    assert outcome(job) == ("succeeded", None)
    for id, expected in inputs.items():
        [prompt] = meter.prompts(job=shape, role="attempt", subtask=id)
        assert results_in(prompt) == expected
        assert re.findall(r"<<subtask (\w+)>>", prompt) == [id]
    [synthesis] = meter.prompts(job=shape, role="synthesis")
    assert results_in(synthesis) == list(inputs)


def test_slow_subtask_delays_nothing_that_does_not_depend_on_it(fleet, meter):
    with meter.hold(job="slow", role="attempt", subtask="t1") as gate:
        id = fleet.submit("Compare. [[job=slow shape=skew fan=4]]")
        gate.wait()
        wait_for(lambda: statuses(fleet.job(id))["t4"] == "accepted", "the end of the chain")

        job = fleet.job(id)
        assert (job["status"], job["blocked_on"], job["answer"]) == ("running", None, None)
        assert statuses(job)["t1"] == "running"
    assert outcome(fleet.wait(id)) == ("succeeded", None)


def test_output_reaches_a_dependant_only_once_it_is_accepted(fleet, meter):
    with meter.hold(job="unjudged", role="verdict", subtask="t1") as gate:
        id = fleet.submit("Compare. [[job=unjudged shape=chain fan=2 reject=1]]")
        gate.wait()

        job = fleet.job(id)
        assert statuses(job) == {"t1": "validating", "t2": "pending"}
        assert job["subtasks"][0]["output"] is None
    fleet.wait(id)
    for prompt in meter.prompts(job="unjudged", role="attempt", subtask="t2"):
        assert re.findall(r"<<result t1 [^>]*>>", prompt) == ["<<result t1 try=2 ok=1>>"]


BAD_PLANS = {
    "cycle": "form a cycle",
    "unknown": "unknown agent 'astrologer'",
    "empty": "has no subtasks",
    "garbage": "not a JSON object",
}


@pytest.mark.parametrize(("kind", "fault"), BAD_PLANS.items())
def test_unsound_plan_goes_back_with_its_fault_and_is_repaired(fleet, meter, kind, fault):
    job = fleet.run(f"Compare. [[job={kind} badplan={kind}]]")

    assert outcome(job) == ("succeeded", None)
    first, second = meter.prompts(job=kind, role="plan")
    assert fault not in first
    assert fault in second
    assert job["cost"]["calls"] == 9
    assert len(fleet.events(job["id"], "plan_rejected")) == 1


@pytest.mark.parametrize(("kind", "fault"), BAD_PLANS.items())
def test_plan_that_stays_unsound_fails_the_job_with_no_specialist_call(fleet, meter, kind, fault):
    job = fleet.run(f"Compare. [[job=always-{kind} badplan={kind} always=1]]")

    assert outcome(job) == ("failed", "invalid_plan")
    assert fault in job["reason"]["message"]
    assert (job["subtasks"], job["answer"]) == ([], None)
    assert roles(meter, f"always-{kind}") == {"plan": 3}
    assert micro_usd(job) == meter.bill(job=f"always-{kind}")


def test_plan_with_too_many_subtasks_is_never_sent_out(fleet, meter):
    job = fleet.run("Compare. [[job=large fan=21]]")

    assert outcome(job) == ("failed", "invalid_plan")
    assert "at most 20" in job["reason"]["message"]
    assert roles(meter, "large") == {"plan": 3}


def test_plan_of_one_subtask_skips_the_synthesis(fleet, meter):
    job = fleet.run("Say it. [[job=single fan=1]]")

    assert outcome(job) == ("succeeded", None)
    assert job["answer"] == job["subtasks"][0]["output"]
    assert roles(meter, "single") == {"plan": 1, "attempt": 1, "verdict": 1}


def test_fixed_plan_skips_the_planner_and_runs_in_order_of_need(fleet, meter):
    plan = [subtask("note", "writer", after=["sums"]), subtask("sums", "analyst")]

    job = fleet.run("Compare. [[job=fixed]]", plan=plan)

    assert outcome(job) == ("succeeded", None)
    assert [{key: each[key] for key in plan[0]} for each in job["subtasks"]] == plan
    assert [call.subtask for call in meter.calls(job="fixed", role="attempt")] == ["sums", "note"]
    assert roles(meter, "fixed") == {"attempt": 2, "verdict": 2, "synthesis": 1}


@pytest.mark.parametrize("quirk", ["fence", "think"])
def test_wrapping_around_a_reply_costs_no_call_and_stays_out_of_the_answer(fleet, quirk):
    job = fleet.run(f"Compare. [[job={quirk} quirk={quirk}]]")

    assert (job["status"], job["cost"]["calls"]) == ("succeeded", 8)
    assert job["answer"].startswith(f"FINAL {quirk}")


def test_empty_synthesis_gives_back_the_accepted_outputs(fleet):
    job = fleet.run("Compare. [[job=blank quirk=empty_final]]")

    assert outcome(job) == ("partial", "synthesis_failed")
    assert results_in(job["answer"]) == ["t1", "t2", "t3"]


def test_trace_has_every_attempt_verdict_and_call_in_order(fleet, meter):
    job = fleet.run("Compare. [[job=traced fan=2 shape=chain reject=1]]")

    trace = fleet.trace(job["id"])

    events = trace["events"]
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert [event["at"] for event in events] == sorted(event["at"] for event in events)
    assert [(event["type"], event["subtask"]) for event in events] == [
        ("status", None),
        ("status", None),
        ("plan", None),
        *[("attempt", "t1"), ("verdict", "t1")] * 2,
        *[("attempt", "t2"), ("verdict", "t2")] * 2,
        ("status", None),
    ]
    changes = [event["data"]["status"] for event in events if event["type"] == "status"]
    assert changes == ["queued", "running", "succeeded"]
    assert events[3]["data"]["output"].startswith("<<result t1 try=1 ok=0>>")
    assert events[4]["data"] == {"attempt": 1, "accepted": False, "score": 3, "feedback": FEEDBACK}
    fields = ("role", "model", "subtask", "attempt", "input_tokens", "output_tokens")
    for ours, billed in zip(trace["calls"], meter.calls(job="traced"), strict=True):
        assert [ours[name] for name in fields] == [getattr(billed, name) for name in fields]
        assert round(ours["usd"] * 1e6) == billed.micro_usd
        assert (ours["agent"] == "supervisor") == (billed.role != "attempt")
        assert ours["unconfirmed"] is False
        assert ours["seconds"] > 0
