import io
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jsonschema
import matplotlib
import pytest
from PIL import Image, ImageColor

from shiftboss.api_types import ToolContext
from shiftboss.settings.schema import ToolSettings
from shiftboss_workers.tools.chart_gen import COLOURS, ChartGen
from shiftboss_workers.tools.tool import Entry, Invocation, ToolError

pytestmark = pytest.mark.filterwarnings("error")

CONTEXT = ToolContext(job_id="job", tenant="default", metadata={}, key="key")


def chart(*rows, kind="bar", title="Sales by month", labels=("Jan", "Feb"), **more):
    [tool] = ChartGen(Entry("chart_gen", ToolSettings(), Path(), Path())).tools()
    series = [{"name": f"Shop {at}", "values": row} for at, row in enumerate(rows, 1)]
    arguments = {"kind": kind, "title": title, "labels": list(labels), "series": series, **more}
    jsonschema.validate(arguments, tool.parameters)
    return tool.run(Invocation(arguments, CONTEXT, 60))


def areas(result):
    """How many pixels have each of the series' colours."""
    picture = Image.open(io.BytesIO(result.files[0].content), formats=["PNG"]).convert("RGB")
    counts = {colour: count for count, colour in picture.getcolors(2**20)}
    return [counts.get(ImageColor.getrgb(colour), 0) for colour in COLOURS]


def test_bars_and_slices_are_as_large_as_their_values():
    for result in (chart([1, 1], [2, 4]), chart([1, 3], kind="pie")):
        first, second, third, *_ = areas(result)
        assert second / first == pytest.approx(3, rel=0.1)
        assert third == 0


@pytest.mark.parametrize("kind", ["line", "scatter"])
def test_each_series_is_drawn(kind):
    first, second, third, *_ = areas(chart([1, -2, 5], [3, 4, 0], kind=kind, labels=[1, "2", 9.5]))
    assert first > 0 and second > 0 and third == 0


def test_smallest_arguments_give_a_chart():
    said = "as asked"
    assert areas(chart([1], title=said, labels=[said], x_title=said, y_title=said))[0] > 0


def test_same_chart_is_the_same_file_from_any_thread_and_under_any_style():
    with matplotlib.rc_context({"text.usetex": True, "savefig.dpi": 10}):
        first = chart([1, 2])
    with ThreadPoolExecutor() as pool:
        again, other = pool.map(chart, ([1, 2], [1, 3]))
    [file] = first.files
    assert again == first
    assert other.files[0].name != file.name
    assert re.fullmatch(r"sales-by-month-[0-9a-f]{8}\.png", file.name)
    assert file.media_type == "image/png"
    assert file.name in first.text


def test_text_is_never_a_formula_or_a_path():
    formula = r"$\frac{$ 5"
    result = chart([1, 2], title=f"../Café {formula}", labels=[formula, "\0\x1b\U0010fffd" * 99])
    assert result.files[0].name.startswith("cafe-frac-5-")
    assert "\U0010fffd, so they show as boxes" in result.text


@pytest.mark.parametrize(
    ("rows", "more", "message"),
    [
        ([[1, 2], [1, 2, 3]], {}, "'Shop 2' has 3 values, but there are 2 labels"),
        ([[1, float("nan")]], {}, "Give finite numbers"),
        ([[1, 10**400]], {}, "Give finite numbers"),
        ([[1, 2]] * 9, {}, "up to 8 series"),
        ([[1] * 51], {"labels": range(51)}, "up to 50 labels"),
        ([[1, 2], [3, 4]], {"kind": "pie"}, "takes one series"),
        ([[1, -2]], {"kind": "pie"}, "negative"),
        ([[0, 0]], {"kind": "pie"}, "only zeros"),
    ],
)
def test_chart_that_cannot_be_drawn_says_why(rows, more, message):
    with pytest.raises(ToolError, match=message):
        chart(*rows, **more)
