"""The last step: merge the accepted outputs into one answer, and check that too."""

from collections.abc import Sequence
from functools import partial

from shiftboss.core.answer import Subtask
from shiftboss.core.schemas import bare
from shiftboss.core.states import Reason, ReasonCode
from shiftboss.core.text import clip
from shiftboss.core.verdict import Verdict, apply_rules
from shiftboss.llm.door import ask
from shiftboss.llm.messages import Schema
from shiftboss.llm.prompt import Prompt
from shiftboss.llm.question import Answer, Question
from shiftboss.runtime.work import Change, Work
from shiftboss.store.progress import end_job
from shiftboss.store.steps import Step
from shiftboss.store.subtasks import read_subtasks
from shiftboss_orchestrator.judge import Case, judge


def synthesize(work: Work) -> Change:
    subtasks = work.read(read_subtasks)
    retries = max(1, work.team.supervisor.retry_policy.max_retries_per_subtask)
    text, feedback, schema = "", None, work.request.get("output_schema")
    only = (subtasks[0].output or "") if len(subtasks) == 1 else ""
    for number in range(1 + retries):
        if number == 0 and apply_rules(only, cut_off=False, schema=schema).passed:
            text, cut_off = only, False  # nothing to merge, unless the judge objects
        else:
            reply = ask(work, f"answer {number}", _question(work, subtasks, text, feedback))
            text, cut_off = reply.text, reply.cut_off
        verdict = _check(work, f"answer {number} verdict", text, cut_off, subtasks)
        if verdict.score is not None or not verdict.passed:
            judged = {
                "accepted": verdict.passed,
                "score": verdict.score,
                "feedback": verdict.feedback,
            }
            work.note("verdict", attempt=number + 1, answer=text, **judged)
        if verdict.passed:
            return partial(end_job, merged=bare(text, schema))
        feedback = verdict.feedback
    message = (
        "No merged answer passed its check, so the answer is the accepted outputs as they are. "
        f"The last feedback: {clip(feedback or '', 300)}"
    )
    return partial(end_job, reason=Reason(ReasonCode.SYNTHESIS_FAILED, message))


def saved_answer(step: Step) -> str | None:
    """A sound answer that the synthesis of a partial job had bought when it was stopped."""
    replies = (Answer.from_journal(v) for k, v in step.journal.items() if k.startswith("answer"))
    return next((r.text for r in replies if apply_rules(r.text, cut_off=r.cut_off).passed), None)


def _question(work: Work, subtasks: Sequence[Subtask], last: str, feedback: str | None) -> Question:
    supervisor, schema = work.team.supervisor, work.request.get("output_schema")
    prompt = Prompt(
        "shiftboss_orchestrator",
        "synthesis",
        supervisor=supervisor,
        request=work.request,
        subtasks=subtasks,
        last_answer=last,
        feedback=feedback,
    )
    return Question(
        role="synthesis",
        model=supervisor.model,
        prompt=prompt,
        max_tokens=supervisor.max_synthesis_tokens,
        temperature=supervisor.temperature,
        schema=None if schema is None else Schema("answer", schema),
    )


def _check(work: Work, name: str, text: str, cut_off: bool, subtasks: Sequence[Subtask]) -> Verdict:
    """An answer that is known to lack parts is not judged against the whole task."""
    validation = work.team.supervisor.validation
    verdict = apply_rules(text, cut_off=cut_off, schema=work.request.get("output_schema"))
    if verdict.passed and validation.final and all(subtask.accepted for subtask in subtasks):
        return judge(work, name, Case(text, validation, inputs=subtasks))
    return verdict
