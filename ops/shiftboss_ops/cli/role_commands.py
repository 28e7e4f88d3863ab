"""Commands that run a fleet, or one role of it."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from shiftboss.errors import InvalidRequest
from shiftboss_ops.cli.options import Config

if TYPE_CHECKING:
    from shiftboss.settings.schema import Settings

app = typer.Typer()
db = typer.Typer(help="Look after the database.", no_args_is_help=True)
PANEL = "Running a fleet"
app.add_typer(db, name="db", rich_help_panel=PANEL)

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
        startup.listen(host, port) as listener,
        startup.storage(settings, create=False) as settings,
    ):
        say(f"The API is at {startup.address_of(listener)}.")
        roles.serve("api", settings, listener=listener.detach())


@app.command(rich_help_panel=PANEL)
def supervisor(config: Config = None) -> None:
    """Run a supervisor: it admits, plans, judges, merges and recovers. SIGTERM drains it."""
    settings = _load(config, "supervisor")
    from shiftboss_ops import roles, startup

    startup.check_models(settings, settings.team.supervisor_models)
    with startup.storage(settings, create=False) as settings:
        roles.serve("supervisor", settings)


@app.command(rich_help_panel=PANEL)
def worker(
    agents: Annotated[str, Option(help="The agents to serve, such as a,b. Otherwise all.")] = "",
    config: Config = None,
) -> None:
    """Run a worker for specialists' queues. SIGTERM drains it."""
    settings = _load(config, "worker")
    team = settings.team
    names = list(dict.fromkeys(filter(None, map(str.strip, agents.split(","))))) or [*team.by_name]
    if unknown := [name for name in names if name not in team.by_name]:
        choices = ", ".join(team.by_name)
        raise InvalidRequest(f"--agents: there is no agent {unknown[0]!r}. Choose from: {choices}.")
    from shiftboss_ops import roles, startup

    startup.check_models(settings, team.specialist_models(names))
    with startup.storage(settings, create=False) as settings:
        roles.serve("worker", settings, agents=names)


@db.command()
def upgrade(config: Config = None) -> None:
    """Create the tables, or migrate them to this version."""
    settings = _load(config, "db")
    from shiftboss.store import schema
    from shiftboss_ops.cli.terminal import say
    from shiftboss_ops.startup import open_database

    with closing(open_database(settings)) as database:
        already = "already " if schema.upgrade(database) == schema.VERSION else "now "
        say(f"The database {database.name} {already}has format {schema.VERSION}.")
