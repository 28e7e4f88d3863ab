"""Follows a batch until it is over, stands at a cap, pauses itself, or only waits for people."""

import time
from collections.abc import Callable

from shiftboss.client import Client
from shiftboss.core.states import Blocker, JobStatus
from shiftboss.documents import Batch
from shiftboss.errors import Unavailable
from shiftboss_ops.task_files.progress import Progress

POLL_SECONDS = 0.5
REST_PER_REPLY_SECOND = 5  # counting a large batch must not keep the database from its work
STEADY_SECONDS = 2  # a cap may refuse a call only until the calls in flight have settled
OUTAGE_SECONDS = 300


def unfinished(batch: Batch) -> int:
    return sum(count for status, count in batch.counts.items() if not status.final)


def at_a_cap(batch: Batch) -> bool:
    return not batch.moving and any(each.blocked_on == Blocker.BUDGET for each in batch.holdups)


def wait_for_batch(
    fleet: Client,
    name: str,
    progress: Progress,
    *,
    tenant: str | None = None,
    clock: Callable[[], float] = time.monotonic,
    sleep: Callable[[float], None] = time.sleep,
) -> Batch:
    answered = clock()
    standing: tuple[float, Batch] | None = None
    while True:
        asked = clock()
        try:
            batch = fleet.batch(name, tenant=tenant)
        except Unavailable:
            if clock() - answered > OUTAGE_SECONDS:
                raise
            progress.unreachable()
            standing = None
            sleep(POLL_SECONDS)
            continue
        answered = clock()
        progress.show(batch, answered)
        if unfinished(batch) == batch.counts.get(JobStatus.WAITING, 0):
            return batch
        if batch.paused_itself and not batch.moving:
            return batch
        if not at_a_cap(batch):
            standing = None
        elif standing is None or standing[1].cost != batch.cost:
            standing = answered, batch
        elif answered - standing[0] >= STEADY_SECONDS:
            return batch
        sleep(max(POLL_SECONDS, REST_PER_REPLY_SECOND * min(answered - asked, 6)))
