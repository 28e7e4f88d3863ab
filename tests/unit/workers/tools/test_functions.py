import json
from collections import UserString, deque
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from itertools import count, repeat
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pydantic import BaseModel, Field, SecretStr, field_serializer

from shiftboss_workers.tools.functions import as_text

MANY = list(range(1200))
STOCK = {"item": ["tea", None], "crates": [3, 4]}
STOCK_TABLE = {"columns": ["item", "crates"], "rows": [["tea", 3], [None, 4]]}
SALES = pd.DataFrame({"town": ["Ghent", "Ghent", "Lima"], "usd": [1, 2, 4]})


class Size(Enum):
    SMALL = (1, 2)


class Drink(str, Enum):  # noqa: UP042
    TEA = "tea"


@dataclass
class Box:
    content: Any


class Report(BaseModel):
    content: Any = Field(serialization_alias="Content")
    key: SecretStr = SecretStr("hunter2")
    draft: str = Field(default="unsent", exclude=True)


class Price(BaseModel):
    usd: int

    @field_serializer("usd", when_used="json")
    def with_sign(self, usd):
        return f"${usd}"


def read(value):
    return json.loads(as_text(value))


@pytest.mark.parametrize(
    "make", [np.array, np.ma.array, pd.Series, pd.Index, pl.Series, pa.array, deque, iter]
)
def test_every_item_arrives_wherever_the_array_stands(make):
    assert read(make(MANY)) == MANY
    assert read({"in": [Box(make(MANY))]}) == {"in": [{"content": MANY}]}
    assert read(SimpleNamespace(of=make(MANY))) == {"of": MANY}
    assert read(Report(content=make(MANY))) == {"Content": MANY, "key": "**********"}


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_data_frame_arrives_as_columns_and_rows(make):
    assert read(make({"n": MANY})) == {"columns": ["n"], "rows": [[n] for n in MANY]}
    assert read(make({"n": []})) == {"columns": ["n"], "rows": []}
    assert read(Report(content=make({"n": [1]})))["Content"] == {"columns": ["n"], "rows": [[1]]}


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    ("make", "data"),
    [
        (lambda: pd.DataFrame(STOCK).convert_dtypes(), STOCK_TABLE),
        (lambda: pl.DataFrame(STOCK), STOCK_TABLE),
        (lambda: pa.table(STOCK), STOCK_TABLE),
        (
            lambda: SALES.groupby("town").usd.sum(),
            {"columns": ["town", "usd"], "rows": [["Ghent", 3], ["Lima", 4]]},
        ),
        (
            lambda: SALES[SALES.usd > 2],
            {"columns": ["index", "town", "usd"], "rows": [[2, "Lima", 4]]},
        ),
        (lambda: pd.Series({"a": 1}), {"columns": ["index", "value"], "rows": [["a", 1]]}),
        (
            lambda: pd.DataFrame([[1, 0.5]], columns=["n", "n"]),
            {"columns": ["n", "n"], "rows": [[1, 0.5]]},
        ),
        (lambda: pd.to_datetime(["2030-01-31", None]), ["2030-01-31T00:00:00", None]),
        (lambda: pl.Series([[1, None], []]), [[1, None], []]),
        (lambda: pa.chunked_array([[{"a": [1]}], [None]]), [{"a": [1]}, None]),
        (lambda: np.arange(4).reshape(2, 2), [[0, 1], [2, 3]]),
        (lambda: np.matrix([[1, 2]]), [[1, 2]]),
        (lambda: np.array(7), 7),
        (lambda: np.array(["tea"]), ["tea"]),
        (lambda: np.array([0.1, np.nan, -np.inf], "f4"), [0.1, "NaN", "-Infinity"]),
        (lambda: np.ma.array([1, 2], mask=[False, True]), [1, None]),
        (lambda: np.array([(1, 0.5)], [("n", "i4"), ("p", "f8")]), [{"n": 1, "p": 0.5}]),
        (
            lambda: np.array(["2030-01-31", "NaT"], "M8[ns]"),
            ["2030-01-31T00:00:00.000000000", None],
        ),
        (lambda: {np.int64(1): np.bool_(True), (1, 2): np.uint8(3)}, {"1": True, "[1,2]": 3}),
        (lambda: {1: "a", "1": "b"}, [[1, "a"], ["1", "b"]]),
        (lambda: [{7}, {"a": 1}.keys(), {"a": 1}.values(), range(2)], [[7], ["a"], [1], [0, 1]]),
        (
            lambda: [Decimal("19.990"), date(2030, 1, 31), timedelta(hours=1), Size.SMALL],
            ["19.990", "2030-01-31", "PT1H", [1, 2]],
        ),
        (lambda: [UserString("tea"), Drink.TEA], ["tea", "tea"]),
        (lambda: Price(usd=5), {"usd": "$5"}),
        (lambda: Report(content=b"\xff"), {"Content": "b'\\xff'", "key": "**********"}),
        (lambda: [b"\xff", "\ud800", np.arange(1200)], ["b'\\xff'", "\ufffd", MANY]),
    ],
)
def test_value_arrives_as_data(make, data):
    assert as_text(make()) == json.dumps(data, separators=(",", ":"), ensure_ascii=False)


@pytest.mark.parametrize(
    "endless", [count, lambda: range(10**30), lambda: np.broadcast_to(0, 10**12)]
)
def test_endless_list_is_cut_with_a_mark_and_what_follows_it_is_kept(endless):
    data = read({"items": endless(), "total": 5})

    *items, mark = data["items"]
    assert mark == f"[… the items after the first {len(items):,} are left out …]"
    assert (len(items) > 9000, data["total"]) == (True, 5)


def test_endless_list_of_large_items_is_cut_by_its_size():
    assert len(read(repeat("x" * 600_000))) == 3


def test_value_that_holds_itself_or_is_too_deep_is_cut_with_a_mark():
    loop, deep = [np.arange(2)], []
    loop.append(loop)
    for _ in range(5000):
        deep = [deep]

    assert read(loop) == [[0, 1], "[… left out: it contains itself …]"]
    assert as_text(deep).strip("[]") == '"[… left out: it is nested too deeply …]"'
