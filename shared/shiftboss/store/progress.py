"""How a job moves through its graph. Each function is a part of a transition."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from shiftboss.core.answer import first_reason
from shiftboss.core.graph import BINDING, Graph, is_bound, next_moves
from shiftboss.core.levels import Level, makeup, parts
from shiftboss.core.states import Reason, ReasonCode, StepKind, SubtaskStatus
from shiftboss.store import artifacts, steps, subtasks
from shiftboss.store.dispatch import join, level_step, start_subtasks, supervisor_step
from shiftboss.store.ending import end_job
from shiftboss.store.jobs import JobRow
from shiftboss.store.steps import Step
from shiftboss.store.transition import Transition

STATUS_DURING = {
    StepKind.PLAN: SubtaskStatus.RUNNING,
    StepKind.ATTEMPT: SubtaskStatus.RUNNING,
    StepKind.SYNTHESIZE: SubtaskStatus.RUNNING,
    StepKind.VALIDATE: SubtaskStatus.VALIDATING,
    StepKind.CONSULT: SubtaskStatus.WAITING,
}


def advance(t: Transition, level: Level) -> None:
    """Start the subtasks that can start and skip those that never can. Then plan on, or merge."""
    if (graph := subtasks.graph_to_advance(t.conn, t.job.id, level)) is None:
        return
    members = level.members(graph)
    moves = next_moves(members)
    skipped = [node.id for node in moves.skip]
    subtasks.move(t.conn, t.job.id, skipped, SubtaskStatus.PENDING, SubtaskStatus.SKIPPED)
    for id in skipped:
        t.event("subtask_skipped", id)
    start_subtasks(t, level, moves.start)
    if not moves.settled:
        return
    failed = any(node.status == SubtaskStatus.FAILED for node in members)
    goes_on = is_stepwise(t.job, level) or (failed and may_replan(t.job, level, graph))
    if goes_on and not is_bound(members):
        t.add_step(level_step(t, level, StepKind.PLAN, graph))
    else:
        wrap_up(t, level, graph)


def is_given(job: JobRow, level: Level) -> bool:
    """The request brought this level's plan, so no planner has a say."""
    return job.fixed and level.parent is None


def is_stepwise(job: JobRow, level: Level) -> bool:
    return level.team.supervisor.mode == "stepwise" and not is_given(job, level)


def may_replan(job: JobRow, level: Level, graph: Graph) -> bool:
    """Each attempt of a nested team begins with a plan, and those do not count."""
    plans = max(node.revision for node in level.all_of(graph))
    attempts = next((node.attempts + 1 for node in graph if node.id == level.parent), 1)
    return not is_given(job, level) and max(0, plans - attempts) < level.team.supervisor.max_replans


def wrap_up(t: Transition, level: Level, graph: Graph, reason: Reason | None = None) -> None:
    """No more work will be done on this level. `reason` is why it stops short, if it does."""
    if not reason and _escalate_late(t, level, graph):
        return
    done = parts(graph, level.parent)
    accepted = sum(node.status == SubtaskStatus.ACCEPTED for node in done)
    whole = accepted == len(done) > 0 and not reason
    if level.parent:
        merges = whole
    elif makeup(done) == t.job.merged_from:  # merged before a resume, but never judged
        merges = whole and level.team.supervisor.validation.final
    else:
        merges = accepted > 0 and needs_synthesis(t.job, level, len(done))
    if merges:
        why = {"reason": asdict(reason)} if reason else {}
        t.add_step(level_step(t, level, StepKind.SYNTHESIZE, graph, **why))
    else:
        close_level(t, level, reason)


def needs_synthesis(job: JobRow, level: Level, subtask_count: int) -> bool:
    """Whether merging the level may take a call."""
    typed = job.typed and level.parent is None
    return subtask_count > 1 or typed or level.team.supervisor.validation.final


def close_level(t: Transition, level: Level, reason: Reason | None) -> None:
    """With no merged answer. The job ends, or the subtask that this team had taken on fails."""
    if level.parent is None:
        end_job(t, reason=reason)
        return
    members = level.members(subtasks.read_subtasks(t.conn, t.job.id))
    binding = [each for each in members if each.reason and each.reason.code in BINDING]
    reason = first_reason(binding) or reason or first_reason(members)
    assert reason, "a level that is not merged has a failure or a reason"
    give_up(t, level.above, level.parent, SubtaskStatus.RUNNING, reason)


def stop_planning(t: Transition, level: Level, reason: Reason) -> None:
    """If it was a new plan for failed subtasks, their own reason says more."""
    graph = subtasks.read_graph(t.conn, t.job.id)
    failed = any(node.status == SubtaskStatus.FAILED for node in level.members(graph))
    speaks_for_itself = failed and reason.code not in BINDING and not is_stepwise(t.job, level)
    wrap_up(t, level, graph, None if speaks_for_itself else reason)


def fail_step(t: Transition, level: Level, step: Step, reason: Reason) -> None:
    """A subtask's step takes only its subtask down. A plan or a synthesis ends its level."""
    if step.kind == StepKind.PLAN:
        stop_planning(t, level, reason)
    elif step.kind == StepKind.SYNTHESIZE or step.subtask_id is None:
        close_level(t, level, reason)
    elif step.candidate and join(t, level, step, None):
        facts = {"candidate": step.candidate, "reason": asdict(reason)}
        t.event("candidate_failed", step.subtask_id, **facts)
    else:
        give_up(t, level, step.subtask_id, STATUS_DURING[step.kind], reason)


def accept(
    t: Transition,
    level: Level,
    id: str,
    source: SubtaskStatus,
    output: str,
    files: Sequence[str] | None,
    **values: Any,
) -> None:
    """Of the job's files, keep these, and those that the output names. None if it can have none."""
    values |= {"output": output, "output_bytes": len(output.encode())}
    subtasks.move(t.conn, t.job.id, [id], source, SubtaskStatus.ACCEPTED, **values)
    if files is not None:
        named = [name for name in artifacts.names(t.conn, t.job.id) if name in output]
        if files or named:
            t.keep_artifacts([*files, *named])
    advance(t, level)


def give_up(
    t: Transition, level: Level, id: str, source: SubtaskStatus, reason: Reason, **values: Any
) -> None:
    """A new plan comes first, if one is left and could help; then a person; else it fails."""
    escalation, graph = level.team.supervisor.escalation, subtasks.read_graph(t.conn, t.job.id)
    replans = reason.code != ReasonCode.BUDGET_EXCEEDED and may_replan(t.job, level, graph)
    replans = replans and not is_bound(level.members(graph))
    if reason.code in escalation.trigger and not replans:
        _escalate(t, level, id, next(node.attempts for node in graph if node.id == id), reason)
        if escalation.target == "human-in-loop":
            subtasks.move(t.conn, t.job.id, [id], source, SubtaskStatus.WAITING, **values)
            return
    fail_subtask(t, level, id, source, reason, **values)


def _escalate(t: Transition, level: Level, id: str, attempts: int, reason: Reason) -> None:
    why, target = asdict(reason), level.team.supervisor.escalation.target
    t.event("escalated", id, reason=why, target=target)
    t.escalations.append({"job_id": t.job.id, "subtask": id, "reason": why, "target": target})
    if target == "human-in-loop":
        t.add_step(supervisor_step(t, level, StepKind.CONSULT, id, attempts, reason=why))


def _escalate_late(t: Transition, level: Level, graph: Graph) -> bool:
    """Failures that waited for a new plan go to a person after all, if none has come."""
    escalation, members = level.team.supervisor.escalation, level.members(graph)
    ids = [node.id for node in members if node.reason_code in escalation.trigger]
    if escalation.target != "human-in-loop" or not ids:
        return False
    move = partial(subtasks.move, t.conn, t.job.id)
    for each in subtasks.read_some(t.conn, t.job.id, ids):
        assert each.reason
        _escalate(t, level, each.id, each.attempts, each.reason)
    move(ids, SubtaskStatus.FAILED, SubtaskStatus.WAITING, **subtasks.reason_columns(None))
    now = level.members(subtasks.read_graph(t.conn, t.job.id))
    skipped = [node.id for node in now if node.status == SubtaskStatus.SKIPPED]
    move(skipped, SubtaskStatus.SKIPPED, SubtaskStatus.PENDING)
    steps.drop_stopped_plan(t.conn, t.job.id, level.parent)
    return True


def fail_subtask(
    t: Transition, level: Level, id: str, source: SubtaskStatus, reason: Reason, **values: Any
) -> None:
    values |= subtasks.reason_columns(reason)
    subtasks.move(t.conn, t.job.id, [id], source, SubtaskStatus.FAILED, **values)
    t.event("subtask_failed", id, reason=asdict(reason))
    advance(t, level)
