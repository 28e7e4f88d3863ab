"""The validation callback: the body of each subtask's chord."""

from collections.abc import Sequence
from functools import partial
from typing import assert_never

from shiftboss.core.answer import Subtask
from shiftboss.core.candidates import Candidate, best
from shiftboss.core.states import SubtaskStatus
from shiftboss.core.verdict import Accept, GiveUp, Retry, Verdict, decide
from shiftboss.llm.margins import verdict_margins
from shiftboss.runtime.interruptions import StepFailed
from shiftboss.runtime.work import Change, Work
from shiftboss.settings.team import Team
from shiftboss.store import artifacts, subtasks
from shiftboss.store.progress import advance, fail_subtask, start_attempt
from shiftboss.store.transition import Transition
from shiftboss_orchestrator.judge import Case, judge

Judged = Sequence[tuple[Candidate, Verdict]]


def validate(work: Work) -> Change:
    graph, subtask, inputs = work.read(subtasks.read_brief, work.step.subtask_id)
    validation = work.team.by_name[subtask.agent].validation
    handed_in = [Candidate(**each) for each in work.step.input["candidates"]]
    judged: list[tuple[Candidate, Verdict]] = []
    for candidate in sorted(handed_in, key=lambda each: each.number or 0):
        case = Case(candidate.output, validation, subtask.instruction, inputs, candidate.evidence)
        margins = verdict_margins(work, graph, candidate.output)
        try:
            verdict = _free_verdict(candidate, judged) or judge(
                work, f"verdict {candidate.number or 1}", case, margins
            )
        except StepFailed as failure:
            if failure.ends_job or not any(verdict.passed for _, verdict in judged):
                raise
            break  # one has passed, so the subtask need not fail for want of the others' verdicts
        judged.append((candidate, verdict))
    return partial(_act_on, judged, subtask, work.step.input["retries"], work.team)


def _free_verdict(candidate: Candidate, judged: Judged) -> Verdict | None:
    """That of a check which it failed, or that of its twin."""
    if candidate.objection is not None:
        return Verdict(False, candidate.objection)
    same = (candidate.output, candidate.evidence, None)
    return next((v for c, v in judged if (c.output, c.evidence, c.objection) == same), None)


def _act_on(judged: Judged, subtask: Subtask, retries: int, team: Team, t: Transition) -> None:
    kept, verdict = best(judged)
    for candidate, its in judged:
        which = {"candidate": candidate.number, "kept": candidate is kept} if kept.number else {}
        said = {"accepted": its.passed, "score": its.score, "feedback": its.feedback}
        t.event("verdict", subtask.id, attempt=subtask.attempts, **which, **said)
    outcome = {
        "output": kept.output,
        "output_bytes": len(kept.output.encode()),
        "score": verdict.score,
        "feedback": verdict.feedback,
    }
    move = partial(subtasks.move, t.conn, t.job.id, [subtask.id], SubtaskStatus.VALIDATING)
    match decision := decide(verdict, retries=retries, supervisor=team.supervisor):
        case Accept():
            move(SubtaskStatus.ACCEPTED, **outcome)
            if team.by_name[subtask.agent].tools:
                _keep_files(t, kept)
            advance(t, team)
        case Retry(after_seconds, model):
            move(SubtaskStatus.RUNNING, **outcome)
            again = partial(start_attempt, t, team, subtask.agent, subtask.id, subtask.attempts + 1)
            again(after_seconds=after_seconds, retries=retries + 1, model=model)
        case GiveUp(reason):
            fail_subtask(t, team, subtask.id, SubtaskStatus.VALIDATING, reason, **outcome)
        case _:
            assert_never(decision)


def _keep_files(t: Transition, kept: Candidate) -> None:
    """Those that it made, and those of an earlier attempt that it names."""
    named = [name for name in artifacts.names(t.conn, t.job.id) if name in kept.output]
    if files := [*kept.files, *named]:
        t.keep_artifacts(files)
