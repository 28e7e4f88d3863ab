"""`shiftboss demo`: an example task on a scripted, a local or a hosted model, with real tools."""

import csv
import json
import os
import random
import re
import sqlite3
import time
from collections.abc import Collection, Sequence
from contextlib import ExitStack, closing
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from shiftboss.api_types import Job, JobRequest, RequestBudget
from shiftboss.errors import how_to_install
from shiftboss.settings.loader import load_built_in, load_settings
from shiftboss.settings.schema import Fleet, Settings, sqlite_url
from shiftboss.testing import ModelCall, ScriptedModel, ScriptedReply, ScriptedToolCall
from shiftboss_ops.embedded.local_model import local_model
from shiftboss_ops.run import run_task, save_files
from shiftboss_ops.terminal import result, say


def run_demo(config: Path | None, *, local: bool, quiet: bool) -> Job:
    """The demo keeps only its chart, unless it is given a settings file whose caps it shares."""
    announce = say if quiet else result
    given = load_settings(config) if config else load_built_in()
    real = config or os.environ.get("OPENAI_API_KEY") or os.environ.get("OPENAI_BASE_URL")
    kept = config is not None and not local
    with ExitStack() as stack:
        if local:
            announce("Using a real open model on this machine, at no cost. It is small and slow.")
            small = stack.enter_context(local_model())
            settings = on_small_model(given, small.url, small.name, small.context_tokens)
        elif real:
            model, source = given.supervisor.model, config or "OPENAI_API_KEY and OPENAI_BASE_URL"
            announce(f"Using a real model, {model}, from {source}, for ${CAP_USD} at most.")
            settings = given
        else:
            announce(
                "Using a scripted model, so no money is spent. Set OPENAI_API_KEY for a real one."
            )
            settings = _on_scripted_model(given, stack.enter_context(ScriptedModel(_reply)).url)
        folder = stack.enter_context(TemporaryDirectory(prefix="shiftboss-demo-"))
        _write_sales(sales := Path(folder) / "sales.db")
        if tools := [] if config else _tools(local=local):
            settings = _with_tools(settings, tools, sales)
        if not kept:
            settings = settings.model_copy(update={"fleet": Fleet(data_dir=Path(folder))})
        request = _request(tools, sales)
        say(f"Task: {request.task}")
        job = run_task(settings, request, kept=kept)
        save_files(job, settings, given.fleet.data_dir)
        return job


def _tools(*, local: bool) -> list[str]:
    """A small model gets one tool, since it must read each one's description in every round."""
    if find_spec("sqlglot") and find_spec("matplotlib"):
        return ["sql_query"] if local else ["sql_query", "chart_gen"]
    say(f"The SQL query and the chart are left out. {how_to_install('tools')}")
    return []


# The task, and the made-up sales that it asks about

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


def _write_sales(file: Path) -> None:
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


def _request(tools: Collection[str], sales: Path) -> JobRequest:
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


# Changes to the team: tools for the analyst, and one model for everyone

ANALYST = {
    "description": "Queries the sales database, and works through the figures.",
    "prompt": "Take every figure from the database.",
}
PLANNING = "Only the analyst can read the database."
SLOW_SECONDS = 1800
SMALL_AGENT = {"max_tokens_per_call": 400, "max_tool_rounds": 2, "timeout_seconds": SLOW_SECONDS}


def _with_tools(settings: Settings, tools: Sequence[str], sales: Path) -> Settings:
    data = settings.model_dump(exclude_unset=True)
    data["tools"] = {"sql_query": {"database_url": sqlite_url(sales), "max_rows": 10}}
    data["supervisor"]["prompt"] = PLANNING
    for agent in data["agents"]:
        if agent["name"] == "analyst":
            agent |= ANALYST | {"tools": tools}
    return Settings.model_validate(data)


def _on_scripted_model(settings: Settings, url: str) -> Settings:
    pretend_price = {"input_usd_per_million": 2.5, "output_usd_per_million": 10}
    return Settings.model_validate(
        _on_one_model(settings, {"base_url": url}, "scripted", pretend_price)
    )


def on_small_model(settings: Settings, url: str, name: str, context_tokens: int) -> Settings:
    """Calls queue for one slow model, so they get long deadlines and little to read and write."""
    model = {
        "input_usd_per_million": 0,
        "output_usd_per_million": 0,
        "context_tokens": context_tokens,
        "tool_calls": "schema",
    }
    data = _on_one_model(settings, {"base_url": url, "timeout_seconds": SLOW_SECONDS}, name, model)
    for team in _teams(data):
        team["supervisor"] |= {
            "temperature": 0,  # at Ollama's default, a small model strays
            "max_subtasks": 3,
            "max_planning_tokens": 500,
            "max_synthesis_tokens": 500,
            "validation": {"max_tokens": 400},
        }
        for agent in _specialists(team):
            agent |= SMALL_AGENT
    return Settings.model_validate(data)


def _on_one_model(
    settings: Settings, provider: dict[str, Any], name: str, model: dict[str, Any]
) -> dict[str, Any]:
    data = settings.model_dump(
        include={"supervisor", "agents", "teams", "tools", "folder"}, exclude_unset=True
    )
    for team in _teams(data):
        for member in team["supervisor"], *_specialists(team):
            member["model"] = name
        for member in team["supervisor"], *team["agents"]:
            member.get("validation", {}).pop("model", None)
            member.get("escalation", {}).pop("fallback_model", None)
            member.pop("canary", None)
    return data | {"providers": {"demo": provider}, "models": {name: model}}


def _teams(data: dict[str, Any]) -> list[dict[str, Any]]:
    return [data, *data.get("teams", {}).values()]


def _specialists(team: dict[str, Any]) -> list[dict[str, Any]]:
    return [agent for agent in team["agents"] if not agent.get("team")]


# The scripted model. It knows no figure: each is read from its prompt.

SECONDS_PER_CALL = 0.4  # slow enough to watch

FIGURES = "Compare the daily profit at both prices."
RISKS = "List what else a price rise can cost a small bakery."
NOTE = "Write the owner a short note with a recommendation."
PLAN = [
    {"id": "figures", "agent": "analyst", "instruction": FIGURES, "depends_on": []},
    {"id": "risks", "agent": "researcher", "instruction": RISKS, "depends_on": []},
    {"id": "note", "agent": "writer", "instruction": NOTE, "depends_on": ["figures", "risks"]},
]
QUERY = "SELECT price, ROUND(AVG({}), 2) AS a_day FROM sales GROUP BY price ORDER BY price"
TAKINGS, PROFIT = "loaves_sold * price", "loaves_sold * (price - cost_per_loaf)"
FEEDBACK = "This compares takings, not profit. Subtract what each loaf costs."
WARNING = "Watch cakes and coffee too: customers who leave take those sales along."


def _reply(call: ModelCall) -> ScriptedReply | str | dict[str, Any]:
    time.sleep(SECONDS_PER_CALL)
    match call.role:
        case "plan":
            return {"subtasks": PLAN}
        case "verdict" if _quoted(call, "output").startswith("Takings"):
            return {"feedback": FEEDBACK, "score": 3}
        case "verdict":
            return {"feedback": "Correct and complete.", "score": 9}
        case "attempt" if FIGURES in call.prompt:
            return _analyse(call, corrected=FEEDBACK in call.prompt)
        case "attempt" if RISKS in call.prompt:
            return WARNING
        case "attempt":
            return _note(_quoted(call, "input", "figures"), _quoted(call, "input", "risks"))
        case _:
            return _quoted(call, "result", "note")


def _analyse(call: ModelCall, *, corrected: bool) -> ScriptedReply | str:
    """At first it takes the takings for the profit."""
    results = call.tool_results
    if "sql_query" in call.tools and not results:
        return _use("sql_query", query=QUERY.format(PROFIT if corrected else TAKINGS))
    a_day = _from_rows(results[0]) if results else _from_context(call, less_costs=corrected)
    if corrected and "chart_gen" in call.tools and len(results) == 1:
        labels = [f"${price:.2f} a loaf" for price in a_day]
        series = [{"name": "Dollars a day", "values": list(a_day.values())}]
        return _use("chart_gen", kind="bar", title="Daily profit", labels=labels, series=series)
    (old, before), (new, after) = a_day.items()
    chart = re.search(r"\S+\.png", "".join(results))
    return (
        f"{'Profit' if corrected else 'Takings'} {'rose' if after > before else 'fell'} from "
        f"${before:.2f} a day at ${old:.2f} a loaf to ${after:.2f} at ${new:.2f}."
    ) + (f" See {chart[0]}." if chart else "")


def _from_rows(result: str) -> dict[float, float]:
    rows = csv.DictReader(result.splitlines()[1:])
    return {float(row["price"]): float(row["a_day"]) for row in rows}


def _from_context(call: ModelCall, *, less_costs: bool) -> dict[float, float]:
    return {
        row["price"]: row["loaves_a_day"] * (row["price"] - row["cost_per_loaf"] * less_costs)
        for row in json.loads(_quoted(call, "context"))
    }


def _note(figures: str, risks: str) -> str:
    advice = "Keep the new price." if figures.startswith("Profit rose") else "Lower it again."
    return f"{advice}\n\n{figures}\n\n{risks}"


def _use(tool: str, **arguments: Any) -> ScriptedReply:
    return ScriptedReply(tool_calls=[ScriptedToolCall(tool, arguments)])


def _quoted(call: ModelCall, tag: str, subtask: str = "") -> str:
    opening = f'<{tag} id="{subtask}"' if subtask else f"<{tag}>"
    return call.prompt.partition(opening)[2].partition("\n")[2].partition(f"\n</{tag}>")[0]
