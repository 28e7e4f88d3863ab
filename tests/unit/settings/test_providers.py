from pathlib import Path
from typing import get_args

import pytest

from shiftboss.errors import ConfigError
from shiftboss.llm.prices import price_of
from shiftboss.settings.loader import load_built_in, load_settings, starter_file
from shiftboss.settings.providers import KindName
from shiftboss.testing.fleet import load_without_secrets
from tests.support.fleet import KEYS

TEAM = "supervisor: {model: big}\nagents: [{name: writer, model: small}]\n"


@pytest.fixture(autouse=True)
def clean_surroundings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in KEYS:
        monkeypatch.delenv(name, raising=False)


def load(text, loader=load_settings):
    Path("team.yaml").write_text(text)
    return loader(Path("team.yaml"))


def provider(written, name="p"):
    return load(f"{TEAM}providers:\n  {name}: {{{written}}}\n").providers[name]


@pytest.mark.parametrize(
    ("written", "address", "key"),
    [
        ("kind: anthropic", "https://api.anthropic.com/v1", "from-the-variable"),
        (
            "base_url: 'https://api.anthropic.com'",
            "https://api.anthropic.com/v1",
            "from-the-variable",
        ),
        ("kind: anthropic, api_key: mine", "https://api.anthropic.com/v1", "mine"),
        ("kind: anthropic, base_url: 'https://gateway.invalid'", "https://gateway.invalid/v1", ""),
    ],
)
def test_address_and_key_come_with_the_kind_and_the_key_goes_nowhere_else(
    monkeypatch, written, address, key
):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "from-the-variable")
    found = provider(written)
    assert (found.kind_name, found.address, found.api_key) == ("anthropic", address, key)


def test_provider_that_is_named_after_a_kind_does_not_send_its_key_to_openai():
    assert provider("api_key: mine", name="groq").address == "https://api.groq.com/openai/v1"


def test_openai_base_url_leads_to_a_compatible_server_unless_the_kind_is_named(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://localhost:2/v1")
    assert load(TEAM).providers["openai"].kind_name == "compatible"
    named = provider("kind: openai")
    assert (named.kind_name, named.address) == ("openai", "http://localhost:2/v1")


def test_key_goes_to_any_path_on_the_server_that_the_variable_names(monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "https://mine.openai.azure.com/")
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "a-key")
    assert provider("base_url: 'https://mine.openai.azure.com/openai/v1'").api_key == "a-key"
    assert provider("base_url: 'https://other.openai.azure.com/openai/v1'").api_key == ""


def test_extra_body_keeps_numbers_and_switches():
    found = provider("kind: groq, extra_body: {seed: 7, a: {on: true, name: '7'}}")
    assert found.extra_body == {"seed": 7, "a": {"on": True, "name": "7"}}


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("kind: antropic", "anthropic"),
        ("kind: azure", "AZURE_OPENAI_ENDPOINT"),
        ("kind: compatible", "base_url: is missing"),
        ("extra_body: {model: other}", "would change the model"),
        ("extra_body: {max_output_tokens: 9}", "would change the output limit"),
        ("extra_body: {service_tier: priority}", "would change the service tier"),
        ("extra_body: {n: 2}", "would change the number of choices"),
        ("extra_body: {provider: {max_price: {prompt: 9}}}", "would change the price ceiling"),
        ("extra_body: {provider: cheap}", "would change the price ceiling"),
        ("extra_body: {plugins: [{id: web}]}", "fees of their own"),
        ("extra_body: {stream: true}", "the form of the reply"),
        ("extra_body: [a]", "must be a section"),
        ("headers: {X-Title: Café}", "plain ASCII"),
        ("headers: {Content-Length: 1}", "Remove it"),
        ("headers: {Authorization Bearer secret: a}", "a name that no header has"),
    ],
)
def test_unusable_provider_is_refused_with_the_cause(written, words):
    with pytest.raises(ConfigError, match=words) as refusal:
        provider(written)
    assert "secret" not in str(refusal.value)


def test_effort_is_inherited_as_temperature_is():
    team = load(
        "supervisor: {model: m, reasoning_effort: low, validation: {reasoning_effort: medium}}\n"
        "agents:\n- {name: a, model: m}\n"
        "- {name: b, model: m, reasoning_effort: none, validation: {reasoning_effort: high}}\n"
    ).team
    efforts = [(each.reasoning_effort, team.judge_effort(each.validation)) for each in team.agents]
    assert efforts == [("low", "medium"), ("none", "high")]


def test_a_call_may_take_ten_minutes_by_default():
    settings = load(TEAM)
    assert settings.providers["openai"].timeout_seconds == settings.agents[0].timeout_seconds == 600


@pytest.mark.parametrize("kind", get_args(KindName))
def test_starter_file_of_every_kind_loads_with_a_price_and_a_day_cap(kind, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "https://mine.openai.azure.com")
    settings = load(starter_file(kind))
    assert [each.kind_name for each in settings.providers.values()] == [kind]
    assert (price_of(settings, settings.supervisor.model).worst(1, 1) > 0) == (kind != "compatible")
    assert settings.budget.day.max_cost_usd == 20


@pytest.mark.parametrize(
    ("variables", "model"),
    [
        ([], "gpt-6-luna"),
        (["ANTHROPIC_API_KEY", "OPENAI_API_KEY"], "gpt-6-luna"),
        (["GEMINI_API_KEY", "ANTHROPIC_API_KEY"], "claude-haiku-5-5"),
        (["GEMINI_API_KEY"], "gemini-3.8-flash"),
    ],
)
def test_built_in_team_uses_the_first_provider_that_has_a_key(monkeypatch, variables, model):
    for name in variables:
        monkeypatch.setenv(name, "a-key")
    settings = load_built_in()
    assert settings.models_in_use == {model}
    assert [bool(each.api_key) for each in settings.providers.values()] == [bool(variables)]


def test_a_users_tests_need_neither_an_address_nor_the_secrets_in_headers():
    written = "providers:\n  p:\n    kind: azure\n    headers:\n      X-Token: Bearer ${UNSET}\n"
    assert load(written + TEAM, load_without_secrets).providers["p"].kind_name == "azure"
