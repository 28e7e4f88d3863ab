"""Running one step, from its message to its commit."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from redis import RedisError

from shiftboss.core.states import JobStatus, Reason, ReasonCode
from shiftboss.crash_points import reach
from shiftboss.ids import inner_id
from shiftboss.logs import about_step
from shiftboss.runtime.heartbeat import Heartbeat
from shiftboss.runtime.interruptions import Park, StepFailed, Superseded
from shiftboss.runtime.isolation import run_apart
from shiftboss.runtime.services import Services
from shiftboss.runtime.work import Change, Work
from shiftboss.store.database import DatabaseDown
from shiftboss.store.ending import end_job
from shiftboss.store.progress import fail_step
from shiftboss.store.steps import Lease
from shiftboss.tracing.steps import traced

log = logging.getLogger(__name__)

# Loads, calls models and decides; then returns the change to commit. It may be run many times
# for one step, so whatever it pays for goes through the journal.
Handler = Callable[[Work], Change]

SUSPECT_AFTER_LOST_LEASES = 2
MOST_DEATHS = 3
MOST_LOST_LEASES = 12  # for a step that takes down even the parent of its process


def run_step(
    services: Services, heartbeat: Heartbeat, handler: Handler, job_id: str, name: str
) -> bool:
    """Returns whether the chord that brought this step should now send its callback."""
    reach("after_message_before_claim")
    lease = Lease(job_id, name, inner_id())
    with about_step(job_id, name), heartbeat.renewing(lease), suppress(Superseded):
        work = Work.claim(services, lease)
        if work is None:
            return False
        if work.step.lost_leases < SUSPECT_AFTER_LOST_LEASES:
            perform(work, handler)
        else:
            _perform_apart(work, handler)
        if work.callbacks:
            reach("after_attempt_before_callback")
            return True
    return False


def perform(work: Work, handler: Handler) -> None:
    with traced(work.step) as run:
        run.outcome, run.error = _perform(work, handler)
    log.debug("The step %s.", run.outcome)


def _perform(work: Work, handler: Handler) -> tuple[str, str | None]:
    """How the step ended, and its error's code."""
    try:
        if work.job.status != JobStatus.RUNNING:
            raise Park  # the commit sees that the job is over, and shelves the step
        with work.with_request():
            work.finish(handler(work))
        return "finished", None
    except Park as park:
        work.park(park)
    except (RedisError, DatabaseDown):
        work.park(Park())
    except StepFailed as failure:
        _fail(work, failure)
        return "failed", failure.reason.code.value
    except Superseded:
        raise
    except Exception as error:
        log.exception("Step %s of job %s raised an error.", work.step.name, work.job.id)
        _count_death(work, f"it raised {type(error).__name__}")
        return "crashed", type(error).__name__
    return "parked", None


def _perform_apart(work: Work, handler: Handler) -> None:
    """The step may be what killed its last two workers, or a bystander. A child process tells."""
    if work.step.lost_leases >= MOST_LOST_LEASES:
        _give_up(work, f"{work.step.lost_leases} workers died while they ran it")
        return
    try:
        status = run_apart(work.services, handler, work.lease)
    except Park as park:
        work.park(park)
        return
    if status and (latest := Work.claim(work.services, work.lease)):
        _count_death(latest, f"its process ended with status {status}")


def _count_death(work: Work, how: str) -> None:
    deaths = work.step.deaths + 1
    if deaths < MOST_DEATHS:
        work.park(Park(), deaths=deaths)
    else:
        _give_up(work, f"{how}, on the last of {deaths} tries")


def _give_up(work: Work, why: str) -> None:
    message = f"The {work.step.kind} step crashed: {why}. See the fleet's log, then resume."
    _fail(work, StepFailed(Reason(ReasonCode.CRASHED, message)))


def _fail(work: Work, failure: StepFailed) -> None:
    if failure.ends_job:
        work.fail(partial(end_job, reason=failure.reason))
    else:
        work.fail(partial(fail_step, level=work.level, step=work.step, reason=failure.reason))
