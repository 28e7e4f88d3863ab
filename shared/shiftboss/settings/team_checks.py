"""Checks a team's supervisor and agents, and how teams nest. On fitted data, like the others."""

from collections.abc import Mapping
from typing import Any

from shiftboss.settings.faults import Faults, Key, one_of
from shiftboss.settings.team import DEFAULT_TEAM, MOST_LEVELS, SUPERVISOR

Data = dict[str, Any]
_RESERVED = (SUPERVISOR, "FINISH")
_FOR_A_TEAM = {
    *("name", "team", "description", "capabilities", "cost_weight"),
    *("validation", "output_schema", "approval"),
}
_OFF = ("false", "no", "off", 0)


def check_agents(agents: list[Data], teams: list[str], faults: Faults) -> None:
    names = [agent.get("name", "") for agent in agents]
    for index, (name, agent) in enumerate(zip(names, agents, strict=True)):
        key = ("agents", index)
        if name in _RESERVED:
            faults.add((*key, "name"), f"{name} is reserved for Shiftboss. Choose another name.")
        elif name and names.index(name) < index:
            first = faults.line(("agents", names.index(name), "name"))
            message = f"{name} is also the name of the agent on line {first}. Rename one."
            faults.add((*key, "name"), message)
        if "team" in agent:
            _check_team_agent(agent, teams, key, faults)
        elif not agent.get("model"):
            fault = "is empty. Write a name" if "model" in agent else "is missing. Add it"
            faults.add((*key, "model"), f"{fault}, as in `model: gpt-6-luna`.")
        trial = agent.get("canary")
        if trial and all(trial.get(k) in (None, agent.get(k, "")) for k in ("prompt", "model")):
            faults.add((*key, "canary"), "tries nothing new. Give it another prompt or model.")


def _check_team_agent(agent: Data, teams: list[str], key: Key, faults: Faults) -> None:
    if agent["team"] not in teams:
        faults.add((*key, "team"), f"is not under teams. {one_of(agent['team'], teams)}")
    for stray in agent.keys() - _FOR_A_TEAM:
        if agent[stray] != []:
            faults.add((*key, stray), "does nothing for a team. Set it in the team's own file.")


def check_supervisor(supervisor: Data, faults: Faults) -> None:
    escalation = supervisor.get("escalation", {})
    triggers = {each.strip() for each in escalation.get("trigger", ["max_retries"])}
    if escalation.get("fallback_model") and not triggers & {"max_retries", "low_confidence"}:
        faults.add(
            ("supervisor", "escalation", "fallback_model"),
            "would never be used, as trigger lacks max_retries. "
            "Add max_retries to trigger, or remove fallback_model.",
        )
    for name in ("max_replans", "plan_cache") if supervisor.get("mode") == "stepwise" else ():
        value = supervisor.get(name, 0)
        if (value.lower() if isinstance(value, str) else value) not in _OFF:
            faults.add(("supervisor", name), "does nothing in stepwise mode. Remove it.")


def check_nesting(files: Mapping[str, Data], faults: Faults) -> None:
    inner = {
        name: {agent["team"] for agent in file.get("agents", []) if agent.get("team") in files}
        for name, file in files.items()
    }
    paths = [[name] for name in files]
    while paths:
        paths = [[*path, name] for path in paths for name in sorted(inner[path[-1]])]
        for path in paths:
            shown, named = " -> ".join(path), next((n for n in path if n != DEFAULT_TEAM), None)
            key = ("teams", named) if named else ("agents",)
            if path[-1] in path[:-1]:
                return faults.add(key, f"the teams form a cycle: {shown}. Remove one `team` in it.")
            if len(path) > MOST_LEVELS:
                message = f"teams nest more than {MOST_LEVELS} deep: {shown}. Flatten them."
                return faults.add(key, message)
    return None
