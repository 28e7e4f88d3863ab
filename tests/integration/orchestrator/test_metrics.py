"""What the metrics say after each thing that a fleet goes through, on both databases."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from sqlalchemy import event, func, insert, select, text, update

from shiftboss.api_types import CapTarget, JobRequest, Target
from shiftboss.states import CallState
from shiftboss.store import tables, totals
from shiftboss.store.database import now
from shiftboss.store.pruning import prune
from shiftboss.testing import ScriptedReply
from shiftboss.util.money import Period
from shiftboss_orchestrator import fleet_control
from shiftboss_orchestrator.metrics import scrape
from shiftboss_orchestrator.submitting import submit
from shiftboss_orchestrator.sweeper import Sweeper
from tests.support.bench import Bench, agent, in_turn
from tests.support.metrics import Scrape


class Measured(Bench):
    """Each look also checks that counting changes no figure, and that no counter has fallen."""

    last = {}  # noqa: RUF012

    def scrape(self):
        return Scrape(scrape(self.db, self.services.settings, redis_up=True).decode())

    def look(self):
        before = self.scrape()
        totals.catch_up(self.db)
        seen = self.scrape()
        assert steady(seen) == steady(before)
        assert [key for key, value in self.last.items() if seen.counters[key] < value] == []
        self.last = seen.counters
        return seen

    def add_calls(self, count, *, ago=0, **values):
        with self.db.transaction() as conn:
            first = conn.scalar(select(func.count()).select_from(tables.calls))
            row = CALL | {"held_at": now(conn) - ago} | values
            rows = [row | {"id": f"call{first + n}"} for n in range(count)]
            conn.execute(insert(tables.calls), rows)


CALL = {
    **dict.fromkeys(["job_id", "lease", "team", "role"], "old"),
    "tenant": "acme",
    "agent": "writer",
    "model": "sim-worker",
    "state": CallState.CONFIRMED,
    "round": 0,
    "input_tokens": 1,
    "output_tokens": 1,
    "micro_usd": 7,
    "seconds": 1.5,
}


def steady(seen):
    return [sample for sample in seen.samples if not sample.name.endswith("oldest_seconds")]


@pytest.fixture
def new_bench(new_fleet, database_url, meter):
    with ExitStack() as stack:

        def make(**changes):
            fleet = new_fleet(fleet={"database_url": database_url}, **changes)
            return stack.enter_context(closing(Measured(fleet, meter)))

        yield make


def test_counts_match_the_meter_and_outlast_prune_and_a_flush(new_bench, meter, redis_server):
    bench = new_bench()
    empty = bench.look()
    assert set(empty.counters.values()) == {0}

    bench.run("writer", "analyst", tags="reject=1")
    seen = bench.look()

    assert seen.counters.keys() == empty.counters.keys(), "a series must start at 0 to show a rise"
    assert seen.micro_usd("spend_usd_total") == meter.bill()
    assert seen.micro_usd("spend_usd_total", model="sim-worker") == meter.bill(role="attempt")
    assert seen("tokens_total") == meter.tokens()
    assert seen("call_duration_seconds_count") == len(meter.calls())
    assert seen("attempts_total", agent="writer") == 2
    for verdict in "accepted", "rejected":
        assert seen("verdicts_total", agent="analyst", verdict=verdict) == 1
    assert seen("jobs_finished_total") == seen("jobs_finished_total", status="succeeded") == 1

    bench.run("writer")
    bench.begin("writer").cancel()
    uncounted = bench.scrape()
    assert prune(bench.db, older_than=-60) == 3
    assert bench.look().counters == uncounted.counters
    assert uncounted("jobs_finished_total", status="cancelled") == 1

    redis_server.client.flushall()
    Sweeper(bench.services).tick()
    seen = bench.look()
    assert seen.micro_usd("spend_usd_total") == meter.bill()
    assert seen("recoveries_total") == seen("recoveries_total", kind="ledger_rebuild") == 1


def test_late_usage_lowers_a_gauge_and_no_counter(new_bench, meter):
    bench = new_bench()
    run = bench.begin("writer")
    [name] = bench.ready(run.id)
    with ThreadPoolExecutor() as pool, meter.hold(role="attempt") as gate:
        late = pool.submit(bench.deliver, run.id, name)
        gate.wait()
        seen = bench.look()
        hold = seen.micro_usd("held_usd", agent="writer")
        assert hold > meter.bill()
        assert seen.micro_usd("budget_held_usd", period="month") == hold
        assert seen("calls_in_flight", model="sim-worker") == 1

        with bench.db.write() as conn:
            conn.execute(update(tables.steps).values(due_at=0))
        sweeper = Sweeper(bench.services)
        sweeper._note_contact = lambda: None  # or it would wait a lease before it reclaims
        sweeper.sweep()
        seen = bench.look()
        assert (seen("held_usd"), seen("spend_usd_total"), seen("calls_in_flight")) == (0, 0, 0)
        assert seen.micro_usd("unconfirmed_usd") == hold
        assert seen.micro_usd("budget_spent_usd", period="month") == hold
        for kind in "expired_lease", "lost_call":
            assert seen("recoveries_total", kind=kind) == 1
    late.result()

    seen = bench.look()
    assert seen("unconfirmed_usd") == 0
    assert seen.micro_usd("spend_usd_total") == meter.bill()
    assert seen.micro_usd("budget_spent_usd", period="month") == meter.bill()


def test_faults_of_providers_and_of_the_broker_are_counted(new_bench, meter, redis_server):
    bench = new_bench()
    busy = ScriptedReply(status=429, error_code="rate_limit_exceeded")
    run = bench.run("writer", script=in_turn(attempt=[busy, ScriptedReply("Hi", omit_usage=True)]))
    assert bench.look()("jobs_blocked", blocked_on="provider") == 1
    run.skip_the_wait().finish()

    seen = bench.look()
    assert seen("provider_errors_total", model="sim-worker", fault="busy") == 1
    assert seen.micro_usd("unconfirmed_usd") == round(run.job.cost.unconfirmed_usd * 1e6) > 0

    run = bench.begin("writer")
    redis_server.client.flushall()
    sweeper = Sweeper(bench.services)
    for step in sweeper.tick, sweeper.sweep, sweeper.sweep:
        step()
    meter.fail(401, "invalid_api_key", model="sim-worker")
    run.finish()

    seen = bench.look()
    assert seen("recoveries_total", kind="resent_message") == 1
    assert seen("provider_errors_total", fault="locked_out") == 1 + 2, "a call and two probes"
    assert seen("provider_errors_total") == 4
    assert seen("model_down") == seen("model_down", model="sim-worker") == 1
    assert seen("jobs_finished_total", status="failed", reason="provider_error") == 1


def test_gauges_show_what_waits_and_name_no_job_or_batch(new_bench):
    bench = new_bench(agents=[agent("writer"), agent("payer", approval=True)])
    settings = bench.services.settings
    asking = bench.run("payer")
    bench.begin("writer", "writer")
    submit(bench.db, settings, JobRequest(task="Later."))
    fleet_control.pause(bench.db, settings, Target(tenant="acme", batch="june"))

    seen = bench.look()

    assert [seen("jobs", status=each) for each in ("queued", "running", "waiting")] == [1, 1, 1]
    assert seen("approvals_pending") == seen("approvals_pending", kind="subtask") == 1
    assert seen("jobs_blocked", blocked_on="approval") == 1
    assert seen("approval_oldest_seconds") > 0
    assert seen("pauses") == seen("pauses", scope="batch") == 1
    writer = {"queue": "agent.writer"}
    assert [seen(f"queue_{each}", **writer) for each in ("depth", "workers", "slots")] == [2, 1, 8]
    assert seen("queue_wanted_slots", **writer) >= 2
    assert seen("queue_oldest_seconds", **writer) > 0
    values = {value for sample in seen.samples for value in sample.labels.values()}
    assert not {asking.id, "june"} & values


def test_budgets_agree_with_the_budget_report_and_forget_past_periods(new_bench):
    odd = 'a "b"\\:\nc'
    month = {"max_cost_usd": 9, "per_agent_usd": {"writer": 4}, "per_tenant_usd": {"*": 2}}
    bench = new_bench(budget={"month": month})
    settings = bench.services.settings
    fleet_control.set_cap(bench.db, settings, CapTarget(period="month", tenant="idle"), 1)
    bench.add_calls(3)
    bench.add_calls(2, tenant=odd, state=CallState.UNCONFIRMED)
    bench.add_calls(10, ago=40 * 86_400, seconds=1000)

    seen = bench.look()

    with bench.db.read() as conn:
        report = fleet_control.budget_report(conn, settings, Period.MONTH)
    balances = {("fleet", ""): report, ("agent", "writer"): report.agents["writer"]}
    balances |= {("tenant", name): report.tenants[name] for name in ("acme", "idle", odd)}
    for (scope, name), balance in balances.items():
        labels = {"period": "month", "scope": scope, "name": name}
        assert seen("budget_cap_usd", **labels) == balance.max_cost_usd
        assert seen("budget_spent_usd", **labels) == balance.spent_usd
    assert seen("budget_cap_usd") == 9 + 4 + 2 + 2 + 1
    assert seen.micro_usd("spend_usd_total") == 13 * 7
    buckets = [seen("call_duration_seconds_bucket", le=le) for le in ("1", "2.5", "320", "+Inf")]
    assert buckets == [0, 5, 5, 15]
    assert seen("call_duration_seconds_sum") == 5 * 1.5 + 10 * 1000

    of_periods = tables.totals.c.until.is_not(None)
    with bench.db.write() as conn:
        assert conn.execute(update(tables.totals).where(of_periods).values(until=1)).rowcount
    totals.catch_up(bench.db)
    seen = bench.look()
    assert (seen("budget_spent_usd"), seen.micro_usd("spend_usd_total")) == (0, 13 * 7)


def test_supervisors_that_count_at_once_count_each_call_once_and_no_scrape_scans(new_bench):
    bench = new_bench()
    count = 6 * totals.ROWS_AT_ONCE + 1
    bench.add_calls(count)

    with ThreadPoolExecutor() as pool:
        counting = [pool.submit(totals.catch_up, db) for db in [bench.db, bench.services.db] * 2]
        meanwhile = {bench.scrape().micro_usd("spend_usd_total") for _ in range(3)}
    assert [each.result() for each in counting] == [None] * 4
    assert meanwhile == {bench.look().micro_usd("spend_usd_total")} == {7 * count}

    asked = []
    with bench.db.write() as conn:
        conn.execute(text("ANALYZE calls"))
    event.listen(bench.db.engine, "before_cursor_execute", lambda *e: asked.append(e[2:4]))
    bench.look()
    explain = "EXPLAIN QUERY PLAN" if bench.db.is_sqlite else "EXPLAIN"
    of_calls = [each for each in asked if "FROM calls" in each[0]]
    assert of_calls
    with bench.db.read() as conn:
        for statement, values in of_calls:
            plan = conn.exec_driver_sql(f"{explain} {statement}", values).all()
            assert "calls_uncounted" in str(plan), statement


def test_without_cost_metrics_nothing_is_in_dollars(new_fleet, meter):
    changes = {
        "observability": {"emit_cost_metrics": False},
        "budget": {"day": {"max_cost_usd": 5}},
    }
    with closing(Measured(new_fleet(**changes), meter)) as bench:
        bench.run("writer")
        seen = bench.look()

    assert [each.name for each in seen.families if re.search("usd|budget|spend", each.name)] == []
    assert seen("jobs_finished_total") == 1
