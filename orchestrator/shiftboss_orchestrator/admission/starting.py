"""Starting a queued job: for the first time, or again after a resume."""

from collections import defaultdict
from dataclasses import replace

from shiftboss.core.answer import Subtask
from shiftboss.core.money import Cost
from shiftboss.core.states import JobStatus, Reason, ReasonCode, StepKind, SubtaskStatus
from shiftboss.settings.team import Team
from shiftboss.store import spending, steps, subtasks
from shiftboss.store.progress import STATUS_DURING, advance, end_job, supervisor_step
from shiftboss.store.steps import Step
from shiftboss.store.transition import Transition
from shiftboss_orchestrator.synthesis import saved_answer


def start_job(t: Transition, team: Team) -> None:
    if t.job.status != JobStatus.QUEUED:
        return
    if t.job.config_version is None:
        t.set_status(JobStatus.RUNNING, config_version=team.version)
        t.add_step(supervisor_step(t, StepKind.PLAN))
    else:
        t.set_status(JobStatus.RUNNING, config_version=team.version, carried=_spent_so_far(t))
        _carry_on(t, team)


def _spent_so_far(t: Transition) -> dict[str, list[int]]:
    spent: defaultdict[str, Cost] = defaultdict(Cost)
    for each in spending.by_job(t.conn, [t.job.id]):
        spent[each.agent] += each.cost
    return {agent: [cost.micro_usd, cost.tokens] for agent, cost in spent.items()}


def _carry_on(t: Transition, team: Team) -> None:
    """Keep what was accepted. A shelved step goes on from its journal, so nothing is rebought."""
    graph = subtasks.read_subtasks(t.conn, t.job.id)
    unfinished = [subtask for subtask in graph if not subtask.accepted]
    if gone := sorted({each.agent for each in unfinished} - set(team.by_name)):
        message = f"The plan needs {', '.join(gone)}, which the team no longer has. Put it back."
        end_job(t, reason=Reason(ReasonCode.INVALID_PLAN, message))
        return
    shelved: defaultdict[str | None, list[Step]] = defaultdict(list)
    for step in steps.take_stopped(t.conn, t.job.id):
        shelved[step.subtask_id].append(_afresh(step))
    own = next(iter(shelved[None]), None)
    if not graph:
        t.add_step(own or supervisor_step(t, StepKind.PLAN))
    elif not unfinished and own:
        t.add_step(own)
    else:
        if own and (text := saved_answer(own)):
            t.keep_synthesis(text, accepted=len(graph) - len(unfinished))
        for subtask in unfinished:
            _reopen(t, subtask, shelved[subtask.id])
        advance(t, team)


def _reopen(t: Transition, subtask: Subtask, shelved: list[Step]) -> None:
    status = STATUS_DURING[shelved[0].kind] if shelved else SubtaskStatus.PENDING
    no_reason = subtasks.reason_columns(None)
    subtasks.move(t.conn, t.job.id, [subtask.id], subtask.status, status, **no_reason)
    for step in shelved:
        t.add_step(step)


def _afresh(step: Step) -> Step:
    fresh_retries = {**step.input, "retries": 0, "model": None}
    return replace(step, input=fresh_retries, naps=0, provider_errors=0, lost_leases=0, deaths=0)
