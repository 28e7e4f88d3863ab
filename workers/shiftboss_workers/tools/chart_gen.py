"""The built-in tool `chart_gen`, which draws a chart with matplotlib."""

import hashlib
import io
import math
import re
import textwrap
import threading
import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from matplotlib import font_manager, style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter

from shiftboss.llm.types import Json
from shiftboss.util.text import clip, storable, strict_object
from shiftboss_workers.tools.tool import File, Invocation, Result, Source, Tool, ToolError

MOST_SERIES = 8
MOST_LABELS = {"bar": 50, "line": 1000, "pie": 12, "scatter": 1000}
LARGEST_VALUE = 1e100
DESCRIPTION = "Draw a chart as a PNG picture, which is stored with the job. Gives the file's name."
SERIES = strict_object(
    name={"type": "string"},
    values={
        "type": "array",
        "items": {"type": "number"},
        "minItems": 1,
        "description": "One number for each label, in the same order.",
    },
)
PARAMETERS = {
    "type": "object",
    "properties": {
        "kind": {"type": "string", "enum": list(MOST_LABELS)},
        "title": {"type": "string"},
        "labels": {
            "type": "array",
            "items": {"type": ["string", "number"]},
            "minItems": 1,
            "description": "The categories, or the x values of a line or scatter chart.",
        },
        "series": {"type": "array", "items": SERIES, "minItems": 1},
        "x_title": {"type": "string", "description": "What the labels are."},
        "y_title": {"type": "string", "description": "What the values are, with their unit."},
    },
    "required": ["kind", "title", "labels", "series"],
    "additionalProperties": False,
}

_drawing = threading.Lock()  # matplotlib's settings and fonts belong to the whole process


class ChartGen(Source):
    def tools(self) -> Sequence[Tool]:
        return [Tool(self._entry.name, DESCRIPTION, PARAMETERS, _run)]


def _run(call: Invocation) -> Result:
    chart = call.arguments
    _check(chart)
    if not _drawing.acquire(timeout=call.seconds):
        raise ToolError("Too many charts are being drawn just now. Try again.")
    try:
        png, undrawn = _draw(chart)
    finally:
        _drawing.release()
    name = f"{_slug(chart['title'])}-{hashlib.sha256(png).hexdigest()[:8]}.png"
    text = f"The chart is saved as {name}. Mention this file name in your answer."
    if undrawn:
        text += f" No font here has the characters {clip(undrawn, 20)}, so they show as boxes."
    return Result(text, [File(name, "image/png", png)])


def _check(chart: Json) -> None:
    kind, count, series = chart["kind"], len(chart["labels"]), chart["series"]
    if count > MOST_LABELS[kind]:
        raise ToolError(
            f"A {kind} chart takes up to {MOST_LABELS[kind]} labels, and this has {count}. "
            "Group them, or keep those that matter most."
        )
    if len(series) > MOST_SERIES:
        raise ToolError(f"A chart takes up to {MOST_SERIES} series. Draw several charts.")
    for one in series:
        name, values = clip(one["name"], 40), one["values"]
        if len(values) != count:
            raise ToolError(
                f"The series {name!r} has {len(values)} values, but there are {count} labels. "
                "Give one value for each label."
            )
        if not all(abs(value) <= LARGEST_VALUE for value in values):
            raise ToolError(
                f"The series {name!r} has a value that cannot be drawn. "
                f"Give finite numbers within ±{LARGEST_VALUE:g}."
            )
    if kind == "pie" and len(series) > 1:
        raise ToolError("A pie chart takes one series. Give only one, or use a bar chart.")
    if kind == "pie" and (min(series[0]["values"]) < 0 or max(series[0]["values"]) == 0):
        raise ToolError("A pie chart cannot show negative values, or only zeros. Use a bar chart.")


def _slug(title: str) -> str:
    letters = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", title[:200].casefold()))
    return "-".join(re.findall("[a-z0-9]+", letters))[:40].rstrip("-") or "chart"


# Drawing a chart that has been checked.

COLOURS = (
    *("#2f6fb3", "#e8892b", "#2e9c76", "#cf4a52", "#8665bd", "#54b8d6"),
    *("#c9ab2b", "#7d8794", "#d97fb4", "#8c6242", "#8fc264", "#27405e"),
)
_INSTALLED = set(font_manager.get_font_names())
_FOR_CJK = ("Noto Sans CJK JP", "Noto Sans CJK SC", "WenQuanYi Zen Hei", "Arial Unicode MS")
FONTS = ["DejaVu Sans", *(name for name in _FOR_CJK if name in _INSTALLED)]
INK = "#2b3440"
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a dollar sign stays a dollar sign
    "font.family": FONTS,
    "figure.figsize": (9, 5.4),
    "figure.dpi": 140,
    "figure.constrained_layout.use": True,
    "figure.constrained_layout.h_pad": 0.12,
    "figure.constrained_layout.w_pad": 0.16,
    "figure.titlesize": 14,
    "figure.titleweight": "bold",
    "axes.axisbelow": True,
    "axes.edgecolor": "#aab2bd",
    "axes.formatter.limits": (-6, 12),
    "axes.formatter.useoffset": False,
    "axes.labelpad": 8,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "grid.color": "#e4e8ed",
    "legend.frameon": False,
    "lines.linewidth": 2,
    "lines.markersize": 5,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
}
LABEL_ROOM = 90  # characters that fit side by side under the plot
MOST_TICKS = 12
MOST_NUMBERED_BARS = 16


def _draw(chart: Json) -> tuple[bytes, str]:
    """The PNG, and the characters that no font has."""
    with style.context(["default", STYLE]):
        drawable = _DrawableText()
        labels = [drawable(str(label), 36) for label in chart["labels"]]
        names = [drawable(one["name"], 24) for one in chart["series"]]
        rows = [[float(value) for value in one["values"]] for one in chart["series"]]
        figure = Figure()
        figure.suptitle(textwrap.fill(drawable(chart["title"], 120), 64))
        axes = figure.add_subplot()
        if chart["kind"] == "pie":
            _pie(axes, labels, rows[0])
        else:
            across = drawable(chart.get("x_title", ""), 60)
            up = drawable(chart.get("y_title", ""), 50) or (names[0] if len(names) == 1 else "")
            marks = _plot(axes, chart["kind"], labels, rows, across, up)
            if len(names) > 1:
                figure.legend(marks, names, loc="outside lower center", ncols=min(len(names), 4))
        png = io.BytesIO()
        figure.savefig(png, format="png", metadata={"Software": None})
    return png.getvalue(), "".join(drawable.undrawn)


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


class _DrawableText:
    """Makes text fit to be drawn, and notes the characters that had to become boxes."""

    def __init__(self) -> None:
        self._fonts = [font_manager.get_font(font_manager.findfont(name)) for name in FONTS]
        self.undrawn: dict[str, None] = {}

    def __call__(self, text: str, width: int) -> str:
        return "".join(map(self._drawn, clip(storable(text), width)))

    def _drawn(self, character: str) -> str:
        if any(font.get_char_index(ord(character)) for font in self._fonts):
            return character
        if unicodedata.category(character) in ("Cc", "Cf"):
            return ""
        self.undrawn[character] = None
        return "□"


class _Grouped(ScalarFormatter):
    """Thousands are set apart, as in 1,200,000."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        whole, point, rest = super().__call__(x, pos).replace("\u2212", "-").partition(".")
        return (f"{int(whole):,}" if len(whole) > 3 else whole) + point + rest
