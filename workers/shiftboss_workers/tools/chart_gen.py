"""The built-in tool that draws a chart."""

import hashlib
import re
import threading
import unicodedata
from collections.abc import Callable, Sequence
from functools import partial

from shiftboss.core.text import clip, strict_object
from shiftboss.errors import ConfigError
from shiftboss.extras import how_to_install
from shiftboss.llm.types import Json
from shiftboss_workers.tools.tool import Entry, File, Invocation, Result, Tool, ToolError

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


class ChartGen:
    def __init__(self, entry: Entry) -> None:
        self._name = entry.name

    def tools(self) -> Sequence[Tool]:
        try:
            from shiftboss_workers.tools.chart_drawing import draw
        except ImportError:
            raise ConfigError(f"chart_gen needs matplotlib. {how_to_install('tools')}") from None
        return [Tool(self._name, DESCRIPTION, PARAMETERS, partial(_run, draw))]

    def close(self) -> None:
        """Nothing stays open between calls."""


def _run(draw: Callable[[Json], tuple[bytes, str]], call: Invocation) -> Result:
    chart = call.arguments
    _check(chart)
    if not _drawing.acquire(timeout=call.seconds):
        raise ToolError("Too many charts are being drawn just now. Try again.")
    try:
        png, undrawn = draw(chart)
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
