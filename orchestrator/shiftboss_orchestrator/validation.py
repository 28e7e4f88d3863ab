"""The validation callback: the body of each subtask's chord."""

from collections.abc import Sequence
from functools import partial
from typing import Any, assert_never

from shiftboss.core.answer import Subtask
from shiftboss.core.candidates import Candidate, best
from shiftboss.core.levels import Level
from shiftboss.core.series import Total
from shiftboss.core.standing import Mark
from shiftboss.core.states import SubtaskStatus
from shiftboss.core.verdict import Accept, GiveUp, Retry, Verdict, decide, retries_after
from shiftboss.llm.reserves import verdict_reserves
from shiftboss.runtime.interruptions import StepFailed
from shiftboss.runtime.work import Change, Work
from shiftboss.store import registry, subtasks
from shiftboss.store.dispatch import start_attempt
from shiftboss.store.progress import accept, give_up
from shiftboss.store.transition import Transition
from shiftboss_orchestrator.judge import Case, judge

Judged = Sequence[tuple[Candidate, Verdict]]


def validate(work: Work) -> Change:
    subtask, inputs = work.subtask, work.inputs
    validation = work.team.by_name[subtask.agent].validation
    handed_in = [Candidate(**each) for each in work.step.input["candidates"]]
    judged: list[tuple[Candidate, Verdict]] = []
    for candidate in sorted(handed_in, key=lambda each: each.number or 0):
        case = Case(candidate.output, validation, subtask.instruction, inputs, candidate.evidence)
        reserves = verdict_reserves(work, candidate.output)
        try:
            verdict = _free_verdict(candidate, judged) or judge(
                work, f"verdict {candidate.number or 1}", case, reserves
            )
        except StepFailed as failure:
            if failure.ends_job or not any(verdict.passed for _, verdict in judged):
                raise
            break  # one has passed, so the subtask need not fail for want of the others' verdicts
        judged.append((candidate, verdict))
    return partial(_act_on, judged, subtask, work.level)


def _free_verdict(candidate: Candidate, judged: Judged) -> Verdict | None:
    """That of a check which it failed, or that of its twin."""
    if candidate.objection is not None:
        return Verdict(False, candidate.objection)
    same = (candidate.output, candidate.evidence, None)
    return next((v for c, v in judged if (c.output, c.evidence, c.objection) == same), None)


def _act_on(judged: Judged, subtask: Subtask, level: Level, t: Transition) -> None:
    kept, verdict = best(judged)
    agent, supervisor = level.team.by_name[subtask.agent], level.team.supervisor
    _put_on_record(t, level, subtask, judged, kept)
    may_move = not (verdict.passed or subtask.moved)
    stand_in = registry.stand_in_for(t.conn, level.team, agent) if may_move else None
    decision = decide(
        verdict,
        retries=subtask.retries,
        supervisor=supervisor,
        attempts=subtask.attempts,
        stand_in=stand_in.name if stand_in else None,
        moved=subtask.moved,
        unsure=kept.unsure,
        has_model=not agent.team,
    )
    said = {"score": verdict.score, "feedback": verdict.feedback}
    match decision:
        case Accept():
            files = kept.files if agent.tools else None
            accept(t, level, subtask.id, SubtaskStatus.VALIDATING, kept.output, files, **said)
        case Retry():
            _retry(t, level, subtask, decision, output=kept.output, **said)
        case GiveUp(reason):
            give_up(
                t, level, subtask.id, SubtaskStatus.VALIDATING, reason, output=kept.output, **said
            )
        case _:
            assert_never(decision)


def _put_on_record(
    t: Transition, level: Level, subtask: Subtask, judged: Judged, kept: Candidate
) -> None:
    marks: list[Mark] = []
    agent = level.team.full_name(subtask.agent)
    for each, verdict in judged:
        which = {"candidate": each.number, "kept": each is kept} if each.number else {}
        said = {"accepted": verdict.passed, "score": verdict.score, "feedback": verdict.feedback}
        t.event("verdict", subtask.id, attempt=subtask.attempts, **which, **said)
        t.count_as(Total.VERDICTS, agent, "accepted" if verdict.passed else "rejected")
        first = subtask.attempts == 1 and not marks
        marks.append(Mark(each.version, first, verdict.passed, each.micro_usd, each.seconds))
    if not level.team.by_name[subtask.agent].team:
        registry.add_marks(t.conn, agent, marks, now=t.now)


def _retry(t: Transition, level: Level, subtask: Subtask, retry: Retry, **values: Any) -> None:
    id, agent = subtask.id, retry.agent or subtask.agent
    values["retries"] = retries_after(retry, subtask.retries, level.team.supervisor)
    if retry.agent:
        values |= {"agent": agent, "moved": True}
        t.event("reassigned", id, agent=agent, instead_of=subtask.agent)
    subtasks.move(t.conn, t.job.id, [id], SubtaskStatus.VALIDATING, SubtaskStatus.RUNNING, **values)
    start_attempt(
        t,
        level,
        agent,
        id,
        subtask.attempts + 1,
        after_seconds=retry.after_seconds,
        model=retry.model,
    )
