"""Checks settings against each other.

They read the fitted data, not `Settings`, so they still run when some other value is wrong.
"""

import re
from typing import Any

from shiftboss.inputs import TENANT
from shiftboss.settings.faults import Faults, one_of
from shiftboss.settings.providers import DEFAULT_PROVIDER
from shiftboss.settings.team import DEFAULT_TEAM, SUPERVISOR
from shiftboss.settings.team_checks import check_agents, check_nesting, check_supervisor
from shiftboss.settings.tool_checks import check_equipment

_PRICES = ("input_usd_per_million", "output_usd_per_million")
_NOT_A_TENANT = (
    "is not a tenant's name. Start with a letter or a digit, and use up to 100 letters, digits, "
    '_, ., @ and -. Or write "*" for each tenant that is not named.'
)


def check_team(data: dict[str, Any], main: dict[str, Any], faults: Faults) -> None:
    """`main` is the main file, which has the tools and names the teams."""
    agents = data.get("agents", [])
    check_equipment(agents, main.get("tools", {}), faults)
    check_agents(agents, [*main.get("teams", {}), DEFAULT_TEAM], faults)
    check_supervisor(data.get("supervisor", {}), faults)


def cross_check(data: dict[str, Any], unread_teams: set[str], faults: Faults) -> None:
    check_nesting({DEFAULT_TEAM: data} | data["teams"], faults)
    agents = [*filter(None, _agent_names(data)), SUPERVISOR]
    for team, file in data["teams"].items():
        agents += [f"{team}.{name}" for name in _agent_names(file)]
    for period in ("hour", "day", "month"):
        caps = data.get("budget", {}).get(period, {})
        for name in caps.get("per_agent_usd", {}):
            if name not in agents and name.partition(".")[0] not in unread_teams:
                key = ("budget", period, "per_agent_usd", name)
                faults.add(key, f"there is no such agent. {one_of(name, agents)}")
        for name in caps.get("per_tenant_usd", {}):
            if name != "*" and not re.fullmatch(TENANT, name):
                faults.add(("budget", period, "per_tenant_usd", name), _NOT_A_TENANT)
    for name, model in data.get("models", {}).items():
        _check_model(name, model, [*data.get("providers", {}), DEFAULT_PROVIDER], faults)


def _agent_names(data: dict[str, Any]) -> list[str]:
    return [agent.get("name", "") for agent in data.get("agents", []) if "team" not in agent]


def _check_model(name: str, model: dict[str, Any], providers: list[str], faults: Faults) -> None:
    key = ("models", name)
    if (provider := model.get("provider")) and provider not in providers:
        faults.add(
            (*key, "provider"), f"{provider} is not under providers. {one_of(provider, providers)}"
        )
    for given, other in (_PRICES, _PRICES[::-1]):
        if given in model and other not in model:
            faults.add((*key, other), f"is missing, though {given} is set. Write both prices.")
    for index, standby in enumerate(model.get("failover", [])):
        if standby == name:
            faults.add((*key, "failover", index), "a model cannot fail over to itself. Remove it.")
