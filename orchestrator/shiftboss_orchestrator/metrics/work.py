"""Metrics of jobs, attempts, queues and people."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import product

from prometheus_client.core import Metric
from sqlalchemy import Connection

from shiftboss.core.approvals import ApprovalKind
from shiftboss.core.series import Recovery, Series, Total
from shiftboss.core.states import UNFINISHED, Blocker, JobStatus, ReasonCode
from shiftboss.core.targets import EVERYTHING
from shiftboss.settings.schema import Settings
from shiftboss.store import approvals, holdups, jobs
from shiftboss.store.fleet import FleetState
from shiftboss_orchestrator import queue_report
from shiftboss_orchestrator.metrics.families import Labels, counter, gauge, part_of

ENDINGS: list[Labels] = [
    *product((JobStatus.SUCCEEDED, JobStatus.CANCELLED), [""]),
    *product((JobStatus.PARTIAL, JobStatus.FAILED), ReasonCode),
]
PAUSE_SCOPES = (EVERYTHING, "agent", "model", "tenant", "batch")
OF_A_QUEUE = {
    "depth": "Steps that wait for a slot.",
    "oldest_seconds": "How long the oldest step has waited for a slot.",
    "workers": "Live processes that serve the queue.",
    "slots": "The slots of the processes that serve the queue.",
    "wanted_slots": "The slots that the queue could use now, for an autoscaler.",
}


def of_jobs(conn: Connection, totals: Mapping[Series, int]) -> Iterator[Metric]:
    unfinished: dict[Labels, int] = {(each,): jobs.count_jobs(conn, each) for each in UNFINISHED}
    yield gauge("jobs", "Unfinished jobs.", ("status",), unfinished)
    blocked: dict[Labels, int] = {
        (blocker,): 0 for blocker in Blocker if blocker != Blocker.DATABASE
    }
    for holdup, count in holdups.tally(conn).items():
        if holdup:
            blocked[holdup.blocked_on,] += count
    yield gauge("jobs_blocked", "Jobs that are held up.", ("blocked_on",), blocked)
    finished = part_of(totals, Total.JOBS, ENDINGS)
    yield counter("jobs_finished", "Jobs that ended.", ("status", "reason"), finished)


def of_attempts(settings: Settings, totals: Mapping[Series, int]) -> Iterator[Metric]:
    agents = settings.agent_names
    attempts = part_of(totals, Total.ATTEMPTS, product(agents))
    yield counter("attempts", "Outputs that specialists handed in.", ("agent",), attempts)
    verdicts = part_of(totals, Total.VERDICTS, product(agents, ("accepted", "rejected")))
    yield counter("verdicts", "Verdicts on subtasks' outputs.", ("agent", "verdict"), verdicts)


def of_queues(conn: Connection, settings: Settings) -> Iterator[Metric]:
    queues = queue_report.report(conn, settings)
    for field, meaning in OF_A_QUEUE.items():
        values: dict[Labels, float] = {(queue.name,): getattr(queue, field) for queue in queues}
        yield gauge(f"queue_{field}", meaning, ("queue",), values)


def of_people(conn: Connection, state: FleetState) -> Iterator[Metric]:
    backlog = dict.fromkeys(ApprovalKind, (0, state.now)) | approvals.backlog(conn)
    pending: dict[Labels, int] = {(kind,): count for kind, (count, _) in backlog.items()}
    yield gauge("approvals_pending", "Approvals that wait for a person.", ("kind",), pending)
    age = max(0, *(state.now - since for _, since in backlog.values()))
    yield gauge("approval_oldest_seconds", "The wait of the oldest approval.", (), {(): age})
    scopes = Counter(name.partition(":")[0] for name in state.controls.paused)
    paused: dict[Labels, int] = {(scope,): scopes[scope] for scope in PAUSE_SCOPES}
    yield gauge("pauses", "Pauses that are in force.", ("scope",), paused)


def of_faults(totals: Mapping[Series, int], *, redis_up: bool) -> Iterator[Metric]:
    recoveries = part_of(totals, Total.RECOVERIES, product(Recovery))
    yield counter("recoveries", "Faults that the fleet recovered from.", ("kind",), recoveries)
    yield gauge("redis_up", "1 if this API process reaches Redis.", (), {(): int(redis_up)})
