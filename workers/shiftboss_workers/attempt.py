"""A specialist's attempt at a subtask: the header of its chord."""

from functools import partial

from shiftboss.core.candidates import Candidate
from shiftboss.core.schemas import bare
from shiftboss.core.states import Blocker, Holdup, Reason, ReasonCode
from shiftboss.core.verdict import apply_rules
from shiftboss.errors import ConfigError, Unavailable
from shiftboss.llm.margins import attempt_margins
from shiftboss.llm.messages import Json
from shiftboss.llm.prompt import Prompt
from shiftboss.llm.question import Answer, Question
from shiftboss.runtime.interruptions import Park, StepFailed
from shiftboss.runtime.work import Change, Work
from shiftboss.settings.team import Agent
from shiftboss.store import subtasks
from shiftboss.store.progress import join
from shiftboss.store.steps import Step
from shiftboss.store.transition import Transition
from shiftboss_workers.tool_loop import Findings, ToolLoop
from shiftboss_workers.tools.toolbox import toolbox_of
from shiftboss_workers.validators import Inspection, check_ready, tests_in

MOST_TOOL_OUTAGES, LONGEST_WAIT_SECONDS = 12, 60
OUTAGES = "tool outages"


def attempt(work: Work) -> Change:
    try:
        return _attempt(work)
    except ConfigError as error:
        raise StepFailed(Reason(ReasonCode.PROVIDER_ERROR, str(error))) from None
    except Unavailable as error:
        raise _after_outage(work, str(error)) from None


def _attempt(work: Work) -> Change:
    graph, subtask, inputs = work.read(subtasks.read_brief, work.step.subtask_id)
    agent, toolbox = work.team.by_name[subtask.agent], toolbox_of(work.services)
    model = work.step.input.get("model") or agent.model
    schema = agent.output_schema
    if schema is None and len(graph) == 1:  # its output is the job's answer
        schema = work.request.get("output_schema")
    offers = toolbox.of(agent)
    check_ready(agent, toolbox)
    for key in filter(None, (each.python_tests_from for each in agent.validators)):
        tests_in(work.request.get("context"), key)

    def question(found: Findings, listed: list[Json]) -> Question:
        brief = {"agent": agent, "request": work.request, "subtask": subtask, "inputs": inputs}
        form = {"schema": schema, "has_tools": bool(offers), "listed": listed}
        return Question(
            role="attempt",
            agent=work.team.full_name(agent.name),
            model=model,
            prompt=Prompt("shiftboss_workers", "attempt", **brief, **form),
            max_tokens=agent.max_tokens_per_call,
            temperature=agent.temperature,
            margins=attempt_margins(work, graph, subtask, inputs, found.evidence),
            seconds=agent.timeout_seconds,
        )

    native, found = work.services.settings.model(model).tool_calls == "native", Findings()
    answer = ToolLoop(work, agent, offers, native, schema, question).run(found)
    return partial(_hand_in, work.step, answer.model, _inspect(work, agent, answer, schema, found))


def _inspect(
    work: Work, agent: Agent, answer: Answer, schema: Json | None, found: Findings
) -> Candidate:
    """Validators run here, where the tools are, so that no supervisor runs users' code."""
    rules = apply_rules(answer.text, cut_off=answer.cut_off, schema=schema)
    if not rules.passed:
        return Candidate(answer.text, work.step.candidate, rules.feedback)
    if agent.validators:
        work.checkpoint()
    output = bare(answer.text, schema)
    checks = Inspection(output, toolbox_of(work.services), work.request.get("context"))
    objection = checks.objection(agent)
    evidence = [*found.evidence, *checks.evidence]
    return Candidate(output, work.step.candidate, objection, checks.gist, evidence, found.files)


def _hand_in(step: Step, model: str, candidate: Candidate, t: Transition) -> None:
    which = {"attempt": step.attempt} | ({"candidate": step.candidate} if step.candidate else {})
    t.event("attempt", step.subtask_id, **which, model=model, output=candidate.output)
    join(t, step, candidate)


def _after_outage(work: Work, message: str) -> Park | StepFailed:
    """A tool's server is away. Like a provider's error, that spends no attempt."""
    count = (work.forget(OUTAGES) or 0) + 1
    if count >= MOST_TOOL_OUTAGES:
        return StepFailed(Reason(ReasonCode.PROVIDER_ERROR, message))
    work.remember(OUTAGES, count)
    return Park(min(2**count / 4, LONGEST_WAIT_SECONDS), Holdup(Blocker.PROVIDER, message))
