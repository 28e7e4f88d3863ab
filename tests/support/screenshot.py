"""Takes docs/page.png: a real fleet and a real chart, with a scripted model.

    python -m tests.support.screenshot [FOLDER]

With a folder, it also saves every view there, on a desktop and on a phone.
"""

import json
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import expect

from tests.support.attended import HUMAN
from tests.support.bench import agent, call, calling
from tests.support.browser import PHONE, chromium, open_tab
from tests.support.fleet import Fleet, team_settings
from tests.support.meter import Meter
from tests.support.servers import RedisServer

PICTURE = Path(__file__).parents[2] / "docs" / "page.png"
TASK = "Report on last quarter's revenue by product line, with a chart"
REVENUE = {"Garden": 412, "Kitchen": 298, "Tools": 241, "Lighting": 133}
STEPS = (  # agent, instruction, dependencies, output
    ("researcher", "Collect revenue by product line.", [], "Garden $412k, Kitchen $298k, ..."),
    ("analyst", "Chart the revenue of each line.", ["t1"], "The chart shows Garden in front."),
    ("analyst", "Work out each line's share and growth.", ["t1"], "Garden: 38%, up by 21%."),
    ("writer", "Write the summary for the board.", ["t2", "t3"], "Garden led the quarter."),
    ("writer", "List what to watch next quarter.", ["t4"], "Lighting fell by 6%."),
)
ANSWER = (
    "Revenue was $1.08 million. Garden led with $412,000, or 38% of the total, and grew by 21%. "
    "Kitchen and Tools held level. Lighting fell by 6%, and is the line to watch."
)
GUESS = "Garden has about a third."
SETTINGS = {
    "agents": [agent("researcher"), agent("analyst", tools=["chart_gen"]), agent("writer")],
    "supervisor": {"escalation": HUMAN | {"fallback_model": None}},
    "budget": {"day": {"max_cost_usd": 0.5}, "month": {"max_cost_usd": 10}},
}


def script(asked):
    if TASK not in asked.prompt:
        return None
    if asked.role == "plan":
        plan = [
            {"id": f"t{n}", "agent": name, "instruction": instruction, "depends_on": after}
            for n, (name, instruction, after, _) in enumerate(STEPS, 1)
        ]
        return json.dumps({"subtasks": plan})
    if asked.role == "verdict":
        feedback, score = ("Give exact figures.", 4) if GUESS in asked.prompt else ("Sound.", 9)
        return json.dumps({"feedback": feedback, "score": score})
    return ANSWER if asked.role == "synthesis" else attempt(asked)


def attempt(asked):
    step = next(step for step in reversed(STEPS) if step[1] in asked.prompt)
    if step is STEPS[1] and not asked.tool_results:
        series = [{"name": "Revenue", "values": list(REVENUE.values())}]
        chart = {"title": "Revenue in $ thousands", "labels": list(REVENUE), "series": series}
        return calling(call("chart_gen", kind="bar", **chart))
    return GUESS if step is STEPS[2] and GUESS not in asked.prompt else step[3]


def photograph(page, view, ready, file):
    page.goto(f"/#/{view}")
    expect(page.locator(ready).first).to_be_visible()
    page.evaluate("() => document.documentElement.style.scrollbarGutter = 'auto'")  # it has no bar
    page.screenshot(path=file, full_page=True)


def every_view(fleet, page, id, folder):
    fleet.get(f"/v1/jobs/{fleet.submit('Compare. [[job=a fan=1 reject=9]]')}", wait=60)
    views = {
        "overview": ("", "table"),
        "job": (f"jobs/{id}", "figure img"),
        "jobs": ("jobs", ".job"),
        "new": ("new", "textarea"),
        "approvals": ("approvals", ".approval"),
    }
    for device, scheme in ("desktop", "light"), ("phone", "dark"):
        page.emulate_media(color_scheme=scheme)
        for name, (view, ready) in views.items():
            photograph(page, view, ready, Path(folder, f"{device}-{name}.png"))
        page.set_viewport_size(PHONE)


def main(others=None):
    with (
        tempfile.TemporaryDirectory() as folder,
        Meter(latency=0.4) as meter,
        RedisServer(Path(folder, "redis")) as redis,
        Fleet(
            folder, team_settings(meter.url, fleet={"redis_url": redis.url}, **SETTINGS)
        ) as fleet,
    ):
        meter.script = script
        fleet.start()
        id = fleet.run(TASK)["id"]
        with chromium() as browser, open_tab(browser, fleet.url) as page:
            ready = "main:has(figure img) .timeline li:has-text('Job succeeded')"
            photograph(page, f"jobs/{id}", ready, PICTURE)
            if others:
                every_view(fleet, page, id, others)
            assert not page.errors, page.errors


if __name__ == "__main__":
    main(*sys.argv[1:])
