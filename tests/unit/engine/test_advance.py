"""What each outcome does to a job."""

import pytest

from shiftboss.engine.job import FAIR_SHARE, LAST_PRIORITY, UNTOLD, Part
from shiftboss.engine.outcomes import (
    Admitted,
    BudgetWarning,
    Cancelled,
    Merged,
    NotMerged,
    NotPlanned,
    Overdue,
    Park,
    Planned,
    Resumed,
    Reviewed,
    Ruling,
    StepFailed,
)
from shiftboss.engine.verdicts import Verdict
from shiftboss.states import Blocker, Choice, Holdup, JobStatus, Reason, ReasonCode
from tests.support.memory_job import PASS, REJECT, MemoryJob, question, subtask, team

NO_MONEY = Reason(ReasonCode.BUDGET_EXCEEDED, "No money is left.")
BROKEN = Reason(ReasonCode.PROVIDER_ERROR, "The provider refused.")
BAD_PLAN = Reason(ReasonCode.INVALID_PLAN, "No sound plan was made.")
TO_PEOPLE = {"target": "human-in-loop"}
T1, T2, T2_AFTER_T1 = subtask("t1"), subtask("t2"), subtask("t2", after=["t1"])


def started(*plan, row=None, **settings):
    job = MemoryJob(team(**settings), **row or {})
    job.take(Admitted(job.team))
    if plan:
        job.plan(*plan)
    return job


def resume(job):
    job.take(Resumed())
    return job.take(Admitted(job.team))


def sent(changes):
    return [step.name for step in changes.to_send]


def told(changes):
    return [event.type for event in changes.events]


# A job that goes well


def test_admission_starts_a_plan_that_waits_behind_started_work():
    job = MemoryJob(team(), priority=1)

    [plan] = job.take(Admitted(job.team)).to_send

    assert (plan.name, plan.queue, plan.priority) == ("plan", "supervisor", 2)
    assert (job.row.status, job.row.config_version) == ("running", job.team.version)


def test_job_goes_from_its_plan_through_its_dependencies_to_a_merged_answer():
    job = started()

    [attempt] = job.plan(T1, T2_AFTER_T1).to_send
    assert (attempt.name, attempt.queue) == ("attempt:t1:1", "agent.writer")
    handed_in = job.hand_in("attempt:t1:1")
    assert (sent(handed_in), [x.name for x in handed_in.callbacks]) == ([], ["validate:t1:1"])
    assert job.statuses == {"t1": "validating", "t2": "pending"}
    assert sent(job.judge("validate:t1:1", PASS)) == ["attempt:t2:1"]
    assert sent(job.attempt("t2")) == ["synthesize"]
    assert job.report("synthesize", Merged("Both.")).ended

    assert (job.ending, job.columns["answer"], job.states) == (("succeeded", None), "Both.", {})
    types = [event.type for event in job.events]
    assert types == ["status", "plan", *["attempt", "verdict"] * 2, "status"]


@pytest.mark.parametrize(
    ("options", "follows"),
    [
        ({}, []),
        ({"row": {"typed": True}}, ["synthesize"]),
        ({"validation": {"final": True}}, ["synthesize"]),
        ({"mode": "stepwise"}, ["plan"]),
        ({"mode": "stepwise", "row": {"fixed": True}}, []),
    ],
)
def test_only_subtask_is_the_answer_unless_more_is_asked_for(options, follows):
    job = started(T1, **options)

    assert sent(job.attempt("t1", output="Mine.")) == follows
    assert job.columns.get("answer") == (None if follows else "Mine.")


def test_typed_answer_is_kept_as_a_value():
    job = started(T1, row={"typed": True})
    job.attempt("t1")
    job.report("synthesize", Merged('{"total": 3}'))

    assert job.columns["output"] == {"total": 3}


def test_stepwise_job_merges_once_a_turn_plans_nothing():
    job = started(T1, mode="stepwise")
    job.attempt("t1")
    job.plan(T2_AFTER_T1)
    job.attempt("t2")

    assert sent(job.plan()) == ["synthesize"]


def test_plan_is_offered_to_the_cache_only_if_the_team_has_one():
    for cached in True, False:
        job = started(plan_cache=cached)
        job.report("plan", Planned([T1], cache_key="key"))
        assert job.columns.get("plan_key") == ("key" if cached else None)


def test_accepted_work_keeps_the_files_that_it_made_or_names():
    job = started(subtask("t1", "painter"), retries=1)
    job.attempt("t1", REJECT, files=["stray.png"])
    job.attempt("t1", output="See named.png.", files=["made.png"])

    assert job.row.artifacts == ["made.png", "named.png"]


def test_wide_plan_keeps_only_its_fair_share_at_the_jobs_priority():
    attempts = started().plan(*(subtask(f"t{n}") for n in range(FAIR_SHARE + 2))).to_send

    assert [step.priority for step in attempts] == [1] * FAIR_SHARE + [LAST_PRIORITY] * 2
    assert {step.job_priority for step in attempts} == {1}


def test_only_the_last_verdict_of_a_wide_plan_reads_its_graph():
    job, read = started(*(subtask(f"t{n}") for n in range(6)), retries=1), []
    for n in range(6):
        for attempt, verdict in (1, REJECT), (2, PASS):
            job.hand_in(f"attempt:t{n}:{attempt}")
            assert job.parts_read == []
            job.judge(f"validate:t{n}:{attempt}", verdict)
            read.append(job.parts_read)

    assert read == [[]] * 11 + [[Part.GRAPH]]


def test_wide_plan_that_was_resumed_still_reads_no_graph_for_an_early_verdict():
    job = started(*(subtask(f"t{n}") for n in range(3)))
    for outcome in Cancelled(), Resumed(), Admitted(team()):
        job.take(outcome)

    job.hand_in("attempt:t0:1")
    job.judge("validate:t0:1", PASS)

    assert (job.statuses["t0"], job.parts_read) == ("accepted", [])


# Outcomes that come too late


@pytest.mark.parametrize(
    ("outcome", "statuses"),
    [
        (Admitted(team()), set(JobStatus) - {"queued"}),
        (Cancelled(), {"succeeded", "partial", "failed", "cancelled"}),
        (Resumed({"max_cost_usd": 9}), {"queued", "running", "waiting", "succeeded"}),
        (Overdue(), set(JobStatus)),  # the deadline has been moved, or the job has ended
    ],
    ids=["admitted", "cancelled", "resumed", "overdue"],
)
def test_late_outcome_changes_nothing(outcome, statuses):
    for status in map(JobStatus, statuses):
        job = MemoryJob(team(), status=status, deadline_at=None if status.final else 101)
        changes = job.take(outcome)
        assert (changes.job_values, changes.events, job.states) == ({}, [], {}), status


@pytest.mark.parametrize("result", [None, Park(), StepFailed(BROKEN), Planned([T1])], ids=repr)
@pytest.mark.parametrize("resumed", [False, True])
def test_report_after_the_end_only_stops_its_step_with_what_it_paid_for(result, resumed):
    job, events = started(), [("noted", {})]
    job.claim("plan")
    job.take(Cancelled())
    if resumed:
        job.take(Resumed())

    changes = job.report("plan", result, events=events, reply="Paid.")

    assert (changes.superseded, changes.job_values, changes.to_send) == (True, {}, [])
    assert job.states == {"plan": "stopped"}
    assert job.step("plan").journal == {"reply": "Paid.", UNTOLD: events}


# Steps that go on, wait or fail


def test_checkpoint_saves_the_journal_and_the_events_and_keeps_the_lease():
    job = started(T1)

    changes = job.report("attempt:t1:1", None, events=[("tool", {"name": "x"})], reply="Paid.")

    assert [event[1:4] for event in changes.events] == [("tool", "t1", {"name": "x"})]
    assert "lease" not in changes.step_values["attempt:t1:1"]
    assert [step.journal for step in job.steps("running")] == [{"reply": "Paid."}]


def test_naps_double_up_to_a_limit():
    job, naps = started(), []
    for _ in range(8):
        job.report("plan", Park())
        naps.append(job.step_rows["plan"]["due_at"] - job.now)

    assert naps == pytest.approx([0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 2, 2])


@pytest.mark.parametrize(
    ("park", "expected"),
    [
        (Park(30), (130, None, None)),
        (Park(30, Holdup(Blocker.PAUSE, "Paused.")), (130, "pause", 7)),
        (question("a"), (100 + 10**10, "approval", None)),
    ],
)
def test_new_controls_wake_only_a_step_that_they_could_free(park, expected):
    job = started()
    job.report("plan", park)

    row = job.step_rows["plan"]
    assert (row["state"], row["lease"]) == ("parked", None)
    assert (row["due_at"], row["blocked_on"], row["revision"]) == expected


@pytest.mark.parametrize("result", [NotPlanned(BAD_PLAN), StepFailed(BAD_PLAN)], ids=repr)
def test_job_with_no_plan_fails(result):
    job = started()
    job.report("plan", result)

    assert job.ending == ("failed", "invalid_plan")


@pytest.mark.parametrize("result", [NotMerged(BROKEN), StepFailed(BROKEN)], ids=repr)
def test_job_with_no_synthesis_answers_with_its_outputs(result):
    job = started(T1, T2)
    job.attempt("t1", output="One.")
    job.attempt("t2", output="Two.")
    job.report("synthesize", result)

    assert job.ending == ("partial", "provider_error")
    assert job.columns["answer"] == "## t1: Do t1.\n\nOne.\n\n## t2: Do t2.\n\nTwo."


def test_failed_subtask_takes_down_only_those_that_depend_on_it():
    job = started(T1, T2_AFTER_T1, subtask("t3", after=["t2"]), subtask("t4"))

    changes = job.report("attempt:t1:1", StepFailed(BROKEN))
    assert told(changes) == ["subtask_failed", "subtask_skipped", "subtask_skipped"]
    job.attempt("t4")
    job.report("synthesize", Merged("Some."))

    assert job.statuses == {"t1": "failed", "t2": "skipped", "t3": "skipped", "t4": "accepted"}
    assert job.ending == ("partial", "provider_error")
    assert job.columns["answer"].startswith("Some.\n\nMissing from this answer:\n- t1")


def test_failure_that_ends_the_job_stops_the_steps_that_wait():
    job = started(T1, T2, subtask("t3"))
    job.claim("attempt:t3:1")
    job.report("attempt:t1:1", StepFailed(NO_MONEY, ends_job=True))

    assert job.ending == ("failed", "budget_exceeded")
    assert list(job.states.values()) == ["stopped", "stopped", "running"]


def test_budget_warning_is_only_an_event():
    changes = started().take(BudgetWarning("job", "Nearly spent."))

    assert (told(changes), list(changes.job_values)) == (["budget_warning"], ["last_event"])


# Rejections


@pytest.mark.parametrize(
    ("agent", "settings", "unsure", "tries", "code"),
    [
        ("writer", {}, False, ["writer"], "max_retries"),
        ("writer", {"retries": 2}, False, ["writer"] * 3, "max_retries"),
        ("writer", {"retries": 2}, True, ["writer"], "low_confidence"),
        ("coder", {"retries": 1}, False, ["coder", "coder", "spare"], "max_retries"),
        ("coder", {"retries": 1}, True, ["coder", "spare"], "low_confidence"),
        (
            "coder",
            {"retries": 1, "escalation": {"fallback_model": "strong"}},
            False,
            ["coder", "coder", "spare", "spare strong"],
            "max_retries",
        ),
    ],
)
def test_rejected_work_gets_retries_a_stand_in_and_the_fallback(
    agent, settings, unsure, tries, code
):
    job, made = started(subtask("t1", agent), **settings), []
    while ready := job.steps("ready"):
        [step] = ready
        made.append(f"{step.queue.removeprefix('agent.')} {step.input.get('model', '')}".strip())
        job.attempt("t1", REJECT, unsure=unsure)

    assert (made, job.ending) == (tries, ("failed", code))


def test_retry_waits_out_its_backoff_in_no_queue_and_has_the_feedback():
    job = started(T1, retries=1, backoff=[5])

    assert sent(job.attempt("t1", REJECT)) == []
    assert (job.states, job.step_rows["attempt:t1:2"]["due_at"]) == (
        {"attempt:t1:2": "parked"},
        105,
    )
    assert job.subtask("t1").feedback == REJECT.feedback


def test_subtask_of_an_agent_that_is_away_goes_to_its_stand_in():
    job = started()
    job.away.add("coder")

    changes = job.plan(subtask("t1", "coder"))

    assert (told(changes), changes.to_send[0].queue) == (["plan", "reassigned"], "agent.spare")
    assert job.subtask("t1").planned_for == "coder"


def test_each_verdict_marks_its_agent_and_only_the_first_counts_as_first():
    job = started(T1, retries=1)

    marks = [*job.attempt("t1", REJECT).marks, *job.attempt("t1").marks]

    assert [(agent, mark.first, mark.accepted) for agent, mark in marks] == [
        ("writer", True, False),
        ("writer", False, True),
    ]


# New plans


def test_new_plan_replaces_the_failures_and_keeps_what_was_accepted():
    job = started(T1, T2, subtask("t3", after=["t2"]), max_replans=1)
    job.attempt("t1")
    assert sent(job.attempt("t2", REJECT)) == ["plan"]

    [event] = job.plan(subtask("t4", after=["t1"])).events
    job.attempt("t4")
    job.report("synthesize", Merged("All."))

    assert (event.data["revision"], event.data["replaces"]) == (2, ["t2", "t3"])
    assert (job.ending, job.columns["answer"]) == (("succeeded", None), "All.")


def test_replans_run_out():
    job = started(T1, max_replans=1)
    job.attempt("t1", REJECT)
    job.plan(T2)
    job.attempt("t2", REJECT)

    assert job.ending == ("failed", "max_retries")


@pytest.mark.parametrize(
    ("reason", "fixed", "follows"),
    [(BROKEN, False, ["plan"]), (BROKEN, True, []), (NO_MONEY, False, [])],
)
def test_no_new_plan_replaces_a_given_one_or_gets_around_a_budget(reason, fixed, follows):
    job = started(T1, max_replans=1, row={"fixed": fixed})

    assert sent(job.report("attempt:t1:1", StepFailed(reason))) == follows


def test_new_plan_that_fails_leaves_the_subtasks_own_reason():
    job = started(T1, max_replans=1)
    job.attempt("t1", REJECT)
    job.report("plan", NotPlanned(BAD_PLAN))

    assert job.ending == ("failed", "max_retries")


# People


@pytest.mark.parametrize(
    ("ruling", "status", "follows", "answer"),
    [
        (Ruling(Choice.APPROVE, output="By hand."), "accepted", [], "By hand."),
        (Ruling(Choice.RETRY, "Be brief."), "running", ["attempt:t1:2"], None),
        (Ruling(Choice.DENY), "failed", [], None),
    ],
)
def test_person_decides_what_becomes_of_an_escalated_subtask(ruling, status, follows, answer):
    job = started(T1, escalation=TO_PEOPLE)
    escalated = job.attempt("t1", REJECT)
    assert (told(escalated), job.statuses) == (["verdict", "escalated"], {"t1": "waiting"})

    assert sent(job.report("consult:t1:1", Reviewed(ruling))) == follows

    assert (job.statuses["t1"], job.columns.get("answer")) == (status, answer)
    assert job.subtask("t1").feedback == (ruling.feedback or REJECT.feedback)


def test_retry_by_a_person_judges_an_output_that_was_paid_for():
    job = started(T1, escalation=TO_PEOPLE)
    job.hand_in("attempt:t1:1")
    job.report("validate:t1:1", StepFailed(NO_MONEY))

    assert sent(job.report("consult:t1:1", Reviewed(Ruling(Choice.RETRY)))) == ["validate:t1:1"]
    assert job.statuses == {"t1": "validating"}


def test_escalation_waits_for_a_new_plan_and_comes_if_there_is_none():
    job = started(T1, T2_AFTER_T1, escalation=TO_PEOPLE, max_replans=1)

    assert sent(job.attempt("t1", REJECT)) == ["plan"]
    assert sent(job.report("plan", NotPlanned(BAD_PLAN))) == ["consult:t1:1"]
    assert job.statuses == {"t1": "waiting", "t2": "pending"}


@pytest.mark.parametrize(
    ("choice", "follows", "ending"),
    [
        (Choice.APPROVE, ["attempt:t1:1"], ("running", None)),
        (Choice.DENY, [], ("failed", "denied")),
    ],
)
def test_guarded_agent_starts_only_if_approved_and_no_plan_gets_around_it(choice, follows, ending):
    job = started(subtask("t1", "guarded"), max_replans=1)
    assert job.states == {"consult:t1:0": "ready"}

    assert sent(job.report("consult:t1:0", Reviewed(Ruling(choice)))) == follows
    assert job.ending == ending


def test_job_waits_once_only_people_can_move_it_and_until_a_step_has_all_its_decisions():
    job = started(T1, T2)
    job.report("attempt:t1:1", question("a", "b"))
    assert job.row.status == "running"
    job.attempt("t2")
    assert job.ending == ("waiting", "approval_needed")
    job.decide()
    assert job.row.status == "waiting"

    job.decide(caps={"max_cost_usd": 9})

    assert (job.ending, job.row.pending_approvals) == (("running", None), 0)
    assert (job.row.round, job.row.carried) == (1, {"writer": [5, 50]})
    assert job.row.budget == {"max_cost_usd": 9}
    assert job.step_rows["attempt:t1:1"]["due_at"] == job.now
    assert list(job.step("attempt:t1:1").journal) == ["a", "b"]


def test_cancel_withdraws_the_open_approvals():
    job = started()
    job.report("plan", question("a"))
    job.take(Cancelled())

    assert (job.approvals, job.row.pending_approvals, job.states) == ([], 0, {"plan": "stopped"})


# Candidates


def test_last_candidate_calls_back_and_the_best_is_kept():
    job = started(subtask("t1", "twins"))

    assert not job.hand_in("attempt:t1:1:1", "Best.").callbacks
    assert job.hand_in("attempt:t1:1:2", "Fair.").callbacks
    changes = job.judge("validate:t1:1", Verdict(True, score=8), PASS)  # the latest comes first

    assert job.columns["answer"] == "Best."
    assert {x.data["candidate"]: x.data["kept"] for x in changes.events[:2]} == {1: True, 2: False}


@pytest.mark.parametrize("fails", [{1}, {2}, {1, 2}], ids=str)
def test_subtask_fails_only_if_all_its_candidates_do(fails):
    job = started(subtask("t1", "twins"))
    for n in 1, 2:
        name = f"attempt:t1:1:{n}"
        job.report(name, StepFailed(BROKEN)) if n in fails else job.hand_in(name)

    if len(fails) == 2:
        assert job.ending == ("failed", "provider_error")
    else:
        assert job.states == {"validate:t1:1": "ready"}
        assert len(job.step("validate:t1:1").input["candidates"]) == 1


# Nested teams


def with_crew(**settings):
    job = started(subtask("t1", "crew"), nested=True, **settings)
    job.plan(subtask("t1/a"), subtask("t1/b"), step="plan:t1:1")
    return job


@pytest.mark.parametrize(("verdict", "follows"), [(PASS, []), (REJECT, ["plan:t1:2"])])
def test_nested_teams_answer_is_an_attempt_that_the_team_above_judges(verdict, follows):
    job = with_crew(retries=1)
    assert {step.queue for step in job.steps("ready")} == {"agent.crew.writer"}
    job.attempt("t1/a")
    assert sent(job.attempt("t1/b")) == ["synthesize:t1:1"]
    assert sent(job.report("synthesize:t1:1", Merged("Ours."))) == ["validate:t1:1"]

    changes = job.judge("validate:t1:1", verdict)

    assert (sent(changes), changes.marks) == (follows, [])
    assert job.columns.get("answer") == (None if follows else "Ours.")


def test_nested_team_that_falls_short_fails_its_subtask_and_gives_what_it_has():
    job = with_crew()
    job.attempt("t1/a", output="Half.")
    job.report("attempt:t1/b:1", StepFailed(BROKEN))
    job.report("synthesize", NotMerged(BROKEN))

    assert job.statuses == {"t1": "failed", "t1/a": "accepted", "t1/b": "failed"}
    assert (job.row.status, job.columns["answer"][:5]) == ("partial", "Half.")


def test_resume_goes_on_inside_a_nested_team():
    job = with_crew()
    job.attempt("t1/a")
    job.take(Cancelled())

    assert sent(resume(job)) == ["attempt:t1/b:1"]


# Cancel, deadline and resume


@pytest.mark.parametrize(
    ("outcome", "ending"),
    [(Cancelled(), ("cancelled", None)), (Overdue(), ("partial", "deadline"))],
)
def test_job_that_is_stopped_answers_with_what_was_accepted(outcome, ending):
    job = started(T1, T2, row={"deadline_at": 99})
    job.attempt("t1", output="One.")
    job.take(outcome)

    assert (job.ending, job.row.deadline_at) == (ending, None)
    assert job.columns["answer"].startswith("One.\n\nMissing from this answer:\n- t2")


def test_resume_queues_a_new_round_with_new_caps_and_a_new_deadline():
    budget = {"max_cost_usd": 1, "max_total_tokens": 5}
    job = started(T1, T2, row={"budget": budget, "deadline_seconds": 60})
    job.attempt("t1")
    job.take(Cancelled())

    job.take(Resumed({"max_cost_usd": 3}))

    assert (job.row.status, job.row.round, job.row.deadline_at) == ("queued", 1, 160)
    assert job.row.budget == budget | {"max_cost_usd": 3}
    assert (job.columns["answer"], job.columns["lane"]) == (None, job.row.lane.key)


def test_resume_takes_up_each_subtask_where_it_stood():
    job = started(*map(subtask, ["done", "paid", "unjudged", "rejected"]))
    job.attempt("done")
    job.report("attempt:paid:1", Park(), reply="Paid.")
    job.hand_in("attempt:unjudged:1")
    job.attempt("rejected", REJECT)
    job.take(Cancelled())

    changes = resume(job)

    assert sorted(sent(changes)) == ["attempt:paid:1", "attempt:rejected:2", "validate:unjudged:1"]
    assert (job.step("attempt:paid:1").journal, job.step("attempt:paid:1").naps) == (
        {"reply": "Paid."},
        0,
    )
    assert job.row.carried == {"writer": [5, 50]}


def test_resume_that_gains_nothing_buys_no_second_synthesis():
    job = started(T1, T2)
    job.attempt("t1")
    job.attempt("t2", REJECT)
    job.report("synthesize", Merged("Some."))
    resume(job)

    assert job.attempt("t2", REJECT).ended
    assert job.columns["answer"].startswith("Some.")


def test_resume_without_an_agent_that_the_plan_needs_fails_and_names_it():
    job = started(subtask("t1", "crew"), nested=True)
    job.take(Cancelled())
    job.team = team()

    assert sent(resume(job)) == []
    assert job.ending == ("failed", "invalid_plan")
    assert "crew" in job.columns["reason_message"]
