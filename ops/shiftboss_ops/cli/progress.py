"""Following a job: a live table on a terminal, and plain lines elsewhere."""

from typing import Self

from rich.console import Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from shiftboss.client import Client
from shiftboss.documents import Job, Trace
from shiftboss_ops.cli.job_text import describe, plan_table, status_of, usd
from shiftboss_ops.cli.terminal import err, say

IN_THE_TABLE = ("plan", "attempt")


class Progress:
    def __init__(self) -> None:
        self._last_event = 0
        self._spinner = Spinner("dots", "starting")
        self._live = Live(self._spinner, console=err) if err.is_interactive else None

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def show(self, job: Job, trace: Trace) -> None:
        for event in trace.events[self._last_event :]:
            in_table = event.type in IN_THE_TABLE or event.data.get("accepted")
            if (line := describe(event)) and not (self._live and in_table):
                routine = event.type == "tool" and event.data["status"] == "ok"
                say(line, "" if not self._live else "dim" if routine else "yellow")
        self._last_event = len(trace.events)
        if self._live:
            self._spinner.update(
                text=Text.assemble(status_of(job), f", {usd(job.cost.usd)} so far")
            )
            parts: list[RenderableType] = ["", plan_table(job, trace.calls)] if job.subtasks else []
            self._live.update(Group(*parts) if job.status.final else Group(*parts, self._spinner))


def follow(fleet: Client, job: Job) -> Job:
    """Show a job on a running fleet until it is over."""
    say(f"Job {job.id}. Ctrl-C stops following it; the job goes on.")
    with Progress() as progress:
        while True:
            progress.show(job, fleet.trace(job.id))
            if job.status.final:
                return job
            before, job = job.blocked_on, fleet.get(job.id, wait=0.5)
            if job.blocked_on not in (None, before):
                say(f"The job waits on: {job.blocked_on}. `shiftboss status` says more.")
