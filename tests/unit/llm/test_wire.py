"""What is sent to each kind of provider, for each family of models."""

import json
from dataclasses import replace
from unittest.mock import patch

import pytest
from jsonschema import Draft202012Validator

from shiftboss.llm import schemas
from shiftboss.llm.kinds import KINDS, profile_of
from shiftboss.llm.provider import ModelServer
from shiftboss.llm.types import ErrorKind, Payload
from shiftboss.settings.providers import Provider
from shiftboss.util.http_client import HttpClient, Response
from shiftboss.util.text import strict_object
from shiftboss_workers.tool_loop import action_schema
from shiftboss_workers.tools.tool import Tool

HELLO = Payload("m", [{"role": "user", "content": "Hello."}], 9000, 8000, temperature=0)
NUMBER, TEXT = {"type": "number"}, {"type": "string"}


def sent(settings, **changes):
    """The address, the headers and the body. Nothing is dialled."""
    with patch.object(HttpClient, "request", return_value=Response(500)) as request:
        server = ModelServer("p", Provider(**{"api_key": "key"} | settings))
        server.send(replace(HELLO, **changes), seconds=1)
    _, url, headers, body = request.call_args.args
    return url, headers, json.loads(body)


@pytest.mark.parametrize(
    ("settings", "url", "header", "tier"),
    [
        ({}, "https://api.openai.com/v1/responses", "authorization", "default"),
        ({"api": "chat"}, "https://api.openai.com/v1/chat/completions", "authorization", "default"),
        (
            {"kind": "anthropic"},
            "https://api.anthropic.com/v1/messages",
            "x-api-key",
            "standard_only",
        ),
        (
            {"kind": "anthropic", "base_url": "https://gateway.invalid/claude/"},
            *("https://gateway.invalid/claude/v1/messages", "x-api-key", "standard_only"),
        ),
        (
            {"base_url": "https://mine.openai.azure.com"},
            *("https://mine.openai.azure.com/openai/v1/responses", "api-key", "default"),
        ),
        (
            {"base_url": "https://mine.openai.azure.com/openai/deployments/d?api-version=1"},
            "https://mine.openai.azure.com/openai/deployments/d/chat/completions?api-version=1",
            *("api-key", "default"),
        ),
        (
            {"base_url": "https://api.groq.com/openai/v1"},
            *("https://api.groq.com/openai/v1/chat/completions", "authorization", "on_demand"),
        ),
        (
            {"base_url": "https://api.openai.com.invalid/v1"},
            *("https://api.openai.com.invalid/v1/chat/completions", "authorization", None),
        ),
    ],
)
def test_kind_decides_the_route_the_keys_header_and_the_tier(settings, url, header, tier):
    address, headers, body = sent(settings)
    assert (address, body.get("service_tier")) == (url, tier)
    assert [name for name, value in headers.items() if value.endswith("key")] == [header]


def test_openais_own_variables_go_to_openai_alone(monkeypatch):
    monkeypatch.setenv("OPENAI_PROJECT_ID", "proj_1")
    monkeypatch.setenv("SSL_CERT_FILE", "absent.pem")  # which the package must not stumble over
    assert sent({})[1]["openai-project"] == "proj_1"
    assert "openai-project" not in sent({"kind": "openai", "base_url": "https://a.invalid"})[1]


def test_official_address_with_no_key_is_sent_nothing():
    with patch.object(HttpClient, "request") as request:
        failure = ModelServer("claude", Provider(kind="anthropic")).send(HELLO, seconds=1)
    assert (failure.fault, request.called) == (ErrorKind.LOCKED_OUT, False)
    assert "Set ANTHROPIC_API_KEY or providers.claude.api_key" in failure.message


@pytest.mark.parametrize(
    ("model", "effort", "fields"),
    [
        ("gpt-4o", "high", {"max_tokens", "temperature", "service_tier"}),
        ("gpt-6-luna", None, {"max_completion_tokens", "service_tier"}),
        ("openai/gpt-5.2", None, {"max_completion_tokens", "temperature", "service_tier"}),
        ("o3-mini", "low", {"max_completion_tokens", "reasoning_effort", "service_tier"}),
        ("claude-haiku-5-5", "none", {"max_tokens", "reasoning_effort"}),
        ("gpt-oss:20b", None, {"max_tokens", "temperature"}),
        ("olmo2", "low", {"max_tokens", "temperature", "reasoning_effort"}),
    ],
)
def test_fields_suit_the_model_behind_a_gateway(model, effort, fields):
    *_, body = sent({"base_url": "https://a.invalid"}, model=model, reasoning_effort=effort)
    assert body.keys() == {"model", "messages", *fields}


@pytest.mark.parametrize(
    ("model", "effort", "fields"),
    [
        ("claude-haiku-5-5", None, {}),
        ("claude-haiku-5-5", "none", {"thinking": {"type": "disabled"}}),
        (
            *("claude-haiku-5-5", "minimal"),
            {"thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}},
        ),
        ("claude-sonnet-4-5", None, {"temperature": 0}),
        ("claude-sonnet-4-5", "medium", {"thinking": {"type": "enabled", "budget_tokens": 8000}}),
        ("claude-opus-4-8", None, {}),
    ],
)
def test_claude_is_told_its_effort_in_its_own_way_and_no_temperature_that_it_refuses(
    model, effort, fields
):
    *_, body = sent({"kind": "anthropic"}, model=model, reasoning_effort=effort)
    usual = ("model", "messages", "max_tokens", "service_tier")
    assert {key: value for key, value in body.items() if key not in usual} == fields


@pytest.mark.parametrize(
    ("kind", "model", "effort", "room"),
    [
        ("openai", "gpt-6-luna", None, 8000),
        ("openai", "gpt-6-luna", "none", 0),
        ("openai", "gpt-6-luna", "high", 25_000),
        ("openai", "gpt-4.1", "high", 0),
        ("anthropic", "claude-haiku-4-5-20251001", None, 0),
        ("openrouter", "anthropic/claude-haiku-5.5", None, 8000),
        ("google", "a-new-name", None, 8000),
        ("google", "gemini-2.0-flash", None, 0),
        ("compatible", "llama3.2", None, 0),
        ("compatible", "llama3.2", "low", 4000),
    ],
)
def test_room_for_reasoning_follows_from_the_model_and_the_effort(kind, model, effort, room):
    assert profile_of(model, KINDS[kind]).reasoning_room(effort) == room


@pytest.mark.parametrize(
    ("written", "items"),
    [
        ({"prefixItems": [NUMBER, NUMBER]}, NUMBER),
        ({"prefixItems": [NUMBER, TEXT], "items": False}, {"anyOf": [NUMBER, TEXT]}),
        ({"items": [TEXT], "additionalItems": NUMBER}, {"anyOf": [TEXT, NUMBER]}),
        ({"items": True}, {}),
        ({}, {}),
    ],
)
def test_every_array_of_a_tool_names_its_items_however_deep(written, items):
    inner = {"anyOf": [{"type": ["array", "null"], **written}]}
    adapted = schemas.for_tool({"type": "object", "$defs": {"Point": inner}})
    [array] = adapted["$defs"]["Point"]["anyOf"]
    assert (array["items"], "prefixItems" in array) == (items, False)


def test_tools_choice_of_fields_becomes_one_object():
    either = {"oneOf": [{"properties": {"id": NUMBER}}, {"properties": {"name": TEXT}}]}
    adapted = schemas.for_tool(either)
    assert adapted["properties"] == {"id": NUMBER, "name": TEXT}
    assert "oneOf" not in adapted and "oneOf" in adapted["description"]


def test_barred_rule_moves_to_the_description_but_a_field_of_that_name_stays():
    written = strict_object(minimum=NUMBER | {"minimum": 1}, pet={"oneOf": [NUMBER, TEXT]})
    assert schemas.for_closed_output(written) == strict_object(
        minimum=NUMBER | {"description": "(minimum: 1)"}, pet={"anyOf": [NUMBER, TEXT]}
    )
    assert schemas.for_strict_output(written) == (
        strict_object(minimum=NUMBER | {"minimum": 1}, pet={"anyOf": [NUMBER, TEXT]}),
        True,
    )


def test_optional_field_is_loose_for_openai_and_closed_for_anthropic():
    written = {"type": "object", "properties": {"a": TEXT}}
    assert schemas.for_strict_output(written) == (written, False)
    assert schemas.for_closed_output(written) == written | {"additionalProperties": False}


@pytest.mark.parametrize(
    "part",
    [
        {"type": "object"},
        {"type": "object", "additionalProperties": NUMBER},
        {"type": "object", "properties": {"a": TEXT}, "required": ["b"]},
        {"type": "object", "properties": {"a": TEXT}, "allOf": [{"properties": {"b": TEXT}}]},
        {"type": "array"},
        {},
    ],
)
def test_schema_is_never_closed_against_values_that_it_asks_for(part):
    written = strict_object(data=part)
    assert schemas.for_closed_output(written) is None
    assert schemas.for_strict_output(written)[1] is False


@pytest.mark.parametrize("home", ["$defs", "definitions", "properties"])
def test_references_of_a_tool_still_lead_into_it_within_an_action(home):
    parameters = {"type": "object", "properties": {"a": {"$ref": f"#/{home}/n"}}}
    parameters.setdefault(home, {})["n"] = NUMBER
    checker = Draft202012Validator(action_schema([Tool("t", "", parameters, print)]).definition)
    assert checker.is_valid({"action": {"tool": "t", "arguments": {"a": 1}}})
    assert not checker.is_valid({"action": {"tool": "t", "arguments": {"a": "one"}}})
