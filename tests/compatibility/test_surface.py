"""A program that was written against any release keeps working.

`surface/` lists the Python names, commands, settings and routes that have been offered.
"""

import pytest

from tests.compatibility.record_surface import PARTS, breaks, recorded, written


@pytest.mark.parametrize("part", PARTS)
def test_public_surface_is_kept_and_grows_only_on_purpose(part):
    old, new = recorded(part), set(PARTS[part]())

    if broken := breaks(old, new):
        pytest.fail(f"These would break released programs. Undo them:\n{written(broken)}")
    if old != new:
        pytest.fail(
            f"These additions and eased demands would have to last for good:\n{written(old ^ new)}"
            "If users need them, record them and commit the result:\n"
            "    .venv/bin/python -m tests.compatibility.record_surface"
        )


OLD = {"exists", "takes string", "needs task", "needs at most 10", "needs at least 2"}


@pytest.mark.parametrize(
    ("removed", "added", "is_a_break"),
    [
        ("takes string", "takes integer", True),
        (None, "needs team", True),
        ("needs at most 10", "needs at most 9", True),
        ("needs at least 2", "needs at least 3", True),
        ("needs task", "takes integer", False),
        ("needs at most 10", "needs at most 11", False),
        ("needs at least 2", "needs at least 1", False),
    ],
)
def test_break_is_told_from_an_addition(removed, added, is_a_break):
    old, new = ({("body", fact) for fact in each} for each in (OLD, OLD - {removed} | {added}))

    assert bool(breaks(old, new)) == is_a_break


def test_new_route_may_make_demands():
    assert not breaks(set(), {("POST /new", "exists"), ("POST /new", "needs a body")})
