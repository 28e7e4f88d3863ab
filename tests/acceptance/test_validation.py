"""Rules, the judge, and what follows a rejection. Words in each instruction steer the model."""

import re
from datetime import datetime

import pytest

from shiftboss.testing import ScriptedModel
from tests.support.stage import outcome, running_fleet, statuses, subtask

BACKOFF = [0.3, 0.6]
AGENTS = [
    {
        "name": "researcher",
        "description": "Finds facts.",
        "capabilities": ["archives", "interviews"],
        "cost_weight": 1.5,
        "model": "sim-worker",
        "max_tokens_per_call": 300,
    },
    {
        "name": "analyst",
        "model": "sim-worker",
        "prompt": "Check each sum twice.",
        "temperature": 0.9,
        "validation": {"acceptance_threshold": 9, "criteria": "The sums add up."},
    },
    {"name": "writer", "model": "sim-worker", "validation": {"method": "rules"}},
]
SUPERVISOR = {
    "prompt": "Money goes to the analyst.",
    "temperature": 0.1,
    "retry_policy": {"max_retries_per_subtask": 2, "backoff_seconds": BACKOFF},
    "validation": {"criteria": "Every figure has a source."},
    "escalation": {"fallback_model": None},
}


def play(call):
    retry = "<feedback>" in call.prompt
    if call.role == "attempt":
        if "BLANK-AT-FIRST" in call.prompt and not retry:
            return " \n"
        if "ENDLESS-AT-FIRST" in call.prompt and not retry:
            return "And so on. " * 500
        named = re.search(r"<<subtask (\w+)>>", call.prompt)
        return named and f"Output of {named[1]}."
    if call.role == "synthesis":
        return "Second answer." if retry else "First answer."
    if call.role == "verdict":
        return judge(call.prompt)
    return None


def judge(prompt):
    if "<instruction>" not in prompt:
        good = "HOPELESS" not in prompt and ("PICKY" not in prompt or "Second answer." in prompt)
        return {"feedback": "Name the year.", "score": 9 if good else 2}
    if "MUMBLE-ALWAYS" in prompt or ("MUMBLE-ONCE" in prompt and "could not be read" not in prompt):
        return "A fine piece of work. Ten out of ten!"
    score = re.search(r"SCORE=(\d+)", prompt)
    return {"feedback": "Go deeper.", "score": int(score[1]) if score else 9}


@pytest.fixture(scope="module")
def model():
    with ScriptedModel(play) as model:
        yield model


@pytest.fixture(scope="module")
def fleet(request, model):
    with running_fleet(request, model.url, agents=AGENTS, supervisor=SUPERVISOR) as fleet:
        yield fleet


@pytest.fixture(scope="module")
def strict_fleet(request, model):
    with running_fleet(request, model.url, supervisor={"validation": {"final": True}}) as fleet:
        yield fleet


@pytest.fixture
def task(request):
    return f"Work on ({request.node.name})."


@pytest.fixture
def calls(model, task):
    """This test's calls in one role."""

    def find(role, holding=""):
        own = (call for call in model.calls if task in call.prompt)
        return [call for call in own if call.role == role and holding in call.prompt]

    return find


def test_planner_is_told_each_agents_description_capabilities_and_weight(fleet, task, calls):
    fleet.run(task)

    [call] = calls("plan")
    [line] = [line for line in call.prompt.splitlines() if line.startswith("- researcher")]
    for fact in "Finds facts.", "archives, interviews", "1.5":
        assert fact in line
    assert "Money goes to the analyst." in call.prompt
    assert "as few subtasks" in call.prompt


def test_each_agent_is_judged_by_its_own_threshold_and_criteria(fleet, task, calls):
    plan = [
        subtask("lenient", "researcher", instruction="SCORE=7"),
        subtask("strict", "analyst", instruction="SCORE=8"),
    ]

    job = fleet.run(task, plan=plan)

    assert statuses(job) == {"lenient": "accepted", "strict": "failed"}
    assert [(each["attempts"], each["score"]) for each in job["subtasks"]] == [(1, 7), (3, 8)]
    [lenient], [strict, *_] = calls("verdict", "SCORE=7"), calls("verdict", "SCORE=8")
    assert "Every figure has a source." in lenient.prompt
    assert "The sums add up." not in lenient.prompt
    assert "The sums add up." in strict.prompt
    assert "Every figure has a source." not in strict.prompt


def test_agent_has_its_own_prompt_and_temperature_or_else_the_supervisors(fleet, task, calls):
    fleet.run(task, plan=[subtask("own", "analyst"), subtask("inherited", "researcher")])

    [own], [inherited] = calls("attempt", "subtask own"), calls("attempt", "subtask inherited")
    assert (own.request["temperature"], inherited.request["temperature"]) == (0.9, 0.1)
    assert "Check each sum twice." in own.prompt
    assert "Check each sum twice." not in inherited.prompt


def test_each_retry_waits_out_its_backoff(fleet, task):
    job = fleet.run(task, plan=[subtask("t1", "researcher", instruction="SCORE=1")])

    def times(type):
        return [datetime.fromisoformat(event["at"]) for event in fleet.events(job["id"], type)]

    waits = zip(times("verdict")[:-1], times("attempt")[1:], BACKOFF, strict=True)
    for rejected, retried, backoff in waits:
        assert (retried - rejected).total_seconds() >= backoff


def test_dependants_of_a_failed_subtask_are_skipped_while_the_others_go_on(fleet, task, calls):
    plan = [
        subtask("bad", "researcher", instruction="SCORE=6"),
        subtask("good"),
        subtask("child", after=["bad", "good"]),
        subtask("grandchild", after=["child"]),
        subtask("cousin", after=["good"]),
    ]

    job = fleet.run(task, plan=plan)

    assert outcome(job) == ("partial", "max_retries")
    assert statuses(job) == {
        "bad": "failed",
        "good": "accepted",
        "child": "skipped",
        "grandchild": "skipped",
        "cousin": "accepted",
    }
    assert calls("attempt", "child>>") == []
    assert {call.model for call in calls("attempt")} == {"sim-worker"}
    [synthesis] = calls("synthesis")
    assert re.findall(r"Output of (\w+)", synthesis.prompt) == ["good", "cousin"]
    assert job["answer"].startswith("First answer.")
    assert re.findall(r"^- (\w+) ", job["answer"], re.MULTILINE) == ["bad", "child", "grandchild"]


def test_method_rules_calls_no_judge_but_still_rejects_an_empty_output(fleet, task, calls):
    job = fleet.run(task, plan=[subtask("t1", "writer", instruction="BLANK-AT-FIRST")])

    assert (job["status"], job["answer"]) == ("succeeded", "Output of t1.")
    assert (job["subtasks"][0]["attempts"], job["subtasks"][0]["score"]) == (2, None)
    assert "The output was empty." in calls("attempt")[1].prompt
    assert calls("verdict") == []


def test_output_that_was_cut_off_is_rejected_before_a_judge_is_paid(fleet, task, calls):
    job = fleet.run(task, plan=[subtask("t1", "researcher", instruction="ENDLESS-AT-FIRST")])

    assert (job["status"], job["answer"]) == ("succeeded", "Output of t1.")
    assert "cut off" in calls("attempt")[1].prompt
    [verdict] = calls("verdict")
    assert "And so on." not in verdict.prompt


def test_unreadable_verdict_is_asked_for_again_and_spends_no_attempt(fleet, task, calls):
    job = fleet.run(task, plan=[subtask("t1", "researcher", instruction="MUMBLE-ONCE")])

    assert outcome(job) == ("succeeded", None)
    assert (len(calls("attempt")), len(calls("verdict"))) == (1, 2)


def test_verdict_that_is_never_readable_accepts_nothing(fleet, task):
    job = fleet.run(task, plan=[subtask("t1", "researcher", instruction="MUMBLE-ALWAYS")])

    assert (job["status"], job["answer"]) == ("failed", None)
    assert "no readable verdict" in job["reason"]["message"]


def test_final_check_costs_one_more_verdict(strict_fleet, task, calls):
    job = strict_fleet.run(task)

    assert (job["status"], job["answer"], job["cost"]["calls"]) == ("succeeded", "First answer.", 9)
    assert len(calls("verdict", "First answer.")) == 1


def test_answer_that_fails_the_final_check_is_written_again(strict_fleet, task, calls):
    job = strict_fleet.run(f"{task} PICKY", plan=[subtask("t1"), subtask("t2")])

    assert (job["status"], job["answer"]) == ("succeeded", "Second answer.")
    _, second = calls("synthesis")
    assert "First answer." in second.prompt
    assert "Name the year." in second.prompt


def test_answer_that_never_passes_gives_way_to_the_accepted_outputs(strict_fleet, task):
    job = strict_fleet.run(f"{task} HOPELESS", plan=[subtask("t1"), subtask("t2")])

    assert outcome(job) == ("partial", "synthesis_failed")
    assert re.findall(r"Output of (\w+)", job["answer"]) == ["t1", "t2"]
    assert "answer." not in job["answer"]
    assert "Name the year." in job["reason"]["message"]


def test_final_check_also_covers_the_output_of_a_lone_subtask(strict_fleet, task, calls):
    job = strict_fleet.run(task, plan=[subtask("t1")])

    assert (job["status"], job["answer"]) == ("succeeded", "Output of t1.")
    assert (len(calls("verdict")), calls("synthesis")) == (2, [])
