"""Further teams, each in a file of its own."""

import pytest

from shiftboss.errors import ConfigError
from shiftboss.settings.loader import load_settings
from shiftboss.settings.schema import Settings

MAIN = "supervisor: {model: big}\nagents: [{name: writer, model: small}]\n"
LEGAL = "supervisor: {model: wise, temperature: 1}\nagents: [{name: writer, model: exact}]\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)

    def load(main="", legal="", name="legal"):
        (tmp_path / "legal.yaml").write_text(LEGAL + legal, encoding="utf-16")
        (tmp_path / "main.yaml").write_text(MAIN + f"teams: {{{name}: legal.yaml}}\n" + main)
        return load_settings(tmp_path / "main.yaml")

    return load


def test_agents_of_a_further_team_go_by_their_full_names(load):
    settings = load("budget: {day: {per_agent_usd: {legal.writer: 1}}}")
    assert list(settings.all_teams) == ["default", "legal"]
    assert settings.agent_names == ["writer", "legal.writer"]
    assert settings.all_teams["legal"].full_name("supervisor") == "supervisor"
    assert settings.models_in_use == {"big", "small", "wise", "exact"}
    assert [team.agents[0].temperature for team in settings.all_teams.values()] == [None, 1]


def test_team_keeps_the_per_job_caps_of_the_main_file_that_it_does_not_change(load):
    settings = load("budget: {max_cost_usd: 0.1}", "budget: {max_total_tokens: 9}")
    budget = settings.all_teams["legal"].budget
    assert (budget.max_cost_usd, budget.max_total_tokens) == (0.1, 9)
    assert settings.team.budget.max_total_tokens == 500_000


def test_child_process_gets_every_team_without_its_file(load, tmp_path):
    settings = load("budget: {max_cost_usd: 0.1}", "budget: {max_total_tokens: 9}")
    (tmp_path / "legal.yaml").unlink()
    assert Settings.model_validate_json(settings.to_json()).all_teams == settings.all_teams


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("models: {}", "models: is shared by all teams. Move it to the main settings file."),
        ("teams: {legal: legal.yaml}", "teams: is shared by all teams"),
        ("budget: {day: {max_cost_usd: 1}}", "budget.day: is shared by all teams"),
        ("budget: {max_cost_usd: -1}", "budget.max_cost_usd: is too low"),
        ("\tbudget: {}", "YAML does not allow a tab"),
    ],
)
def test_fault_in_a_team_names_its_own_file_beside_those_of_the_main_one(
    load, tmp_path, line, says
):
    with pytest.raises(ConfigError) as caught:
        load("budget: {max_cost_usd: x, day: {per_agent_usd: {legal.writer: 1}}}", line)
    main, team = str(caught.value).splitlines()
    assert main.startswith(f"{tmp_path / 'main.yaml'}, line 4: budget.max_cost_usd")
    assert team.startswith(f"{tmp_path / 'legal.yaml'}, line 3: {says}")


def test_team_needs_a_name_that_can_be_part_of_a_queue(load):
    with pytest.raises(ConfigError, match=r"teams\.a\.b: is not a usable name"):
        load(name="a.b")
