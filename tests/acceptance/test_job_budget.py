"""A job's own caps, and the report on what the fleet has spent."""

import time

import pytest
from sqlalchemy import func, select

from shiftboss.store.tables import steps
from tests.support.each_database import database as database
from tests.support.each_database import meter as meter
from tests.support.fleet import AGENTS, micro_usd
from tests.support.stage import outcome, output_limit, running_fleet, statuses, subtask
from tests.support.waiting import wait_for

SHARED_CAPS = {
    "hour": {"max_cost_usd": 100},
    "day": {"max_cost_usd": 200, "per_agent_usd": {"analyst": 50}},
}


@pytest.fixture(scope="module")
def fleet(request, database, meter):
    with running_fleet(request, meter.url, database=database, budget=SHARED_CAPS) as fleet:
        yield fleet


@pytest.fixture
def greedy(meter):
    meter.greedy = True
    yield meter
    meter.greedy = False


def assert_paid_work_came_back(job, tag):
    assert outcome(job) == ("partial", "budget_exceeded")
    assert job["answer"].startswith(f"FINAL {tag}")
    missing = job["answer"].partition("Missing from this answer:")[2]
    for id, status in statuses(job).items():
        assert (f"- {id} (" in missing) == (status != "accepted")


def test_bill_stays_under_a_cap_in_dollars(fleet, greedy):
    job = fleet.run("Compare. [[job=usd fan=12]]", budget={"max_cost_usd": 0.15})

    assert micro_usd(job) == greedy.bill(job="usd") <= 150_000
    assert_paid_work_came_back(job, "usd")
    assert "$0.15" in job["reason"]["message"]
    assert "max_cost_usd" in job["reason"]["message"]


def test_bill_stays_under_a_cap_in_tokens(fleet, greedy):
    job = fleet.run("Compare. [[job=tokens fan=12]]", budget={"max_total_tokens": 20_000})

    assert job["cost"]["tokens"] == greedy.tokens(job="tokens") <= 20_000
    assert_paid_work_came_back(job, "tokens")
    assert "20,000 tokens" in job["reason"]["message"]
    assert "max_total_tokens" in job["reason"]["message"]


def test_bill_of_each_specialist_stays_under_its_share(request, database, greedy):
    share = {"max_cost_usd": 2, "per_agent_cap_pct": 0.01}
    with running_fleet(request, greedy.url, database=database, budget=share) as fleet:
        job = fleet.run("Compare. [[job=share fan=12]]")

    for agent in AGENTS:
        own = [each["id"] for each in job["subtasks"] if each["agent"] == agent]
        billed = sum(greedy.bill(job="share", role="attempt", subtask=id) for id in own)
        assert 0 < billed <= 20_000
    assert job["cost"]["by_agent"]["supervisor"]["usd"] > 0.02
    assert_paid_work_came_back(job, "share")
    assert "per_agent_cap_pct" in job["reason"]["message"]


@pytest.mark.parametrize("shape", ["chain", "parallel"])
def test_reserve_pays_for_the_synthesis_when_money_runs_out_after_two_of_three(
    fleet, greedy, shape
):
    job = fleet.run(f"Compare. [[job={shape} shape={shape}]]", budget={"max_cost_usd": 0.085})

    assert sorted(statuses(job).values()) == ["accepted", "accepted", "failed"]
    assert_paid_work_came_back(job, shape)
    assert greedy.bill(job=shape) <= 85_000
    assert len(greedy.calls(job=shape, role="attempt")) == 2, "none was bought and left unjudged"
    [synthesis] = greedy.calls(job=shape, role="synthesis")
    assert output_limit(synthesis) == 1000
    assert synthesis.prompt.count("<<result") == 2


@pytest.mark.parametrize("usd", [0, 0.001])
def test_cap_too_small_for_a_plan_fails_the_job_at_no_cost(fleet, meter, usd):
    job = fleet.run("Compare. [[job=penniless]]", budget={"max_cost_usd": usd})

    assert outcome(job) == ("failed", "budget_exceeded")
    assert meter.calls(job="penniless") == []


def test_output_limit_shrinks_to_fit_the_cap(fleet, greedy):
    job = fleet.run("Say it. [[job=shrunk]]", plan=[subtask("t1")], budget={"max_cost_usd": 0.03})

    assert outcome(job) == ("succeeded", None)
    assert greedy.bill(job="shrunk") <= 30_000
    [attempt] = greedy.calls(job="shrunk", role="attempt")
    assert 256 < output_limit(attempt) < 1000
    [event] = fleet.events(job["id"], "output_limit_shrunk")
    assert (event["subtask"], event["data"]["tokens"]) == ("t1", output_limit(attempt))


def test_call_that_lacks_room_only_because_of_another_waits_for_it_and_does_not_shrink(
    fleet, meter
):
    def waiting_steps():
        with fleet.db.read() as conn:
            return conn.scalar(select(func.count()).where(steps.c.job_id == id, steps.c.naps > 0))

    with meter.hold(job="queue", role="attempt") as gate:
        id = fleet.submit("Compare. [[job=queue]]", budget={"max_cost_usd": 0.08})
        gate.wait()
        wait_for(lambda: waiting_steps() == 2, "the other two attempts to wait")
        assert len(gate.held) == 1
    job = fleet.wait(id)

    assert (job["status"], job["cost"]["calls"]) == ("succeeded", 8)
    assert {output_limit(call) for call in meter.calls(job="queue")} == {1000}
    assert [each["attempts"] for each in job["subtasks"]] == [1, 1, 1]


def test_warning_comes_once_when_a_job_passes_four_fifths_of_its_cap(fleet, greedy):
    tight = fleet.run("Compare. [[job=tight fan=14]]", budget={"max_cost_usd": 0.3})
    roomy = fleet.run("Compare. [[job=roomy]]", budget={"max_cost_usd": 0.3})

    assert micro_usd(roomy) < 240_000 < micro_usd(tight)
    [warning] = wait_for(lambda: fleet.events(tight["id"], "budget_warning"), "the warning")
    assert warning["data"]["message"] == "80% of the job's cap is spent."
    assert fleet.log.count(f"Job {tight['id']}: 80%") == 1
    assert fleet.events(roomy["id"], "budget_warning") == []


def test_budget_report_shows_caps_spend_and_holds_for_each_period(fleet, meter):
    def reports():
        return {
            period: fleet.get("/v1/budget", period=period) for period in ("hour", "day", "month")
        }

    def growth(now, then):
        return round((now["spent_usd"] - then["spent_usd"]) * 1e6)

    wait_for(lambda: time.time() % 3600 < 3580, "the turn of the hour to pass")
    before = reports()
    with meter.hold(job="report", role="attempt", subtask="t2") as gate:
        id = fleet.submit("Compare. [[job=report shape=chain]]")
        gate.wait()
        during = reports()
    fleet.wait(id)
    after = reports()

    assert [report["max_cost_usd"] for report in after.values()] == [100, 200, None]
    assert [each["agents"]["analyst"]["max_cost_usd"] for each in after.values()] == [
        None,
        50,
        None,
    ]
    assert fleet.get("/v1/budget") == after["day"]
    for period, report in after.items():
        assert during[period]["held_usd"] == during[period]["agents"]["analyst"]["held_usd"] > 0.01
        assert report["held_usd"] == 0
        assert growth(report, before[period]) == meter.bill(job="report")
        analyst = growth(report["agents"]["analyst"], before[period]["agents"]["analyst"])
        assert analyst == meter.bill(job="report", role="attempt", subtask="t2")
        assert report["tenants"]["default"]["spent_usd"] == report["spent_usd"]
