import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from shiftboss.errors import ConfigError
from shiftboss.llm.prices import price_of
from shiftboss.llm.types import Usage
from shiftboss.settings.schema import Settings

MILLION = 1_000_000
PROXY = "https://proxy.invalid/v1"
NOON = datetime(2026, 6, 1, 12, tzinfo=UTC)


def settings_for(model, provider="openai", url=PROXY, **own):
    return Settings(
        providers={provider: {"base_url": url}},
        models={model: own},
        supervisor={"model": model},
        agents=[{"name": "analyst", "model": model}],
    )


def price(model, *where, at=NOON, **own):
    return replace(price_of(settings_for(model, *where, **own), model), clock=lambda: at)


def test_prices_in_the_file_win_and_are_exact():
    own = price("gpt-4o", input_usd_per_million=0.07, output_usd_per_million=1.1)
    assert own.charge(Usage(100, 100, cached_tokens=50)) == own.worst(100, 100) == 117
    assert own.charge(Usage(1, 0)) == 1


def test_a_price_of_zero_is_a_price():
    free = price("mine", input_usd_per_million=0, output_usd_per_million=0, context_tokens=4096)
    assert (free.worst(MILLION, MILLION), free.context_tokens) == (0, 4096)


def test_one_price_in_the_file_replaces_only_that_one():
    assert price("gpt-4o", input_usd_per_million=1).charge(Usage(100, 100)) == 100 + 1000


def test_the_price_list_is_not_loaded_when_the_file_has_the_prices():
    settings = settings_for("m", input_usd_per_million=1, output_usd_per_million=1)
    program = (
        "import sys; from shiftboss.llm.prices import Settings, price_of;"
        "price_of(Settings.model_validate_json(sys.argv[1]), 'm');"
        "print('genai_prices' in sys.modules)"
    )
    command = [sys.executable, "-c", program, settings.to_json()]
    assert subprocess.check_output(command, text=True) == "False\n"


def test_openai_behind_a_proxy_has_openai_prices():
    listed = price("gpt-4o")
    assert listed.charge(Usage(1000, 100, cached_tokens=400)) == 1500 + 500 + 1000
    assert (listed.worst(1000, 100), listed.context_tokens) == (3500, 128_000)
    assert price("gpt-4o", context_tokens=8000).context_tokens == 8000


def test_the_address_says_more_than_the_providers_name():
    model = "llama-3.3-70b-versatile"
    by_address = price(model, "openai", "https://me:secret@api.groq.com/openai/v1")
    assert by_address.worst(MILLION, MILLION) == price(model, "groq").worst(MILLION, MILLION) > 0


@pytest.mark.parametrize(
    ("model", "provider"),
    [("gpt-4o", "local"), ("no-such-model", "openai"), ("text-embedding-3-small", "openai")],
)
def test_unknown_price_is_refused_with_what_to_write(model, provider):
    with pytest.raises(ConfigError, match="even if they are 0") as refusal:
        price(model, provider)
    assert f'"{model}": {{input_usd_per_million: 0, output_usd_per_million: 0}}' in str(
        refusal.value
    )


def test_long_context_tier_is_held_only_for_prompts_that_reach_it():
    tiered = price("gemini-2.5-pro", "google")
    assert tiered.worst(200_000, 1000) == 250_000 + 10_000
    assert tiered.worst(200_002, 1000) == 500_005 + 15_000


def test_hold_allows_for_a_cache_write():
    claude = price("claude-haiku-4-5", "anthropic")
    assert claude.charge(Usage(1000, 0)) == 1000
    assert claude.worst(1000, 0) == claude.charge(Usage(1000, 0, cache_write_tokens=1000)) == 1250


def test_off_peak_call_is_held_at_the_peak_price():
    day, night = (price("deepseek-chat", "deepseek", at=NOON.replace(hour=h)) for h in (12, 20))
    usage = Usage(MILLION, MILLION)
    assert night.charge(usage) < day.charge(usage) == night.worst(MILLION, MILLION)


def test_a_price_that_was_replaced_is_no_longer_held():
    before = price("o3", at=datetime(2025, 5, 1, tzinfo=UTC))
    assert (before.worst(1000, 0), price("o3").worst(1000, 0)) == (10_000, 2000)


def listed_prices():
    for provider in get_snapshot().providers:
        for model in provider.models:
            try:
                yield provider.id, model.id, price(model.id, provider.id)
            except ConfigError:
                continue


def test_every_listed_model_is_charged_as_listed_and_within_its_hold():
    checked = 0
    for provider, model, ours in listed_prices():
        holds = []
        for tokens in (1000, 150_000, 900_000):
            theirs = genai_prices.calc_price(
                genai_prices.Usage(input_tokens=tokens, cache_read_tokens=300, output_tokens=700),
                model,
                provider_id=provider,
                genai_request_timestamp=NOON,
            )
            charge = ours.charge(Usage(tokens, 700, cached_tokens=300))
            holds.append(ours.worst(tokens, 700))
            excess = charge - theirs.total_price * MILLION
            assert charge <= holds[-1], (provider, model)
            assert excess >= Decimal("-1e-9"), (provider, model)
            assert excess < 1 or theirs.model_price.output_reasoning_mtok, (provider, model)
        assert holds == sorted(holds), (provider, model)
        checked += 1
    assert checked > 500
