"""Commands that run a fleet, or one role of it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from shiftboss.errors import InvalidRequest
from shiftboss_ops.cli.options import Config

if TYPE_CHECKING:
    from shiftboss.settings.schema import Settings

app = typer.Typer()
PANEL = "Running a fleet"

Host = Annotated[str, Option(help="The address that the API listens on.")]
Port = Annotated[int, Option(help="The API's port.", min=0, max=65535)]


def _load(config: Path | None, role: str) -> "Settings":
    from shiftboss.logs import log_to_stderr
    from shiftboss.settings.loader import load_settings

    settings = load_settings(config)
    log_to_stderr(role, settings.observability.log_level)
    return settings


@app.command(rich_help_panel=PANEL)
def up(host: Host = "127.0.0.1", port: Port = 8470, config: Config = None) -> None:
    """Run the API, a supervisor and a worker, and restart any that dies."""
    settings = _load(config, "up")
    from shiftboss_ops import up

    up.up(settings, host, port)


@app.command(rich_help_panel=PANEL)
def api(host: Host = "127.0.0.1", port: Port = 8470, config: Config = None) -> None:
    """Run the HTTP API alone."""
    settings = _load(config, "api")
    from shiftboss_ops import roles, startup
    from shiftboss_ops.cli.terminal import say

    with (
        startup.listen(settings, host, port) as listener,
        startup.storage(settings, create=False) as settings,
    ):
        say(f"The API is at {startup.address_of(listener)}.")
        roles.serve("api", settings, listener=listener.detach())


@app.command(rich_help_panel=PANEL)
def supervisor(config: Config = None) -> None:
    """Run a supervisor: it admits, plans, judges, merges and recovers. SIGTERM drains it."""
    settings = _load(config, "supervisor")
    from shiftboss_ops import roles, startup

    teams = settings.all_teams.values()
    startup.check_models(settings, {model for team in teams for model in team.supervisor_models})
    with startup.storage(settings, create=False) as settings:
        roles.serve("supervisor", settings)


@app.command(rich_help_panel=PANEL)
def worker(
    agents: Annotated[str, Option(help="The agents to serve, such as a,b. Otherwise all.")] = "",
    config: Config = None,
) -> None:
    """Run a worker for specialists' queues. SIGTERM drains it."""
    settings = _load(config, "worker")
    names = _served(settings, agents)
    from shiftboss_ops import roles, startup

    models: set[str] = set()
    for team in settings.all_teams.values():
        if served := [name for name in team.by_name if team.full_name(name) in names]:
            models |= team.specialist_models(served)
    startup.check_models(settings, models)
    startup.check_tools(settings, names)
    with startup.storage(settings, create=False) as settings:
        roles.serve("worker", settings, agents=names)


def _served(settings: "Settings", agents: str) -> list[str]:
    """An agent that is a team stands for that team's specialists."""
    known = {
        team.full_name(agent.name): (
            list(team.nested[agent.team].specialists)
            if agent.team
            else [team.full_name(agent.name)]
        )
        for team in settings.all_teams.values()
        for agent in team.agents
    }
    names = list(filter(None, map(str.strip, agents.split(",")))) or list(known)
    if unknown := [name for name in names if name not in known]:
        choices = ", ".join(known)
        raise InvalidRequest(f"--agents: there is no agent {unknown[0]!r}. Choose from: {choices}.")
    return list(dict.fromkeys(each for name in names for each in known[name]))
