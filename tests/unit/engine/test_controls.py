import pytest

from shiftboss.engine.controls import (
    FIRST_COOLDOWN_SECONDS,
    LONGEST_COOLDOWN_SECONDS,
    Controls,
    Overrun,
)
from shiftboss.util.names import EVERYTHING, describe, target

NOW = 1000
WRITER, BIG = target(agent="writer"), target(model="big")


def with_big_down(*, locked_out=False):
    controls = Controls()
    assert controls.trip("big", "It is down.", now=NOW, locked_out=locked_out)
    return controls


@pytest.mark.parametrize(
    ("name", "words", "command"),
    [
        (target(), "the fleet", "`shiftboss unpause`"),
        (WRITER, "agent writer", "`shiftboss unpause --agent writer`"),
        (target(model="llama3:8b"), "model llama3:8b", "`shiftboss unpause --model llama3:8b`"),
    ],
)
def test_a_pause_names_its_target_and_the_command_that_lifts_it(name, words, command):
    holdup = Controls(paused={name}).pause_of(name)

    assert describe(name) == words
    assert holdup.blocked_on == "pause"
    assert words in holdup.message
    assert command in holdup.message


def test_a_pause_covers_only_its_own_target():
    controls = Controls(paused={target(agent="fleet"), target(model="writer")})

    assert controls.pause_of() is None
    assert controls.pause_of(WRITER, BIG) is None


def test_a_pause_of_the_fleet_covers_everything_and_is_named_first():
    controls = Controls(paused={EVERYTHING, WRITER})

    assert controls.pause_of(WRITER) == controls.pause_of(BIG) == controls.pause_on(EVERYTHING)


def test_easing_wakes_the_steps_that_were_parked_under_the_present_revision():
    controls = Controls(revision=7)

    assert controls.wake_blocked_steps()
    assert controls.eased_at == 8


def test_a_retry_after_only_ever_lengthens_the_wait():
    controls = Controls()

    assert controls.slow_down("big", "Busy.", until=NOW + 5)
    assert not controls.slow_down("big", "Busy.", until=NOW + 2)
    assert controls.breakers["big"].until == NOW + 5
    assert controls.slow_down("big", "Busy.", until=NOW + 9)
    assert controls.breakers["big"].until == NOW + 9


def test_a_model_that_is_only_busy_is_not_down_and_needs_no_probe():
    controls = Controls()
    controls.slow_down("big", "Busy.", until=NOW)

    assert not controls.breakers["big"].down
    assert not controls.take_probe("big", now=NOW + 1)
    assert not controls.take_probe("small", now=NOW + 1)


def test_a_retry_after_puts_off_the_probe_of_a_model_that_is_down():
    controls = with_big_down()

    controls.slow_down("big", "Busy.", until=NOW + 20)

    assert not controls.take_probe("big", now=NOW + 19)
    assert controls.take_probe("big", now=NOW + 20)


def test_going_down_does_not_cut_a_retry_after_short():
    controls = Controls()
    controls.slow_down("big", "Busy.", until=NOW + 20)

    controls.trip("big", "It is down.", now=NOW, locked_out=False)

    breaker = controls.breakers["big"]
    assert (breaker.down, breaker.until, breaker.message) == (True, NOW + 20, "It is down.")


@pytest.mark.parametrize(
    ("was_locked_out", "locked_out", "news"),
    [(False, False, False), (False, True, True), (True, False, False), (True, True, False)],
)
def test_only_a_lockout_is_news_about_a_model_that_is_down(was_locked_out, locked_out, news):
    controls = with_big_down(locked_out=was_locked_out)

    assert controls.trip("big", "Again.", now=NOW + 5, locked_out=locked_out) == news
    breaker = controls.breakers["big"]
    assert breaker.locked_out == (was_locked_out or locked_out)
    assert breaker.message == ("Again." if news else "It is down.")


def test_one_caller_gets_each_probe_and_not_before_its_time():
    controls, due = with_big_down(), NOW + FIRST_COOLDOWN_SECONDS

    assert not controls.take_probe("big", now=due - 0.01)
    assert [controls.take_probe("big", now=due) for _ in range(3)] == [True, False, False]


def test_the_time_between_probes_doubles_up_to_a_limit():
    controls, waits = with_big_down(), []
    for _ in range(6):
        due = controls.breakers["big"].until
        assert controls.take_probe("big", now=due)
        waits.append(controls.breakers["big"].until - due)

    assert waits == [2, 4, 8, 16, LONGEST_COOLDOWN_SECONDS, LONGEST_COOLDOWN_SECONDS]


def test_recovery_forgets_one_models_outage_and_wakes_parked_steps():
    controls = with_big_down()
    controls.trip("small", "It is down.", now=NOW, locked_out=False)

    assert controls.recover("big")
    assert set(controls.breakers) == {"small"}
    assert controls.eased_at > controls.revision


def test_the_recovery_of_a_model_that_was_well_wakes_nobody():
    controls = Controls()

    assert not controls.recover("big")
    assert controls == Controls()


def test_the_worst_overrun_of_each_kind_is_kept():
    controls = Controls()

    assert controls.allow_for("big", Overrun(output_factor=3, extra_input_tokens=-500))
    assert controls.allow_for("big", Overrun(output_factor=0.2, extra_input_tokens=40))
    assert not controls.allow_for("big", Overrun(output_factor=2, extra_input_tokens=40))
    assert controls.overruns == {"big": Overrun(output_factor=3, extra_input_tokens=40)}


def test_controls_come_back_whole_from_json_and_new_ones_start_empty():
    controls = with_big_down(locked_out=True)
    controls.paused.add(WRITER)
    controls.caps["day:fleet"] = 0
    controls.allow_for("big", Overrun(output_factor=1.5))

    assert Controls.model_validate_json(controls.model_dump_json()) == controls
    assert not any(Controls().model_dump().values())


def test_a_model_whose_overrun_no_budget_could_allow_for_is_paused():
    controls = Controls()
    controls.allow_for("mild", Overrun(output_factor=3))
    controls.allow_for("wild", Overrun(extra_input_tokens=600_000))

    assert controls.paused == {"model:wild"}


def test_a_probe_that_was_not_used_can_be_taken_again_at_once():
    controls = Controls()
    controls.trip("m", "Down.", now=0, locked_out=False)
    assert [controls.take_probe("m", now=5) for _ in range(2)] == [True, False]

    controls.return_probe("m", now=5)

    assert controls.take_probe("m", now=5)
