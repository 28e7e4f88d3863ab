"""The validation callback: the body of each subtask's chord."""

from functools import partial
from typing import assert_never

from shiftboss.core.answer import Subtask
from shiftboss.core.states import SubtaskStatus
from shiftboss.core.verdict import Accept, GiveUp, Retry, Verdict, decide
from shiftboss.llm.margins import verdict_margins
from shiftboss.runtime.work import Change, Work
from shiftboss.settings.team import Team
from shiftboss.store import subtasks
from shiftboss.store.progress import advance, attempt_step, fail_subtask
from shiftboss.store.transition import Transition
from shiftboss_orchestrator.judge import Case, judge


def validate(work: Work) -> Change:
    graph, subtask, inputs = work.read(subtasks.read_brief, work.step.subtask_id)
    case = Case(
        output=subtask.output or "",
        cut_off=work.step.input["cut_off"],
        validation=work.team.by_name[subtask.agent].validation,
        instruction=subtask.instruction,
        inputs=inputs,
    )
    verdict = judge(work, "verdict", case, verdict_margins(work, graph, subtask))
    return partial(_act_on, verdict, subtask, work.step.input["retries"], work.team)


def _act_on(verdict: Verdict, subtask: Subtask, retries: int, team: Team, t: Transition) -> None:
    judged = {"score": verdict.score, "feedback": verdict.feedback}
    t.event("verdict", subtask.id, attempt=subtask.attempts, accepted=verdict.passed, **judged)
    move = partial(subtasks.move, t.conn, t.job.id, [subtask.id], SubtaskStatus.VALIDATING)
    match decision := decide(verdict, retries=retries, supervisor=team.supervisor):
        case Accept():
            move(SubtaskStatus.ACCEPTED, **judged)
            advance(t, team)
        case Retry(after_seconds, model):
            move(SubtaskStatus.RUNNING, **judged)
            step = attempt_step(
                t,
                team,
                subtask.agent,
                subtask.id,
                subtask.attempts + 1,
                retries=retries + 1,
                model=model,
            )
            t.add_step(step, after_seconds=after_seconds)
        case GiveUp(reason):
            fail_subtask(t, team, subtask.id, SubtaskStatus.VALIDATING, reason, **judged)
        case _:
            assert_never(decision)
