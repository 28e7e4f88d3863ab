"""Following a job: a live table on a terminal, and plain lines elsewhere."""

import threading
from typing import Self

from rich.console import Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from shiftboss.client import Client
from shiftboss.core.states import Blocker, JobStatus
from shiftboss.documents import Job, Trace
from shiftboss_ops.cli.approval_text import waiting_for
from shiftboss_ops.cli.event_text import describe, doubts, is_a_turn
from shiftboss_ops.cli.job_text import plan_table, status_of, usd
from shiftboss_ops.cli.terminal import err, say

IN_THE_TABLE = ("plan", "attempt")


class Progress:
    def __init__(self) -> None:
        self._last_event = 0
        self._spinner = Spinner("dots", "starting")
        self._picture: RenderableType = self._spinner
        self._live: Live | None = None
        self._held: list[tuple[str, str]] | None = None  # lines that came during a question
        self._writing = threading.RLock()

    def __enter__(self) -> Self:
        self.release()
        return self

    def __exit__(self, *_: object) -> None:
        if self._held is not None:
            say("")  # the cursor stands behind a prompt
            self.release()
        self._stop(erase=False)

    def say(self, line: str, style: str = "") -> None:
        """From any thread."""
        with self._writing:
            if self._held is None:
                say(line, style)
            else:
                self._held.append((line, style))

    def hold(self) -> None:
        """Leave the terminal to a question."""
        with self._writing:
            self._held = []
            self._stop(erase=True)

    def release(self) -> None:
        with self._writing:
            held, self._held = self._held, None
            for line in held or ():
                say(*line)
            if err.is_interactive:  # a new one, as the last would erase lines that it once had
                self._live = Live(self._picture, console=err)
                self._live.start()

    def _stop(self, *, erase: bool) -> None:
        if self._live:
            self._live.transient = erase
            self._live.stop()
            self._live = None

    def show(self, job: Job, trace: Trace) -> None:
        drawn = err.is_interactive
        for event in trace.events[self._last_event :]:
            in_table = event.type in IN_THE_TABLE or event.data.get("accepted")
            if (line := describe(event)) and (is_a_turn(event) or not (drawn and in_table)):
                routine = event.type == "tool" and event.data["status"] == "ok"
                self.say(line, "" if not drawn else "dim" if routine else "yellow")
        self._last_event = len(trace.events)
        if drawn:
            self._draw(job, trace)

    def _draw(self, job: Job, trace: Trace) -> None:
        self._spinner.update(text=Text.assemble(status_of(job), f", {usd(job.cost.usd)} so far"))
        parts: list[RenderableType] = ["", plan_table(job, trace.calls)] if job.subtasks else []
        self._picture = Group(*parts) if is_still(job) else Group(*parts, self._spinner)
        if self._live:
            self._live.update(self._picture)


def is_still(job: Job) -> bool:
    return job.status.final or job.status == JobStatus.WAITING


def follow(fleet: Client, job: Job) -> Job:
    """Show a job on a running fleet until it is over, or can only wait for a person."""
    say(f"Job {job.id}. Ctrl-C stops following it; the job goes on.")
    told: Blocker | None = None
    with Progress() as progress:
        while True:
            progress.show(job, trace := fleet.trace(job.id))
            if is_still(job):
                break
            job = fleet.get(job.id, wait=0.5)
            if job.blocked_on not in (None, told, Blocker.APPROVAL):
                say(f"The job waits on: {job.blocked_on}. `shiftboss status` says more.")
            told = job.blocked_on
    for line in doubts(trace.events):
        say(line, "red")
    say_what_waits(fleet, job)
    return job


def say_what_waits(fleet: Client, job: Job) -> None:
    if job.status == JobStatus.WAITING:
        for line in waiting_for(fleet.approvals(job_id=job.id)):
            say(line)
        say(f"Once that is decided, `shiftboss watch {job.id}` follows the job again.")
