"""Commands that show the queues and resize their workers."""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from shiftboss.core.queues import MOST_SLOTS, SUPERVISOR_QUEUE
from shiftboss_ops.cli.fleet_commands import PANEL
from shiftboss_ops.cli.options import Json, RemoteConfig, Url, connect

if TYPE_CHECKING:
    from shiftboss.documents import Scaled

app = typer.Typer()


@app.command(rich_help_panel=PANEL)
def queues(url: Url = None, config: RemoteConfig = None, as_json: Json = False) -> None:
    """Show each queue's depth, oldest wait, workers and slots, and the slots that it could use."""
    from shiftboss.documents import Queues
    from shiftboss_ops.cli.terminal import out, print_json, table

    with connect(url, config) as fleet:
        report = fleet._call(Queues, "GET", "/v1/queues")
    if as_json:
        print_json(report)
        return
    rows = [
        [each.name, f"{each.depth:,}", f"{each.oldest_seconds:,.1f}" if each.depth else "-"]
        + [f"{count:,}" for count in (each.workers, each.slots, each.wanted_slots)]
        for each in report.queues
    ]
    out.print(table(("queue", ">depth", ">oldest s", ">workers", ">slots", ">wanted slots"), rows))


@app.command(rich_help_panel=PANEL)
def scale(
    agent: Annotated[str, Argument(help="A specialist, or supervisor.")],
    slots: Annotated[int, Option(help="Steps that each may run at once.", min=1, max=MOST_SLOTS)],
    url: Url = None,
    config: RemoteConfig = None,
    as_json: Json = False,
) -> None:
    """Give each running worker of one specialist this many slots, until it restarts."""
    from shiftboss.documents import Scaled
    from shiftboss_ops.cli.terminal import print_json, result

    with connect(url, config) as fleet:
        report = fleet._call(Scaled, "POST", "/v1/scale", {"agent": agent, "slots": slots})
    if as_json:
        print_json(report)
    else:
        result("\n".join(_lines(report, agent, slots)))
    if {worker.slots for worker in report.workers} != {slots}:
        raise typer.Exit(1)


def _lines(report: "Scaled", agent: str, slots: int) -> list[str]:
    if not report.workers:
        role = "supervisor" if report.queue == SUPERVISOR_QUEUE else f"worker --agents {agent}"
        return [f"No process serves {report.queue}, so nothing changed. Start `shiftboss {role}`."]
    lines = []
    for worker in report.workers:
        has = f"{worker.slots:,} slot{'' if worker.slots == 1 else 's'}"
        if worker.slots != slots:
            line = f"{worker.name} did not answer, and is on record with {has}. Is it running?"
        elif worker.slots_before == slots:
            line = f"{worker.name} has {has} already."
        else:
            line = f"{worker.name} now has {has}; it had {worker.slots_before:,}."
        if others := [queue for queue in worker.queues if queue != report.queue]:
            line += f" It also serves {', '.join(others)}, with the same slots."
        lines.append(line)
    return lines
