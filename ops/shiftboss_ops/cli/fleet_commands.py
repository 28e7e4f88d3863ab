"""Commands that show and steer a running fleet as a whole."""

from typing import Annotated, Any

import typer
from typer import Option

from shiftboss.core.periods import Period
from shiftboss_ops.cli.options import Json, RemoteConfig, Url, connect, given

app = typer.Typer()
budget = typer.Typer()
PANEL = "Steering a fleet"
app.add_typer(budget, name="budget", rich_help_panel=PANEL)

Agent = Annotated[str | None, Option(help="Only this agent.")]
Model = Annotated[str | None, Option(help="Only this model.")]
InPeriod = Annotated[Period, Option(help="The current hour, day or month, by UTC.")]


@app.command(rich_help_panel=PANEL)
def status(url: Url = None, config: RemoteConfig = None, as_json: Json = False) -> None:
    """Say what holds work up: pauses, caps, models that are down, queues with no worker."""
    _status(url, config, as_json, "GET", "/v1/status")


@app.command(rich_help_panel=PANEL)
def pause(
    agent: Agent = None,
    model: Model = None,
    url: Url = None,
    config: RemoteConfig = None,
    as_json: Json = False,
) -> None:
    """Start no new model call. Nothing is lost, and the pause outlasts restarts."""
    _status(url, config, as_json, "POST", "/v1/pause", given(agent=agent, model=model))


@app.command(rich_help_panel=PANEL)
def unpause(
    agent: Agent = None,
    model: Model = None,
    url: Url = None,
    config: RemoteConfig = None,
    as_json: Json = False,
) -> None:
    """Lift the pause that was set with the same options."""
    _status(url, config, as_json, "POST", "/v1/unpause", given(agent=agent, model=model))


@budget.callback(invoke_without_command=True)
def show_budget(
    context: typer.Context,
    period: InPeriod = Period.DAY,
    url: Url = None,
    config: RemoteConfig = None,
    as_json: Json = False,
) -> None:
    """Show the shared caps, and what is spent and held under them; or change one."""
    if context.invoked_subcommand is None:
        _budget(url, config, as_json, "GET", "/v1/budget", period=period)
    else:  # options that were written before the subcommand's name count too
        context.default_map = {context.invoked_subcommand: given(**context.params)}


@budget.command("set")
def set_cap(
    max_cost_usd: Annotated[float, Option(help="The cap, in dollars.")],
    agent: Agent = None,
    period: InPeriod = Period.DAY,
    url: Url = None,
    config: RemoteConfig = None,
    as_json: Json = False,
) -> None:
    """Change a shared cap at once, over the file's value."""
    cap = given(agent=agent, period=period, max_cost_usd=max_cost_usd)
    _budget(url, config, as_json, "POST", "/v1/budget/set", cap)


@budget.command("unset")
def unset_cap(
    agent: Agent = None,
    period: InPeriod = Period.DAY,
    url: Url = None,
    config: RemoteConfig = None,
    as_json: Json = False,
) -> None:
    """Go back to the file's value for a shared cap."""
    _budget(url, config, as_json, "POST", "/v1/budget/unset", given(agent=agent, period=period))


def _status(url: Url, config: RemoteConfig, as_json: bool, *request: Any) -> None:
    from shiftboss.documents import FleetStatus
    from shiftboss_ops.cli.terminal import print_json, result

    with connect(url, config) as fleet:
        report = fleet.call(FleetStatus, *request)
    if as_json:
        print_json(report)
        return
    result(f"Jobs: {report.running:,} running, {report.queued:,} queued.")
    for holdup in report.holdups:
        result(f"{holdup.blocked_on}: {holdup.message} Jobs held up: {holdup.jobs:,}.")
    for line in report.warnings or ([] if report.holdups else ["Nothing holds work up."]):
        result(line)


def _budget(url: Url, config: RemoteConfig, as_json: bool, *request: Any, **query: Any) -> None:
    from shiftboss.core.money import dollars
    from shiftboss.documents import BudgetReport
    from shiftboss_ops.cli.job_text import usd
    from shiftboss_ops.cli.terminal import out, print_json, table

    with connect(url, config) as fleet:
        report = fleet.call(BudgetReport, *request, **query)
    if as_json:
        print_json(report)
        return
    scopes = {"fleet": report} | {f"  {name}": each for name, each in report.agents.items()}
    rows = [
        (
            name,
            usd(b.spent_usd),
            usd(b.held_usd),
            "none" if b.max_cost_usd is None else dollars(b.max_cost_usd),
        )
        for name, b in scopes.items()
    ]
    out.print(table((f"this {report.period} (UTC)", ">spent", ">held", ">cap"), rows))
