"""A run's figures, over the tasks that both arms finished, and their text."""

import math
from collections.abc import Sequence
from statistics import NormalDist

from pydantic import BaseModel

from shiftboss.settings.team import SUPERVISOR
from shiftboss.util.money import dollars
from shiftboss_ops.evaluation.arms import Arm
from shiftboss_ops.evaluation.grading import Grade, Judged
from shiftboss_ops.terminal import out, p_value, result, table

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
        report.arms = [_arm_report(arm, [pair[n] for pair in whole]) for n, arm in enumerate(arms)]
        report.difference = _difference(whole)
    return report


def _arm_report(arm: Arm, grades: Sequence[Grade]) -> ArmReport:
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
    p = mcnemar(wins, losses)
    return Difference(
        value=(wins - losses) / len(pairs),
        interval=(low, high),
        only_first=wins,
        only_second=losses,
        p_value=p,
        beyond_chance=p < 0.05 and not low <= 0 <= high,
    )


# Intervals and tests that hold up on a few dozen tasks

Z = NormalDist().inv_cdf(0.975)
HIGHEST_SCORE = 10


def wilson(correct: int, tasks: int) -> tuple[float, float]:
    """The 95% interval of a share."""
    centre = (correct + Z**2 / 2) / (tasks + Z**2)
    reach = Z * math.sqrt(correct * (tasks - correct) / tasks + Z**2 / 4) / (tasks + Z**2)
    return max(0.0, centre - reach), min(1.0, centre + reach)


def paired_interval(wins: int, losses: int, tasks: int) -> tuple[float, float]:
    """Bonett and Price's 95% interval: Wald's, after adding one win and one loss."""
    won, lost = (wins + 1) / (tasks + 2), (losses + 1) / (tasks + 2)
    reach = Z * math.sqrt((won + lost - (won - lost) ** 2) / (tasks + 2))
    return max(-1.0, won - lost - reach), min(1.0, won - lost + reach)


def mcnemar(wins: int, losses: int) -> float:
    """The exact two-sided chance of a split this uneven between arms that are equally good."""
    tail = sum(math.comb(wins + losses, count) for count in range(min(wins, losses) + 1))
    return min(1.0, 2 * tail / (1 << (wins + losses)))


def best_threshold(scored: Sequence[tuple[float, bool]]) -> tuple[float, int]:
    """The lowest threshold that sorts the most scores as the truth does, and how many it sorts."""
    scores = {score for score, _ in scored}
    choices = sorted({*scores, min(HIGHEST_SCORE, math.floor(max(scores)) + 1)})
    agreed = {t: sum((score >= t) == right for score, right in scored) for t in choices}
    return max(agreed.items(), key=lambda each: each[1])


# The report as a table and a few sentences

MEASURES = (
    "correct",
    "accuracy",
    "95% interval (Wilson)",
    "no answer",
    "cost",
    "cost per correct answer",
    "tokens",
    "supervisor's share of tokens",
)


def print_report(report: Report) -> None:
    if report.difference is None:
        result("No task has been through both arms, so there is nothing to report.")
        return
    columns = [_column(arm, report.scored) for arm in report.arms]
    headings = ["", *(f">{arm.name}" for arm in report.arms)]
    out.print(table(headings, zip(MEASURES, *columns, strict=True)), "")
    if report.scored < report.tasks:
        result(f"This covers the {report.scored} of {report.tasks} tasks that both arms finished.")
    result(_difference_text(report.difference, *(arm.name for arm in report.arms)))
    for arm in report.arms:
        if arm.asked_a_person:
            result(
                f"{arm.name}: {arm.asked_a_person} of the jobs waited for a person. "
                "They were cancelled, and count as not answered."
            )
    for line in [_judge_text(arm) for arm in report.arms if arm.judge] or [
        "The judge: no output that can be graded against the key was scored."
    ]:
        result(line)


def _column(arm: ArmReport, tasks: int) -> list[str]:
    return [
        f"{arm.correct} of {tasks}",
        f"{arm.accuracy:.1%}",
        f"{arm.interval[0]:.1%} to {arm.interval[1]:.1%}",
        str(arm.no_answer),
        dollars(arm.usd),
        "-" if arm.usd_per_correct is None else dollars(arm.usd_per_correct),
        f"{arm.tokens:,}",
        "-" if arm.supervisor_share is None else f"{arm.supervisor_share:.1%}",
    ]


def _difference_text(gap: Difference, first: str, second: str) -> str:
    low, high = (f"{100 * end:+.1f}" for end in gap.interval)
    better = first if gap.value > 0 else second
    finding = f"More than chance: {better} is better" if gap.beyond_chance else "This may be chance"
    return (
        f"Difference, {first} less {second}: {100 * gap.value:+.1f} points "
        f"(95% interval {low} to {high}, {gap.method}).\n"
        f"Right only with {first}: {gap.only_first}. Right only with {second}: {gap.only_second}.\n"
        f"{finding} (exact McNemar test, {p_value(gap.p_value)})."
    )


def _judge_text(arm: ArmReport) -> str:
    judge = arm.judge
    assert judge
    return (
        f"The judge ({arm.name}) agreed with the key on {judge.agreed} of {judge.outputs} scored "
        f"outputs ({judge.agreed / judge.outputs:.0%}): it accepted {judge.accepted_wrong} wrong "
        f"and rejected {judge.rejected_right} right. The best threshold on these would have been "
        f"{judge.best_threshold:g}, agreeing on {judge.agreed_at_best}."
    )
