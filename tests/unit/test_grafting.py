import pytest

from shiftboss.api_types import PlannedSubtask
from shiftboss.engine.graph import Level, Subtask
from shiftboss.engine.plans import InvalidPlan, check_plan, merge_plan
from shiftboss.settings.team import Agent, JobBudget, Supervisor, Team
from shiftboss.states import SubtaskStatus

TEAM = Team(
    supervisor=Supervisor(model="m"), agents=[Agent(name="a", model="m")], budget=JobBudget()
)


def had(id, instruction, status="accepted", replaced=False):
    return Subtask(id, "a", instruction, [], SubtaskStatus(status), 1, 9, "", "", None, replaced)


def new(id, instruction, *after):
    return PlannedSubtask(id=id, agent="a", instruction=instruction, depends_on=after)


def grafted(*plan, earlier, parent=None):
    joined = merge_plan(plan, Level(TEAM, parent=parent), earlier)
    return {each.id: list(each.depends_on) for each in joined}


EARLIER = [had("t1", "Count them."), had("t2", "Weigh them.", "failed")]


def test_first_plan_is_kept_as_it_is_even_with_two_subtasks_alike():
    plan = [new("a", "Guess."), new("b", "Guess."), new("c", "Compare.", "a", "b")]

    assert merge_plan(plan, Level(TEAM), []) == plan


@pytest.mark.parametrize(
    ("plan", "joined"),
    [
        ([new("t1", "Count them."), new("t2", "Weigh them.", "t1")], {"t2.2": ["t1"]}),
        ([new("x", " count  THEM"), new("y", "Guess.", "x", "t1")], {"y": ["t1"]}),
        ([new("t1", "Guess."), new("t3", "Check.", "t1")], {"t1.2": [], "t3": ["t1.2"]}),
        ([new("t1", "Guess.", "t1")], {"t1.2": ["t1"]}),
        ([new("t2", "Guess."), new("t2.2", "Check.", "t2")], {"t2.2": [], "t2.2.2": ["t2.2"]}),
        ([new("t1", "Count them.")], {}),
    ],
    ids=["old plan", "reworded", "id reused", "own id needed", "new id taken", "nothing new"],
)
def test_new_plan_gets_new_ids_and_builds_on_what_was_accepted(plan, joined):
    assert grafted(*check_plan(plan, TEAM, ["t1"]), earlier=EARLIER) == joined


def test_unfinished_subtask_is_not_mistaken_for_an_accepted_one_with_the_same_words():
    earlier = [*EARLIER, had("t3", "Sum it up."), had("t4", "Sum it up.", "skipped")]
    again = [new("t2", "Guess."), new("t3", "Sum it up.", "t1"), new("t4", "Sum it up.", "t2")]

    assert grafted(*again, earlier=earlier) == {"t2.2": [], "t4.2": ["t2.2"]}


def test_work_that_was_accepted_at_its_second_go_is_not_redone():
    earlier = [had("t1", "Weigh them.", "failed", replaced=True), had("t1.2", "Weigh them.")]

    assert grafted(new("t1", "Weigh them."), earlier=earlier) == {}


def test_nested_teams_ids_stay_beneath_its_subtask():
    earlier = [had("p/t1", "Count them."), had("p/t2", "Weigh them.", "failed")]

    assert grafted(new("t2", "Guess.", "t1"), earlier=earlier, parent="p") == {"p/t2.2": ["p/t1"]}


def test_new_plan_cannot_build_on_a_failed_subtask():
    with pytest.raises(InvalidPlan, match="depends on 't2'"):
        check_plan([new("t3", "Guess.", "t1", "t2")], TEAM, ["t1"])
