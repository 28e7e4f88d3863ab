"""Batches, filters, limits, usage and prune, on both databases."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from shiftboss.api_types import LARGEST_BODY, LONGEST_TASK
from tests.support.fleet import Fleet, team_settings
from tests.support.meter import Meter
from tests.support.servers import RedisServer
from tests.support.waiting import wait_for

JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def fleet(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("batches")
    with Meter() as meter, RedisServer(folder / "redis") as redis:
        own = {"redis_url": redis.url, "max_backlog": 1200, "lease_seconds": 8}
        if request.param == "postgresql":
            own["database_url"] = request.getfixturevalue("postgres").new_database()
        with Fleet(folder, team_settings(meter.url, fleet=own)) as fleet:
            fleet.meter, fleet.redis = meter, redis
            fleet.start("up")
            yield fleet


def add(fleet, batch, tasks, **fields):
    body = {"batch": batch, "jobs": [{"task": task} for task in tasks], **fields}
    return [job["id"] for job in fleet.post("/v1/jobs/batch", body)["jobs"]]


def at_rest(fleet, name):
    def still():
        batch = fleet.get(f"/v1/batches/{name}")
        return not batch["moving"] and batch

    return wait_for(still, f"batch {name} to come to rest", 90)


def test_fifty_concurrent_submits_with_one_key_make_one_job(fleet):
    request = {"task": "Once. [[job=once fan=1]]", "idempotency_key": "once"}
    with ThreadPoolExecutor(50) as pool:
        replies = list(pool.map(lambda _: fleet.http.post("/v1/jobs", json=request), range(50)))
    assert sorted(reply.status_code for reply in replies) == [200] * 49 + [202]
    [id] = {reply.json()["id"] for reply in replies}
    assert fleet.wait(id)["cost"]["calls"] == len(fleet.meter.calls(job="once")) == 3


def test_a_batch_is_taken_whole_or_not_at_all_and_a_repeat_adds_nothing(fleet):
    jobs = [{"task": f"Row {n}. [[job=w fan=1]]", "idempotency_key": f"w{n}"} for n in range(3)]
    for spoiler, status in ({"task": "x", "team": "nobody"}, 422), (jobs[0] | {"task": "y"}, 409):
        refused = fleet.http.post("/v1/jobs/batch", json={"batch": "w", "jobs": [*jobs, spoiler]})
        assert (refused.status_code, refused.json()["detail"][:6]) == (status, "jobs.3")
    assert fleet.http.get("/v1/batches/w").status_code == 404

    first, again = (fleet.post("/v1/jobs/batch", {"jobs": jobs}) for _ in range(2))

    ids = [job["id"] for job in first["jobs"]]
    assert (again["batch"], [job["id"] for job in again["jobs"]]) == (first["batch"], ids)
    listed = fleet.get("/v1/jobs", batch=first["batch"], order="oldest")["jobs"]
    assert [(job["id"], job["task"][:5]) for job in listed] == [
        (id, f"Row {n}") for n, id in enumerate(ids)
    ]
    batch = at_rest(fleet, first["batch"])
    assert (batch["counts"], round(batch["cost"]["usd"] * 1e6)) == (
        {"succeeded": 3},
        fleet.meter.bill(job="w"),
    )


def test_a_batch_stops_at_its_cap_through_a_flush_and_a_prune_and_goes_on_when_it_is_raised(fleet):
    meter = fleet.meter
    add(fleet, "capped", ["Row. [[job=cap]]"] * 20, max_cost_usd=0.1)
    meter.wait_for(12, job="cap")
    fleet.redis.client.flushall()
    batch = at_rest(fleet, "capped")
    assert {each["blocked_on"] for each in batch["holdups"]} == {"budget"}
    assert 60_000 < meter.bill(job="cap") <= 100_000
    assert fleet.run("Not in the batch. [[job=beside]]")["status"] == "succeeded"

    fleet.post("/v1/pause", {"batch": "capped"})  # or a last job may yet be found to fit
    wait_for(lambda: fleet.get("/v1/budget")["held_usd"] == 0, "the last call to be settled")
    before = fleet.get("/v1/usage", group_by="day,model"), fleet.get("/v1/budget")
    pruned = fleet.command("prune", "--older-than", "0s", "--json")
    assert json.loads(pruned.stdout)["count"] > batch["counts"]["succeeded"]
    assert fleet.get("/v1/jobs", status="succeeded")["jobs"] == []
    assert (fleet.get("/v1/usage", group_by="day,model"), fleet.get("/v1/budget")) == before
    fleet.post("/v1/unpause", {"batch": "capped"})
    fleet.redis.client.flushall()
    assert fleet.run("After the rebuild. [[job=beside]]")["status"] == "succeeded"
    assert meter.bill(job="cap") <= 100_000

    raised = fleet.command("budget", "set", "--batch", "capped", "--max-cost-usd", 5)
    assert "a cap of $5.00" in raised.stdout
    meter.wait_for(20 * 8, job="cap")
    assert list(at_rest(fleet, "capped")["counts"]) == ["succeeded"]
    assert len(meter.calls(job="cap")) == 20 * 8


def test_last_nights_failures_are_resumed_by_one_command(fleet):
    poor = [{"task": "Poor. [[job=poor fan=1]]", "budget": {"max_cost_usd": 0}}] * 3
    fleet.post(
        "/v1/jobs/batch", {"batch": "night", "jobs": [*poor, {"task": "[[job=rich fan=1]]"}]}
    )
    assert at_rest(fleet, "night")["counts"] == {"failed": 3, "succeeded": 1}

    resumed = fleet.command("resume", "--batch", "night", "--status", "failed", "--max-cost-usd", 1)

    assert resumed.stdout == "Resumed 3 jobs.\n"
    assert at_rest(fleet, "night")["counts"] == {"succeeded": 4}
    assert len(fleet.meter.calls(job="rich")) == 3
    assert fleet.http.post("/v1/jobs/cancel", json={"filter": {}}).status_code == 422
    assert fleet.command("cancel").returncode == 2


def test_a_paused_backlog_is_bounded_lets_other_jobs_by_and_is_cancelled_by_filter(fleet):
    fleet.wait(*add(fleet, "big", ["First. [[job=first fan=1]]"]))
    fleet.post("/v1/pause", {"batch": "big"})
    add(fleet, "big", ["Row. [[job=big]]"] * 1000)
    over = fleet.http.post("/v1/jobs/batch", json={"jobs": [{"task": "Too many."}] * 201})
    assert (over.status_code, over.json()["code"]) == (429, "backlog_full")
    assert int(over.headers["Retry-After"]) > 0

    assert fleet.run("By. [[job=by fan=1]]")["status"] == "succeeded"
    [holdup] = at_rest(fleet, "big")["holdups"]
    assert (holdup["blocked_on"], holdup["jobs"]) == ("pause", 1000)
    assert fleet.command("cancel", "--batch", "big").stdout == "Cancelled 1,000 jobs.\n"
    assert fleet.get("/v1/batches/big")["counts"] == {"succeeded": 1, "cancelled": 1000}
    assert fleet.meter.calls(job="big") == []


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("", lambda: json.dumps({"task": "x" * (LONGEST_TASK + 1)}), 422, "at most 1000000"),
        ("", lambda: " " * (LARGEST_BODY + 1), 413, "32 MiB"),
        ("", lambda: iter([b" " * 2**20] * 33), 413, "32 MiB"),
        ("", lambda: '{"task": "x", "context": ' + "[" * 70 + "]" * 70 + "}", 422, "64 levels"),
        ("", lambda: "[" * 100_000, 422, "64 levels"),
        ("", lambda: r'{"task": "a\u0000b"}', 422, "NUL"),
        ("", lambda: r'{"task": "x", "metadata": {"\ud800": 1}}', 422, "surrogate"),
        ("", lambda: '{"task": "x", "context": NaN}', 422, "NaN"),
        ("/batch", lambda: json.dumps({"jobs": [{"task": "x"}] * 1001}), 422, "at most 1000"),
    ],
)
def test_a_request_over_a_limit_is_refused_by_name(fleet, path, body, status, words):
    reply = fleet.http.post(f"/v1/jobs{path}", content=body(), headers=JSON)
    assert (reply.status_code, words in reply.json()["detail"]) == (status, True), reply.text


def test_usage_adds_up_to_the_bill_in_every_grouping(fleet):
    job = fleet.run("Bill me. [[job=usage]]")
    since = job["created_at"]
    for groups in "", "tenant,day", "team", "agent", "model":
        rows = fleet.get("/v1/usage", since=since, group_by=groups)["rows"]
        assert round(sum(row["usd"] for row in rows) * 1e6) == fleet.meter.bill(job="usage")
        assert sum(row["calls"] for row in rows) == 8
    [row] = fleet.get("/v1/usage", since=since, group_by="day")["rows"]
    assert (row["day"], "tenant" in row) == (since[:10], False)
    assert fleet.get("/v1/usage", since=since, until=since)["rows"] == []
    assert "sim-judge" in fleet.command("usage", "--group-by", "model").stdout


def test_a_header_key_makes_a_batch_safe_to_send_again(fleet):
    body, headers = {"jobs": [{"task": "Twin. [[job=h fan=1]]"}] * 2}, {"Idempotency-Key": "h"}
    first, again = (
        fleet.http.post("/v1/jobs/batch", json=body, headers=headers).json() for _ in range(2)
    )
    assert first["batch"] == again["batch"]
    assert at_rest(fleet, first["batch"])["counts"] == {"succeeded": 2}

    known = body["jobs"][0] | {"idempotency_key": "h/0"}
    mixed = fleet.post("/v1/jobs/batch", {"jobs": [known, {"task": "New."}], "max_cost_usd": 0})
    assert mixed["batch"] != first["batch"]
    assert fleet.post("/v1/jobs/cancel", {"filter": {"batch": mixed["batch"]}}) == {"count": 1}


def test_a_slip_in_a_filter_matches_nothing_by_accident(fleet):
    assert fleet.get("/v1/jobs", since="29990101", cursor="", status="")["jobs"] == []
    assert fleet.http.get("/v1/usage", params={"since": "2026"}).status_code == 422
    mistyped = fleet.command("cancel", "--batch", "nihgt")
    assert (mistyped.returncode, "no batch 'nihgt'" in mistyped.stderr) == (1, True)
