"""The plan step: have a model write the graph, check it, and send out its first subtasks."""

from functools import partial

from shiftboss.core.plan import SUBTASKS, Plan, UnsoundPlan, check_plan, plan_schema, read_plan
from shiftboss.core.states import Reason, ReasonCode
from shiftboss.core.text import clip
from shiftboss.llm.door import ask
from shiftboss.llm.messages import Schema
from shiftboss.llm.prompt import Prompt
from shiftboss.llm.question import Question
from shiftboss.runtime.work import Change, Work
from shiftboss.settings.team import Team
from shiftboss.store.progress import advance, end_job
from shiftboss.store.subtasks import add_revision
from shiftboss.store.transition import Transition

MOST_REPAIRS = 2


def plan(work: Work) -> Change:
    try:
        subtasks = _given_plan(work) if "plan" in work.request else _written_plan(work)
    except UnsoundPlan as error:
        message = (
            f"No sound plan was made. {clip(str(error), 500)} Reword the task, or give a plan."
        )
        return partial(end_job, reason=Reason(ReasonCode.INVALID_PLAN, message))
    return partial(_adopt, subtasks, work.team)


def _given_plan(work: Work) -> Plan:
    return check_plan(SUBTASKS.validate_python(work.request["plan"]), work.team)


def _written_plan(work: Work) -> Plan:
    faults: list[str] = []
    last_plan = ""
    for number in range(1 + MOST_REPAIRS):
        reply = ask(work, f"plan {number}", _question(work, last_plan, faults))
        try:
            return check_plan(read_plan(reply.text, cut_off=reply.cut_off), work.team)
        except UnsoundPlan as error:
            last_plan, faults = reply.text, error.faults
            work.note("plan_rejected", reply=last_plan, faults=faults)
    raise UnsoundPlan(faults)


def _question(work: Work, last_plan: str, faults: list[str]) -> Question:
    supervisor = work.team.supervisor
    prompt = Prompt(
        "shiftboss_orchestrator",
        "plan",
        supervisor=supervisor,
        agents=work.team.agents,
        request=work.request,
        last_plan=last_plan,
        faults=faults,
    )
    return Question(
        role="plan",
        model=supervisor.model,
        prompt=prompt,
        max_tokens=supervisor.max_planning_tokens,
        temperature=supervisor.temperature,
        schema=Schema("plan", plan_schema(work.team.by_name)),
    )


def _adopt(subtasks: Plan, team: Team, t: Transition) -> None:
    add_revision(t.conn, t.job.id, subtasks)
    t.event("plan", subtasks=[each.model_dump() for each in subtasks])
    advance(t, team)
