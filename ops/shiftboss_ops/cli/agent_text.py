"""The agent registry, written out for people."""

from collections.abc import Sequence

from rich.text import Text

from shiftboss.documents import AgentReport, Record, Trial
from shiftboss_ops.cli.job_text import usd
from shiftboss_ops.cli.terminal import out, plain, result, table

FIGURES = (">attempts", ">accepted", ">mean cost", ">median s", "version")


def print_agents(agents: Sequence[AgentReport]) -> None:
    rows: list[tuple[str | Text, ...]] = [
        (a.name, plain("yes", "green") if a.available else plain("no", "red"), *_figures(a))
        for a in agents
    ]
    out.print(table(("agent", "available", *FIGURES), rows))
    for agent in agents:
        if trial := agent.canary:
            result(f"\n{agent.name}'s canary takes {trial.share * 100:g}% of its subtasks.")
            both = [("current", *_figures(trial.current)), ("canary", *_figures(trial.canary))]
            out.print(table(("first attempts", *FIGURES), both))
            result(finding(trial))


def finding(trial: Trial) -> str:
    current, canary = trial.current.acceptance_rate, trial.canary.acceptance_rate
    if current is None or canary is None:
        return "There is nothing to compare until both versions have made attempts."
    chance = "p < 0.001" if trial.p_value < 0.001 else f"p = {trial.p_value:.3f}"
    if not trial.significant:
        return f"So far, any difference in acceptance could be chance ({chance})."
    way = "more" if canary > current else "less"
    return f"The canary is accepted {way} often, and the difference is more than chance ({chance})."


def _figures(record: Record) -> tuple[str, ...]:
    return (
        f"{record.attempts:,}",
        "-" if record.acceptance_rate is None else f"{record.acceptance_rate:.0%}",
        "-" if record.mean_usd is None else usd(record.mean_usd),
        "-" if record.p50_seconds is None else f"{record.p50_seconds:.1f}",
        record.version,
    )
