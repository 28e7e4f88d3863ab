import json

import pytest

from shiftboss.api_types import PlannedSubtask
from shiftboss.engine.plans import InvalidPlan, check_plan, plan_schema, read_plan
from shiftboss.settings.team import Agent, JobBudget, Supervisor, Team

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
    return raised.value.faults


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
def test_sound_plan_passes_unchanged(plan):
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


def test_schema_offers_only_the_teams_agents_and_requires_every_field():
    entry = plan_schema(TEAM.by_name)["properties"]["subtasks"]["items"]

    assert entry["properties"]["agent"]["enum"] == ["analyst", "writer"]
    assert entry["required"] == ["id", "agent", "instruction", "depends_on"]
    assert entry["additionalProperties"] is False
