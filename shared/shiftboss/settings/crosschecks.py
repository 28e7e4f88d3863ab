"""Checks settings against each other.

They read the fitted data, not `Settings`, so they still run when some other value is wrong.
"""

from typing import Any

from shiftboss.settings.faults import Faults, one_of
from shiftboss.settings.schema import DEFAULT_PROVIDER
from shiftboss.settings.team import SUPERVISOR

_RESERVED = (SUPERVISOR, "FINISH")
_PRICES = ("input_usd_per_million", "output_usd_per_million")


def cross_check(data: dict[str, Any], faults: Faults) -> None:
    names = [agent.get("name", "") for agent in data.get("agents", [])]
    _check_agent_names(names, faults)
    _check_agent_caps(data.get("budget", {}), [*filter(None, names), SUPERVISOR], faults)
    _check_fallback(data.get("supervisor", {}).get("escalation", {}), faults)
    for name, model in data.get("models", {}).items():
        _check_model(name, model, [*data.get("providers", {}), DEFAULT_PROVIDER], faults)


def _check_agent_names(names: list[str], faults: Faults) -> None:
    for index, name in enumerate(names):
        key = ("agents", index, "name")
        if name in _RESERVED:
            faults.add(key, f"{name} is reserved for Shiftboss. Choose another name.")
        elif name and names.index(name) < index:
            first = faults.line(("agents", names.index(name), "name"))
            faults.add(key, f"{name} is also the name of the agent on line {first}. Rename one.")


def _check_agent_caps(budget: dict[str, Any], names: list[str], faults: Faults) -> None:
    for period in ("hour", "day", "month"):
        for name in budget.get(period, {}).get("per_agent_usd", {}):
            if name not in names:
                key = ("budget", period, "per_agent_usd", name)
                faults.add(key, f"there is no such agent. {one_of(name, names)}")


def _check_fallback(escalation: dict[str, Any], faults: Faults) -> None:
    triggers = escalation.get("trigger", ["max_retries"])
    if escalation.get("fallback_model") and "max_retries" not in triggers:
        faults.add(
            ("supervisor", "escalation", "fallback_model"),
            "would never be used, as trigger lacks max_retries. "
            "Add max_retries to trigger, or remove fallback_model.",
        )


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
