"""The demo's changes to a team: tools for the built-in analyst, and one model for everyone."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from shiftboss.settings.schema import Settings, sqlite_url

ANALYST = {
    "description": "Queries the sales database, and works through the figures.",
    "prompt": "Take every figure from the database.",
}
PLANNING = "Only the analyst can read the database."
SLOW_SECONDS = 1800
SMALL_AGENT = {"max_tokens_per_call": 400, "max_tool_rounds": 2, "timeout_seconds": SLOW_SECONDS}


def with_tools(settings: Settings, tools: Sequence[str], sales: Path) -> Settings:
    data = settings.model_dump(exclude_unset=True)
    data["tools"] = {"sql_query": {"database_url": sqlite_url(sales), "max_rows": 10}}
    data["supervisor"]["prompt"] = PLANNING
    for agent in data["agents"]:
        if agent["name"] == "analyst":
            agent |= ANALYST | {"tools": tools}
    return Settings.model_validate(data)


def on_scripted_model(settings: Settings, url: str) -> Settings:
    pretend_price = {"input_usd_per_million": 2.5, "output_usd_per_million": 10}
    return Settings.model_validate(_on(settings, {"base_url": url}, "scripted", pretend_price))


def on_small_model(settings: Settings, url: str, name: str, context_tokens: int) -> Settings:
    """Calls queue for one slow model, so they get long deadlines and little to read and write."""
    model = {
        "input_usd_per_million": 0,
        "output_usd_per_million": 0,
        "context_tokens": context_tokens,
        "tool_calls": "schema",
    }
    data = _on(settings, {"base_url": url, "timeout_seconds": SLOW_SECONDS}, name, model)
    for team in _teams(data):
        team["supervisor"] |= {
            "temperature": 0,  # at Ollama's default, a small model strays
            "max_subtasks": 3,
            "max_planning_tokens": 500,
            "max_synthesis_tokens": 500,
            "validation": {"max_tokens": 400},
        }
        for agent in _specialists(team):
            agent |= SMALL_AGENT
    return Settings.model_validate(data)


def _on(
    settings: Settings, provider: dict[str, Any], name: str, model: dict[str, Any]
) -> dict[str, Any]:
    data = settings.model_dump(
        include={"supervisor", "agents", "teams", "tools", "folder"}, exclude_unset=True
    )
    for team in _teams(data):
        for member in team["supervisor"], *_specialists(team):
            member["model"] = name
        for member in team["supervisor"], *team["agents"]:
            member.get("validation", {}).pop("model", None)
            member.get("escalation", {}).pop("fallback_model", None)
            member.pop("canary", None)
    return data | {"providers": {"demo": provider}, "models": {name: model}}


def _teams(data: dict[str, Any]) -> list[dict[str, Any]]:
    return [data, *data.get("teams", {}).values()]


def _specialists(team: dict[str, Any]) -> list[dict[str, Any]]:
    return [agent for agent in team["agents"] if not agent.get("team")]
