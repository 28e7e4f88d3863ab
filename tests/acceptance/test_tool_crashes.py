"""A worker is killed in the middle of a tool loop, and another goes on from its record."""

import signal

import pytest

from tests.support import user_tools
from tests.support.bench import agent, call, calling, in_turn, tool_results
from tests.support.fleet import micro_usd
from tests.support.stage import DATABASES, running_fleet, subtask
from tests.support.stage import meter as meter
from tests.support.user_tools import entry
from tests.support.waiting import wait_for

TOOLS = {
    "look": entry("append"),
    "browse": entry("append_and_wait"),
    "append": entry("append", side_effects=True),
    "send": entry("append_and_wait", side_effects=True),
}
PLAN = [subtask("t1", "clerk")]
FIRST_ROUND = calling(call("look", line="looked"), call("append", line="appended"))


@pytest.fixture(scope="module", params=DATABASES)
def fleet(request, meter):
    with running_fleet(
        request,
        meter.url,
        database=request.param,
        roles=("api", "supervisor"),
        fleet={"lease_seconds": 2},
        tools=TOOLS,
        agents=[agent("clerk", tools=list(TOOLS))],
    ) as fleet:
        user_tools.equip(fleet.folder)
        fleet.start("worker")
        yield fleet


def replace_worker(fleet):
    assert fleet.stop(fleet.processes[-1], signal.SIGKILL) == -signal.SIGKILL
    fleet.start("worker")


def lines(fleet, id):
    return user_tools.lines(fleet.folder, id)


def tool_events(fleet, id):
    return [(each["data"]["tool"], each["data"]["status"]) for each in fleet.events(id, "tool")]


def test_kill_during_a_model_call_repeats_that_call_and_nothing_else(fleet, meter):
    name = f"asking{fleet.port}"
    meter.script = in_turn(attempt=[FIRST_ROUND, calling(call("append", line="again"))])
    with meter.hold(1, job=name, role="attempt") as answer:
        id = fleet.submit(f"Keep the books. [[job={name}]]", plan=PLAN)
        answer.wait()
        replace_worker(fleet)
    job = fleet.wait(id)

    assert (job["status"], job["subtasks"][0]["attempts"]) == ("succeeded", 1)
    assert lines(fleet, id) == ["looked", "appended", "again"]
    assert tool_events(fleet, id) == [("look", "ok"), ("append", "ok"), ("append", "ok")]
    assert len(meter.calls(job=name, role="tool")) == 2
    lost, repeated = meter.calls(job=name, role="attempt")
    assert lost.request == repeated.request
    assert [each["unconfirmed"] for each in fleet.trace(id)["calls"]].count(True) == 1
    assert micro_usd(job) >= meter.bill(job=name)


def kill_while_it_runs(fleet, meter, tool, tags=""):
    name = f"{tool}{fleet.port}"
    second_round = calling(call("look", line="looked again"), call(tool, line="slow"))
    meter.script = in_turn(
        attempt=[FIRST_ROUND, second_round, None, calling(call(tool, line="slow"))]
    )
    id = fleet.submit(f"Keep the books. [[job={name} {tags}]]", plan=PLAN)
    wait_for(lambda: "slow" in lines(fleet, id), "the tool to start")
    fleet.stop(fleet.processes[-1], signal.SIGKILL)
    user_tools.release(fleet.folder, id)
    fleet.start("worker")
    job = fleet.wait(id)

    assert job["status"] == "succeeded"
    assert micro_usd(job) == meter.bill(job=name)
    return id, meter.calls(job=name)


def test_kill_during_a_side_effect_reports_it_as_unknown_and_never_runs_it_again(fleet, meter):
    id, calls = kill_while_it_runs(fleet, meter, "send", "reject=1")

    assert lines(fleet, id) == ["looked", "appended", "looked again", "slow"]
    assert tool_events(fleet, id)[3:] == [("send", "unknown")] * 2  # the second is the retry's
    assert [each.role for each in calls[:4]] == ["tool", "tool", "attempt", "verdict"]
    assert "The outcome is unknown" in tool_results(calls[2])[-1]
    assert "The outcome is unknown" in calls[3].prompt
    assert f"Job {id}: the outcome of a call to send is unknown" in fleet.log


def test_kill_during_a_harmless_tool_runs_only_that_one_again(fleet, meter):
    id, calls = kill_while_it_runs(fleet, meter, "browse")

    assert lines(fleet, id) == ["looked", "appended", "looked again", "slow", "slow"]
    assert tool_events(fleet, id)[2:] == [("look", "ok"), ("browse", "ok")]
    assert [each.role for each in calls] == ["tool", "tool", "attempt", "verdict"]
