"""The comparison as a picture: medians as bars, and the rounds' ranges as whiskers."""

from collections.abc import Callable
from pathlib import Path
from statistics import median

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.measuring import Run
from bench.systems import SYSTEMS

PANELS: dict[str, Callable[[Run], float]] = {
    "Jobs a second (more is better)": lambda run: run.rate,
    "CPU per job with storage, ms (less is better)": lambda run: run.own_ms + run.storage_ms,
}


def draw(results: dict[str, list[Run]], file: Path) -> None:
    names = sorted(results, key=lambda name: median(run.rate for run in results[name]))
    figure = Figure(figsize=(10, 1 + 0.5 * len(names)), layout="constrained")
    panels = figure.subplots(1, len(PANELS), sharey=True)
    for axes, (title, read) in zip(panels, PANELS.items(), strict=True):
        for name in names:
            _bar(axes, name, [read(run) for run in results[name]])
        axes.set_title(title, loc="left", fontsize=11)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
        axes.tick_params(left=False, bottom=False, labelbottom=False)
        axes.margins(x=0.15)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(file, dpi=150)


def _bar(axes: Axes, name: str, values: list[float]) -> None:
    system, middle = SYSTEMS[name], median(values)
    label = system.title if system.durable else f"{system.title}\n(stores nothing)"
    colour = "#2563eb" if system.supervisors else "#94a3b8" if system.durable else "#e2e8f0"
    whisker = [[middle - min(values)], [max(values) - middle]]
    bars = axes.barh(label, middle, height=0.6, color=colour, xerr=whisker, ecolor="#334155")
    axes.bar_label(bars, [f"{middle:.1f}"], padding=4)
