import pytest

from shiftboss.engine.graph import Ending, Node, Subtask, conclude, next_moves
from shiftboss.states import JobStatus, Reason, ReasonCode, SubtaskStatus

DIAMOND = {"a": "", "b": "a", "c": "a", "d": "bc"}
SKEW = {"a": "", "b": "", "c": "b", "d": "c"}
BACKWARDS = {"d": "c", "c": "b", "b": "a", "a": ""}


def moves(needs, **statuses):
    graph = [
        Node(id, "writer", list(after), SubtaskStatus(statuses.get(id, "pending")))
        for id, after in needs.items()
    ]
    found = next_moves(graph)
    start, skip = ("".join(node.id for node in nodes) for nodes in (found.start, found.skip))
    return start, skip, found.settled


@pytest.mark.parametrize(
    ("needs", "statuses", "start"),
    [
        (DIAMOND, {}, "a"),
        (DIAMOND, {"a": "running"}, ""),
        (DIAMOND, {"a": "validating"}, ""),
        (DIAMOND, {"a": "accepted"}, "bc"),
        (DIAMOND, {"a": "accepted", "b": "accepted", "c": "validating"}, ""),
        (DIAMOND, {"a": "accepted", "b": "accepted", "c": "accepted"}, "d"),
        (SKEW, {}, "ab"),
        (SKEW, {"a": "running", "b": "accepted"}, "c"),
        (SKEW, {"a": "failed", "b": "accepted"}, "c"),
    ],
)
def test_subtask_starts_as_soon_as_its_own_dependencies_are_accepted(needs, statuses, start):
    assert moves(needs, **statuses) == (start, "", False)


@pytest.mark.parametrize(
    ("needs", "statuses", "skip", "settled"),
    [
        (DIAMOND, {"a": "failed"}, "bcd", True),
        (BACKWARDS, {"a": "failed"}, "dcb", True),
        (DIAMOND, {"a": "accepted", "b": "failed", "c": "running"}, "d", False),
        (SKEW, {"a": "running", "b": "failed", "c": "skipped"}, "d", False),
        (SKEW, {"a": "accepted", "b": "failed", "c": "skipped", "d": "skipped"}, "", True),
        (DIAMOND, dict.fromkeys("abcd", "accepted"), "", True),
    ],
)
def test_all_that_rests_on_a_failure_is_skipped_and_the_rest_is_waited_for(
    needs, statuses, skip, settled
):
    assert moves(needs, **statuses) == ("", skip, settled)


def test_failure_reaches_the_end_of_the_longest_chain_that_is_allowed():
    chain = [Node(str(n), "writer", [str(n - 1)]) for n in range(1, 1000)]

    found = next_moves([Node("0", "writer", [], SubtaskStatus.FAILED), *chain])

    assert (found.skip, found.settled) == (chain, True)


# The answer

REJECTED = Reason(ReasonCode.MAX_RETRIES, "It was rejected.")
NO_MONEY = Reason(ReasonCode.BUDGET_EXCEEDED, "The money ran out.")
LATE = Reason(ReasonCode.DEADLINE, "Time ran out.")


def part(id, status="accepted", reason=None):
    texts = {"instruction": f"Do\n{id}.", "output": f"<{id}>"}
    return Subtask(id, "writer", [], SubtaskStatus(status), reason=reason, judged=True, **texts)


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
