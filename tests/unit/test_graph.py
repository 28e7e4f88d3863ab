import pytest

from shiftboss.engine.graph import Node, next_moves
from shiftboss.states import SubtaskStatus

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
