"""Commands for the people whom jobs wait for."""

from typing import Annotated, Any

import typer
from typer import Argument, Option

from shiftboss_ops.cli.options import Json, NewCost, NewTokens, RemoteConfig, Url, connect, given
from shiftboss_ops.terminal import out, print_json, result, say

app = typer.Typer()
approvals = typer.Typer()
app.add_typer(approvals, name="approvals", rich_help_panel="Jobs")

Id = Annotated[str, Argument(metavar="ID", help="An approval's id.")]
OfJob = Annotated[str | None, Option(metavar="ID", help="Only this job's.")]
Feedback = Annotated[str | None, Option(help="Why, or what should change.")]


@approvals.callback(invoke_without_command=True)
def list_by_default(
    context: typer.Context,
    job: OfJob = None,
    url: Url = None,
    config: RemoteConfig = None,
    as_json: Json = False,
) -> None:
    """List what waits for a person; or look at one, and decide it."""
    if context.invoked_subcommand is None:
        list_pending(job, url, config, as_json)
    else:  # options that were written before the subcommand's name count too
        context.default_map = {context.invoked_subcommand: given(**context.params)}


@approvals.command("list")
def list_pending(
    job: OfJob = None, url: Url = None, config: RemoteConfig = None, as_json: Json = False
) -> None:
    """List the pending approvals, oldest first."""
    from shiftboss.api_types import ApprovalQuery, Approvals
    from shiftboss_ops.job_text import approval_table

    with connect(url, config) as fleet:
        if job is not None:  # a mistyped id must not look like a job that needs nobody
            fleet.get(job)
        pending = fleet.approvals(job_id=job)
    if as_json:
        print_json(Approvals(approvals=pending))
    elif pending:
        out.print(approval_table(pending))
        say("To see one in full: shiftboss approvals show ID")
    else:
        say("Nothing waits for a person.")
    if len(pending) == ApprovalQuery().limit:
        say(f"These are the oldest {len(pending):,}. Decide some, or add --job, to see others.")


@approvals.command()
def show(id: Id, url: Url = None, config: RemoteConfig = None, as_json: Json = False) -> None:
    """Show one in full: a plan and its price, a call's exact arguments, attempts and verdicts."""
    from shiftboss.api_types import Approval
    from shiftboss.client.asynchronous import approval_path
    from shiftboss_ops.job_text import describe_approval, what_next

    with connect(url, config) as fleet:
        approval = fleet._call(Approval, "GET", approval_path(id))
        if as_json:
            return print_json(approval)
        job = fleet.get(approval.job_id)
        pending = any(each.id == id for each in fleet.approvals(job_id=job.id))
    return result(f"{describe_approval(approval, job)}\n\n{what_next(approval, pending=pending)}")


@approvals.command()
def approve(
    id: Id,
    output: Annotated[
        str | None, Option(help="Take this text as the subtask's output. It is not judged.")
    ] = None,
    feedback: Feedback = None,
    max_cost_usd: NewCost = None,
    max_total_tokens: NewTokens = None,
    url: Url = None,
    config: RemoteConfig = None,
    as_json: Json = False,
) -> None:
    """Let it go ahead. For an escalation, take the best attempt, or --output."""
    budget = given(max_cost_usd=max_cost_usd, max_total_tokens=max_total_tokens) or None
    _decide(id, "approve", url, config, as_json, feedback=feedback, output=output, budget=budget)


@approvals.command()
def deny(
    id: Id,
    feedback: Feedback = None,
    url: Url = None,
    config: RemoteConfig = None,
    as_json: Json = False,
) -> None:
    """Refuse it. Only that plan, subtask or call fails."""
    _decide(id, "deny", url, config, as_json, feedback=feedback)


@approvals.command()
def retry(
    id: Id,
    feedback: Feedback = None,
    max_cost_usd: NewCost = None,
    max_total_tokens: NewTokens = None,
    url: Url = None,
    config: RemoteConfig = None,
    as_json: Json = False,
) -> None:
    """Send it back to the model, with your feedback."""
    budget = given(max_cost_usd=max_cost_usd, max_total_tokens=max_total_tokens) or None
    _decide(id, "retry", url, config, as_json, feedback=feedback, budget=budget)


def _decide(
    id: str, choice: str, url: Url, config: RemoteConfig, as_json: bool, **more: Any
) -> None:
    from shiftboss_ops.job_text import what_next

    with connect(url, config) as fleet:
        approval = fleet.decide(id, choice, **more)
    if as_json:
        print_json(approval)
    else:
        result(what_next(approval, pending=False))
