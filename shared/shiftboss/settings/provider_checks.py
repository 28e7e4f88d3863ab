"""Checks each provider's settings, and completes its address and key from the environment."""

import os
import re
from typing import Any

from shiftboss.settings.addresses import HTTP, url_problem
from shiftboss.settings.faults import Faults, Key
from shiftboss.settings.providers import DEFAULT_PROVIDER, HOSTS, Provider
from shiftboss.settings.schema import Settings

_HEADER_NAME = re.compile(r"[!#-'*+.^_`|~0-9A-Za-z-]+")
_FRAMING = ("content-length", "transfer-encoding")
# Fields that extra_body may not set, by what they would change.
_NOT_EXTRA = {
    "the model": ("model", "models", "fallbacks", "route", "preset"),
    "the output limit": (
        *("max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens"),
        *("n_predict", "options.num_predict"),
    ),
    "the service tier": ("service_tier", "speed"),
    "the number of choices": ("n", "best_of", "candidate_count"),
    "the price ceiling": ("provider.max_price",),
    "the prompt": (
        *("messages", "input", "system", "instructions", "prompt", "prediction"),
        *("previous_response_id", "conversation"),
    ),
    "the tools, and hosted ones have fees of their own": (
        *("tools", "functions", "tool_choice", "mcp_servers", "plugins"),
        *("web_search_options", "search_parameters"),
    ),
    "the form of the reply": (
        *("stream", "background", "response_format", "text.format", "output_config.format"),
    ),
}


def check_providers(providers: dict[str, dict[str, Any]], faults: Faults) -> None:
    for name, provider in providers.items():
        _check_headers(provider.get("headers", {}), ("providers", name, "headers"), faults)
        for what, paths in _NOT_EXTRA.items():
            for path in (each.split(".") for each in paths):
                if _sets(provider.get("extra_body", {}), path):
                    faults.add(
                        ("providers", name, "extra_body", *path),
                        f"would change {what}. Each call's hold rests on that. Remove it.",
                    )


def _check_headers(headers: dict[str, str], key: Key, faults: Faults) -> None:
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):  # after a slip, it may be a secret
            problem = "holds a name that no header has. Write each as in `X-Title: Reports`."
            faults.add((*key, name), problem, shown_as=key)
        elif name.lower() in _FRAMING:
            faults.add((*key, name), "is written anew for each request. Remove it.")
        elif not (value.isascii() and value.isprintable()):
            faults.add((*key, name), "holds a character that no header can. Use plain ASCII.")


def _sets(body: Any, path: list[str]) -> bool:
    """A value that is not a mapping would replace all that we put beneath its name."""
    if not path or not isinstance(body, dict):
        return True
    return path[0] in body and _sets(body[path[0]], path[1:])


def with_environment(settings: Settings, faults: Faults) -> Settings:
    data = settings.model_dump(exclude_unset=True)
    providers = data.setdefault("providers", {})
    in_use = set(map(settings.provider_name, settings.models_in_use))
    if DEFAULT_PROVIDER in in_use - providers.keys():
        if len(providers) == 1:
            _pin_providers(settings, data.setdefault("models", {}))
        providers[DEFAULT_PROVIDER] = {}
    for name, provider in providers.items():
        _complete(name, provider, faults)
    return Settings.model_validate(data)


def _pin_providers(settings: Settings, models: dict[str, Any]) -> None:
    """Models that name no provider would otherwise move to `openai` once there are two."""
    for name in sorted({*settings.models, *settings.models_in_use}):
        models.setdefault(name, {})["provider"] = settings.provider_name(name)


def _complete(name: str, provider: dict[str, Any], faults: Faults) -> None:
    key = ("providers", name, "base_url")
    if name in HOSTS and name != DEFAULT_PROVIDER and "base_url" not in provider:
        provider.setdefault("kind", name)
    named = provider.get("kind") or (name if name == DEFAULT_PROVIDER else None)
    kind = named if named in HOSTS else Provider(**provider).kind_name
    if kind not in HOSTS:
        if "base_url" not in provider:
            faults.add(
                key, "is missing. Write the server's address, as in http://localhost:8000/v1."
            )
        return
    host = HOSTS[kind]
    moved = os.environ.get(host.url_variable or "", "").strip()
    if "base_url" not in provider:
        url = moved if moved and named else host.base_url
        if url is None:
            faults.add(
                key, f"is missing. Write your resource's address, or set {host.url_variable}."
            )
            return
        if problem := url_problem(url, HTTP):
            faults.add(
                key, f"comes from the environment variable {host.url_variable}, which {problem}"
            )
            return
        provider["base_url"] = url
    # The key was issued for the server that the environment names, and goes to no other.
    url = provider["base_url"]
    is_its_server = _server_of(url) == _server_of(moved) if moved else host.serves(url)
    if is_its_server:
        provider.setdefault("api_key", os.environ.get(host.key_variable, "").strip())


def _server_of(url: str) -> list[str]:
    """The scheme, the host and the port."""
    return url.lower().split("/")[:3]
