import pytest

from shiftboss.engine.graph import Ending, Subtask, conclude
from shiftboss.states import JobStatus, Reason, ReasonCode, SubtaskStatus

REJECTED = Reason(ReasonCode.MAX_RETRIES, "It was rejected.")
NO_MONEY = Reason(ReasonCode.BUDGET_EXCEEDED, "The money ran out.")
LATE = Reason(ReasonCode.DEADLINE, "Time ran out.")


def part(id, status="accepted", reason=None):
    return Subtask(
        id, "writer", f"Do\n{id}.", [], SubtaskStatus(status), 1, 9, f"<{id}>", "", reason
    )


@pytest.mark.parametrize(
    ("subtasks", "merged", "answer"),
    [
        ([part("a")], None, "<a>"),
        ([part("a"), part("b")], "Both.", "Both."),
        ([part("a"), part("b")], None, "## a: Do a.\n\n<a>\n\n## b: Do b.\n\n<b>"),
    ],
)
def test_job_with_everything_accepted_succeeds(subtasks, merged, answer):
    assert conclude(subtasks, merged=merged) == Ending(JobStatus.SUCCEEDED, None, answer)


def test_partial_answer_says_what_is_missing_and_why_and_holds_no_unaccepted_output():
    subtasks = [
        part("a"),
        part("b", "failed", REJECTED),
        part("c", "skipped"),
        part("d", "running"),
    ]

    ending = conclude(subtasks)

    assert ending.status == JobStatus.PARTIAL
    assert ending.answer.splitlines() == [
        "<a>",
        "",
        "Missing from this answer:",
        "- b (Do b.): It was rejected.",
        "- c (Do c.): It depends on a subtask that failed.",
        "- d (Do d.): The job ended before it was done.",
    ]


@pytest.mark.parametrize(
    "subtasks", [[], [part("a", "validating")], [part("a", "failed", REJECTED)]]
)
def test_job_with_nothing_accepted_fails_with_no_answer(subtasks):
    assert conclude(subtasks, reason=LATE) == Ending(JobStatus.FAILED, LATE, None)


def test_job_that_ends_early_is_partial_even_with_everything_accepted():
    assert conclude([part("a")], reason=LATE) == Ending(JobStatus.PARTIAL, LATE, "<a>")


@pytest.mark.parametrize(
    ("reasons", "blamed"), [([REJECTED, LATE], 0), ([REJECTED, NO_MONEY, NO_MONEY], 1)]
)
def test_reason_is_the_first_lack_of_money_or_else_the_first_failure(reasons, blamed):
    subtasks = [part(f"t{n}", "failed", reason) for n, reason in enumerate(reasons)]

    cause = reasons[blamed]
    assert conclude(subtasks).reason == Reason(cause.code, f"Subtask t{blamed}: {cause.message}")
