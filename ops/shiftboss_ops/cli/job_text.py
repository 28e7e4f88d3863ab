"""Jobs, written out for people."""

from collections.abc import Mapping, Sequence
from typing import NoReturn

import typer
from rich.console import Console, RenderableType
from rich.text import Text

from shiftboss.core.levels import lineage
from shiftboss.core.money import dollars
from shiftboss.core.states import JobStatus
from shiftboss.core.text import clip
from shiftboss.documents import AgentCost, Call, Job, JobSummary, Subtask
from shiftboss_ops.cli.event_text import margin
from shiftboss_ops.cli.terminal import err, plain, print_json, result, table

COLOURS = {
    "succeeded": "green",
    "accepted": "green",
    "running": "cyan",
    "validating": "magenta",
    "waiting": "yellow",
    "partial": "yellow",
    "failed": "red",
    "cancelled": "red",
}
EXIT_STATUS = {JobStatus.SUCCEEDED: 0, JobStatus.FAILED: 1, JobStatus.CANCELLED: 1}


def usd(amount: float) -> str:
    """Four decimals, so that a column lines up."""
    return f"${amount:,.4f}"


def status_of(job: JobSummary) -> Text:
    why = f"waits on {job.blocked_on}" if job.blocked_on else job.reason and job.reason.code
    return plain(f"{job.status} ({why})" if why else job.status, COLOURS.get(job.status, ""))


def plan_table(job: Job, calls: Sequence[Call]) -> RenderableType:
    """A subtask's cost includes its verdicts, and all that its team does."""
    rows = [
        (
            margin(each.id) + each.id,
            each.agent,
            plain(f"{each.status:10}", COLOURS.get(each.status, "dim")),
            str(each.attempts),
            "" if each.score is None else f"{each.score:g}",
            usd(sum(call.usd for call in calls if each.id in lineage(call.subtask))),
            clip(", ".join(each.depends_on), 24),
            clip(each.instruction, 70),
        )
        for each in _as_a_tree(job.subtasks)
    ]
    headings = ("subtask", "agent", "status", ">tries", ">score", ">cost", "after", "instruction")
    return table(headings, rows)


def _as_a_tree(subtasks: Sequence[Subtask]) -> list[Subtask]:
    places = {each.id: place for place, each in enumerate(subtasks)}
    return sorted(subtasks, key=lambda each: [places[id] for id in reversed(lineage(each.id))])


def print_bill(console: Console, job: Job) -> None:
    lines: Mapping[str, AgentCost] = {**job.cost.by_agent, "(total)": job.cost}
    rows = [(name, str(c.calls), f"{c.tokens:,}", usd(c.usd)) for name, c in lines.items()]
    console.print(table(("bill", ">calls", ">tokens", ">cost"), rows))
    if job.cost.unconfirmed_usd:
        amount = dollars(job.cost.unconfirmed_usd)
        console.print(plain(f"{amount} of that is unconfirmed: calls charged at their worst case."))


def print_heading(console: Console, job: Job) -> None:
    took = (
        f" in {(job.finished_at - job.created_at).total_seconds():.1f} s" if job.finished_at else ""
    )
    console.print(Text.assemble(f"Job {job.id}: ", status_of(job), took), soft_wrap=True)
    if job.reason:
        console.print(plain(job.reason.message), soft_wrap=True)


def conclude(job: Job, *, as_json: bool) -> NoReturn:
    """The answer goes to standard output, and the rest to standard error."""
    if as_json:
        print_json(job)
    elif job.answer:
        err.print()
        result(job.answer)
    err.print()
    if job.cost.calls:
        print_bill(err, job)
    print_heading(err, job)
    raise typer.Exit(EXIT_STATUS.get(job.status, 3))
