"""A job's last transition."""

from contextlib import suppress
from typing import Any

from shiftboss.core.answer import conclude
from shiftboss.core.levels import makeup, parts
from shiftboss.core.schemas import Misfit
from shiftboss.core.states import JobStatus, Reason, ReasonCode
from shiftboss.core.typed import read_typed
from shiftboss.store import approvals, jobs, steps, subtasks
from shiftboss.store.transition import Transition


def end_job(
    t: Transition,
    *,
    merged: str | None = None,
    reason: Reason | None = None,
    cancelled: bool = False,
) -> None:
    """However it ends, the user gets what was accepted, and a synthesis that was paid for."""
    graph = parts(subtasks.read_subtasks(t.conn, t.job.id)) if t.job.config_version else []
    rejected = reason is not None and reason.code == ReasonCode.SYNTHESIS_FAILED
    if merged is None and makeup(graph) == t.job.merged_from and not rejected:
        merged = jobs.merged_of(t.conn, t.job.id)
    ending = conclude(graph, merged=merged, reason=reason)
    if merged and ending.reason:
        t.keep_synthesis(merged, made_of=makeup(graph))
    status, reason = (JobStatus.CANCELLED, None) if cancelled else (ending.status, ending.reason)
    if t.job.status != JobStatus.QUEUED and status != JobStatus.SUCCEEDED:
        steps.stop_waiting(t.conn, t.job.id)
    approvals.withdraw(t)
    t.set_status(status, reason, answer=ending.answer, output=_typed_output(t, merged))


def _typed_output(t: Transition, merged: str | None) -> Any:
    with suppress(Misfit):
        if merged and t.job.typed:
            return read_typed(merged, jobs.output_schema_of(t.conn, t.job.id))
    return None
