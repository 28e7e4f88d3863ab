"""What `submit --file` and `export` do with a fleet, and what they tell the user."""

import shlex
from collections.abc import Mapping
from datetime import UTC, datetime
from uuid import uuid4

from shiftboss.client import Client
from shiftboss.core.money import dollars, to_micro, to_usd
from shiftboss.core.states import JobStatus
from shiftboss.documents import Batch
from shiftboss.errors import InvalidRequest, NotFound, ShiftbossError
from shiftboss_ops.cli.terminal import print_json, result, say
from shiftboss_ops.task_files.checking import Requests
from shiftboss_ops.task_files.output import Output
from shiftboss_ops.task_files.progress import Progress, spend
from shiftboss_ops.task_files.results import Results, gather
from shiftboss_ops.task_files.sending import check_with_fleet, send
from shiftboss_ops.task_files.waiting import at_a_cap, unfinished, wait_for_batch

INTERRUPTED = 130


def submit_batch(
    fleet: Client,
    requests: Requests,
    *,
    name: str | None,
    max_cost_usd: float | None,
    max_failure_rate: float | None,
    wait: bool,
    output: Output | None,
    as_json: bool,
) -> int:
    """Returns the exit status."""
    name = name or f"batch-{datetime.now(UTC):%Y%m%d-%H%M}-{uuid4().hex[:6]}"
    check_with_fleet(fleet, requests)
    before = _sizes(fleet, name, requests.tenant)
    go_on = f"To go on, run the same command with --batch {shlex.quote(name)}."
    ids: list[str] = []
    try:
        if as_json:
            say(f"Batch {name}")
        else:
            result(name)
        with Progress() as progress:
            limits = {"max_cost_usd": max_cost_usd, "max_failure_rate": max_failure_rate}
            for accepted in send(fleet, requests, name, **limits):
                ids += accepted
                progress.sent(len(ids), len(requests))
        batch = fleet.batch(name, tenant=requests.tenant)
        _say_sent(requests, len(set(ids)), before.get(batch.tenant, 0), sum(batch.counts.values()))
        if max_cost_usd is not None and to_usd(to_micro(max_cost_usd)) != batch.max_cost_usd:
            say(
                f"An operator's cap of {dollars(batch.max_cost_usd or 0)} holds over "
                f"--max-batch-usd, until `shiftboss budget unset {_flags(name, requests)}`."
            )
        status = 0
        if wait or output:
            with Progress() as progress:
                batch = wait_for_batch(fleet, name, progress, tenant=batch.tenant)
            status = _conclude(fleet, batch, ids, requests, output)
    except KeyboardInterrupt:
        say(f"Stopped with {len(ids):,} of {len(requests):,} sent. Those jobs keep running.")
        say(f"{go_on} To stop them: shiftboss cancel {_flags(name, requests)}")
        return INTERRUPTED
    except ShiftbossError as error:
        say(f"{error}\n{len(ids):,} of {len(requests):,} were sent. {go_on}")
        return error.exit_status
    if as_json:
        print_json(batch)
    return status


def export_batch(fleet: Client, name: str, tenant: str | None, output: Output) -> None:
    with gather(fleet, fleet.batch(name, tenant=tenant)) as results:
        _write(results, output)
        say(f"{_tally(results.counts)}.")


def exit_status(counts: Mapping[JobStatus, int]) -> int:
    present = {status for status, count in counts.items() if count}
    if any(not status.final for status in present):
        return 3
    if present & {JobStatus.FAILED, JobStatus.CANCELLED}:
        return 1
    return 3 if JobStatus.PARTIAL in present else 0


def _sizes(fleet: Client, name: str, tenant: str | None) -> dict[str, int]:
    """By tenant, since an admin's new batch may have the name of someone else's."""
    try:
        batch = fleet.batch(name, tenant=tenant)
    except (NotFound, InvalidRequest):
        return {}
    return {batch.tenant: sum(batch.counts.values())}


def _flags(name: str, requests: Requests) -> str:
    return shlex.join(
        ["--batch", name, *(["--tenant", requests.tenant] if requests.tenant else [])]
    )


def _say_sent(requests: Requests, jobs: int, before: int, after: int) -> None:
    new = min(max(0, after - before), jobs)
    parts = [f"Submitted {new:,} new {'job' if new == 1 else 'jobs'}."]
    if jobs > new:
        parts.append(f"Already there: {jobs - new:,}.")
    if requests.in_file > len(requests):
        parts.append(f"Left out by --limit: {requests.in_file - len(requests):,}.")
    if after > jobs:
        parts.append(f"Other jobs in this batch: {after - jobs:,}.")
    say(" ".join(parts))


def _conclude(
    fleet: Client, batch: Batch, ids: list[str], requests: Requests, output: Output | None
) -> int:
    """The status is that of the file's own rows, whatever else the batch holds."""
    counts: Mapping[JobStatus, int] = batch.counts
    if output or sum(counts.values()) != len(ids):
        with gather(fleet, batch, ids, requests.columns) as results:
            counts = results.counts
            if output:
                _write(results, output)
    say(f"{_tally(counts)}; {spend(batch)}.")
    option, flags = f"--batch {shlex.quote(batch.name)}", _flags(batch.name, requests)
    for failure in batch.failures:
        say(f"{failure.count:,} with {failure.code}, such as: {failure.message}")
    if unfinished(batch):
        for holdup in batch.holdups:
            say(holdup.message)
        remedy = "at a cap. Raise it" if at_a_cap(batch) else "for a person. Decide"
        remedy = "for `unpause`. Use it" if batch.paused_itself else remedy
        say(f"The rest wait {remedy}, and run the same command with {option}.")
    for status in JobStatus.FAILED, JobStatus.CANCELLED, JobStatus.PARTIAL:
        if counts.get(status):
            say(f"To retry the {status} jobs: shiftboss resume {flags} --status {status}")
    return exit_status(counts)


def _write(results: Results, output: Output) -> None:
    output.write(results, results.columns)
    say(f"Wrote {output.path}.")


def _tally(counts: Mapping[JobStatus, int]) -> str:
    parts = [f"{counts[status]:,} {status}" for status in JobStatus if counts.get(status)]
    return f"Jobs: {', '.join(parts) or 'none'}"
