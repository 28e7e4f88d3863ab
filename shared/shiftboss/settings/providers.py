"""Completes the `openai` provider from OPENAI_API_KEY and OPENAI_BASE_URL."""

import os
from typing import Any

from shiftboss.settings.addresses import HTTP, url_problem
from shiftboss.settings.faults import Faults
from shiftboss.settings.schema import DEFAULT_PROVIDER, Provider, Settings


def with_default_provider(settings: Settings, faults: Faults) -> Settings:
    data = settings.model_dump(exclude_unset=True)
    if DEFAULT_PROVIDER not in settings.providers:
        if DEFAULT_PROVIDER not in map(settings.provider_name, settings.models_in_use):
            return settings
        if len(settings.providers) == 1:
            _pin_providers(settings, data.setdefault("models", {}))
    _complete(data.setdefault("providers", {}).setdefault(DEFAULT_PROVIDER, {}), faults)
    return Settings.model_validate(data)


def _pin_providers(settings: Settings, models: dict[str, Any]) -> None:
    """Models that name no provider would otherwise move to `openai` once there are two."""
    for name in sorted({*settings.models, *settings.models_in_use}):
        models.setdefault(name, {})["provider"] = settings.provider_name(name)


def _complete(provider: dict[str, Any], faults: Faults) -> None:
    home = os.environ.get("OPENAI_BASE_URL", "").strip() or Provider().base_url
    if "base_url" not in provider and (problem := url_problem(home, HTTP)):
        faults.add(
            ("providers", DEFAULT_PROVIDER, "base_url"),
            f"comes from the environment variable OPENAI_BASE_URL, which {problem}",
        )
    # The key was issued for the server that the environment names, and goes to no other.
    if provider.setdefault("base_url", home).rstrip("/") == home.rstrip("/"):
        provider.setdefault("api_key", os.environ.get("OPENAI_API_KEY", "").strip())
