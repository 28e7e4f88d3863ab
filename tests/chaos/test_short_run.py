"""One short run. Its records are then doctored, to show that the checks can fail."""

from collections import namedtuple
from dataclasses import replace

import pytest

from tests.chaos import checks
from tests.chaos import further_checks as further
from tests.chaos.cases import question_of, read_cases
from tests.chaos.faults import FAULTS
from tests.chaos.run import chaos_run

pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with chaos_run(tmp_path_factory.mktemp("chaos"), seed=1, jobs=72, faults=len(FAULTS)) as run:
        yield run


@pytest.fixture(scope="module")
def cases(run):
    return read_cases(run)


def test_every_promise_is_kept_through_one_fault_of_each_kind(run):
    kept, report = checks.judge(run)

    print(report)
    assert kept, report
    assert set(run.landed) == set(FAULTS)


def write_twice(case):
    return replace(case, lines=case.lines * 2)


def lose_the_effects(case):
    return replace(case, lines=[], events=[])


def run_a_denied_call(case):
    denied = next(each for each in case.said if each.body["decision"] == "deny")
    return replace(case, lines=[*case.lines, denied.approval["details"]["arguments"]["line"]])


def deny_after_all(case):
    return replace(case, said=[replace(each, body={"decision": "deny"}) for each in case.said])


def decide_after_the_work(case):
    return replace(case, said=[replace(each, calls_before=len(case.billed)) for each in case.said])


def with_approvals(case, **changes):
    Row = namedtuple("Row", case.approvals[0]._fields)
    return replace(case, approvals=[Row(*row)._replace(**changes) for row in case.approvals])


def leave_pending(case):
    return with_approvals(case, pending_since=1.0)


def forget_the_decision(case):
    return with_approvals(case, decision=None)


def ask_twice(case):
    return replace(case, approvals=case.approvals * 2)


def trace_twice(case):
    return replace(case, events=case.events * 2)


def accept_nothing(case):
    subtasks = [each | {"status": "failed"} for each in case.job["subtasks"]]
    return replace(case, job=case.job | {"subtasks": subtasks})


def buy_again(role, subtask):
    def doctor(case):
        about = (call for call in case.billed if question_of(call)[:2] == (role, subtask))
        again = replace(next(about), dropped=False)
        return replace(case, billed=[*case.billed, again], stranded_rows=[])

    return doctor


def skip_the_inner_judge(case):
    kept = [call for call in case.billed if (call.role, call.subtask) != ("verdict", "t1a")]
    return replace(case, billed=kept)


def merge_nothing(case):
    emptied = (replace(call, prompt=call.prompt.replace("result t1a", "")) for call in case.billed)
    return replace(case, billed=list(emptied))


SORTS = further.KINDS | {
    "vouched for": lambda case: any(case.vouched),
    "let through": lambda case: any(each.approves for each in case.decided("subtask")),
    "planned": lambda case: any(each.approves for each in case.decided("plan")),
}
DOCTORED = [
    ("tool loop", write_twice, further.no_effect_twice, "2 times"),
    ("tool loop", lose_the_effects, further.missing_effects_are_reported, "never wrote"),
    ("tool approval", lose_the_effects, further.missing_effects_are_reported, "never wrote"),
    ("tool approval", run_a_denied_call, further.nothing_runs_without_leave, "without leave"),
    ("let through", deny_after_all, further.nothing_runs_without_leave, "without leave"),
    ("planned", deny_after_all, further.nothing_runs_without_leave, "without leave"),
    ("let through", decide_after_the_work, further.nothing_runs_without_leave, "without leave"),
    ("plan approval", leave_pending, further.no_decision_is_lost, "pending"),
    ("plan approval", forget_the_decision, further.no_decision_is_lost, "keeps None"),
    ("subtask approval", ask_twice, further.no_decision_is_lost, "asked for"),
    ("escalation", trace_twice, further.no_decision_is_lost, "its trace has"),
    ("vouched for", accept_nothing, further.no_decision_is_lost, "a person accepted"),
    ("vouched for", deny_after_all, checks.nothing_unchecked_passes, "unaccepted"),
    ("tool loop", buy_again("attempt", "t1"), checks.never_paid_twice, "no cause"),
    ("nested", buy_again("plan", "t1"), checks.never_paid_twice, "no cause"),
    ("nested", buy_again("synthesis", "t1"), checks.never_paid_twice, "no cause"),
    ("nested", skip_the_inner_judge, checks.nothing_unchecked_passes, "unaccepted"),
    ("nested", merge_nothing, checks.paid_work_comes_back, "left t1/t1a out"),
    ("nested", accept_nothing, checks.paid_work_comes_back, "lost t1a"),
]


@pytest.mark.parametrize(("sort", "doctor", "check", "words"), DOCTORED)
def test_a_doctored_job_is_found_out(run, cases, sort, doctor, check, words):
    case = next(filter(SORTS[sort], cases))

    assert words in " ".join(check(run, [doctor(case)]))


def test_a_missing_effect_that_is_reported_as_unknown_is_no_breach(run, cases):
    case = next(filter(SORTS["tool loop"], cases))
    events = [event | {"data": event["data"] | {"status": "unknown"}} for event in case.events]

    doctored = replace(case, lines=[], events=events)

    assert not list(further.missing_effects_are_reported(run, [doctored]))


@pytest.mark.parametrize("kind", further.KINDS)
def test_a_run_that_lacks_a_kind_of_job_fails(run, cases, kind):
    others = [case for case in cases if not further.KINDS[kind](case)]

    assert repr(kind) in " ".join(further.every_kind_occurred(run, others))
