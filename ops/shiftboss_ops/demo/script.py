"""The scripted model's part in the demo. It knows no figure: each is read from its prompt."""

import csv
import json
import re
import time
from typing import Any

from shiftboss.testing import ModelCall, ScriptedReply, ScriptedToolCall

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


def play(call: ModelCall) -> ScriptedReply | str | dict[str, Any]:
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
