"""Commands that submit, show and steer jobs on a running fleet."""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from shiftboss_ops.cli.options import (
    JobId,
    Json,
    MaxCost,
    OnlyAgent,
    RemoteConfig,
    Task,
    Team,
    Url,
    connect,
    given,
    request_fields,
)

if TYPE_CHECKING:
    from shiftboss.documents import Job

app = typer.Typer()
PANEL = "Jobs"


@app.command(rich_help_panel=PANEL)
def submit(
    task: Task,
    wait: Annotated[bool, Option("--wait", help="Follow the job, and print its answer.")] = False,
    team: Team = None,
    max_cost_usd: MaxCost = None,
    agent: OnlyAgent = None,
    url: Url = None,
    config: RemoteConfig = None,
    as_json: Json = False,
) -> None:
    """Submit a job, and print its id."""
    from shiftboss_ops.cli.job_text import conclude
    from shiftboss_ops.cli.progress import follow
    from shiftboss_ops.cli.terminal import print_json, result

    with connect(url, config) as fleet:
        job = fleet.submit(task, **request_fields(team, max_cost_usd, agent))
        if wait:
            conclude(follow(fleet, job), as_json=as_json)
    if as_json:
        print_json(job)
    else:
        result(job.id)


@app.command(rich_help_panel=PANEL)
def jobs(
    status: Annotated[str | None, Option(help="Only jobs with this status.")] = None,
    reason: Annotated[str | None, Option(help="Only jobs with this reason code.")] = None,
    team: Annotated[str | None, Option(help="Only this team's jobs.")] = None,
    tenant: Annotated[str | None, Option(help="Only this tenant's jobs.")] = None,
    since: Annotated[str | None, Option(help="Only jobs from this ISO date or time on.")] = None,
    limit: Annotated[int, Option(help="How many to list, 1,000 at most.")] = 20,
    cursor: Annotated[str | None, Option(help="Go on where an earlier list ended.")] = None,
    url: Url = None,
    config: RemoteConfig = None,
    as_json: Json = False,
) -> None:
    """List jobs, newest first."""
    from shiftboss.core.text import clip
    from shiftboss_ops.cli.job_text import status_of, usd
    from shiftboss_ops.cli.terminal import out, print_json, say, table

    filters = given(status=status, reason=reason, team=team, tenant=tenant, since=since)
    with connect(url, config) as fleet:
        page = fleet.list(**filters, limit=limit, cursor=cursor)
    if as_json:
        return print_json(page)
    if not page.jobs:
        return say("No job matches." if filters else "There are no jobs yet.")
    rows = [(job.id, status_of(job), usd(job.cost.usd), clip(job.task, 60)) for job in page.jobs]
    out.print(table(("id", "status", ">cost", "task"), rows))
    return say(f"There are more: add --cursor {page.next_cursor}") if page.next_cursor else None


@app.command(rich_help_panel=PANEL)
def show(id: JobId, url: Url = None, config: RemoteConfig = None, as_json: Json = False) -> None:
    """Show a job: its plan, its answer and its bill."""
    from shiftboss_ops.cli.job_text import plan_table, print_bill, print_heading
    from shiftboss_ops.cli.terminal import out, print_json, result

    with connect(url, config) as fleet:
        job = fleet.get(id)
        if as_json:
            print_json(job)
            return
        calls = fleet.trace(id).calls
    print_heading(out, job)
    result(f"Task: {job.task}\n")
    if job.subtasks:
        out.print(plan_table(job, calls), "")
    if job.answer:
        result(f"{job.answer}\n")
    print_bill(out, job)


@app.command(rich_help_panel=PANEL)
def cancel(id: JobId, url: Url = None, config: RemoteConfig = None, as_json: Json = False) -> None:
    """Start no more calls for a job. It keeps what was accepted, and can be resumed."""
    with connect(url, config) as fleet:
        _report(fleet.cancel(id), as_json)


@app.command(rich_help_panel=PANEL)
def resume(
    id: JobId,
    max_cost_usd: Annotated[
        float | None, Option(help="A new cap, which counts what is spent.")
    ] = None,
    max_total_tokens: Annotated[int | None, Option(help="The same, in tokens.")] = None,
    url: Url = None,
    config: RemoteConfig = None,
    as_json: Json = False,
) -> None:
    """Go on with a partial, failed or cancelled job, and buy only what is missing."""
    budget = given(max_cost_usd=max_cost_usd, max_total_tokens=max_total_tokens)
    with connect(url, config) as fleet:
        _report(fleet.resume(id, budget=budget), as_json)


def _report(job: "Job", as_json: bool) -> None:
    from shiftboss_ops.cli.job_text import print_heading
    from shiftboss_ops.cli.terminal import out, print_json

    if as_json:
        print_json(job)
    else:
        print_heading(out, job)
