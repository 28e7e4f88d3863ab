"""Commands that show and steer jobs on a running fleet."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from shiftboss.errors import InvalidRequest
from shiftboss_ops.cli.options import (
    JobId,
    Json,
    NewCost,
    NewTokens,
    RemoteConfig,
    Url,
    connect,
    given,
)

if TYPE_CHECKING:
    from shiftboss.client import Client
    from shiftboss.documents import Event, Job

app = typer.Typer()
PANEL = "Jobs"


Status = Annotated[str | None, Option(help="Only jobs with this status.")]
Reason = Annotated[str | None, Option(help="Only jobs with this reason code.")]
InBatch = Annotated[str | None, Option(help="Only this batch's jobs.")]
OfTeam = Annotated[str | None, Option(help="Only this team's jobs.")]
OfTenant = Annotated[str | None, Option(help="Only this tenant's jobs.")]
Since = Annotated[str | None, Option(help="Only jobs submitted from this ISO date or time on.")]
OneJob = Annotated[str | None, Argument(metavar="[ID]", help="A job's id, instead of filters.")]
FILTERS = ("status", "reason", "batch", "team", "tenant", "since")


def _filters(context: typer.Context) -> dict[str, Any]:
    return given(**{name: context.params[name] for name in FILTERS})


@app.command(rich_help_panel=PANEL)
def jobs(
    context: typer.Context,
    status: Status = None,
    reason: Reason = None,
    batch: InBatch = None,
    team: OfTeam = None,
    tenant: OfTenant = None,
    since: Since = None,
    limit: Annotated[int, Option(help="How many to list, 1,000 at most.")] = 20,
    cursor: Annotated[str | None, Option(help="Go on where an earlier list ended.")] = None,
    url: Url = None,
    config: RemoteConfig = None,
    as_json: Json = False,
) -> None:
    """List jobs, newest first."""
    from shiftboss.core.text import clip
    from shiftboss.documents import JobPage
    from shiftboss_ops.cli.job_text import status_of, usd
    from shiftboss_ops.cli.terminal import out, print_json, say, table

    filters = _filters(context)
    with connect(url, config) as fleet:
        page = fleet._call(JobPage, "GET", "/v1/jobs", **filters, limit=limit, cursor=cursor)
    if as_json:
        return print_json(page)
    if not page.jobs:
        return say("No job matches." if filters else "There are no jobs yet.")
    rows = [(job.id, status_of(job), usd(job.cost.usd), clip(job.task, 60)) for job in page.jobs]
    out.print(table(("id", "status", ">cost", "task"), rows))
    return say(f"There are more: add --cursor {page.next_cursor}") if page.next_cursor else None


@app.command(rich_help_panel=PANEL)
def watch(id: JobId, url: Url = None, config: RemoteConfig = None, as_json: Json = False) -> None:
    """Follow a job until it ends, or waits for a person. With --json, print an event a line."""
    from shiftboss_ops.cli.job_files import list_files
    from shiftboss_ops.cli.job_text import EXIT_STATUS, conclude
    from shiftboss_ops.cli.progress import follow, say_what_waits
    from shiftboss_ops.cli.terminal import say

    with connect(url, config) as fleet:
        if not as_json:
            job = follow(fleet, fleet.get(id))
            list_files(job, fleet.url, say)
            conclude(job, as_json=False)
        for event in _events_until_still(fleet, id):
            print(json.dumps(event.model_dump(mode="json")), flush=True)
        say_what_waits(fleet, job := fleet.get(id))
        raise typer.Exit(EXIT_STATUS.get(job.status, 3))


def _events_until_still(fleet: "Client", id: str) -> Iterator["Event"]:
    """A wait that is over already does not end them."""
    for event in fleet.events(id):
        yield event
        waited = event.type == "status" and event.data["status"] == "waiting"
        if waited and fleet.get(id).status == "waiting":
            yield from fleet.trace(id).events[event.seq :]
            return


@app.command(rich_help_panel=PANEL)
def show(id: JobId, url: Url = None, config: RemoteConfig = None, as_json: Json = False) -> None:
    """Show a job: its plan, its turns, what it waits for, its answer, its files and its bill."""
    from shiftboss_ops.cli.approval_text import waiting_for
    from shiftboss_ops.cli.event_text import describe, doubts, is_a_turn
    from shiftboss_ops.cli.job_files import list_files
    from shiftboss_ops.cli.job_text import plan_table, print_bill, print_heading
    from shiftboss_ops.cli.terminal import out, print_json, result

    with connect(url, config) as fleet:
        job = fleet.get(id)
        if as_json:
            print_json(job)
            return
        trace, pending = fleet.trace(id), fleet.approvals(job_id=id)
    print_heading(out, job)
    result(f"Task: {job.task}\n")
    if job.subtasks:
        out.print(plan_table(job, trace.calls), "")
    turns = filter(None, map(describe, filter(is_a_turn, trace.events)))
    for lines in turns, doubts(trace.events), waiting_for(pending):
        if text := "\n".join(lines):
            result(f"{text}\n")
    if job.answer:
        result(f"{job.answer}\n")
    list_files(job, fleet.url, result)
    print_bill(out, job)


@app.command(rich_help_panel=PANEL)
def cancel(
    context: typer.Context,
    id: OneJob = None,
    status: Status = None,
    reason: Reason = None,
    batch: InBatch = None,
    team: OfTeam = None,
    tenant: OfTenant = None,
    since: Since = None,
    url: Url = None,
    config: RemoteConfig = None,
    as_json: Json = False,
) -> None:
    """Start no more calls for a job, or for all that match. They can be resumed."""
    with connect(url, config) as fleet:
        if selection := _selection(context):
            _steer_all(fleet, "cancel", "Cancelled", selection, as_json)
        else:
            _report(fleet.cancel(id or ""), as_json)


@app.command(rich_help_panel=PANEL)
def resume(
    context: typer.Context,
    id: OneJob = None,
    status: Status = None,
    reason: Reason = None,
    batch: InBatch = None,
    team: OfTeam = None,
    tenant: OfTenant = None,
    since: Since = None,
    max_cost_usd: NewCost = None,
    max_total_tokens: NewTokens = None,
    url: Url = None,
    config: RemoteConfig = None,
    as_json: Json = False,
) -> None:
    """Go on with partial, failed or cancelled jobs, and buy only what is missing."""
    budget: Any = given(max_cost_usd=max_cost_usd, max_total_tokens=max_total_tokens)
    with connect(url, config) as fleet:
        if selection := _selection(context):
            _steer_all(fleet, "resume", "Resumed", selection | {"budget": budget}, as_json)
        else:
            _report(fleet.resume(id or "", budget=budget), as_json)


def _selection(context: typer.Context) -> dict[str, Any] | None:
    filters = _filters(context)
    if bool(filters) == (context.params["id"] is not None):
        raise InvalidRequest("Give either a job's id, or filters such as --batch and --status.")
    return {"filter": filters} if filters else None


def _steer_all(fleet: "Client", verb: str, done: str, body: dict[str, Any], as_json: bool) -> None:
    from shiftboss.documents import Count
    from shiftboss_ops.cli.terminal import print_count

    count = fleet._call(Count, "POST", f"/v1/jobs/{verb}", body).count
    if not count and (name := body["filter"].get("batch")):  # a mistyped name must not look done
        fleet.batch(name, tenant=body["filter"].get("tenant"))
    print_count(done, count, as_json=as_json)


def _report(job: "Job", as_json: bool) -> None:
    from shiftboss_ops.cli.job_text import print_heading
    from shiftboss_ops.cli.terminal import out, print_json

    if as_json:
        print_json(job)
    else:
        print_heading(out, job)
