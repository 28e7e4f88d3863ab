"""Draws a checked chart, one at a time. Slow to import, so import this module late."""

import io
import math
import textwrap
from itertools import pairwise

from matplotlib import style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter

from shiftboss.llm.types import Json
from shiftboss_workers.tools.chart_style import COLOURS, STYLE, Lettering

LABEL_ROOM = 90  # characters that fit side by side under the plot
MOST_TICKS = 12
MOST_NUMBERED_BARS = 16


def draw(asked: Json) -> tuple[bytes, str]:
    """The PNG, and the characters that no font has."""
    with style.context(["default", STYLE]):
        letter = Lettering()
        labels = [letter(str(label), 36) for label in asked["labels"]]
        names = [letter(one["name"], 24) for one in asked["series"]]
        rows = [[float(value) for value in one["values"]] for one in asked["series"]]
        figure = Figure()
        figure.suptitle(textwrap.fill(letter(asked["title"], 120), 64))
        axes = figure.add_subplot()
        if asked["kind"] == "pie":
            _pie(axes, labels, rows[0])
        else:
            across = letter(asked.get("x_title", ""), 60)
            up = letter(asked.get("y_title", ""), 50) or (names[0] if len(names) == 1 else "")
            marks = _plot(axes, asked["kind"], labels, rows, across, up)
            if len(names) > 1:
                figure.legend(marks, names, loc="outside lower center", ncols=min(len(names), 4))
        png = io.BytesIO()
        figure.savefig(png, format="png", metadata={"Software": None})
    return png.getvalue(), "".join(letter.undrawn)


def _plot(
    axes: Axes, kind: str, labels: list[str], rows: list[list[float]], across: str, up: str
) -> list[Artist]:
    sideways = kind == "bar" and not _fit_side_by_side(labels) and max(map(len, labels)) > 10
    label_axis, value_axis = (axes.yaxis, axes.xaxis) if sideways else (axes.xaxis, axes.yaxis)
    label_axis.set_label_text(across)
    value_axis.set_label_text(up)
    value_axis.set_major_formatter(_Grouped(useOffset=False))
    value_axis.grid(True)
    if kind == "bar":
        return _bars(axes, labels, rows, sideways)
    places = _as_numbers(labels)
    if places is None or (kind == "line" and any(a >= b for a, b in pairwise(places))):
        places = list(range(len(labels)))
        _name_ticks(label_axis, labels, MOST_TICKS)
    elif all(place.is_integer() for place in places):
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    if kind == "scatter":
        label_axis.grid(True)
        return [axes.scatter(places, row, color=COLOURS[at]) for at, row in enumerate(rows)]
    marker = "o" if len(labels) <= 40 else ""
    return [
        axes.plot(places, row, color=COLOURS[at], marker=marker)[0] for at, row in enumerate(rows)
    ]


def _bars(axes: Axes, labels: list[str], rows: list[list[float]], sideways: bool) -> list[Artist]:
    width = 0.72 / len(rows)
    marks: list[Artist] = []
    for at, row in enumerate(rows):
        places = [place + (at + 0.5) * width - 0.36 for place in range(len(labels))]
        bars = (axes.barh if sideways else axes.bar)(places, row, width, color=COLOURS[at])
        numbers = [_number(value) for value in row]
        if len(labels) * len(rows) <= MOST_NUMBERED_BARS and (
            sideways or _fit_side_by_side(numbers * len(rows))
        ):
            axes.bar_label(bars, numbers, padding=3, fontsize=8)
        marks.append(bars[0])
    ends = (-0.75, len(labels) - 0.25)
    if sideways:
        axes.set_yticks(range(len(labels)), labels, fontsize=min(10, 250 / len(labels)))
        axes.set(ylim=ends[::-1], xmargin=0.12)
    else:
        _name_ticks(axes.xaxis, labels, len(labels))
        axes.set(xlim=ends, ymargin=0.08)
    return marks


def _pie(axes: Axes, labels: list[str], values: list[float]) -> None:
    shares = [value / sum(values) for value in values]
    wedges, *_ = axes.pie(
        shares,
        colors=COLOURS,
        startangle=90,
        counterclock=False,
        autopct=lambda percent: f"{percent:.0f}%" if percent >= 3 else "",
        pctdistance=1.13,
        wedgeprops={"edgecolor": "white", "linewidth": 1.5},
    )
    named = [f"{label} ({_number(value)})" for label, value in zip(labels, values, strict=True)]
    axes.figure.legend(wedges, named, loc="outside right center")


def _name_ticks(axis: Axis, labels: list[str], most: int) -> None:
    step = math.ceil(len(labels) / most)
    places, shown = range(0, len(labels), step), labels[::step]
    if _fit_side_by_side(shown):
        axis.set_ticks(places, shown)
    else:
        size = min(10, 350 / len(shown))
        axis.set_ticks(places, shown, rotation=45, ha="right", rotation_mode="anchor", size=size)


def _fit_side_by_side(texts: list[str]) -> bool:
    return (max(map(len, texts)) + 2) * len(texts) <= LABEL_ROOM


def _as_numbers(labels: list[str]) -> list[float] | None:
    try:
        numbers = [float(label) for label in labels]
    except ValueError:
        return None
    return numbers if all(abs(number) <= 1e100 for number in numbers) else None


def _number(value: float) -> str:
    return f"{value:,.2f}".rstrip("0").rstrip(".") if 1 <= abs(value) < 1e12 else f"{value:.3g}"


class _Grouped(ScalarFormatter):
    """Thousands are set apart, as in 1,200,000."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        whole, point, rest = super().__call__(x, pos).replace("\u2212", "-").partition(".")
        return (f"{int(whole):,}" if len(whole) > 3 else whole) + point + rest
