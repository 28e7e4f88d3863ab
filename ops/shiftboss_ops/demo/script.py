"""The demo's task, and the lines that the scripted model speaks in it."""

import time
from typing import Any

from shiftboss.testing import ModelCall

SECONDS_PER_CALL = 0.5  # slow enough to watch

TASK = (
    "A bakery sells 120 loaves a day at $4.00, and each costs $2.50 to make. At $4.50 it expects "
    "to sell 100. Should it raise the price? Write the owner a short note."
)
FIGURES = "Compare the daily profit at both prices, and find the break-even sales."
RISKS = "List the main risks of a price rise for a small bakery."
NOTE = "Write the owner a short note with a recommendation."
PLAN = [
    {"id": "figures", "agent": "analyst", "instruction": FIGURES, "depends_on": []},
    {"id": "risks", "agent": "researcher", "instruction": RISKS, "depends_on": []},
    {"id": "note", "agent": "writer", "instruction": NOTE, "depends_on": ["figures", "risks"]},
]
WRONG_FIGURES = "Takings fall from $480 to $450 a day, so the price should stay."
FEEDBACK = "This compares takings, not profit. Subtract the $2.50 that each loaf costs."
OUTPUTS = {
    FIGURES: "Profit is 120 x $1.50 = $180 now, and 100 x $2.00 = $200 at $4.50. Break-even: 90.",
    RISKS: "Sales may fall further than expected, and lost customers also bought cakes and coffee.",
    NOTE: "Raise the price: profit grows from $180 to $200 a day, as long as 100 loaves sell.",
}
ANSWER = """\
Yes, raise the price to $4.50.

You would take less at the till ($450 a day instead of $480), but bake 20 fewer loaves, so
profit rises from $180 to $200 a day. You stay ahead as long as you sell more than 90 loaves.

Try it for a month, and watch cakes and coffee too: customers who leave take those sales along."""


def play(call: ModelCall) -> str | dict[str, Any]:
    time.sleep(SECONDS_PER_CALL)
    match call.role:
        case "plan":
            return {"subtasks": PLAN}
        case "verdict" if WRONG_FIGURES in call.prompt:
            return {"feedback": FEEDBACK, "score": 3}
        case "verdict":
            return {"feedback": "Correct and complete.", "score": 9}
        case "attempt" if FIGURES in call.prompt and FEEDBACK not in call.prompt:
            return WRONG_FIGURES
        case "attempt":
            return next(output for asked, output in OUTPUTS.items() if asked in call.prompt)
        case _:
            return ANSWER
