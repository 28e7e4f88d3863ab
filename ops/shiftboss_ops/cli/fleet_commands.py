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
Tenant = Annotated[str | None, Option(help="Only this tenant.")]
Batch = Annotated[str | None, Option(help="Only this batch.")]
InPeriod = Annotated[Period, Option(help="The current hour, day or month, by UTC.")]


@app.command(rich_help_panel=PANEL)
def status(url: Url = None, config: RemoteConfig = None, as_json: Json = False) -> None:
    """Say what holds work up: approvals, pauses, caps, models that are down, unserved queues."""
    _status(url, config, as_json, "GET", "/v1/status")


@app.command(rich_help_panel=PANEL)
def agents(url: Url = None, config: RemoteConfig = None, as_json: Json = False) -> None:
    """Show how each agent has done in the past week, and how its canary compares."""
    from shiftboss.documents import Agents
    from shiftboss_ops.cli.agent_text import print_agents
    from shiftboss_ops.cli.terminal import print_json

    with connect(url, config) as fleet:
        report = fleet._call(Agents, "GET", "/v1/agents")
    if as_json:
        print_json(report)
    else:
        print_agents(report.agents)


@app.command(rich_help_panel=PANEL)
def pause(
    agent: Agent = None,
    model: Model = None,
    tenant: Tenant = None,
    batch: Batch = None,
    url: Url = None,
    config: RemoteConfig = None,
    as_json: Json = False,
) -> None:
    """Start no new model call. Nothing is lost, and the pause outlasts restarts."""
    whom = given(agent=agent, model=model, tenant=tenant, batch=batch)
    _status(url, config, as_json, "POST", "/v1/pause", whom)


@app.command(rich_help_panel=PANEL)
def unpause(
    agent: Agent = None,
    model: Model = None,
    tenant: Tenant = None,
    batch: Batch = None,
    url: Url = None,
    config: RemoteConfig = None,
    as_json: Json = False,
) -> None:
    """Lift the pause that was set with the same options."""
    whom = given(agent=agent, model=model, tenant=tenant, batch=batch)
    _status(url, config, as_json, "POST", "/v1/unpause", whom)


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
    tenant: Tenant = None,
    batch: Batch = None,
    period: InPeriod = Period.DAY,
    url: Url = None,
    config: RemoteConfig = None,
    as_json: Json = False,
) -> None:
    """Change a shared cap at once, over the file's value."""
    cap = given(agent=agent, tenant=tenant, batch=batch, period=period, max_cost_usd=max_cost_usd)
    _change_cap(url, config, as_json, "/v1/budget/set", cap)


@budget.command("unset")
def unset_cap(
    agent: Agent = None,
    tenant: Tenant = None,
    batch: Batch = None,
    period: InPeriod = Period.DAY,
    url: Url = None,
    config: RemoteConfig = None,
    as_json: Json = False,
) -> None:
    """Go back to the file's value for a shared cap."""
    _change_cap(
        url,
        config,
        as_json,
        "/v1/budget/unset",
        given(agent=agent, tenant=tenant, batch=batch, period=period),
    )


@app.command(rich_help_panel=PANEL)
def usage(
    since: Annotated[str | None, Option(help="From this ISO date or time on, in UTC.")] = None,
    until: Annotated[str | None, Option(help="Up to this one, which is left out.")] = None,
    group_by: Annotated[str, Option(help="Any of tenant, day, team, agent, model.")] = "tenant,day",
    url: Url = None,
    config: RemoteConfig = None,
    as_json: Json = False,
) -> None:
    """Show what was charged, from which a customer can be billed."""
    from shiftboss.documents import Usage
    from shiftboss_ops.cli.job_text import usd
    from shiftboss_ops.cli.terminal import out, print_json, table

    with connect(url, config) as fleet:
        report = fleet._call(Usage, "GET", "/v1/usage", since=since, until=until, group_by=group_by)
    if as_json:
        print_json(report.model_dump(exclude_none=True))
        return
    groups = group_by.replace(",", " ").split()
    rows = [
        [getattr(row, name) for name in groups]
        + [f"{count:,}" for count in (row.calls, row.input_tokens, row.output_tokens)]
        + [usd(row.usd), usd(row.unconfirmed_usd)]
        for row in report.rows
    ]
    out.print(
        table([*groups, ">calls", ">tokens in", ">tokens out", ">cost", ">unconfirmed"], rows)
    )


def _change_cap(
    url: Url, config: RemoteConfig, as_json: bool, path: str, cap: dict[str, Any]
) -> None:
    from shiftboss.core.money import dollars
    from shiftboss.documents import BudgetReport
    from shiftboss_ops.cli.terminal import print_json, result

    if "batch" not in cap:
        return _budget(url, config, as_json, "POST", path, cap)
    with connect(url, config) as fleet:
        fleet._call(BudgetReport, "POST", path, cap)
        batch = fleet.batch(cap["batch"], tenant=cap.get("tenant"))
    if as_json:
        return print_json(batch)
    limit = "no cap" if batch.max_cost_usd is None else f"a cap of {dollars(batch.max_cost_usd)}"
    return result(f"Batch {batch.name} has spent {dollars(batch.cost.usd)}, and has {limit}.")


def _status(url: Url, config: RemoteConfig, as_json: bool, *request: Any) -> None:
    from shiftboss.documents import FleetStatus
    from shiftboss_ops.cli.terminal import print_json, result

    with connect(url, config) as fleet:
        report = fleet._call(FleetStatus, *request)
    if as_json:
        print_json(report)
        return
    waiting = f", {report.waiting:,} waiting for a person" if report.waiting else ""
    result(f"Jobs: {report.running:,} running, {report.queued:,} queued{waiting}.")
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
        report = fleet._call(BudgetReport, *request, **query)
    if as_json:
        print_json(report)
        return
    scopes = {"fleet": report} | {f"agent {name}": each for name, each in report.agents.items()}
    scopes |= {f"tenant {name}": each for name, each in report.tenants.items()}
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
