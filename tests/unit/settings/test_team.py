"""Teams within teams, as the settings allow them."""

from itertools import pairwise

import pytest

from shiftboss.errors import ConfigError
from shiftboss.settings.loader import load_settings
from shiftboss.settings.team import MAX_TEAM_DEPTH

WRITER = "{name: writer, model: small}"


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Takes the agents of the main file, and those of each further team."""
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)

    def load(main, **teams):
        for name, agents in teams.items():
            (tmp_path / name).write_text(f"supervisor: {{model: wise}}\nagents: [{agents}]\n")
        named = ", ".join(f"{name}: {name}" for name in teams)
        text = f"supervisor: {{model: big}}\nagents: [{main}]\nteams: {{{named}}}\n"
        (tmp_path / "main.yaml").write_text(text)
        return load_settings(tmp_path / "main.yaml")

    return load


def to(team, more=""):
    return f"{{name: to_{team}, team: {team}, {more}}}"


def chain(levels):
    names = ["main", *(f"level{n}" for n in range(2, levels + 1))]
    return {outer: to(inner) for outer, inner in pairwise(names)} | {names[-1]: WRITER}


def test_only_specialists_have_queues_and_a_team_may_serve_two_others(load):
    settings = load(f"{to('a')}, {to('b')}", a=to("c"), b=to("c"), c=WRITER)
    assert settings.agent_names == ["c.writer"]
    assert settings.team.models == {"big", "wise", "small"}


def test_change_in_a_nested_team_is_a_new_version_of_the_outer_one(load):
    versions = {load(to("a"), a=each).team.version for each in (WRITER, "{name: x, model: y}")}
    assert len(versions) == 2


@pytest.mark.parametrize(
    ("files", "shown"),
    [
        ({"main": to("a"), "a": to("a")}, "a -> a"),
        ({"main": to("a"), "a": to("b"), "b": to("a")}, "a -> b -> a"),
        ({"main": WRITER, "a": to("b"), "b": to("a")}, "a -> b -> a"),
        ({"main": to("a"), "a": to("default")}, "default -> a -> default"),
    ],
)
def test_cycle_of_teams_is_refused_at_start(load, files, shown):
    with pytest.raises(ConfigError, match=rf"the teams form a cycle: {shown}\."):
        load(**files)


def test_depth_is_bounded(load):
    assert load(**chain(MAX_TEAM_DEPTH)).agent_names == [f"level{MAX_TEAM_DEPTH}.writer"]
    with pytest.raises(ConfigError, match=f"more than {MAX_TEAM_DEPTH} deep: default -> level2"):
        load(**chain(MAX_TEAM_DEPTH + 1))


@pytest.mark.parametrize(
    ("agent", "says"),
    [
        (to("legl"), r"team: is not under teams\..*legal"),
        (to("legal", "model: small"), "model: does nothing for a team"),
        (to("legal", "candidates: 2"), "candidates: does nothing for a team"),
        ("{name: idle}", "model: is missing"),
    ],
)
def test_agent_that_stands_for_a_team_is_checked(load, agent, says):
    with pytest.raises(ConfigError, match=says):
        load(agent, legal=WRITER)


def test_broken_file_of_a_nested_team_is_the_only_fault_named(load):
    with pytest.raises(ConfigError) as caught:
        load(to("legal"), legal="{name: writer}")
    [fault] = str(caught.value).splitlines()
    assert "legal, line 2" in fault
