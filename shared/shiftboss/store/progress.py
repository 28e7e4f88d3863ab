"""How a job moves through its graph. Each function is a part of a transition."""

from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import Any

from shiftboss.core.answer import conclude
from shiftboss.core.candidates import Candidate
from shiftboss.core.graph import next_moves
from shiftboss.core.queues import SUPERVISOR_QUEUE, agent_queue
from shiftboss.core.schemas import Misfit, read_typed
from shiftboss.core.states import JobStatus, Reason, StepKind, SubtaskStatus
from shiftboss.settings.team import Team
from shiftboss.store import jobs, steps, subtasks
from shiftboss.store.jobs import JobRow
from shiftboss.store.steps import Step
from shiftboss.store.transition import Transition

STATUS_DURING = {
    StepKind.ATTEMPT: SubtaskStatus.RUNNING,
    StepKind.VALIDATE: SubtaskStatus.VALIDATING,
}


def supervisor_step(t: Transition, kind: StepKind, **details: Any) -> Step:
    """Work on a started job goes before a new plan of the same priority."""
    priority = t.job.priority + (kind == StepKind.PLAN)
    return Step(t.job.id, kind, SUPERVISOR_QUEUE, priority, **details)


def start_attempt(
    t: Transition,
    team: Team,
    agent: str,
    subtask_id: str,
    attempt: int,
    *,
    after_seconds: float = 0,
    **input: Any,
) -> None:
    """The header of a chord: one step for each candidate."""
    queue, count = agent_queue(team.full_name(agent)), team.by_name[agent].candidates
    for own in [{"candidate": n + 1} for n in range(count)] if count > 1 else [{}]:
        step = Step(
            t.job.id, StepKind.ATTEMPT, queue, t.job.priority, subtask_id, attempt, input | own
        )
        t.add_step(step, after_seconds=after_seconds)


def join(t: Transition, step: Step, candidate: Candidate | None) -> bool:
    """An attempt's step has ended. The last of its chord makes the callback ready.

    False if all have ended, and none has handed anything in.
    """
    assert step.subtask_id
    id, waiting = step.subtask_id, [asdict(candidate)] if candidate else []
    move = partial(subtasks.move, t.conn, t.job.id, [id], SubtaskStatus.RUNNING)
    if step.candidate:
        waiting += subtasks.handed_in(t.conn, t.job.id, id)
        if steps.any_at_work(t.conn, t.job.id, id):
            move(SubtaskStatus.RUNNING, handed_in=waiting)
            return True
        if waiting:
            steps.drop_stopped(t.conn, t.job.id, id)
    if waiting:
        move(SubtaskStatus.VALIDATING, attempts=step.attempt, handed_in=None)
        facts = {"retries": step.input.get("retries", 0), "candidates": waiting}
        t.add_callback(
            supervisor_step(t, StepKind.VALIDATE, subtask_id=id, attempt=step.attempt, input=facts)
        )
    return bool(waiting)


def advance(t: Transition, team: Team) -> None:
    """Start the subtasks that can start and skip those that never can. Then merge, or end."""
    graph = subtasks.read_graph(t.conn, t.job.id)
    moves = next_moves(graph)
    for nodes, status in (moves.skip, SubtaskStatus.SKIPPED), (moves.start, SubtaskStatus.RUNNING):
        subtasks.move(t.conn, t.job.id, [node.id for node in nodes], SubtaskStatus.PENDING, status)
    for node in moves.skip:
        t.event("subtask_skipped", node.id)
    for node in moves.start:
        start_attempt(t, team, node.agent, node.id, node.attempts + 1)
    if not moves.settled:
        return
    accepted = sum(node.status == SubtaskStatus.ACCEPTED for node in graph)
    if accepted not in (0, t.job.merged_from) and needs_synthesis(t.job, team, len(graph)):
        t.add_step(supervisor_step(t, StepKind.SYNTHESIZE))
    else:
        end_job(t)


def needs_synthesis(job: JobRow, team: Team, subtask_count: int) -> bool:
    return subtask_count > 1 or job.typed or team.supervisor.validation.final


def fail_step(t: Transition, team: Team, step: Step, reason: Reason) -> None:
    """A subtask's step takes only its subtask down. The plan or the synthesis ends the job."""
    if step.subtask_id is None:
        end_job(t, reason=reason)
    elif step.candidate and join(t, step, None):
        t.event(
            "candidate_failed", step.subtask_id, candidate=step.candidate, reason=asdict(reason)
        )
    else:
        fail_subtask(t, team, step.subtask_id, STATUS_DURING[step.kind], reason)


def fail_subtask(
    t: Transition, team: Team, id: str, source: SubtaskStatus, reason: Reason, **values: Any
) -> None:
    values |= subtasks.reason_columns(reason)
    subtasks.move(t.conn, t.job.id, [id], source, SubtaskStatus.FAILED, **values)
    t.event("subtask_failed", id, reason=asdict(reason))
    advance(t, team)


def end_job(
    t: Transition,
    *,
    merged: str | None = None,
    reason: Reason | None = None,
    cancelled: bool = False,
) -> None:
    """However it ends, the user gets what was accepted, and a synthesis that was paid for."""
    graph = subtasks.read_subtasks(t.conn, t.job.id) if t.job.config_version else []
    accepted = sum(subtask.accepted for subtask in graph)
    if merged is None and accepted == t.job.merged_from:
        merged = jobs.merged_of(t.conn, t.job.id)
    ending = conclude(graph, merged=merged, reason=reason)
    if merged and ending.reason:
        t.keep_synthesis(merged, accepted=accepted)
    status, reason = (JobStatus.CANCELLED, None) if cancelled else (ending.status, ending.reason)
    if t.job.status != JobStatus.QUEUED and status != JobStatus.SUCCEEDED:
        steps.stop_waiting(t.conn, t.job.id)
    t.set_status(status, reason, answer=ending.answer, output=_typed_output(t, merged))


def _typed_output(t: Transition, merged: str | None) -> Any:
    with suppress(Misfit):
        if merged and t.job.typed:
            return read_typed(merged, jobs.output_schema_of(t.conn, t.job.id))
    return None
