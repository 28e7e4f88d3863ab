"""A specialist's attempt at a subtask: the header of its chord."""

from functools import partial

from shiftboss.core.states import StepKind, SubtaskStatus
from shiftboss.llm.door import ask
from shiftboss.llm.margins import attempt_margins
from shiftboss.llm.prompt import Prompt
from shiftboss.llm.question import Answer, Question
from shiftboss.runtime.work import Change, Work
from shiftboss.store import subtasks
from shiftboss.store.progress import supervisor_step
from shiftboss.store.steps import Step
from shiftboss.store.transition import Transition


def attempt(work: Work) -> Change:
    graph, subtask, inputs = work.read(subtasks.read_brief, work.step.subtask_id)
    agent = work.team.by_name[subtask.agent]
    values = {"agent": agent, "request": work.request, "subtask": subtask, "inputs": inputs}
    question = Question(
        role="attempt",
        agent=work.team.full_name(agent.name),
        model=work.step.input.get("model") or agent.model,
        prompt=Prompt("shiftboss_workers", "attempt", **values),
        max_tokens=agent.max_tokens_per_call,
        temperature=agent.temperature,
        margins=attempt_margins(work, graph, subtask, inputs),
        seconds=agent.timeout_seconds,
    )
    return partial(_hand_in, work.step, subtask.id, ask(work, "output", question))


def _hand_in(step: Step, subtask_id: str, answer: Answer, t: Transition) -> None:
    subtasks.move(
        t.conn,
        t.job.id,
        [subtask_id],
        SubtaskStatus.RUNNING,
        SubtaskStatus.VALIDATING,
        attempts=step.attempt,
        output=answer.text,
        output_bytes=len(answer.text.encode()),
    )
    t.event("attempt", subtask_id, attempt=step.attempt, model=answer.model, output=answer.text)
    facts = {"retries": step.input.get("retries", 0), "cut_off": answer.cut_off}
    t.add_callback(
        supervisor_step(
            t, StepKind.VALIDATE, subtask_id=subtask_id, attempt=step.attempt, input=facts
        )
    )
