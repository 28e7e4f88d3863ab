import json
from dataclasses import replace

import pytest

from shiftboss.engine.graph import Level, Subtask
from shiftboss.engine.plans import BadTurn, read_turn
from shiftboss.settings.team import Agent, JobBudget, Supervisor, Team
from shiftboss.states import SubtaskStatus

AGENTS = [Agent(name=name, model="m") for name in "ab"]
LEVEL = Level(
    Team(supervisor=Supervisor(model="m", max_subtasks=3), agents=AGENTS, budget=JobBudget())
)


def turn(id, status="accepted"):
    return Subtask(id, "a", f"Do {id}.", [], SubtaskStatus(status), 1, 9, "", "", None)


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
def test_unsound_turn_is_refused_in_words_that_say_why(reply, words):
    error = refusal(reply)

    assert words in error.fault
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
