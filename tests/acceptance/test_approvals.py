"""People in the loop, on real processes."""

import asyncio
import signal
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from shiftboss import AsyncClient, Client, Forbidden
from shiftboss.store import keys
from shiftboss.testing import ScriptedToolCall
from tests.support import user_tools
from tests.support.attended import HUMAN, NO_RETRY, TOOLS, nested, team, write_teams
from tests.support.audit import audit
from tests.support.bench import agent, call, calling, in_turn, tool_results
from tests.support.fleet import Fleet, micro_usd, team_settings
from tests.support.meter import Meter
from tests.support.receiver import SECRET, Receiver
from tests.support.servers import RedisServer
from tests.support.stage import outcome, statuses, subtask
from tests.support.waiting import wait_for

SETTINGS = {
    "supervisor": {"escalation": HUMAN | {"fallback_model": None}, "retry_policy": NO_RETRY},
    "agents": [
        agent("writer"),
        agent("sender", tools=["send"]),
        agent("guarded", approval=True),
        nested("board", approval=True),
        nested("desk"),
    ],
    "tools": TOOLS,
}
TEAMS = {
    "board": team("member", approve_plan=True),
    "desk": team(agent("clerk", approval=True), retry_policy=NO_RETRY),
}
WAITS = ("waiting", "approval_needed")


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, postgres, receiver):
    """On PostgreSQL, with a meter of its own. Its client has an admin key."""
    folder = tmp_path_factory.mktemp("approvals")
    user_tools.equip(folder / "fleet")
    with Meter() as meter, RedisServer(folder / "redis") as redis:
        settings = team_settings(
            meter.url,
            fleet={"redis_url": redis.url, "database_url": postgres.new_database()},
            webhooks={"secret": SECRET, "allow_hosts": ["127.0.0.1"], "alert_url": receiver.url},
            observability={"alert_on_escalation": True},
            teams=write_teams(folder, TEAMS),
            **SETTINGS,
        )
        with Fleet(folder / "fleet", settings) as fleet:
            fleet.start()
            fleet.meter = meter
            fleet.http.headers.update(key_for(fleet, "ops", admin=True))
            yield fleet


def key_for(fleet, tenant, admin=False, **rights):
    with fleet.db.write() as conn:
        return {"Authorization": f"Bearer {keys.create(conn, tenant, admin=admin, **rights)}"}


def pending(fleet, id):
    """The job's approvals, once nothing else in it moves."""
    assert outcome(fleet.get(f"/v1/jobs/{id}", wait=60)) == WAITS
    return fleet.get("/v1/approvals", job_id=id)["approvals"]


def decide(fleet, approval, decision, **fields):
    return fleet.post(f"/v1/approvals/{approval['id']}", {"decision": decision, **fields})


def test_escalations_outlast_the_fleet_and_redis_and_each_gets_its_own_decision(
    new_fleet, meter, redis_server, database_url
):
    retries = {"retry_policy": {"max_retries_per_subtask": 1}}
    fleet = new_fleet(
        fleet={"database_url": database_url}, supervisor={"escalation": HUMAN} | retries
    )
    processes = fleet.start()
    id = fleet.submit("Compare. [[job=a fan=2 reject=9]]")
    asked, paid = pending(fleet, id), meter.calls()
    assert [len(each["details"]["attempts"]) for each in asked] == [3, 3]

    for process in processes:
        fleet.stop(process, signal.SIGKILL)
    redis_server.client.flushall()
    fleet.start()
    assert pending(fleet, id) == asked
    first, second = sorted(asked, key=lambda each: each["subtask"])
    decide(fleet, second, "approve", output="In my own words.")
    wait_for(lambda: statuses(fleet.job(id))["t2"] == "accepted", "the decision to be acted on")
    assert pending(fleet, id) == [first]
    decide(fleet, first, "approve")

    job = fleet.wait(id)
    assert outcome(job) == ("succeeded", None)
    outputs = [each["output"] for each in job["subtasks"]]
    assert outputs == [first["details"]["best_output"], "In my own words."]
    assert [each.role for each in meter.calls()[len(paid) :]] == ["synthesis"]
    assert micro_usd(job) == meter.bill()
    wait_for(lambda: not audit(fleet.db, redis_server.url), "the ledger to agree with SQL")


def test_of_two_subtasks_calls_only_the_approved_one_runs_as_it_was_shown(fleet):
    def script(asked):
        if asked.tools and not asked.tool_results:
            return calling(
                call("send", line="Pay Zoë 10" if "subtask t1" in asked.prompt else "Pay Al 99")
            )
        return None

    fleet.meter.script = script
    id = fleet.submit("Pay. [[job=across]]", plan=[subtask(id, "sender") for id in ("t1", "t2")])
    first, second = pending(fleet, id)
    assert user_tools.lines(fleet.folder, id) == []
    assert first["details"] != second["details"]
    decide(fleet, second, "approve")
    decide(fleet, first, "deny")

    assert outcome(fleet.wait(id)) == ("succeeded", None)
    assert user_tools.lines(fleet.folder, id) == [second["details"]["arguments"]["line"]]
    assert len(fleet.meter.calls(job="across", role="tool")) == 2


def test_of_two_calls_in_one_reply_only_the_approved_one_runs_as_it_was_shown(fleet):
    reply = calling(call("send", line="Pay Al 99"), call("send", line="Pay Bo 10"))
    fleet.meter.script = in_turn(attempt=[reply])
    id = fleet.submit("Pay. [[job=within]]", plan=[subtask("t1", "sender")])
    first, second = pending(fleet, id)
    assert second["details"] == {"tool": "send", "arguments": {"line": "Pay Bo 10"}}
    decide(fleet, second, "approve")
    assert (pending(fleet, id), user_tools.lines(fleet.folder, id)) == ([first], [])
    decide(fleet, first, "deny", feedback="Al is paid.")

    assert outcome(fleet.wait(id)) == ("succeeded", None)
    assert user_tools.lines(fleet.folder, id) == ["Pay Bo 10"]
    [last] = fleet.meter.calls(job="within", role="attempt")
    assert tool_results(last) == [
        "Not run: a person denied this call. Al is paid.",
        "Wrote line 1.",
    ]


@pytest.mark.parametrize("escape", [r"\u0000", r"\ud800"])
def test_arguments_that_postgresql_cannot_store_as_text_crash_nothing(fleet, escape):
    reply = calling(ScriptedToolCall("send", f'{{"line": "a{escape}b"}}'))
    fleet.meter.script = in_turn(attempt=[reply])
    id = fleet.submit("Pay. [[job=odd]]", plan=[subtask("t1", "sender")])
    fleet.get(f"/v1/jobs/{id}", wait=60)
    for approval in fleet.get("/v1/approvals", job_id=id)["approvals"]:
        decide(fleet, approval, "deny")
    assert outcome(fleet.wait(id)) == ("succeeded", None)


def test_escalation_is_logged_and_sent_to_alert_url_and_the_wait_to_the_jobs_own(fleet, receiver):
    id = fleet.submit("Compare. [[job=alert fan=1 reject=9]]", webhook_url=f"{receiver.url}/own")
    wait_for(lambda: len(receiver.deliveries) == 2, "both webhooks")
    sent = {each.path: each.verified() for each in receiver.deliveries}
    alert, own = sent["/"], sent["/own"]
    assert (own["type"], own["data"]) == ("job.waiting", fleet.job(id))
    assert (own["data"]["status"], own["data"]["blocked_on"]) == ("waiting", "approval")
    assert (alert["type"], alert["data"]["job_id"]) == ("job.escalated", id)
    assert (alert["data"]["subtask"], alert["data"]["reason"]["code"]) == ("t1", "max_retries")
    assert fleet.log.count(f"Job {id}: subtask t1 escalated to human-in-loop: max_retries.") == 1


def test_tenant_sees_and_decides_only_its_own_approvals_and_is_on_record(fleet):
    acme, other = (key_for(fleet, name, approver=True) for name in ("acme", "other"))
    id = fleet.submit("Sign. [[job=acme]]", plan=[subtask("t1", "guarded")], tenant="acme")
    [approval] = pending(fleet, id)
    http, path, yes = fleet.http, f"/v1/approvals/{approval['id']}", {"decision": "approve"}
    assert http.get("/v1/approvals", headers=acme).json() == {"approvals": [approval]}
    assert http.get("/v1/approvals", params={"job_id": id}, headers=other).json()["approvals"] == []
    assert http.get(path, headers=other).status_code == 404
    assert http.post(path, json=yes, headers=other).status_code == 404

    decided = http.post(path, json=yes, headers=acme).json()
    assert (decided["decision"], "acme" in decided["decided_by"]) == ("approve", True)
    assert fleet.post(path, yes) == fleet.get(path) == decided
    assert http.post(path, json={"decision": "deny"}).status_code == 409
    assert outcome(fleet.wait(id)) == ("succeeded", None)
    [event] = fleet.events(id, "decision")
    assert event["data"]["by"] == decided["decided_by"]
    assert acme["Authorization"].split()[1] not in str(fleet.trace(id))


def new_key(fleet, *options):
    made = fleet.command("keys", "create", "--tenant", "acme", *options)
    assert made.returncode == 0, made.stderr
    return made.stdout.strip()


def client_for(fleet, tenant, **rights):
    return Client(fleet.url, api_key=key_for(fleet, tenant, **rights)["Authorization"].split()[1])


def test_submitters_key_cannot_decide_a_tool_call_and_an_approvers_key_can(fleet):
    fleet.meter.script = in_turn(attempt=[calling(call("send", line="Pay Al 99"))])
    submitter, approver = key_for(fleet, "acme"), new_key(fleet, "--approver")
    request = {"task": "Pay. [[job=rights]]", "plan": [subtask("t1", "sender")]}
    id = fleet.http.post("/v1/jobs", json=request, headers=submitter).json()["id"]
    [approval] = pending(fleet, id)
    key, remedy = submitter["Authorization"].split()[1], "keys create --tenant acme --approver"

    def answer(headers, decision):
        path = f"/v1/approvals/{approval['id']}"
        return fleet.http.post(path, json={"decision": decision}, headers=headers).status_code

    async def approve_asynchronously():
        async with AsyncClient(fleet.url, api_key=key) as client:
            await client.decide(approval["id"], "approve")

    assert [answer(submitter, each) for each in approval["choices"]] == [403] * 3
    with ThreadPoolExecutor(1) as pool, pytest.raises(Forbidden, match=remedy):
        pool.submit(asyncio.run, approve_asynchronously()).result()
    told = fleet.command("approvals", "approve", approval["id"], env={"SHIFTBOSS_API_KEY": key})
    assert (told.returncode, remedy in told.stderr, key in told.stderr) == (2, True, False)
    assert (pending(fleet, id), user_tools.lines(fleet.folder, id)) == ([approval], [])

    assert answer({"Authorization": f"Bearer {approver}"}, "approve") == 200
    assert outcome(fleet.wait(id)) == ("succeeded", None)
    assert user_tools.lines(fleet.folder, id) == ["Pay Al 99"]


@pytest.mark.parametrize(
    ("name", "guarded", "later"),
    [
        ("guarded", "t1", ("escalation", "t1")),
        ("board", "t1", ("plan", "t1")),
        ("desk", "t1/t1", ("escalation", "t1")),
    ],
)
def test_submitter_cannot_steer_a_guarded_subtask_by_another_approval(fleet, name, guarded, later):
    fleet.meter.script = None
    plan = [subtask("t1", name), subtask("t10", "writer")]
    with client_for(fleet, "acme") as submitter:
        id = submitter.submit(f"Sign. [[job={name} fan=1 reject=9]]", plan=plan).id
        asked = {each["subtask"]: each for each in pending(fleet, id)}
        with pytest.raises(Forbidden, match="subtask approval needs an approver's key"):
            submitter.decide(asked[guarded]["id"], "approve", output="Signed.")
        decide(fleet, asked[guarded], "approve")

        [second] = [each for each in pending(fleet, id) if each["subtask"] != "t10"]
        assert (second["kind"], second["subtask"]) == later
        for choice in second["choices"]:
            with pytest.raises(Forbidden, match="needs an approver's key"):
                submitter.decide(second["id"], choice, feedback="Sign something else.")
        assert submitter.decide(asked["t10"]["id"], "approve").decision == "approve"
        submitter.cancel(id)


def test_resume_does_not_get_a_submitter_past_a_denial(fleet):
    with client_for(fleet, "acme") as submitter:
        id = submitter.submit("Sign. [[job=again]]", plan=[subtask("t1", "guarded")]).id
        decide(fleet, *pending(fleet, id), "deny")
        fleet.wait(id)
        submitter.resume(id)
        assert [each["needs_approver"] for each in pending(fleet, id)] == [True]
        assert fleet.meter.calls(job="again") == []
        submitter.cancel(id)


def test_key_with_teams_spends_nothing_on_another_team(fleet):
    limited = {"Authorization": f"Bearer {new_key(fleet, '--approver', '--teams', 'desk, board')}"}
    theirs = {"task": "Sign. [[job=theirs]]", "plan": [subtask("t1", "guarded")]}
    own = {"task": "File. [[job=own]]", "team": "desk", "plan": [subtask("t1", "clerk")]}
    own["idempotency_key"] = "own"

    def post(path, body=None, headers=limited):
        return fleet.http.post(f"/v1/{path}", json=body, headers=headers)

    def assert_refused(path, body=None):
        reply = post(path, body)
        assert reply.status_code == 403, (path, body)
        assert "may not use the team 'default', only: board, desk." in reply.json()["detail"]

    mixed = {"batch": "mixed", "jobs": [theirs, own], "max_cost_usd": 5}
    id, own_id = (
        job["id"] for job in post("jobs/batch", mixed, key_for(fleet, "acme")).json()["jobs"]
    )
    assert_refused("jobs", theirs)
    for path in "jobs/batch", "jobs/check":
        assert_refused(path, {"jobs": [own, theirs]})
        for name in "mixed", None:  # with no name, the idempotency key finds the batch
            assert_refused(path, {"batch": name, "jobs": [own], "max_cost_usd": 50})
    assert fleet.get("/v1/batches/mixed")["max_cost_usd"] == 5
    assert_refused(f"approvals/{pending(fleet, id)[0]['id']}", {"decision": "approve"})

    fleet.post("/v1/jobs/cancel", {"filter": {"batch": "mixed"}})
    assert_refused(f"jobs/{id}/resume")
    assert_refused("jobs/resume", {"filter": {"batch": "mixed"}})
    assert fleet.job(own_id)["status"] == "cancelled"
    assert post("jobs/resume", {"filter": {"batch": "mixed", "team": "desk"}}).json()["count"] == 1
    [approval] = pending(fleet, own_id)
    assert post(f"approvals/{approval['id']}", {"decision": "approve"}).status_code == 200
    assert post("jobs/batch", {"jobs": [own | {"idempotency_key": "new"}]}).status_code == 202
    assert (fleet.job(id)["status"], fleet.meter.calls(job="theirs")) == ("cancelled", [])

    [row] = [line for line in fleet.command("keys", "list").stdout.splitlines() if "desk" in line]
    assert row.split()[1:4] == ["acme", "approver", "board,desk"]


def test_key_for_the_default_team_reaches_a_nested_team_only_through_it(fleet):
    with client_for(fleet, "acme", teams=["default"]) as client:
        with pytest.raises(Forbidden, match="team 'board', only: default"):
            client.submit("Vote.", team="board")
        id = client.submit("Vote. [[job=through]]", plan=[subtask("t1", "board")]).id
        assert [each["kind"] for each in pending(fleet, id)] == ["subtask"]
        client.cancel(id)


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        (["--teams", "desk,bord"], "no team 'bord'. Choose from: default, board, desk."),
        (["--teams", ""], "no team ''"),
        (["--teams", "desk", "--admin"], "Leave out --admin or --teams"),
    ],
)
def test_key_is_not_made_with_teams_that_cannot_hold(fleet, options, fault):
    refused = fleet.command("keys", "create", "--tenant", "acme", *options)
    assert (refused.returncode, refused.stdout, fault in refused.stderr) == (2, "", True)


def test_key_from_before_there_were_approvers_is_not_one(fleet):
    with fleet.db.write() as conn:
        key = keys.find(conn, keys.create(conn, "old", admin=False, approver=None))
    assert (key.approver, key.teams) == (False, None)


def test_of_two_decisions_that_race_one_counts_and_the_other_gets_409(fleet):
    id = fleet.submit("Sign. [[job=race]]", plan=[subtask(f"t{n}", "guarded") for n in range(6)])
    together, counted = Barrier(2), {}

    def send(path, decision):
        together.wait()
        return fleet.http.post(path, json={"decision": decision}).status_code

    with ThreadPoolExecutor(2) as pool:
        for approval in pending(fleet, id):
            codes = [*pool.map(send, [f"/v1/approvals/{approval['id']}"] * 2, ["approve", "deny"])]
            assert sorted(codes) == [200, 409]
            counted[approval["subtask"]] = "accepted" if codes[0] == 200 else "failed"
    assert statuses(fleet.wait(id)) == counted
    assert len(fleet.events(id, "decision")) == 6
