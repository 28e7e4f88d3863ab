"""A level's last step: merge the accepted outputs into one answer, and check that too."""

from collections.abc import Sequence

from shiftboss.engine.graph import Subtask, answer_parts, digest_of
from shiftboss.engine.outcomes import Merged, NotMerged
from shiftboss.engine.typed_results import bare
from shiftboss.engine.verdicts import Verdict, apply_rules
from shiftboss.llm.call import call_model
from shiftboss.llm.reserves import level_reserves
from shiftboss.llm.types import Request, Schema
from shiftboss.runtime.work import Work
from shiftboss.states import Reason, ReasonCode
from shiftboss.store import jobs
from shiftboss.util.json_schema import Json
from shiftboss.util.text import clip
from shiftboss_orchestrator.steps.briefing import Briefing, briefing, supervisor_request
from shiftboss_orchestrator.steps.validate import Case, judge


def synthesize(work: Work) -> Merged | NotMerged:
    brief = briefing(work)
    subtasks, schema = answer_parts(brief.subtasks, work.level.parent), _schema(work, brief)
    retries = max(1, work.team.supervisor.retry_policy.max_retries_per_subtask)
    only, text, feedback = _already_merged(work, subtasks), "", None
    for number in range(1 + retries):
        if number == 0 and only and _will_do(only, schema, brief):
            text, cut_off = only, False  # nothing to merge, unless the judge objects
        else:
            reply = call_model(
                work, f"answer {number}", _request(work, brief, subtasks, text, feedback)
            )
            text, cut_off = reply.text, reply.cut_off
        verdict = apply_rules(text, cut_off=cut_off, schema=schema)
        if verdict.passed:
            verdict = _final_check(work, f"answer {number} verdict", text, brief, subtasks)
        if verdict.score is not None or not verdict.passed:
            said = {"accepted": verdict.passed, "score": verdict.score}
            work.note("verdict", attempt=number + 1, answer=text, feedback=verdict.feedback, **said)
        if verdict.passed:
            return Merged(bare(text, schema))
        feedback = verdict.feedback
    message = (
        "No merged answer passed its check, so the answer is the accepted outputs as they are. "
        f"The last feedback: {clip(feedback or '', 300)}"
    )
    return NotMerged(Reason(ReasonCode.SYNTHESIS_FAILED, message))


def _already_merged(work: Work, subtasks: Sequence[Subtask]) -> str | None:
    """A synthesis of the same subtasks from before a resume, or the output of the only one."""
    if work.level.parent is None and digest_of(subtasks) == work.job.merged_from:
        return work.read(jobs.merged_of)
    return subtasks[0].output if len(subtasks) == 1 else None


def _schema(work: Work, brief: Briefing) -> Json | None:
    if brief.assignment:
        return work.level.above.team.by_name[brief.assignment.agent].output_schema
    return work.request.get("output_schema")


def _will_do(output: str, schema: Json | None, brief: Briefing) -> bool:
    rejected = brief.assignment and brief.assignment.output == output
    return not rejected and apply_rules(output, cut_off=False, schema=schema).passed


def _request(
    work: Work, brief: Briefing, subtasks: Sequence[Subtask], last: str, feedback: str | None
) -> Request:
    schema = _schema(work, brief)
    return supervisor_request(
        work,
        brief,
        "synthesis",
        None if schema is None else Schema("answer", schema),
        schema=schema,
        subtasks=subtasks,
        last_answer=last,
        feedback=feedback,
    )


def _final_check(
    work: Work, name: str, text: str, brief: Briefing, subtasks: Sequence[Subtask]
) -> Verdict:
    """Not of an answer that is known to lack parts, nor of one that a person has accepted."""
    validation = work.team.supervisor.validation
    whole = all(each.accepted for each in subtasks) and "reason" not in work.step.input
    vouched = any(each.vouched and each.output == text for each in subtasks)
    if not validation.final or not whole or vouched:
        return Verdict(True)
    instruction = brief.assignment.instruction if brief.assignment else None
    reserves = level_reserves(work, brief.subtasks, merging=True)
    return judge(work, name, Case(text, validation, instruction, subtasks), reserves)
