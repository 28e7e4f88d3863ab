"""Commands that submit a job or a file of jobs, and fetch a batch's results."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from shiftboss.errors import InvalidRequest
from shiftboss_ops.cli.options import (
    Json,
    MaxCost,
    OnlyAgent,
    OutputSchema,
    RemoteConfig,
    Team,
    Url,
    connect,
    given,
    request_fields,
)

app = typer.Typer()
PANEL = "Jobs"
RESULTS = "Write the results to this .csv or .jsonl file."


def _file_option(*names: str, help: str, **more: Any) -> Any:
    return Option(*names, help=help, rich_help_panel="A file of jobs", readable=False, **more)


@app.command(rich_help_panel=PANEL)
def submit(
    task: Annotated[str | None, Argument(help="What the team should do.")] = None,
    wait: Annotated[
        bool, Option("--wait", help="Follow it until it ends or needs a person.")
    ] = False,
    team: Team = None,
    max_cost_usd: MaxCost = None,
    agent: OnlyAgent = None,
    output_schema: OutputSchema = None,
    file: Annotated[
        Path | None,
        _file_option(help="JSON Lines, JSON, CSV, or a task a line. - is standard input."),
    ] = None,
    template: Annotated[
        str | None, _file_option(help="Make each task from a row, as in 'Describe {name}'.")
    ] = None,
    limit: Annotated[int | None, _file_option(help="Submit only the first rows.", min=1)] = None,
    batch: Annotated[
        str | None, _file_option(help="The batch's name. Use it again to send what is missing.")
    ] = None,
    max_batch_usd: Annotated[
        float | None, _file_option(help="A cap in dollars for the whole batch.")
    ] = None,
    max_failure_rate: Annotated[
        float | None,
        _file_option(help="Pause the batch if more than this share fails: 0.5 at first, 1 never."),
    ] = None,
    output: Annotated[Path | None, _file_option(help=f"{RESULTS} It implies --wait.")] = None,
    dry_run: Annotated[
        bool, _file_option("--dry-run", help="Print each request, and send nothing.")
    ] = False,
    url: Url = None,
    config: RemoteConfig = None,
    as_json: Json = False,
) -> None:
    """Submit a job and print its id, or a file of jobs and print the batch's name."""
    defaults = request_fields(team, max_cost_usd, agent, output_schema)
    if file is None:
        for_files = given(template=template, limit=limit, batch=batch, output=output)
        for_files |= given(max_batch_usd=max_batch_usd, dry_run=dry_run or None)
        for_files |= given(max_failure_rate=max_failure_rate)
        if for_files:
            option = next(iter(for_files)).replace("_", "-")
            raise InvalidRequest(f"--{option} needs --file. Name a file of jobs.")
        if task is None:
            raise InvalidRequest("There is nothing to submit. Give a task, or --file.")
        return _submit_one(task, defaults, wait, url, config, as_json)
    if task is not None:
        raise InvalidRequest("Give a task or --file, not both. --template makes tasks from rows.")

    from shiftboss_ops.cli.terminal import say
    from shiftboss_ops.task_files.checking import canonical, read_requests
    from shiftboss_ops.task_files.output import Output
    from shiftboss_ops.task_files.template import Template

    _check_options(team, max_cost_usd, batch, max_batch_usd, max_failure_rate)
    maker = None if template is None else Template(template)
    results = None if output is None else Output(output, source=file)
    with read_requests(file, template=maker, defaults=defaults, limit=limit, note=say) as requests:
        if dry_run:
            for _, request in requests:
                print(canonical(request))
            return None

        from shiftboss_ops.task_files.batch_run import submit_batch

        with connect(url, config) as fleet:
            status = submit_batch(
                fleet,
                requests,
                name=batch,
                max_cost_usd=max_batch_usd,
                max_failure_rate=max_failure_rate,
                wait=wait,
                output=results,
                as_json=as_json,
            )
    raise typer.Exit(status)


@app.command(rich_help_panel=PANEL)
def export(
    batch: Annotated[str, Option(help="The batch's name.")],
    output: Annotated[Path, Option(help=RESULTS, readable=False)],
    tenant: Annotated[str | None, Option(help="Whose batch it is, for an admin key.")] = None,
    url: Url = None,
    config: RemoteConfig = None,
) -> None:
    """Write a batch's results as they stand, in the order submitted."""
    from shiftboss_ops.task_files.batch_run import export_batch
    from shiftboss_ops.task_files.output import Output

    _check_options(batch=batch)
    results = Output(output)
    with connect(url, config) as fleet:
        export_batch(fleet, batch, tenant, results)


def _submit_one(
    task: str, fields: dict[str, Any], wait: bool, url: Url, config: RemoteConfig, as_json: bool
) -> None:
    from shiftboss_ops.cli.job_files import list_files
    from shiftboss_ops.cli.job_text import conclude
    from shiftboss_ops.cli.progress import follow
    from shiftboss_ops.cli.terminal import print_json, result, say

    with connect(url, config) as fleet:
        job = fleet.submit(task, **fields)
        if wait:
            job = follow(fleet, job)
            list_files(job, fleet.url, say)
            conclude(job, as_json=as_json)
    if as_json:
        print_json(job)
    else:
        result(job.id)


def _check_options(
    team: str | None = None,
    max_cost_usd: float | None = None,
    batch: str | None = None,
    max_batch_usd: float | None = None,
    max_failure_rate: float | None = None,
) -> None:
    """So that a wrong option is reported once, under its own name, and not for every row."""
    from pydantic import TypeAdapter, ValidationError

    from shiftboss.faults import explain
    from shiftboss.inputs import FailureRate, Label, Usd

    for option, kind, value in (
        ("--team", Label, team),
        ("--max-cost-usd", Usd, max_cost_usd),
        ("--batch", Label, batch),
        ("--max-batch-usd", Usd, max_batch_usd),
        ("--max-failure-rate", FailureRate, max_failure_rate),
    ):
        try:
            if value is not None:
                TypeAdapter(kind).validate_python(value)
        except ValidationError as error:
            faults = [{**each, "loc": (option,)} for each in error.errors()]
            raise InvalidRequest(explain(faults)) from None
