"""A user's settings, rewritten so that a fleet on them reaches no server of the user's."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from shiftboss.llm.prices import price_of
from shiftboss.settings.loader import load_settings
from shiftboss.settings.providers import HOSTS
from shiftboss.settings.schema import Settings
from shiftboss.settings.text import decode

# Values that pass the checks, for variables that a test machine need not have. None is dialled.
PLACEHOLDERS = {
    "api_key": "scripted",
    "base_url": "https://scripted.invalid",
    "alert_url": "https://scripted.invalid",
    "trace_endpoint": "https://scripted.invalid",
    "redis_url": "redis://scripted.invalid",
    "database_url": "postgresql://scripted.invalid/scripted",
    "secret": "whsec_c2NyaXB0ZWQgc2NyaXB0ZWQgc2NyaXB0",
}
NOT_FOR_TESTS = {"log_level", "log_format", "trace_backend", "trace_endpoint", "trace_text"}
FROM_A_VARIABLE = re.compile(rf"""\b({"|".join(PLACEHOLDERS)})["']?\s*:\s*["']?\$\{{(\w+)\}}""")
HEADERS = re.compile(r"""^( *).*\bheaders["']?\s*:.*(\n\1 +.*)*""", re.MULTILINE)
VARIABLE = re.compile(r"\$\{(\w+)\}")


def load_without_secrets(file: Path) -> Settings:
    named = [("base_url", host.url_variable) for host in HOSTS.values() if not host.base_url]
    with suppress(OSError, ValueError):  # the loader says what is wrong with the file
        text = decode(file.expanduser().read_bytes())
        named += FROM_A_VARIABLE.findall(text)
        named += [
            ("api_key", name)
            for part in HEADERS.finditer(text)
            for name in VARIABLE.findall(part[0])
        ]
    missing = {
        name: PLACEHOLDERS[setting] for setting, name in named if name and name not in os.environ
    }
    os.environ.update(missing)
    try:
        return load_settings(file)
    finally:
        for name in missing:
            del os.environ[name]


def write_scripted(settings: Settings, model_url: str, folder: Path) -> Path:
    """Write settings whose models are all at `model_url` and whose data stays in `folder`."""
    data = settings.model_dump(
        mode="json", exclude={"folder"}, exclude_unset=True, exclude_none=True
    )
    data["providers"] = {
        name: {"kind": "compatible", "base_url": model_url, "timeout_seconds": each.timeout_seconds}
        for name, each in settings.providers.items()
    }
    data["models"] = {name: _priced(settings, name) for name in settings.models_in_use}
    own_servers = {"redis_url", "database_url", "data_dir"}
    data["fleet"] = settings.fleet.model_dump(exclude=own_servers) | {"grace_seconds": 0}
    data.get("webhooks", {}).pop("alert_url", None)
    data["observability"] = settings.observability.model_dump(exclude=NOT_FOR_TESTS)
    for name, team in data.get("teams", {}).items():
        data["teams"][name] = _write(team, folder / f"team-{name}.yaml").name
    return _write(data, folder / "shiftboss.yaml")


def _priced(settings: Settings, name: str) -> dict[str, Any]:
    """A listed price is found by the provider's address, which is about to change."""
    price = price_of(settings, name)
    rates = price.in_force(price.clock()).rates[0]
    fixed = {
        "provider": settings.provider_name(name),
        "input_usd_per_million": float(rates.input),
        "output_usd_per_million": float(rates.output),
        "context_tokens": price.context_tokens,
    }
    model = settings.model(name).model_copy(update=fixed)
    return model.model_dump(mode="json", exclude_unset=True, exclude_none=True)


def _write(data: dict[str, Any], file: Path) -> Path:
    """Variables are filled in already, so any `${` that is left is text."""
    YAML(typ="safe", pure=True).dump(json.loads(json.dumps(data).replace("${", "$${")), file)
    return file
