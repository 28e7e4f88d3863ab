"""The report as a table and a few sentences."""

from shiftboss.core.money import dollars
from shiftboss_ops.cli.terminal import out, result, table
from shiftboss_ops.evaluation.report import ArmReport, Difference, Report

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
    result(_difference(report.difference, *(arm.name for arm in report.arms)))
    for arm in report.arms:
        if arm.asked_a_person:
            result(
                f"{arm.name}: {arm.asked_a_person} of the jobs waited for a person. "
                "They were cancelled, and count as not answered."
            )
    for line in [_judge(arm) for arm in report.arms if arm.judge] or [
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


def _difference(gap: Difference, first: str, second: str) -> str:
    low, high = (f"{100 * end:+.1f}" for end in gap.interval)
    better = first if gap.value > 0 else second
    finding = f"More than chance: {better} is better" if gap.beyond_chance else "This may be chance"
    p_value = "p < 0.001" if gap.p_value < 0.001 else f"p = {gap.p_value:.3f}"
    return (
        f"Difference, {first} less {second}: {100 * gap.value:+.1f} points "
        f"(95% interval {low} to {high}, {gap.method}).\n"
        f"Right only with {first}: {gap.only_first}. Right only with {second}: {gap.only_second}.\n"
        f"{finding} (exact McNemar test, {p_value})."
    )


def _judge(arm: ArmReport) -> str:
    judge = arm.judge
    assert judge
    return (
        f"The judge ({arm.name}) agreed with the key on {judge.agreed} of {judge.outputs} scored "
        f"outputs ({judge.agreed / judge.outputs:.0%}): it accepted {judge.accepted_wrong} wrong "
        f"and rejected {judge.rejected_right} right. The best threshold on these would have been "
        f"{judge.best_threshold:g}, agreeing on {judge.agreed_at_best}."
    )
