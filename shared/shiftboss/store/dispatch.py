"""Making the steps that work on a graph. Each function is a part of a transition."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from shiftboss.core.candidates import Candidate
from shiftboss.core.graph import Graph
from shiftboss.core.levels import Level
from shiftboss.core.queues import SUPERVISOR_QUEUE, agent_queue, queue_agent
from shiftboss.core.series import Total
from shiftboss.core.states import StepKind, SubtaskStatus
from shiftboss.store import registry, steps, subtasks
from shiftboss.store.steps import Step
from shiftboss.store.transition import Transition


def supervisor_step(
    t: Transition,
    level: Level,
    kind: StepKind,
    subtask_id: str | None = None,
    attempt: int | None = None,
    **input: Any,
) -> Step:
    """Work on a started job goes before a new job's plan of the same priority."""
    priority = t.job.priority + (kind == StepKind.PLAN and t.job.config_version is None)
    return Step(t.job.id, kind, SUPERVISOR_QUEUE, priority, subtask_id, attempt, _on(level) | input)


def level_step(t: Transition, level: Level, kind: StepKind, graph: Graph, **input: Any) -> Step:
    """A level's plan or synthesis. Beneath a subtask, it is a part of that subtask's attempt."""
    attempt = next((node.attempts + 1 for node in graph if node.id == level.parent), None)
    return supervisor_step(t, level, kind, level.parent, attempt, **input)


def _on(level: Level) -> dict[str, Any]:
    return {"teams": list(level.path)} if level.path else {}


def start_subtasks(t: Transition, level: Level, nodes: Graph) -> None:
    """Give each to the agent that should have it, or first to a person."""
    move = partial(subtasks.move, t.conn, t.job.id, source=SubtaskStatus.PENDING)
    as_planned, team = [], level.team
    for node in nodes:
        planned = team.by_name[node.agent]
        agent = registry.choose(t.conn, team, planned, by_cost=not t.job.fixed)
        if agent.approval:
            move([node.id], status=SubtaskStatus.WAITING)
            t.add_step(supervisor_step(t, level, StepKind.CONSULT, node.id, node.attempts))
            continue
        if agent is planned:
            as_planned.append(node.id)
        else:
            move([node.id], status=SubtaskStatus.RUNNING, agent=agent.name)
            t.event("reassigned", node.id, agent=agent.name, instead_of=planned.name)
        start_attempt(t, level, agent.name, node.id, node.attempts + 1)
    move(as_planned, status=SubtaskStatus.RUNNING)


def start_attempt(
    t: Transition,
    level: Level,
    agent: str,
    id: str,
    attempt: int,
    *,
    after_seconds: float = 0,
    model: str | None = None,
) -> None:
    """The header of a chord, with a step for each candidate; or for a team, its plan."""
    add = partial(t.add_step, after_seconds=after_seconds)
    if beneath := level.beneath(id, agent):
        add(supervisor_step(t, beneath, StepKind.PLAN, id, attempt))
        return
    queue, count = agent_queue(level.team.full_name(agent)), level.team.by_name[agent].candidates
    shared = _on(level) | ({"model": model} if model else {})
    for own in [{"candidate": n + 1} for n in range(count)] if count > 1 else [{}]:
        add(Step(t.job.id, StepKind.ATTEMPT, queue, t.job.priority, id, attempt, shared | own))


def hand_in(
    level: Level, step: Step, candidate: Candidate, facts: Mapping[str, Any], t: Transition
) -> None:
    which = {"attempt": step.attempt} | ({"candidate": step.candidate} if step.candidate else {})
    t.event("attempt", step.subtask_id, **which, **facts, output=candidate.output)
    if step.kind == StepKind.ATTEMPT:  # a nested team's attempts are those of its own agents
        t.count_as(Total.ATTEMPTS, queue_agent(step.queue))
    join(t, level, step, candidate)


def join(t: Transition, level: Level, step: Step, candidate: Candidate | None) -> bool:
    """An attempt's step has ended. The last of its chord makes the callback ready.

    False if all have ended, and none has handed anything in.
    """
    assert step.subtask_id
    id, waiting = step.subtask_id, [vars(candidate)] if candidate else []
    move = partial(subtasks.move, t.conn, t.job.id, [id], SubtaskStatus.RUNNING)
    if step.candidate:
        waiting += subtasks.handed_in(t.conn, t.job.id, id)
        if steps.any_at_work(t.conn, t.job.id, id):
            move(SubtaskStatus.RUNNING, handed_in=waiting)
            return True
        if waiting:
            steps.take_stopped(t.conn, t.job.id, id)
    if waiting:
        move(SubtaskStatus.VALIDATING, attempts=step.attempt, handed_in=None)
        add = t.add_callback if step.kind == StepKind.ATTEMPT else t.add_step
        add(supervisor_step(t, level, StepKind.VALIDATE, id, step.attempt, candidates=waiting))
    return bool(waiting)
