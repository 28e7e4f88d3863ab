"""Real Flower beside a real fleet, seen through Flower's own API."""

import json
import re
import signal
import time
from ast import literal_eval
from contextlib import closing, suppress

import httpx2
import psutil
import pytest

from shiftboss.runtime.worker import WATCHED_SECONDS
from tests.support.fleet import Fleet, team_settings
from tests.support.servers import RedisServer, free_port
from tests.support.stage import meter as meter
from tests.support.stage import subtask
from tests.support.waiting import wait_for

PATIENCE = 120
REDIS_PASSWORD = "redis-secret"


class Flower(httpx2.Client):
    def __init__(self):
        self.port = free_port()
        super().__init__(base_url=f"http://127.0.0.1:{self.port}", timeout=60, trust_env=False)

    def start(self, fleet, *command, env=None):
        self.process = fleet.spawn(*command or ("flower", "--port"), self.port, env=env)

        def answers():
            assert self.process.poll() is None, fleet.log
            with suppress(httpx2.TransportError):
                return self.get("/healthcheck").is_success

        wait_for(answers, "Flower to start", PATIENCE)

    def workers(self, count):
        def known():
            found = self.get("/api/workers").json()
            met = [each for each in found.values() if {"stats", "active_queues"} <= each.keys()]
            return len(met) == count and found

        return wait_for(known, f"Flower to know {count} workers", PATIENCE)

    def tasks(self, job_id):
        return [t for t in self.get("/api/tasks").json().values() if job_id in (t["args"] or "")]

    def lengths(self):
        queues = self.get("/api/queues/length").json()["active_queues"]
        return {each["name"]: each["messages"] for each in queues}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, meter):
    """Nobody serves the researcher. Its Redis has a password."""
    folder = tmp_path_factory.mktemp("flower")
    with RedisServer(folder / "redis") as redis:
        redis.client.execute_command(*f"ACL SETUSER boss on >{REDIS_PASSWORD} ~* &* +@all".split())
        url = redis.url.replace("//", f"//boss:{REDIS_PASSWORD}@")
        settings = team_settings(meter.url, fleet={"redis_url": url, "concurrency": 2})
        with Fleet(folder / "fleet", settings) as fleet:
            fleet.redis = redis
            yield fleet


@pytest.fixture(scope="module")
def flower(fleet):
    """It starts first, so that it has to meet every worker as a newcomer."""
    with closing(Flower()) as flower:
        flower.start(fleet)
        fleet.start("api", "supervisor", "worker --agents writer,analyst")
        flower.supervisor, flower.worker = sorted(flower.workers(2))
        yield flower


def slots(fleet):
    return {each["name"]: each["slots"] for each in fleet.get("/v1/queues")["queues"]}


def test_a_jobs_workers_and_tasks_are_found_with_their_ids_and_no_text(fleet, flower):
    id = fleet.run("Count the zebras. [[job=a]]", plan=[subtask("t1"), subtask("t2")])["id"]

    def ended():
        return [task["state"] for task in flower.tasks(id)] == ["SUCCESS"] * 6

    wait_for(ended, "Flower to see the job's tasks end", PATIENCE)
    seen = {(t["name"], *literal_eval(t["args"]), t["worker"]) for t in flower.tasks(id)}
    assert seen == {
        ("shiftboss.plan", id, "plan", flower.supervisor),
        ("shiftboss.attempt", id, "attempt:t1:1", flower.worker),
        ("shiftboss.attempt", id, "attempt:t2:1", flower.worker),
        ("shiftboss.validate", id, "validate:t1:1", flower.supervisor),
        ("shiftboss.validate", id, "validate:t2:1", flower.supervisor),
        ("shiftboss.synthesize", id, "synthesize", flower.supervisor),
    }
    assert re.fullmatch(r"supervisor-\d+@.+", flower.supervisor)
    assert re.fullmatch(r"worker-writer-analyst-\d+@.+", flower.worker)
    task = flower.tasks(id)[0]["uuid"]
    pages = "/", "/tasks", "/broker", f"/worker/{flower.worker}", f"/task/{task}"
    for path in *pages, "/api/tasks", "/api/workers", "/workers?json=1", "/metrics":
        text = flower.get(path).raise_for_status().text
        assert "zebras" not in text
        assert REDIS_PASSWORD not in text
    assert flower.get("/api/workers?status=1").json()[flower.worker] is True


def test_five_subtasks_of_mixed_priority_read_as_five_with_no_worker(fleet, flower):
    for priority in "high", "normal", "low", "high", "low":
        fleet.submit("Look. [[job=b]]", plan=[subtask("t1", "researcher")], priority=priority)

    wait_for(lambda: flower.lengths()["agent.researcher"] == 5, "five messages", PATIENCE)

    assert re.search(r"agent\.researcher\s*</td>\s*<td[^>]*>\s*5\s*<", flower.get("/broker").text)
    [ours] = [q for q in fleet.get("/v1/queues")["queues"] if q["name"] == "agent.researcher"]
    assert (ours["depth"], ours["workers"], ours["wanted_slots"]) == (5, 0, 5)


def test_grow_and_shrink_change_the_calls_in_flight_and_the_fleets_record(fleet, flower, meter):
    def resize(way, n, *, to):
        flower.post(f"/api/worker/pool/{way}/{flower.worker}", data={"n": n}).raise_for_status()
        wait_for(lambda: slots(fleet)["agent.writer"] == to, "the record to follow", PATIENCE)
        page = flower.get(f"/worker/{flower.worker}").text
        assert re.search(r"Max concurrency\s*</td>\s*<td>(\d+)", page)[1] == str(to)

    with meter.hold(job="c", role="attempt") as gate:
        id = fleet.submit("Write. [[job=c]]", plan=[subtask(f"t{n}") for n in range(5)])
        gate.wait(2)
        resize("grow", 2, to=4)
        gate.wait(4)
        resize("shrink", 100, to=1)
        assert len(gate.held) == 4

    assert fleet.wait(id)["status"] == "succeeded"
    assert len(meter.calls(job="c", role="attempt")) == 5


def test_other_sites_pages_and_other_controls_are_refused(flower):
    grow = f"/api/worker/pool/grow/{flower.worker}"
    for headers in (
        {"Origin": "http://elsewhere.test"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
        {"Host": "elsewhere.test", "Sec-Fetch-Site": "same-origin"},
    ):
        assert flower.post(grow, headers=headers).status_code == 403
    assert "access-control-allow-origin" not in flower.get("/api/tasks").headers
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert flower.get("/", headers=link).is_success
    own_page = {"Origin": str(flower.base_url), "Sec-Fetch-Site": "same-origin"}
    assert flower.post(grow, headers=own_page).is_success
    for path in "/api/task/send-task/shiftboss.plan", f"/api/worker/shutdown/{flower.worker}":
        reply = flower.post(path, json={})
        assert (reply.status_code, "only Grow and Shrink" in reply.text) == (403, True)


@pytest.mark.parametrize("login", [None, "only-a-password"])
def test_another_host_needs_a_user_and_a_password(fleet, login):
    env = {"SHIFTBOSS_FLOWER_AUTH": login} if login else {}

    done = fleet.command("flower", "--host", "0.0.0.0", "--port", free_port(), env=env)

    assert (done.returncode, "SHIFTBOSS_FLOWER_AUTH" in done.stderr) == (2, True)
    assert "only-a-password" not in done.stderr


def test_our_status_is_right_when_flower_misses_that_a_task_finished(fleet, flower, meter):
    with meter.hold(job="d", role="attempt") as gate:
        id = fleet.submit("Write. [[job=d]]", plan=[subtask("t1")])
        gate.wait()

        def started():
            return [task["name"] for task in flower.tasks(id) if task["state"] == "STARTED"]

        wait_for(lambda: started() == ["shiftboss.attempt"], "Flower to see it start", PATIENCE)
        flower.process.send_signal(signal.SIGSTOP)
        clients = fleet.redis.client.client_list()
        [events] = [each for each in clients if int(each["psub"]) and listens(flower, each)]
        fleet.redis.client.client_kill(events["addr"])

    job = fleet.wait(id)
    fleet.run("Write. [[job=later]]", plan=[subtask("t1")])  # so the first job's events are gone
    flower.process.send_signal(signal.SIGCONT)

    assert started() == ["shiftboss.attempt"]
    assert (job["status"], job["subtasks"][0]["status"]) == ("succeeded", "accepted")
    [ours] = [q for q in fleet.get("/v1/queues")["queues"] if q["name"] == "agent.writer"]
    assert (ours["depth"], ours["wanted_slots"]) == (0, 0)


def listens(flower, client):
    ports = {each.laddr.port for each in psutil.Process(flower.process.pid).net_connections()}
    return int(client["addr"].rpartition(":")[2]) in ports


def test_events_stop_once_no_flower_watches(fleet, flower):
    """Last of those that need this Flower."""
    assert fleet.stop(flower.process) == 0

    def published():
        return fleet.redis.client.info("commandstats")["cmdstat_publish"]["calls"]

    def quiet():
        time.sleep(WATCHED_SECONDS / 3)  # each look costs a job
        before = published()
        fleet.run("Write. [[job=e]]", plan=[subtask("t1")])
        return published() == before

    wait_for(quiet, "a job that sends no event", PATIENCE)


def test_every_line_of_a_json_log_is_json(tmp_path, meter):
    settings = team_settings(meter.url, observability={"log_format": "json"})
    with Fleet(tmp_path, settings) as fleet, closing(Flower()) as flower:
        flower.start(fleet)

        said = [json.loads(line)["message"] for line in fleet.log.splitlines()]
        assert f"Flower is at {flower.base_url}." in said


def test_up_runs_flower_on_the_embedded_redis_behind_a_password(tmp_path, meter):
    password = "pä:ss,word"
    with Fleet(tmp_path, team_settings(meter.url)) as fleet, closing(Flower()) as flower:
        env = {"SHIFTBOSS_FLOWER_AUTH": f"boss:{password}"}
        flower.start(fleet, "up", "--flower", "--flower-port", env=env)

        for path in "/", "/metrics", "/api/workers", "/static/js/flower.js":
            assert flower.get(path).status_code == 401
            assert flower.get(path, auth=("boss", "wrong")).status_code == 401
        flower.auth = ("boss", password)
        assert flower.get("/metrics", headers={"Host": "fleet.test"}).is_success
        assert sorted(name.split("-")[0] for name in flower.workers(2)) == ["supervisor", "worker"]
        assert flower.lengths() == dict.fromkeys(
            ["supervisor", "agent.researcher", "agent.analyst", "agent.writer"], 0
        )
        for child in psutil.Process(flower.process.pid).children():
            if "shiftboss_ops.roles" in child.cmdline():
                assert password not in str([child.cmdline(), child.environ()])

        assert fleet.stop(flower.process) == 0
        assert password not in fleet.log
        assert "Traceback" not in fleet.log
