"""The figures of a run, over the tasks that both arms have finished."""

from collections.abc import Sequence

from pydantic import BaseModel

from shiftboss.settings.team import SUPERVISOR
from shiftboss_ops.evaluation.arms import Arm
from shiftboss_ops.evaluation.grading import Grade, Judged
from shiftboss_ops.evaluation.statistics import best_threshold, mcnemar, paired_interval, wilson

Interval = tuple[float, float]


class JudgeReport(BaseModel):
    outputs: int
    agreed: int
    accepted_wrong: int
    rejected_right: int
    best_threshold: float
    agreed_at_best: int


class ArmReport(BaseModel):
    name: str
    folder: str
    correct: int
    accuracy: float
    interval: Interval
    no_answer: int
    asked_a_person: int
    usd: float
    tokens: int
    usd_per_correct: float | None
    supervisor_share: float | None
    judge: JudgeReport | None


class Difference(BaseModel):
    """The first arm's accuracy less the second's."""

    value: float
    interval: Interval
    method: str = "Bonett-Price"
    only_first: int
    only_second: int
    p_value: float
    beyond_chance: bool


class Report(BaseModel):
    tasks: int
    scored: int
    stopped: str | None
    arms: list[ArmReport] = []
    difference: Difference | None = None


def summarise(
    arms: Sequence[Arm], pairs: Sequence[Sequence[Grade | None]], stopped: str | None
) -> Report:
    whole = [(first, second) for first, second in pairs if first and second]
    report = Report(tasks=len(pairs), scored=len(whole), stopped=stopped)
    if whole:
        report.arms = [_arm(arm, [pair[n] for pair in whole]) for n, arm in enumerate(arms)]
        report.difference = _difference(whole)
    return report


def _arm(arm: Arm, grades: Sequence[Grade]) -> ArmReport:
    correct = sum(each.correct for each in grades)
    costs = [each.cost for each in grades]
    usd, tokens = round(sum(cost.usd for cost in costs), 6), sum(cost.tokens for cost in costs)
    supervising = sum(c.by_agent[SUPERVISOR].tokens for c in costs if SUPERVISOR in c.by_agent)
    judged = [verdict for each in grades for verdict in each.judged]
    return ArmReport(
        name=arm.name,
        folder=str(arm.folder),
        correct=correct,
        accuracy=correct / len(grades),
        interval=wilson(correct, len(grades)),
        no_answer=sum(not each.answered for each in grades),
        asked_a_person=sum(each.asked_a_person for each in grades),
        usd=usd,
        tokens=tokens,
        usd_per_correct=usd / correct if correct else None,
        supervisor_share=supervising / tokens if tokens else None,
        judge=_judge(judged) if judged else None,
    )


def _judge(judged: Sequence[Judged]) -> JudgeReport:
    threshold, agreed_at_best = best_threshold([(each.score, each.right) for each in judged])
    return JudgeReport(
        outputs=len(judged),
        agreed=sum(each.accepted == each.right for each in judged),
        accepted_wrong=sum(each.accepted and not each.right for each in judged),
        rejected_right=sum(each.right and not each.accepted for each in judged),
        best_threshold=threshold,
        agreed_at_best=agreed_at_best,
    )


def _difference(pairs: Sequence[tuple[Grade, Grade]]) -> Difference:
    wins = sum(first.correct and not second.correct for first, second in pairs)
    losses = sum(second.correct and not first.correct for first, second in pairs)
    low, high = paired_interval(wins, losses, len(pairs))
    p_value = mcnemar(wins, losses)
    return Difference(
        value=(wins - losses) / len(pairs),
        interval=(low, high),
        only_first=wins,
        only_second=losses,
        p_value=p_value,
        beyond_chance=p_value < 0.05 and not low <= 0 <= high,
    )
