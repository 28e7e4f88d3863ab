import json
from dataclasses import replace

import pytest

from shiftboss.api_types import PlannedSubtask
from shiftboss.engine.graph import Level, Subtask
from shiftboss.engine.plans import (
    SHORTLISTED,
    BadTurn,
    InvalidPlan,
    check_plan,
    merge_plan,
    plan_schema,
    read_plan,
    read_turn,
    shortlist,
)
from shiftboss.settings.team import Agent, JobBudget, Supervisor, Team
from shiftboss.states import SubtaskStatus

TEAM = Team(
    supervisor=Supervisor(model="m", max_subtasks=4),
    agents=(Agent(name="analyst", model="m"), Agent(name="writer", model="m")),
    budget=JobBudget(),
)
WRITTEN = json.dumps({"subtasks": [{"id": "a", "agent": "writer", "instruction": "Write."}]})


def step(id, *after, agent="writer", instruction="Write."):
    return PlannedSubtask(id=id, agent=agent, instruction=instruction, depends_on=after)


def faults_of(plan):
    with pytest.raises(InvalidPlan) as raised:
        check_plan(plan, TEAM)
    return raised.value.errors


@pytest.mark.parametrize(
    "plan",
    [
        [step("a")],
        [step("b", "a"), step("a")],
        [step("a"), step("b", "a"), step("c", "a"), step("d", "b", "c")],
        [step("1"), step("Größe 2.b-c", "1", "1")],
    ],
    ids=["single", "out of order", "diamond at the size limit", "unusual ids"],
)
def test_valid_plan_passes_unchanged(plan):
    assert check_plan(plan, TEAM) == plan


@pytest.mark.parametrize(
    ("plan", "words"),
    [
        ([], "no subtasks"),
        ([step(id) for id in "abcde"], "5 subtasks. Use at most 4"),
        ([step("a"), step("a")], "'a' is used 2 times"),
        ([step("a", agent="cook")], "unknown agent 'cook'. Choose from: analyst, writer"),
        ([step("a", agent="supervisor")], "unknown agent 'supervisor'"),
        ([step("a", instruction=" \n")], "'a' has no instruction"),
        ([step("a", "z")], "'a' depends on 'z', which the plan does not have"),
        ([step("a", "a")], "cycle: 'a' -> 'a'"),
        ([step("a", "c"), step("b", "a"), step("c", "b"), step("d")], "'a' -> 'b' -> 'c' -> 'a'"),
        *(([step(id)], "needs a short id") for id in ["", "a:1", 'a"', "a\n", "a" * 65]),
    ],
)
def test_each_fault_of_a_plan_is_named(plan, words):
    [fault] = faults_of(plan)
    assert words in fault


def test_all_faults_of_a_plan_are_reported_together():
    assert len(faults_of([step("a", "z", agent="cook"), step("b", "b"), step("b", "b")])) == 4


def test_fault_does_not_repeat_a_huge_name():
    [fault] = faults_of([step("a", agent="x" * 10_000)])
    assert len(fault) < 200


@pytest.mark.parametrize(
    "reply", [WRITTEN, f"```json\n{WRITTEN}\n```", f"By [1] and {{x}}: {WRITTEN} Done."]
)
def test_plan_is_read_from_whatever_surrounds_it(reply):
    assert read_plan(reply, cut_off=False) == [step("a")]


def test_slips_and_the_spelling_of_keys_lose_nothing_of_a_plan():
    reply = "{Subtasks: [{ID: 'b', Agent: 'writer', Instruction: 'Go.', dependsOn: ['a',]},]}"

    assert read_plan(reply, cut_off=False) == [step("b", "a", instruction="Go.")]


def test_numeric_ids_extra_fields_and_unstorable_characters_are_forgiven():
    entry = {"id": 2, "agent": "writer", "instruction": "A\x00", "depends_on": [1], "why": "So."}

    plan = read_plan(json.dumps({"subtasks": [entry]}), cut_off=False)

    assert plan == [step("2", "1", instruction="A\ufffd")]


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ("", "not a JSON object"),
        (f'{WRITTEN} Or else: {{"subtasks": []}}', "Write exactly one"),
        (WRITTEN[:-2], "not a JSON object"),
        ('{"subtasks": "none"}', "subtasks: "),
        ('{"subtasks": [{"id": "a", "agent": "writer"}]}', "subtasks.0.instruction: "),
    ],
)
def test_unreadable_plan_says_what_is_wrong_with_it(reply, words):
    with pytest.raises(InvalidPlan, match=words):
        read_plan(reply, cut_off=False)


def test_plan_that_was_cut_off_is_refused_even_if_it_parses():
    with pytest.raises(InvalidPlan, match="cut off"):
        read_plan(WRITTEN, cut_off=True)


def test_written_plan_past_a_limit_goes_back_with_the_remedy():
    entry = {"id": "a", "agent": "writer", "instruction": "Go.", "dependsOn": [1] * 20_001}
    with pytest.raises(InvalidPlan, match=r"20,001 dependencies.*depend only on"):
        read_plan(json.dumps({"subtasks": [entry]}), cut_off=False)


def test_schema_offers_only_the_teams_agents_and_requires_every_field():
    entry = plan_schema(TEAM.by_name)["properties"]["subtasks"]["items"]

    assert entry["properties"]["agent"]["enum"] == ["analyst", "writer"]
    assert entry["required"] == ["id", "agent", "instruction", "depends_on"]
    assert entry["additionalProperties"] is False


# Merging a new plan into the graph

SOLO = Team(
    supervisor=Supervisor(model="m"), agents=[Agent(name="a", model="m")], budget=JobBudget()
)


def had(id, instruction, status="accepted", replaced=False):
    return Subtask(id, "a", [], SubtaskStatus(status), instruction=instruction, replaced=replaced)


def new(id, instruction, *after):
    return PlannedSubtask(id=id, agent="a", instruction=instruction, depends_on=after)


def merged(*plan, earlier, parent=None):
    joined = merge_plan(plan, Level(SOLO, parent=parent), earlier)
    return {each.id: list(each.depends_on) for each in joined}


EARLIER = [had("t1", "Count them."), had("t2", "Weigh them.", "failed")]


def test_first_plan_is_kept_as_it_is_even_with_two_subtasks_alike():
    plan = [new("a", "Guess."), new("b", "Guess."), new("c", "Compare.", "a", "b")]

    assert merge_plan(plan, Level(SOLO), []) == plan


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
    assert merged(*check_plan(plan, SOLO, ["t1"]), earlier=EARLIER) == joined


def test_unfinished_subtask_is_not_mistaken_for_an_accepted_one_with_the_same_words():
    earlier = [*EARLIER, had("t3", "Sum it up."), had("t4", "Sum it up.", "skipped")]
    again = [new("t2", "Guess."), new("t3", "Sum it up.", "t1"), new("t4", "Sum it up.", "t2")]

    assert merged(*again, earlier=earlier) == {"t2.2": [], "t4.2": ["t2.2"]}


def test_work_that_was_accepted_at_its_second_go_is_not_redone():
    earlier = [had("t1", "Weigh them.", "failed", replaced=True), had("t1.2", "Weigh them.")]

    assert merged(new("t1", "Weigh them."), earlier=earlier) == {}


def test_nested_teams_ids_stay_beneath_its_subtask():
    earlier = [had("p/t1", "Count them."), had("p/t2", "Weigh them.", "failed")]

    assert merged(new("t2", "Guess.", "t1"), earlier=earlier, parent="p") == {"p/t2.2": ["p/t1"]}


def test_new_plan_cannot_build_on_a_failed_subtask():
    with pytest.raises(InvalidPlan, match="depends on 't2'"):
        check_plan([new("t3", "Guess.", "t1", "t2")], SOLO, ["t1"])


# Turns of a stepwise supervisor

AGENTS = [Agent(name=name, model="m") for name in "ab"]
LEVEL = Level(
    Team(supervisor=Supervisor(model="m", max_subtasks=3), agents=AGENTS, budget=JobBudget())
)


def turn(id, status="accepted"):
    return Subtask(id, "a", [], SubtaskStatus(status), instruction=f"Do {id}.")


def choice(next, instruction="Go on."):
    return json.dumps({"next": next, "instruction": instruction})


def refusal(reply, *turns):
    with pytest.raises(BadTurn) as caught:
        read_turn(reply, LEVEL, turns)
    return caught.value


@pytest.mark.parametrize("form", ["{}", "```json\n{}\n```", "I choose: {} Good luck."])
def test_turn_builds_on_the_accepted_turns_before_it(form):
    read = read_turn(form.format(choice("b")), LEVEL, [turn("t1"), turn("t2", "failed")])

    assert (read.id, read.agent, read.instruction, read.depends_on) == (
        ("t3", "b", "Go on.", ("t1",))
    )


def test_slips_and_capitals_are_forgiven():
    assert read_turn("{Next: 'B', Instruction: 'Go.',}", LEVEL, []).agent == "b"
    assert read_turn("{'next': 'Finish'}", LEVEL, [turn("t1")]) is None


def test_turn_takes_no_id_that_a_plan_used_before_the_mode_was_changed():
    assert read_turn(choice("b"), LEVEL, [turn("t2")]).id == "t3"


def test_finish_needs_no_instruction_and_may_follow_the_last_turn():
    assert read_turn('{"next": "FINISH"}', LEVEL, [turn("t1"), turn("t2"), turn("t3")]) is None


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ("Let a do it.", "not a whole JSON object"),
        (choice("a") + choice("b"), "Write exactly one"),
        (choice("astrologer"), "'astrologer' cannot be next"),
        (choice(["a"]), "cannot be next"),
        (choice("a", " "), "no instruction"),
        (choice("a", None), "no instruction"),
        (choice("FINISH"), "before any turn"),
    ],
)
def test_invalid_turn_is_refused_in_words_that_say_why(reply, words):
    error = refusal(reply)

    assert words in error.feedback
    assert (error.reason.code, error.final) == ("invalid_plan", False)


@pytest.mark.parametrize(
    "earlier", [turn("t1"), turn("t1", "failed"), replace(turn("t1"), agent="b", planned_for="a")]
)
def test_same_agent_and_instruction_is_a_repeat_whatever_its_case_and_spacing(earlier):
    assert refusal(choice("a", " do  T1"), earlier).reason.code == "stuck"


def test_another_agent_may_have_the_same_instruction():
    assert read_turn(choice("b", "Do t1."), LEVEL, [turn("t1")]).agent == "b"


def test_turn_past_the_limit_is_not_asked_for_again():
    error = refusal(choice("b"), turn("t1"), turn("t2"), turn("t3", "failed"))

    assert (error.reason.code, error.final) == ("turn_limit", True)


# The agents that a planner is shown


def team(size, **last):
    usual = "Answers the questions that customers have about the shop."
    others = [Agent(name=f"clerk{n}", model="m", description=usual) for n in range(size - 1)]
    return [*others, Agent(**{"name": "last", "model": "m"} | last)]


def test_team_of_fewer_than_fifty_is_shown_whole():
    assert shortlist(team(49), "Anything.") == team(49)


@pytest.mark.parametrize(
    ("last", "task"),
    [
        ({"description": "Translates contracts."}, "Customers have questions about the contract."),
        ({"description": "Translates contracts."}, "I need a TRANSLATION."),
        ({"capabilities": ["sql"]}, "Write the SQL for the shop."),
        ({"name": "tax_adviser"}, "How much tax does the shop owe?"),
        ({"description": "契約書を翻訳します"}, "この契約を読んで"),
    ],
)
def test_one_rare_word_in_common_outweighs_many_usual_ones(last, task):
    agents = team(50, **last)

    shown = shortlist(agents, task)

    assert (shown[0], len(shown)) == (agents[-1], SHORTLISTED)


def test_with_no_word_in_common_the_first_in_the_file_are_shown():
    assert shortlist(team(60), "???") == team(60)[:SHORTLISTED]
