"""The command that scores a team on tasks with known answers."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from shiftboss.errors import InvalidRequest
from shiftboss_ops.cli.options import Config, Json

app = typer.Typer()
MOST_USD = 10_000_000
UNFINISHED = 3


@app.command("eval", rich_help_panel="Jobs")
def evaluate(
    suite: Annotated[
        Path, Argument(help="Tasks with their answers: JSON Lines, JSON or CSV.", readable=False)
    ],
    config: Config = None,
    against: Annotated[
        Path | None,
        Option(help="Compare with this settings file, instead of one agent.", readable=False),
    ] = None,
    limit: Annotated[int | None, Option(help="Run only the first tasks.", min=1)] = None,
    at_once: Annotated[
        int | None,
        Option(help="How many jobs run at once. Else 8, or fleet.concurrency if lower.", min=1),
    ] = None,
    max_run_usd: Annotated[
        float | None, Option(help="A cap in dollars for both arms together.")
    ] = None,
    results: Annotated[
        Path | None,
        Option(help="Write each job's answer and trace to this .jsonl file.", readable=False),
    ] = None,
    as_json: Json = False,
) -> None:
    """Score the team against one agent, on tasks with known answers. Run it again to go on."""
    from shiftboss.logs import log_to_stderr
    from shiftboss.settings.loader import load_settings

    if max_run_usd is not None and not 0 <= max_run_usd <= MOST_USD:
        raise InvalidRequest(f"--max-run-usd: write an amount from 0 to {MOST_USD:,}.")
    settings, other = load_settings(config), load_settings(against) if against else None
    log_to_stderr("eval", "WARNING")

    from shiftboss_ops.cli.terminal import print_json, say
    from shiftboss_ops.evaluation import command
    from shiftboss_ops.evaluation.report_text import print_report

    report = command.evaluate(
        suite, settings, other, limit=limit, results=results, at_once=at_once, max_usd=max_run_usd
    )
    (print_json if as_json else print_report)(report)
    if report.scored < report.tasks:
        why = report.stopped or "Some jobs kept failing for a provider's error or a crash."
        say(f"The run is not finished. {why} The same command goes on from here.")
        raise typer.Exit(UNFINISHED)
