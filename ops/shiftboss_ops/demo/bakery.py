"""The demo's task, and the made-up sales that it asks about."""

import random
import sqlite3
from collections.abc import Collection
from contextlib import closing
from pathlib import Path

from shiftboss.inputs import JobRequest, RequestBudget

CAP_USD = 0.25
QUESTION = (
    "A bakery raised the price of a loaf from $4.00 to $4.50. Did its daily profit rise? "
    "Write the owner a short note."
)
TABLE = "CREATE TABLE sales (day INTEGER, price REAL, cost_per_loaf REAL, loaves_sold INTEGER)"
SUMMARY = """
    SELECT price, cost_per_loaf, ROUND(AVG(loaves_sold), 1) AS loaves_a_day
    FROM sales GROUP BY price, cost_per_loaf
"""


def write_sales(file: Path) -> None:
    """Four weeks at each price."""
    chance = random.Random(1)
    days = [(4.0, 120)] * 28 + [(4.5, 100)] * 28
    rows = [
        (day, price, 2.5, usual + chance.randint(-12, 12))
        for day, (price, usual) in enumerate(days, start=1)
    ]
    with closing(sqlite3.connect(file)) as db, db:
        db.execute(TABLE)
        db.executemany("INSERT INTO sales VALUES (?, ?, ?, ?)", rows)


def request_for(tools: Collection[str], sales: Path) -> JobRequest:
    """A team that cannot query the sales gets a summary of them."""
    task = QUESTION
    if "sql_query" in tools:
        task += " The daily sales are in the database."
    if "chart_gen" in tools:
        task += " Add a chart."
    context = None if "sql_query" in tools else _summary(sales)
    return JobRequest(task=task, context=context, budget=RequestBudget(max_cost_usd=CAP_USD))


def _summary(sales: Path) -> list[dict[str, float]]:
    with closing(sqlite3.connect(sales)) as db:
        db.row_factory = sqlite3.Row
        return [dict(row) for row in db.execute(SUMMARY)]
